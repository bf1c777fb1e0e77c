//! Dispatches the records of one process to their converters.

use gpuscope_model::codes::RANK_PROPERTY;
use gpuscope_model::tables::nvtx;
use gpuscope_model::{LossKind, ProcessId};
use gpuscope_wire::records::{self as wire, Record};
use rustc_hash::FxHashSet;

use super::cuda::CudaConverter;
use super::memory::MemoryConverter;
use super::nvtx::NvtxConverter;
use super::operators::OperatorConverter;
use super::recording::Recording;
use super::unified_memory::UnifiedMemoryConverter;
use super::values::lossy;
use crate::Problem;
use crate::system::gpu_numbers;
use crate::system::procfs::TaskStat;

/// The scheduler's priority at a nice value of zero.
const NORMAL_PRIORITY: i64 = 20;

/// The most records that wait for the process's GPUs to be described. Beyond it, the description must have been lost.
const MAX_EARLY_RECORDS: usize = 1 << 17;

fn names_a_device(record: &Record) -> bool {
    use Record::*;
    matches!(
        record,
        Context(_)
            | Kernel(_)
            | Memcpy(_)
            | Memset(_)
            | Synchronization(_)
            | EventRecord(_)
            | GraphRun(_)
            | Allocation(_)
            | MemoryEvent(_)
            | UnifiedMemory(_)
    )
}

/// Converts the records from the ring of one process.
pub struct ProcessConverter {
    id: ProcessId,
    pid: u32,
    cuda: CudaConverter,
    unified_memory: UnifiedMemoryConverter,
    ranges: NvtxConverter,
    operators: OperatorConverter,
    memory: MemoryConverter,
    /// The ids of the threads that may still be running.
    threads: FxHashSet<u32>,
    /// Records that name a GPU by its ordinal wait here until the process has sent the UUIDs.
    early_records: Option<Vec<(Record, Vec<u8>)>>,
    owes_records: bool,
    /// The last flush request that the process has answered.
    flushed_round: u32,
}

impl ProcessConverter {
    pub fn new(pid: u32, name: Option<&str>, recording: &mut Recording) -> Self {
        let id = ProcessId::local(pid);
        let last_correlation = recording.last_correlations.remove(&pid);
        recording.name_process(pid, name);
        let mut process = Self {
            id,
            pid,
            cuda: CudaConverter::new(id, last_correlation.unwrap_or(0)),
            unified_memory: UnifiedMemoryConverter::default(),
            ranges: NvtxConverter::new(id),
            operators: OperatorConverter::new(id),
            memory: MemoryConverter::new(id),
            threads: FxHashSet::default(),
            early_records: Some(Vec::new()),
            owes_records: false,
            flushed_round: 0,
        };
        process.refresh_thread(pid, recording);
        process
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Returns whether CUPTI may still hold records of the process from before this flush request, or with `None`, any
    /// records at all.
    pub fn owes_records(&self, round: Option<u32>) -> bool {
        self.owes_records && round.is_none_or(|round| self.flushed_round < round)
    }

    pub fn open_ranges(&self) -> impl Iterator<Item = &nvtx::Row> {
        self.ranges.open()
    }

    pub fn consume(&mut self, mut bytes: &[u8], recording: &mut Recording) {
        recording.clock.tick();
        while let Some((record, text)) = wire::decode(&mut bytes) {
            match &mut self.early_records {
                Some(early) if names_a_device(&record) => {
                    early.push((record, text.to_vec()));
                    if early.len() >= MAX_EARLY_RECORDS {
                        self.convert_early_records(recording);
                    }
                }
                _ => self.convert(record, text, recording),
            }
        }
        if !bytes.is_empty() {
            let details = "it overwrote the ring buffer that carries its records".to_owned();
            recording.report(Problem::TracingFailed { pid: self.pid, details });
        }
    }

    fn convert_early_records(&mut self, recording: &mut Recording) {
        for (record, text) in self.early_records.take().unwrap_or_default() {
            self.convert(record, &text, recording);
        }
    }

    fn convert(&mut self, record: Record, text: &[u8], recording: &mut Recording) {
        match record {
            Record::CudaStarted(_) => self.cuda_started(lossy(text), recording),
            Record::CudaFinished(_) => self.owes_records = false,
            Record::CudaFlushed(handover) => self.flushed_round = handover.round,
            Record::Problem(problem) => recording.report(Problem::from_collector(self.pid, problem.kind, lossy(text))),
            Record::Thread(thread) => {
                self.name_thread(thread.tid, &lossy(text), NORMAL_PRIORITY + i64::from(thread.nice), recording);
            }
            Record::OwnThread(own) => _ = recording.names.own_threads.insert(own.tid),
            Record::Rank(own) => recording.add_property(RANK_PROPERTY, { own.rank }.to_string(), Some(self.id)),
            Record::VisibleDevices(_) => self.cuda.visible_devices(text),
            Record::Device(device) => {
                self.cuda.device(device, text, recording);
                if device.ordinal + 1 >= device.count {
                    self.convert_early_records(recording);
                }
            }
            Record::DeviceAttribute(attribute) => self.cuda.device_attribute(attribute),
            Record::Context(context) => self.cuda.context(context, recording),
            Record::Stream(stream) => self.cuda.stream(stream, recording),
            Record::ApiName(name) => self.cuda.api_name(name, text, recording),
            Record::KernelName(name) => self.cuda.kernel_name(name, text, recording),
            Record::Stack(stack) => {
                self.operators.stack(stack, text);
                self.cuda.stack(stack, text, recording);
            }
            Record::CallStack(call) => self.cuda.call_stack(call),
            Record::ApiCall(call) => {
                self.operators.api_call(call, recording);
                self.cuda.api_call(call, recording);
            }
            Record::MonitoredCall(wire::MonitoredCall { start, end, tid, correlation, result, function, .. }) => {
                let call =
                    wire::ApiCall { start, end, tid, correlation, return_value: result, driver: 1, id: function };
                self.cuda.api_call(call, recording);
            }
            Record::CallKey(_) | Record::MarkerReached(_) | Record::DetailChanged(_) => {}
            Record::Kernel(kernel) => self.cuda.kernel(kernel, recording),
            Record::Memcpy(copy) => self.cuda.memcpy(copy, recording),
            Record::Memset(set) => self.cuda.memset(set, recording),
            Record::Synchronization(wait) => self.cuda.synchronization(wait, recording),
            Record::EventRecord(event) => self.cuda.event_record(event, recording),
            Record::GraphRun(run) => self.cuda.graph_run(run, recording),
            Record::GraphNode(node) => self.cuda.graph_node(node, recording),
            Record::Allocation(allocation) => self.cuda.allocation(allocation, text, recording),
            Record::CodeLocation(location) => self.unified_memory.code_location(location, text, recording),
            Record::UnifiedMemory(counter) => self.unified_memory.counter(counter, &self.cuda, recording),
            Record::Description(description) => self.operators.description(description, recording),
            Record::Operator(operator) => _ = self.operators.operator(operator, text, &self.cuda, recording),
            Record::ModelModule(module) => self.operators.module(module, text),
            Record::CompiledLine(line) => self.operators.compiled_line(line, text),
            Record::MemoryEvent(event) => self.memory.event(event, &self.cuda, &mut self.operators, recording),
            Record::RegisteredString(string) => self.ranges.register(string, text, recording),
            Record::NvtxEvent(event) => self.ranges.event(event, text, recording),
            Record::NvtxPayload(_) => self.ranges.expect_payload(text),
            Record::NvtxEnd(end) => self.ranges.end(end, recording),
        }
    }

    fn cuda_started(&mut self, cupti: String, recording: &mut Recording) {
        self.owes_records = true;
        log::debug!("process {} has started CUDA, with {cupti}", self.pid);
        gpu_numbers::prefetch();
        if !recording.summary.cupti.contains(&cupti) {
            recording.summary.cupti.push(cupti.clone());
        }
        recording.add_property("cupti", cupti, Some(self.id));
    }

    pub fn count_dropped(&self, records: u64, recording: &mut Recording) {
        if records > 0 {
            recording.count_loss(LossKind::DroppedRecords, records, Some(self.id));
        }
    }

    /// Reads the threads' names and priorities again, as programs often set them after a thread's first call.
    pub fn refresh_threads(&mut self, recording: &mut Recording) {
        for tid in self.threads.clone() {
            self.refresh_thread(tid, recording);
        }
    }

    fn refresh_thread(&mut self, tid: u32, recording: &mut Recording) {
        match TaskStat::thread(self.pid, tid) {
            Some(task) => self.name_thread(tid, &task.name, task.priority, recording),
            None => _ = self.threads.remove(&tid),
        }
    }

    fn name_thread(&mut self, tid: u32, name: &str, priority: i64, recording: &mut Recording) {
        self.threads.insert(tid);
        recording.name_thread(self.id.thread(tid), name, Some(priority));
    }

    /// Ends the process's part in the current file.
    pub fn close(&mut self, round: Option<u32>, recording: &mut Recording) {
        if self.early_records.as_ref().is_some_and(|early| !early.is_empty()) {
            self.convert_early_records(recording);
        }
        if self.owes_records(round) {
            recording.count_loss(LossKind::UnfinishedProcesses, 1, Some(self.id));
        }
        self.operators.close(recording);
        self.memory.close(recording);
        recording.unclosed.extend(self.ranges.take_open());
    }

    pub fn finish(mut self, recording: &mut Recording) {
        self.close(None, recording);
        recording.last_correlations.insert(self.pid, self.cuda.last_correlation());
    }
}
