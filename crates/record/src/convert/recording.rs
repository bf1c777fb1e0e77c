//! The state that the converters of all processes share.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use gpuscope_cubin::KernelNames;
use gpuscope_cuda::Driver;
use gpuscope_format::{PREFERRED_FRAME_ROWS, Result, Writer};
use gpuscope_model::codes::severity;
use gpuscope_model::tables::{environment, loss, notice, nvtx, profiled_launch, property, session};
use gpuscope_model::{Interner, LossKind, ProcessId, StringId, ThreadId, is_shareable_variable};
use gpuscope_wire::rotation::{NameHash, hash_name};
use gpuscope_wire::stacks::Frame;
use gpuscope_wire::{CaptureTrigger, ControlPage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::captured::CapturedRows;
use super::clock::ReportClock;
use super::compilations::Compilation;
use super::contexts::ContextTable;
use super::devices::DeviceTable;
use super::names::KnownNames;
use super::pending::PendingRows;
use super::recent_work::RecentWork;
use super::source_lines::SourceLines;
use crate::system::mutex::lock;
use crate::system::symbols::SymbolTable;
use crate::{EventCounts, Problem, RunOptions, RunSummary};

/// An open range that is younger than this gets no provisional row, as it will most likely be closed by the next write.
const SHORT_RANGE_NS: i64 = 300_000_000;

#[derive(Clone, Copy)]
pub(super) struct KernelNameIds {
    pub mangled: StringId,
    pub demangled: StringId,
    pub short: StringId,
    pub hash: NameHash,
}

/// The strings, clock, names and buffered rows of the file that is being recorded.
pub struct Recording {
    /// The recent GPU work, if the caller of the run wants to see it.
    pub(super) recent_work: Option<Arc<Mutex<RecentWork>>>,
    pub(super) clock: ReportClock,
    pub(super) strings: Interner,
    pub(super) pending: PendingRows,
    pub(super) contexts: ContextTable,
    pub(super) devices: DeviceTable,
    pub(super) symbols: SymbolTable,
    pub(super) summary: RunSummary,
    /// The highest correlation id of each process that has ended. A later process with the same pid continues from it.
    pub(super) last_correlations: FxHashMap<u32, u32>,
    pub(super) names: KnownNames,
    pub(super) stacks: FxHashMap<Vec<Frame>, i64>,
    pub(super) stack_count: i64,
    /// `None` unless operators are recorded, or the program is monitored.
    pub(super) source_lines: Option<SourceLines>,
    /// `None` unless operators are recorded and the run may write several files.
    pub(super) captured: Option<CapturedRows>,
    pub(super) compilations: FxHashMap<ThreadId, Compilation>,
    /// The last ids of `operator` and `model_module`.
    pub(super) operator_count: i64,
    pub(super) module_count: i64,
    /// The NVTX ranges that their processes left open.
    pub(super) unclosed: Vec<nvtx::Row>,
    /// The sources of GPU metrics whose names have been written.
    pub(super) metric_sources: FxHashSet<i64>,
    /// Profiled launches that still have a CUDA ordinal, each with the UUID of its GPU.
    pub(super) unnumbered_launches: Vec<(profiled_launch::Row, [u8; 16])>,
    kernel_names: FxHashMap<StringId, KernelNameIds>,
    /// The rows that each later file starts with.
    pub(super) descriptions: PendingRows,
    pub(super) session: session::Row,
    /// The open ranges that the file holds as provisional rows.
    provisional: Vec<nvtx::Row>,
}

/// Returns the names of a kernel. Neither is blank, even if CUPTI gave no symbol.
pub(super) fn readable_names(symbol: &str) -> KernelNames {
    let KernelNames { demangled, short } = KernelNames::from_symbol(symbol);
    let or_else = |name: String, other: &str| if name.trim().is_empty() { other.to_owned() } else { name };
    let demangled = or_else(or_else(demangled, symbol), "<unnamed kernel>");
    KernelNames { short: or_else(short, &demangled), demangled }
}

fn session_from_now() -> session::Row {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().ok().map(|elapsed| elapsed.as_nanos() as i64);
    session::Row { utc_epoch: since_1970, ..Default::default() }
}

impl Recording {
    pub fn start(options: &RunOptions, recent_work: Option<Arc<Mutex<RecentWork>>>) -> Self {
        let session = session_from_now();
        let mut recording = Self {
            recent_work,
            clock: ReportClock::start(),
            strings: Interner::default(),
            pending: PendingRows { session: vec![session.clone()], ..Default::default() },
            contexts: ContextTable::default(),
            devices: DeviceTable::default(),
            symbols: SymbolTable::default(),
            summary: RunSummary::default(),
            last_correlations: FxHashMap::default(),
            names: KnownNames::default(),
            stacks: FxHashMap::default(),
            stack_count: 0,
            source_lines: (options.collector.operators || options.collector.monitor).then(SourceLines::default),
            captured: (options.collector.operators && options.session.is_some()).then(CapturedRows::default),
            compilations: FxHashMap::default(),
            operator_count: 0,
            module_count: 0,
            descriptions: PendingRows::default(),
            unclosed: Vec::new(),
            metric_sources: FxHashSet::default(),
            unnumbered_launches: Vec::new(),
            kernel_names: FxHashMap::default(),
            session,
            provisional: Vec::new(),
        };
        recording.add_property("recorder", concat!("gpuscope ", env!("CARGO_PKG_VERSION")).to_owned(), None);
        recording.add_property("command", options.command_line(), None);
        recording.add_property(
            "host",
            nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned(),
            None,
        );
        let variables = options.program_environment().filter_map(|(name, value)| {
            Some(environment::Row { name: name.into_string().ok()?, value: value.into_string().ok()? })
        });
        recording.pending.environment.extend(variables.filter(|row| is_shareable_variable(&row.name, &row.value)));
        recording
    }

    /// Starts another file, with its own time zero. The file gets all names so far, and the problems that still apply.
    pub fn restart(&mut self) {
        self.pending.copy_descriptions(&mut self.descriptions, 0);
        self.pending = std::mem::take(&mut self.descriptions);
        self.captured.iter_mut().for_each(|captured| captured.copy_to(&mut self.pending));
        self.session = session_from_now();
        self.clock = ReportClock::start();
        self.pending.session.push(self.session.clone());
        self.strings.mark_all_unwritten();
        self.unclosed.clear();
        self.provisional.clear();
        self.compilations.clear();
        let RunSummary { counts, cupti, problems, .. } = std::mem::take(&mut self.summary);
        self.summary = RunSummary {
            counts: EventCounts { processes: counts.processes, ..EventCounts::default() },
            cupti,
            ..RunSummary::default()
        };
        problems.into_iter().filter(Problem::outlasts_file).for_each(|problem| self.report(problem));
    }

    pub(super) fn add_property(&mut self, name: &str, value: String, process: Option<ProcessId>) {
        self.pending.property.push(property::Row { name: name.to_owned(), value, process });
    }

    pub(super) fn kernel_names(&mut self, symbol: &str) -> KernelNameIds {
        let mangled = self.strings.intern(symbol);
        *self.kernel_names.entry(mangled).or_insert_with(|| {
            let names = readable_names(symbol);
            let hash = hash_name(symbol.as_bytes());
            self.recent_work.iter().for_each(|recent_work| lock(recent_work).name(hash, symbol));
            KernelNameIds {
                hash,
                mangled: if symbol.trim().is_empty() { self.strings.intern(&names.demangled) } else { mangled },
                demangled: self.strings.intern(&names.demangled),
                short: self.strings.intern(&names.short),
            }
        })
    }

    /// Stores a problem, unless the same one has been reported before.
    pub fn report(&mut self, problem: Problem) {
        if self.summary.problems.contains(&problem) {
            return;
        }
        if let Some(kind) = problem.loss() {
            self.count_loss(kind, 1, None);
        }
        let start = self.clock.tick();
        let text = problem.to_string();
        let severity = if problem.is_note() { severity::INFO } else { severity::WARNING };
        self.pending.notice.push(notice::Row { start, severity, text, process: None });
        self.summary.problems.push(problem);
    }

    pub fn problems(&self) -> &[Problem] {
        &self.summary.problems
    }

    pub(super) fn count_loss(&mut self, kind: LossKind, count: u64, process: Option<ProcessId>) {
        self.summary.loss.add(kind, count);
        self.pending.loss.push(loss::Row { kind: kind.name().to_owned(), count: count as i64, process });
    }

    /// Reports why the trace is empty, if it is and no other problem explains that.
    pub fn explain_if_empty(&mut self, control: &ControlPage, has_captured: bool) {
        let lacks_process = |problem: &Problem| {
            matches!(problem.loss(), Some(LossKind::UntracedProcesses | LossKind::UninspectedProcesses))
        };
        let explained = self.problems().iter().any(lacks_process);
        if control.settings().cuda && self.summary.cupti.is_empty() && !explained {
            self.report(
                Driver::load().map_or_else(|cause| Problem::NoDriver(cause.to_string()), |_| Problem::CudaNeverStarted),
            );
        } else if !has_captured && control.settings().has_timeline() && !explained {
            self.report(Problem::CaptureNeverStarted(match &control.settings().trigger {
                CaptureTrigger::None => "the recording ended before --delay had passed".to_owned(),
                CaptureTrigger::ProfilerApi => {
                    "the program never called cudaProfilerStart; call it, or leave out -c".to_owned()
                }
                CaptureTrigger::NvtxRange { text, .. } => {
                    format!("no NVTX range `{text}` started; for one in a named domain, use -p '{text}@*'")
                }
            }));
        }
    }

    /// Ends the file. Ranges that were never closed end exactly here, which is how nsys marks them too.
    pub fn end(&mut self) {
        self.end_compilations();
        let end = self.clock.tick();
        self.summary.duration = Duration::from_nanos(end as u64);
        self.pending.session.push(session::Row { duration: Some(end), ..self.session.clone() });
        self.close_ranges(end);
    }

    /// Ends the ranges that their processes have left open.
    pub fn close_ranges(&mut self, end: i64) {
        let closed = self.unclosed.drain(..).map(|range| nvtx::Row { duration: Some(end - range.start), ..range });
        self.pending.nvtx.extend(closed);
    }

    pub fn write_full_tables(&mut self, writer: Option<&mut Writer<impl Write>>) -> Result<()> {
        const FULL: usize = PREFERRED_FRAME_ROWS * 3 / 4;
        if self.pending.longest() >= FULL { self.write_tables(writer, FULL) } else { Ok(()) }
    }

    /// Writes all buffered rows, and also the ranges that have been open for a while, so that they survive if we are
    /// killed.
    pub fn write_all<'a>(
        &mut self,
        mut writer: Option<&mut Writer<impl Write>>,
        open: impl Iterator<Item = &'a nvtx::Row>,
    ) -> Result<()> {
        self.number_launches();
        let cutoff = self.clock.tick() - SHORT_RANGE_NS;
        let mut open: Vec<nvtx::Row> = open.filter(|range| range.start < cutoff).cloned().collect();
        open.extend_from_slice(&self.unclosed);
        open.sort_by_key(|range| range.start);
        if let Some(writer) = writer.as_mut().filter(|_| open != self.provisional) {
            writer.write_rows(&self.strings.take_new_rows())?;
            writer.write_provisional_rows(&open)?;
            self.provisional = open;
        }
        self.write_tables(writer, 1)
    }

    fn write_tables(&mut self, mut writer: Option<&mut Writer<impl Write>>, min_rows: usize) -> Result<()> {
        let strings = self.strings.take_new_rows();
        writer.as_mut().map(|writer| writer.write_rows(&strings)).transpose()?;
        self.contexts.complete(&mut self.pending);
        self.pending.copy_descriptions(&mut self.descriptions, min_rows);
        self.pending.write(writer, min_rows)
    }

    pub fn summary(&self) -> RunSummary {
        let mut summary = self.summary.clone();
        summary.loss.invalid_times = self.clock.invalid_times;
        summary
    }
}
