//! Converts launches whose counters have been collected, and notes the GPU work that the timeline has seen.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::{
    counter, counter_instance, disassembly, launch_range, module, module_function, pause, profiled_launch, source_file,
};
use gpuscope_wire::counters::{LaunchCandidate, Workload};
use gpuscope_wire::records::Work;
use gpuscope_wire::rotation::LaunchSignature;

use super::recent_work::WorkItem;
use super::recording::{Recording, readable_names};
use crate::system::mutex::lock;

/// A measured kernel, graph or range, with all that the report stores about it.
pub struct ProfiledLaunch {
    pub pid: u32,
    pub candidate: LaunchCandidate,
    /// The kernel's symbol, or the name that stands for a graph or a range.
    pub symbol: String,
    pub values: Vec<(String, CounterValue)>,
    pub instances: InstanceValues,
    pub sections: String,
    pub clocks_locked: bool,
    pub code: CodeRows,
}

impl Recording {
    pub fn add_pause(&mut self, start: u64, end: u64) {
        let (start, duration) = self.clock.clamped_span(start, end);
        self.pending.pause.push(pause::Row { start, duration });
    }

    /// Adds GPU work to the run's recent work, if that is kept. `kernel` is `None` for a copy or a memset.
    pub(super) fn note_work(&self, process: ProcessId, work: Work, kernel: Option<LaunchSignature>, is_in_graph: bool) {
        let Work { start, end, device, correlation, .. } = work;
        if let Some(recent_work) = self.recent_work.as_ref().filter(|_| start != 0 && start <= end) {
            let item = WorkItem {
                correlation,
                start,
                duration: (end - start) as i64,
                kernel,
                is_in_graph,
                is_out_of_scope: false,
            };
            lock(recent_work).add((process.pid(), device), item);
        }
    }

    pub fn add_launch(&mut self, launch: ProfiledLaunch) {
        let ProfiledLaunch { pid, candidate, symbol, values, instances, sections, clocks_locked, code } = launch;
        self.pending.module.extend(code.cubin);
        self.pending.module_function.extend(code.functions);
        self.pending.disassembly.extend(code.disassembly);
        self.pending.source_file.extend(code.files);
        let launch = self.summary.counts.profiled_launches as u32;
        self.summary.counts.profiled_launches += 1;
        for (metric, value) in values {
            let row = counter::Row { launch, metric: self.strings.intern(&metric), ..Default::default() };
            self.pending.counter.push(match value {
                CounterValue::Integer(integer) => counter::Row { integer: Some(integer), ..row },
                CounterValue::Real(real) => counter::Row { real: Some(real), ..row },
                CounterValue::Text(text) => counter::Row { text: Some(text), ..row },
                CounterValue::Missing(reason) => counter::Row { missing: Some(reason), ..row },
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
        self.pending.launch_range.extend(candidate.ranges.into_iter().map(|range| launch_range::Row {
            launch,
            domain: range.domain,
            name: range.name,
            range_id: range.id.map(|id| id as i64),
        }));

        let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = match &candidate.workload {
            Workload::Kernel { grid, block, .. } => (grid.map(Some), block.map(Some)),
            Workload::Graph | Workload::Range => Default::default(),
        };
        let origin = candidate.origin;
        let names = readable_names(&symbol);
        let row = profiled_launch::Row {
            launch,
            thread: ProcessId::local(pid).thread(origin.tid),
            correlation: Some(origin.correlation),
            device: Some(origin.device),
            context: origin.context,
            stream: origin.stream,
            demangled_name: names.demangled,
            short_name: names.short,
            mangled_name: symbol,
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
        self.unnumbered_launches.push((row, origin.gpu));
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

/// The rows of a launch's code that the report does not hold yet.
#[derive(Default)]
pub struct CodeRows {
    pub module: Option<i64>,
    pub cubin: Option<module::Row>,
    pub disassembly: Vec<disassembly::Row>,
    pub files: Vec<source_file::Row>,
    pub functions: Vec<module_function::Row>,
}

/// The values of instanced metrics: for each metric, its value at each instruction address.
pub type InstanceValues = Vec<(String, Vec<(i64, u64)>)>;

/// The value of one metric for one launch.
#[derive(Clone, Debug, PartialEq)]
pub enum CounterValue {
    Integer(i64),
    Real(f64),
    Text(String),
    /// The metric has no value, for this reason.
    Missing(String),
}
