//! Which tables become slices, on which tracks and under which names.

use std::borrow::Cow;

use gpuscope_engine::model::codes::nvtx_event;
use gpuscope_engine::model::tables::{
    api_call, context_switch, graph_run, kernel, memcpy, memset, mpi_call, nvtx, openacc_event, openmp_event, os_call,
    system_call,
};
use gpuscope_engine::model::{ProcessId, StringId, TableDef, ThreadId};
use gpuscope_engine::stats::cuda::Name;
use gpuscope_engine::stats::numbering::Numbering;
use gpuscope_engine::stats::nvtx::{Projection, Range, Ranges};
use gpuscope_engine::stats::scheduling::{self, Run};
use gpuscope_engine::stats::{Events, Result, View};
use rustc_hash::FxHashMap;

use super::lane::Slice;

/// In the order of a thread's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Range,
    Mark,
    Call,
    Mpi,
    OpenMp,
    OpenAcc,
    Os,
    Syscall,
    /// A stretch in which a thread had a CPU.
    Running,
    /// A range, from the start of the GPU work that it launched to the end of that.
    Projected,
    Kernel,
    Copy,
    Memset,
    Graph,
}

const SOURCES: [(Source, &TableDef, &str); 14] = [
    (Source::Range, nvtx::TABLE, "NVTX"),
    (Source::Mark, nvtx::TABLE, "NVTX marks"),
    (Source::Call, api_call::TABLE, "CUDA API"),
    (Source::Mpi, mpi_call::TABLE, "MPI"),
    (Source::OpenMp, openmp_event::TABLE, "OpenMP"),
    (Source::OpenAcc, openacc_event::TABLE, "OpenACC"),
    (Source::Os, os_call::TABLE, "OS runtime"),
    (Source::Syscall, system_call::TABLE, "System calls"),
    (Source::Running, context_switch::TABLE, "On a CPU"),
    (Source::Projected, nvtx::TABLE, "NVTX on the GPU"),
    (Source::Kernel, kernel::TABLE, "Kernel"),
    (Source::Copy, memcpy::TABLE, "Copy"),
    (Source::Memset, memset::TABLE, "Memset"),
    (Source::Graph, graph_run::TABLE, "Graph"),
];

impl Source {
    pub const GPU_WORK: [Self; 4] = [Self::Kernel, Self::Copy, Self::Memset, Self::Graph];

    pub fn table(self) -> &'static TableDef {
        SOURCES[self as usize].1
    }

    pub fn title(self) -> &'static str {
        SOURCES[self as usize].2
    }

    pub fn is_gpu_work(self) -> bool {
        self >= Self::Kernel
    }
}

/// In the order of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    /// With no stream, it has the projected ranges.
    Gpu {
        device: u32,
        process: ProcessId,
        stream: Option<u32>,
    },
    Host {
        thread: ThreadId,
        source: Source,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Label<'s> {
    pub source: Source,
    pub name: Cow<'s, str>,
}

/// Where a table's rows are, so that one can be read again.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub first_row: u32,
    /// The least and the greatest.
    pub correlations: (u32, u32),
}

#[derive(Default)]
pub struct Collected<'s> {
    /// Each track's slices, in runs.
    pub tracks: FxHashMap<Track, Vec<Vec<Slice>>>,
    pub parts: FxHashMap<&'static str, Vec<Part>>,
    labels: FxHashMap<Label<'s>, u32>,
}

/// The slices of one part, with rows and labels that count within it.
struct Scanned {
    tracks: FxHashMap<Track, Vec<Slice>>,
    names: Vec<Name>,
    rows: u32,
    correlations: (u32, u32),
}

impl<'s> Collected<'s> {
    pub fn load(view: &'s View<'s>) -> Result<Self> {
        let mut collected = Self::default();
        collected.add_ranges(view)?;
        collected.add_marks(view)?;
        collected.add_runs(view)?;
        let is_paired = |table: &TableDef| [nvtx::TABLE.name, context_switch::TABLE.name].contains(&table.name);
        for (source, ..) in SOURCES.into_iter().filter(|(_, table, _)| !is_paired(table)) {
            collected.add_table(view, source)?;
        }
        Ok(collected)
    }

    /// By their numbers.
    pub fn take_labels(&mut self) -> Vec<Label<'s>> {
        let mut labels = Vec::from_iter(self.labels.drain());
        labels.sort_unstable_by_key(|(_, number)| *number);
        labels.into_iter().map(|(label, _)| label).collect()
    }

    fn label(&mut self, source: Source, name: Cow<'s, str>) -> u32 {
        let next = self.labels.len() as u32;
        *self.labels.entry(Label { source, name }).or_insert(next)
    }

    fn push(&mut self, track: Track, slice: Slice) {
        self.tracks.entry(track).or_insert_with(|| vec![Vec::new()])[0].push(slice);
    }

    fn add_table(&mut self, view: &'s View<'s>, source: Source) -> Result<()> {
        let wanted = ["thread", "process", "device", "stream", "correlation", "name", "demangled_name", "copy_kind"];
        let columns = Vec::from_iter(wanted.into_iter().filter(|name| source.table().column(name).is_some()));
        let (strings, mut first_row) = (view.strings()?, 0);
        for part in view.scan(source.table(), &columns, |events| scan(source, events))? {
            let labels = Vec::from_iter(part.names.into_iter().map(|name| match name.text(strings) {
                Cow::Borrowed(call) if source == Source::Call => self.label(source, without_version(call).into()),
                text => self.label(source, text),
            }));
            for (track, mut slices) in part.tracks {
                for slice in &mut slices {
                    (slice.label, slice.row) = (labels[slice.label as usize], first_row + slice.row);
                }
                self.tracks.entry(track).or_default().push(slices);
            }
            self.parts
                .entry(source.table().name)
                .or_default()
                .push(Part { first_row, correlations: part.correlations });
            first_row += part.rows;
        }
        Ok(())
    }

    fn add_ranges(&mut self, view: &View) -> Result<()> {
        let ranges = Ranges::load(view)?;
        let mut known = FxHashMap::default();
        let mut slice = |own: &mut Self, source, ranges: &Ranges, range: &Range, (start, end)| {
            let name = || ranges.name(range).trim_start_matches(':').to_owned();
            let label = *known.entry((source, range.label)).or_insert_with(|| own.label(source, name().into()));
            Slice { start, end, label, row: range.id - 1 }
        };
        for range in &ranges.all {
            let slice = slice(self, Source::Range, &ranges, range, (range.start, range.end));
            self.push(Track::Host { thread: range.thread, source: Source::Range }, slice);
        }
        if !ranges.all.is_empty() {
            let Projection { ranges, projected, .. } = Projection::on_each_gpu(view)?;
            for work in projected {
                let range = &ranges.all[work.range];
                let slice = slice(self, Source::Projected, &ranges, range, (work.start, work.end));
                self.push(Track::Gpu { device: work.device, process: range.thread.process(), stream: None }, slice);
            }
        }
        Ok(())
    }

    fn add_runs(&mut self, view: &View) -> Result<()> {
        let (table, mut first_row) = (context_switch::TABLE, 0);
        for rows in view.trace().map_batches(table, &[context_switch::CPU.name], |batch| batch.len() as u32)? {
            self.parts.entry(table.name).or_default().push(Part { first_row, correlations: (0, 0) });
            first_row += rows;
        }
        let mut labels = FxHashMap::default();
        for Run { start, end, thread, cpu, row, .. } in scheduling::runs(view)? {
            let label = *labels.entry(cpu).or_insert_with(|| self.label(Source::Running, format!("CPU {cpu}").into()));
            self.push(Track::Host { thread, source: Source::Running }, Slice { start, end, label, row });
        }
        Ok(())
    }

    fn add_marks(&mut self, view: &'s View<'s>) -> Result<()> {
        let (strings, mut first_row) = (view.strings()?, 0);
        let columns = [nvtx::EVENT_TYPE.name, nvtx::THREAD.name, nvtx::TEXT.name, nvtx::REGISTERED_TEXT.name];
        let parts = view.scan_open_ended(nvtx::TABLE, &columns, i64::MIN, |events| {
            let (types, threads) = (events.column(nvtx::EVENT_TYPE), events.column(nvtx::THREAD));
            let (texts, registered) = (events.text(nvtx::TEXT), events.column(nvtx::REGISTERED_TEXT));
            let marks = events.iter().filter(|event| types.value(event.row) == nvtx_event::MARK).map(|mark| {
                let text = registered.get(mark.row).and_then(|id| strings.get(id)).or(texts.get(mark.row));
                (mark, threads.value(mark.row), text.unwrap_or_default().to_owned())
            });
            (Vec::from_iter(marks), events.len() as u32)
        })?;
        for (marks, rows) in parts {
            for (mark, thread, text) in marks {
                let (label, row) = (self.label(Source::Mark, text.into()), first_row + mark.row as u32);
                self.push(
                    Track::Host { thread, source: Source::Mark },
                    Slice { start: mark.start, end: mark.end, label, row },
                );
            }
            self.parts.entry(nvtx::TABLE.name).or_default().push(Part { first_row, correlations: (0, 0) });
            first_row += rows;
        }
        Ok(())
    }
}

fn without_version(call: &str) -> &str {
    let is_version = |digits: &str| digits.len() >= 4 && digits.bytes().all(|digit| digit.is_ascii_digit());
    call.rsplit_once("_v").filter(|(_, version)| is_version(version)).map_or(call, |(function, _)| function)
}

fn scan(source: Source, events: &Events) -> Scanned {
    // All tables name these columns as kernels and calls do.
    let has = |name| source.table().column(name).is_some();
    let numbers = |column: gpuscope_engine::model::Col<u32>| has(column.name).then(|| events.column(column));
    let [devices, streams, correlations, copy_kinds] =
        [kernel::DEVICE, kernel::STREAM, kernel::CORRELATION, memcpy::COPY_KIND].map(numbers);
    let texts = [kernel::DEMANGLED_NAME, api_call::NAME]
        .into_iter()
        .find(|column| has(column.name))
        .map(|column| events.column(column));
    let threads = (!source.is_gpu_work()).then(|| events.column(api_call::THREAD));
    let processes = source.is_gpu_work().then(|| events.column(kernel::PROCESS));

    let (mut tracks, mut names) = (FxHashMap::<Track, Vec<Slice>>::default(), Numbering::default());
    let (mut least, mut greatest) = (u32::MAX, 0);
    for event in events.iter() {
        let row = event.row;
        let [device, stream, correlation, copy_kind] =
            [devices, streams, correlations, copy_kinds].map(|column| column.map_or(0, |column| column.value(row)));
        let track = match threads {
            Some(threads) => Track::Host { thread: threads.value(row), source },
            None => Track::Gpu {
                device,
                process: processes.map(|ids| ids.value(row)).unwrap_or_default(),
                stream: Some(stream),
            },
        };
        let name = match source {
            Source::Copy => Name::Memcpy { copy_kind },
            Source::Memset => Name::Memset,
            Source::Graph => Name::Graph,
            _ => Name::Kernel(texts.and_then(|texts| texts.get(row)).unwrap_or(StringId(u32::MAX))),
        };
        tracks.entry(track).or_default().push(Slice {
            start: event.start,
            end: event.end,
            label: names.number(name),
            row: row as u32,
        });
        (least, greatest) = (least.min(correlation), greatest.max(correlation));
    }
    tracks.values_mut().for_each(Vec::shrink_to_fit);
    Scanned { tracks, names: names.into_keys(), rows: events.len() as u32, correlations: (least, greatest) }
}
