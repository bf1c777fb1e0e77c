//! Follows one process of the program through its records.

pub mod calls;
mod collectives;
pub mod streams;
pub mod traced_spans;

use std::sync::Arc;

use calls::{Call, CallTarget, WorkName};
use collectives::Collectives;
use gpuscope_model::CallKind;
use gpuscope_record::{PythonSample, StackFrame, is_users_file};
use gpuscope_timeline::Families;
use gpuscope_wire::StepBoundarySlot;
use gpuscope_wire::monitor::Detail;
use gpuscope_wire::records::{self as wire, DetailChanged, MonitoredCall, Record, Work};
use gpuscope_wire::stacks::{self, Frame};
use rustc_hash::{FxHashMap, FxHashSet};
use streams::{ReachedSegment, Streams};
use traced_spans::TracedSpans;

use crate::overhead::cost::LaunchMeter;
use crate::steps::StepFollower;
use crate::time::SECOND;

/// The limit of each table of ids. The collector forgets its own earlier, and then sends them again.
const MAX_IDS: usize = 1 << 17;

/// An allocation that has failed, and that no later one has made up for.
pub struct FailedAllocation {
    pub time: u64,
    pub bytes: u64,
    pub origin: Option<StackFrame>,
}

/// What the ids in a process's records stand for.
#[derive(Default)]
struct Definitions {
    functions: FxHashMap<u16, String>,
    targets: FxHashMap<u32, Arc<CallTarget>>,
    kernels: FxHashMap<u32, Arc<WorkName>>,
    origins: FxHashMap<u32, Option<StackFrame>>,
    by_symbol: FxHashMap<Vec<u8>, Arc<WorkName>>,
}

/// Adds a definition, and drops the older half of a table that is full. Ids rise.
fn define<T>(table: &mut FxHashMap<u32, T>, id: u32, value: T) {
    if table.len() >= MAX_IDS {
        table.retain(|older, _| id.wrapping_sub(*older) < MAX_IDS as u32 / 2);
    }
    table.insert(id, value);
}

impl Definitions {
    fn name(&mut self, symbol: &[u8], make: impl FnOnce() -> WorkName) -> Arc<WorkName> {
        if let Some(known) = self.by_symbol.get(symbol) {
            return known.clone();
        }
        if self.by_symbol.len() >= MAX_IDS {
            self.by_symbol.clear();
        }
        self.by_symbol.entry(symbol.to_vec()).or_insert(Arc::new(make())).clone()
    }

    fn other_work(&mut self, name: &str) -> Arc<WorkName> {
        self.name(name.as_bytes(), || WorkName::of_other_work(name))
    }
}

/// The innermost frame of the user's own code, or else the innermost of all.
pub fn origin(frames: impl IntoIterator<Item = StackFrame>) -> Option<StackFrame> {
    let mut frames = frames.into_iter();
    let innermost = frames.next()?;
    Some(if is_users_file(&innermost.file) {
        innermost
    } else {
        frames.find(|frame| is_users_file(&frame.file)).unwrap_or(innermost)
    })
}

fn python_origin(frames: Vec<Frame>) -> Option<StackFrame> {
    origin(frames.into_iter().filter_map(StackFrame::of_python))
}

/// The name of a process at the start of a sentence.
pub fn process_name(pid: u32, rank: Option<u32>) -> String {
    rank.map_or_else(|| format!("Process {pid}"), |rank| format!("Rank {rank}"))
}

/// All that is known of one process.
pub struct MonitoredProcess {
    pub pid: u32,
    /// The rank that its environment gives it.
    pub stated_rank: Option<u32>,
    definitions: Definitions,
    detail: Detail,
    pub steps: StepFollower,
    pub streams: Streams,
    pub collectives: Collectives,
    pub meter: LaunchMeter,
    /// The threads that have launched work or waited for it.
    pub cuda_threads: FxHashSet<u32>,
    /// Whether it has launched work from autograd's thread, or an optimizer's kernel.
    pub is_training: bool,
    /// When a launch or a wait last returned, or its GPU last reached a marker or finished traced work. It is zero before any of those.
    pub last_progress: u64,
    pub last_launched: Option<Arc<WorkName>>,
    pub failed_allocation: Option<FailedAllocation>,
    /// The last request for CUPTI's records that it has answered.
    pub flushed_round: u32,
    /// Whether it has started CUDA, and has not run its exit handlers.
    pub is_using_cuda: bool,
    pub traced: TracedSpans,
    last_correlation: Option<u32>,
}

impl MonitoredProcess {
    pub fn new(pid: u32, boundary: StepBoundarySlot) -> Self {
        Self {
            pid,
            stated_rank: None,
            definitions: Definitions::default(),
            detail: Detail::default(),
            steps: StepFollower::new(boundary),
            streams: Streams::default(),
            collectives: Collectives::default(),
            meter: LaunchMeter::default(),
            cuda_threads: FxHashSet::default(),
            is_training: false,
            last_progress: 0,
            last_launched: None,
            failed_allocation: None,
            flushed_round: 0,
            is_using_cuda: false,
            traced: TracedSpans::default(),
            last_correlation: None,
        }
    }

    pub fn rank(&self) -> Option<u32> {
        self.stated_rank.or_else(|| self.collectives.rank())
    }

    /// Whether it has made progress within the last second, or the last few steps.
    pub fn is_busy(&self, now: u64) -> bool {
        self.last_progress > 0 && now.saturating_sub(self.last_progress) < SECOND.max(2 * self.steps.median())
    }

    /// Its name in a sentence.
    pub fn name(&self) -> String {
        process_name(self.pid, self.rank())
    }

    pub fn add_sample(&mut self, sample: PythonSample) {
        if let Some(origin) = python_origin(sample.frames) {
            let is_relevant = sample.tid == self.pid || self.cuda_threads.contains(&sample.tid);
            is_relevant.then(|| self.steps.add_sample(sample.time, origin));
        }
    }

    pub fn consume(&mut self, mut bytes: &[u8], families: &Families) {
        while let Some((record, text)) = wire::decode(&mut bytes) {
            let definitions = &mut self.definitions;
            match record {
                Record::CudaStarted(_) => self.is_using_cuda = true,
                Record::CudaFinished(_) => self.is_using_cuda = false,
                Record::CudaFlushed(flushed) => self.flushed_round = flushed.round,
                Record::Rank(own) => self.stated_rank = Some(own.rank),
                Record::Thread(_) => self.is_training |= text.starts_with(b"pt_autograd"),
                Record::ApiName(name) => {
                    _ = definitions.functions.insert(name.id, String::from_utf8_lossy(text).into_owned())
                }
                Record::CallKey(key) => self.define_target(key, text, families),
                Record::KernelName(name) => {
                    let kernel = definitions.name(text, || WorkName::of_kernel(text, families));
                    define(&mut definitions.kernels, name.id, kernel);
                }
                Record::Stack(stack) => define(&mut definitions.origins, stack.id, python_origin(stacks::decode(text))),
                Record::MonitoredCall(call) => self.call(&call),
                Record::MarkerReached(marker) => {
                    self.last_progress = self.last_progress.max(marker.time);
                    let segment = self.streams.reach(marker);
                    self.reach(segment);
                }
                Record::DetailChanged(change) => self.change_detail(change),
                Record::Kernel(kernel) => {
                    let name = definitions.kernels.get(&{ kernel.name }).cloned();
                    name.into_iter().for_each(|name| self.work(kernel.work, name));
                }
                Record::GraphRun(wire::GraphRun { work, .. }) => self.other_work(work, WorkName::GRAPH),
                Record::Memcpy(wire::Memcpy { work, .. }) => self.other_work(work, WorkName::COPY),
                Record::Memset(wire::Memset { work, .. }) => self.other_work(work, WorkName::MEMSET),
                Record::RegisteredString(string) => self.collectives.register(string.id, text),
                Record::NvtxPayload(_) => self.collectives.expect_payload(text),
                Record::NvtxEvent(event) => self.collectives.event(event, text),
                Record::NvtxEnd(end) => self.collectives.end(end),
                _ => {}
            }
        }
    }

    fn define_target(&mut self, wire::CallKey { id, function }: wire::CallKey, symbol: &[u8], families: &Families) {
        let definitions = &mut self.definitions;
        let function = definitions.functions.get(&function).cloned().unwrap_or_default();
        let kind = CallKind::of(&function);
        let work = match kind {
            CallKind::KernelLaunch => Some(definitions.name(symbol, || WorkName::of_kernel(symbol, families))),
            CallKind::GraphLaunch => Some(definitions.other_work(WorkName::GRAPH)),
            _ => None,
        };
        self.is_training |= work.as_ref().is_some_and(|work| work.family == "optimizer");
        define(&mut definitions.targets, id, Arc::new(CallTarget { function, kind, work }));
    }

    fn call(&mut self, record: &MonitoredCall) {
        let Some(target) = self.definitions.targets.get(&{ record.key }).cloned() else { return };
        let call = Call::new(record, target, self.detail);
        self.last_correlation = Some(call.correlation);
        let origin = self.definitions.origins.get(&{ record.stack }).and_then(Option::as_ref);
        if call.is_launch() {
            self.last_launched.clone_from(&call.target.work);
            if call.target.work.as_ref().is_some_and(|work| work.is_collective) {
                self.collectives.launch(record.tid, call.correlation, origin);
            }
        } else if record.amount > 0 {
            self.failed_allocation =
                Some(FailedAllocation { time: call.end, bytes: record.amount, origin: origin.cloned() });
        } else if record.result == 0 && ["MemAlloc", "MemCreate"].iter().any(|name| call.target.function.contains(name))
        {
            // An allocator frees its cache and tries again.
            self.failed_allocation = None;
        }
        if call.is_launch() || call.target.kind.is_sync() {
            self.last_progress = self.last_progress.max(call.end);
            (self.cuda_threads.len() < MAX_IDS).then(|| self.cuda_threads.insert(record.tid));
        }
        self.meter.add(&call, self.steps.median());
        let segment = self.streams.add(&call);
        self.steps.add(call, self.meter.launch_time());
        self.reach(segment);
    }

    fn reach(&mut self, segment: Option<ReachedSegment>) {
        if let Some(segment) = segment {
            self.meter.add_marker(&segment);
            self.steps.reach(segment);
        }
    }

    fn change_detail(&mut self, DetailChanged { time, detail }: DetailChanged) {
        let (before, detail) = (self.detail, Detail::from_code(detail));
        self.traced.switch(detail.has_kernels(), self.last_correlation);
        if before.has_every_launch() != detail.has_every_launch() {
            self.streams.unrecorded_until = if detail.has_every_launch() { time } else { u64::MAX };
        }
        self.detail = detail;
        self.meter.interrupt();
        self.steps.change_detail(detail);
    }

    fn other_work(&mut self, work: Work, name: &str) {
        let name = self.definitions.other_work(name);
        self.work(work, name);
    }

    fn work(&mut self, Work { start, end, correlation, .. }: Work, name: Arc<WorkName>) {
        self.last_progress = self.last_progress.max(end);
        self.streams.note_traced(correlation);
        self.traced.add_work(correlation, start..end);
        self.steps.add_work(correlation, name, end.saturating_sub(start));
    }
}
