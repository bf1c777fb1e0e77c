//! Launches whose counters have been read.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::{counter, counter_instance, launch_range, pause, profiled_launch};
use gpuscope_wire::counters::{LaunchCandidate, Workload};
use gpuscope_wire::records::Work;
use gpuscope_wire::rotation::LaunchSignature;

use super::Recording;
use super::recording::readable_names;
use crate::counters::{CodeRows, Instances, Seen, Value, lock, name_of};

pub struct ProfiledLaunch {
    pub pid: u32,
    pub offer: LaunchCandidate,
    pub values: Vec<(String, Value)>,
    pub instances: Instances,
    pub sections: String,
    pub clocks_locked: bool,
    pub code: CodeRows,
}

impl Recording {
    pub fn add_pause(&mut self, start: u64, end: u64) {
        let (start, duration) = self.clock.part_of(start, end);
        self.pending.pause.push(pause::Row { start, duration });
    }

    /// `kernel` is `None` for a copy or a memset.
    pub(super) fn observe(&self, process: ProcessId, work: Work, kernel: Option<LaunchSignature>, is_in_graph: bool) {
        let Work { start, end, device, correlation, .. } = work;
        if let Some(observations) = self.observations.as_ref().filter(|_| start != 0 && start <= end) {
            let seen = Seen {
                correlation,
                start,
                duration: (end - start) as i64,
                kernel,
                is_in_graph,
                is_out_of_scope: false,
            };
            lock(observations).add((process.pid(), device), seen);
        }
    }

    pub fn add_launch(&mut self, launch: ProfiledLaunch) {
        let ProfiledLaunch { pid, offer, values, instances, sections, clocks_locked, code } = launch;
        self.pending.module.extend(code.cubin);
        self.pending.module_function.extend(code.functions);
        self.pending.disassembly.extend(code.disassembly);
        self.pending.source_file.extend(code.files);
        let launch = self.summary.counts.profiled_launches as u32;
        self.summary.counts.profiled_launches += 1;
        for (metric, value) in values {
            let row = counter::Row { launch, metric: self.strings.intern(&metric), ..Default::default() };
            self.pending.counter.push(match value {
                Value::Integer(integer) => counter::Row { integer: Some(integer), ..row },
                Value::Real(real) => counter::Row { real: Some(real), ..row },
                Value::Text(text) => counter::Row { text: Some(text), ..row },
                Value::Missing(reason) => counter::Row { missing: Some(reason), ..row },
            });
        }
        for (metric, values) in instances {
            let metric = self.strings.intern(&metric);
            self.pending.counter_instance.extend(values.into_iter().map(|(address, value)| counter_instance::Row {
                launch,
                metric,
                key: Some(address),
                integer: Some(value as i64),
                ..Default::default()
            }));
        }
        self.pending.launch_range.extend(offer.ranges.into_iter().map(|range| launch_range::Row {
            launch,
            domain: range.domain,
            name: range.name,
            range_id: range.id.map(|id| id as i64),
        }));

        let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = match &offer.workload {
            Workload::Kernel { grid, block, .. } => (grid.map(Some), block.map(Some)),
            Workload::Graph | Workload::Range => Default::default(),
        };
        let (mangled, place) = (name_of(&offer.workload), offer.origin);
        let names = readable_names(mangled);
        let row = profiled_launch::Row {
            launch,
            thread: ProcessId::local(pid).thread(place.tid),
            correlation: Some(place.correlation),
            device: Some(place.device),
            context: place.context,
            stream: place.stream,
            demangled_name: names.demangled,
            short_name: names.short,
            mangled_name: mangled.to_owned(),
            grid_x,
            grid_y,
            grid_z,
            block_x,
            block_y,
            block_z,
            module: code.module,
            sections,
            clocks_locked: Some(clocks_locked.into()),
            ..Default::default()
        };
        self.unnumbered_launches.push((row, place.gpu));
    }

    /// Replaces each launch's CUDA ordinal with its GPU's number. A launch can arrive before the records that describe
    /// its GPU have been read, so this waits for the next write.
    pub(super) fn number_launches(&mut self) {
        for (row, uuid) in self.unnumbered_launches.drain(..) {
            let device = Some(self.devices.numbers.of(uuid, None, row.device));
            self.pending.profiled_launch.push(profiled_launch::Row { device, ..row });
        }
    }
}
