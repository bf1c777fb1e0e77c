//! Translates CUPTI's activity records into the records of `gpuscope_wire`.

use std::ffi::{CStr, CString};

use gpuscope_cuda::{Activity, ApiDomain, sys};
use gpuscope_wire::records::{self as wire, ABSENT, Encoded, Fixed, Work};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tracer;
use crate::code_location;
use crate::counters::is_own_record;

/// A program that compiles kernels without end must not grow our memory; forgotten names are simply sent again.
const NAME_CACHE_BYTES: usize = 8 << 20;

/// The names that the launcher already has.
#[derive(Default)]
struct SentNames {
    kernels: FxHashMap<usize, (u32, CString)>,
    kernel_bytes: usize,
    api_functions: FxHashSet<(u8, u16)>,
    code_addresses: FxHashSet<u64>,
}

/// Encodes activity records, and sends them to the launcher in large writes.
#[derive(Default)]
pub struct Translator {
    sent: SentNames,
    next_kernel_name: u32,
    chunk: Vec<u8>,
    chunk_records: u64,
}

macro_rules! work {
    ($record:expr) => {
        work!($record, $record.start, $record.end, $record.deviceId)
    };
    ($record:expr, $start:expr, $end:expr, $device:expr) => {
        Work {
            start: $start,
            end: $end,
            device: $device,
            context: $record.contextId,
            stream: $record.streamId,
            correlation: $record.correlationId,
        }
    };
}

impl Translator {
    pub fn forward(&mut self, tracer: &Tracer, activities: &[Activity]) {
        for activity in activities {
            let is_event = self.translate(tracer, activity);
            self.chunk_records += u64::from(is_event);
            if self.chunk.len() >= tracer.connection.chunk_bytes {
                self.send_chunk(tracer);
            }
        }
        self.send_chunk(tracer);
    }

    fn send_chunk(&mut self, tracer: &Tracer) {
        let may_wait = || !tracer.buffers.has_backlog();
        let delivered =
            self.chunk.is_empty() || tracer.connection.send_encoded(&[&self.chunk], self.chunk_records, may_wait);
        if !delivered || self.sent.kernel_bytes > NAME_CACHE_BYTES {
            self.sent = SentNames::default();
        }
        self.chunk.clear();
        self.chunk_records = 0;
    }

    fn put<R: Fixed>(&mut self, record: R, text: &[u8]) {
        for part in Encoded::new(&record, text).parts() {
            self.chunk.extend_from_slice(part);
        }
    }

    /// Encodes one record. Returns whether it was kept.
    fn translate(&mut self, tracer: &Tracer, activity: &Activity) -> bool {
        match activity {
            Activity::Api(domain, call) => return self.api_call(tracer, *domain, call),
            Activity::UnifiedMemory(counter) => return self.unified_memory(tracer, counter),
            // A monitor forces out the records of work that is still on the GPU, and tells that work by their absence.
            Activity::Kernel(sys::KernelRecord { end: 0, .. }, _)
            | Activity::Graph(sys::GraphRecord { end: 0, .. })
            | Activity::Memcpy(sys::MemcpyRecord { end: 0, .. })
            | Activity::Memset(sys::MemsetRecord { end: 0, .. })
                if tracer.connection.settings().monitor =>
            {
                return false;
            }
            Activity::Kernel(kernel, name) => self.kernel(kernel, name),
            Activity::Memcpy(copy) => self.put(memcpy(copy), b""),
            Activity::PeerMemcpy(copy) => self.put(peer_memcpy(copy), b""),
            Activity::Memset(set) => self.put(memset(set), b""),
            Activity::Memory(memory, name) => self.put(allocation(memory), name.to_bytes()),
            Activity::Synchronization(wait) => self.put(synchronization(wait), b""),
            Activity::Event(event) => self.put(event_record(event), b""),
            Activity::Graph(graph) if tracer.untraced_graph_launches.take(graph.correlationId) => return false,
            Activity::Graph(graph) => self.put(wire::GraphRun { work: work!(graph), graph: graph.graphId }, b""),
            Activity::Context(record) => self.put(context(record), b""),
            Activity::Stream(record) => self.put(stream(record), b""),
            Activity::Other => return false,
        }
        true
    }

    fn api_call(&mut self, tracer: &Tracer, domain: ApiDomain, call: &sys::ApiRecord) -> bool {
        let is_ours = tracer.is_worker(call.threadId)
            || (domain == ApiDomain::Driver && is_own_record(call.cbid, call.correlationId));
        let Some(name) = tracer.api_name(domain, call.cbid).filter(|_| !is_ours) else { return false };
        let driver = u8::from(domain == ApiDomain::Driver);
        let id = call.cbid as u16;
        if self.sent.api_functions.insert((driver, id)) {
            self.put(wire::ApiName { driver, id }, name.as_bytes());
        }
        let sys::ApiRecord { start, end, threadId: tid, correlationId: correlation, returnValue, .. } = *call;
        self.put(wire::ApiCall { start, end, tid, correlation, return_value: returnValue, driver, id }, b"");
        true
    }

    fn kernel(&mut self, kernel: &sys::KernelRecord, name: &CStr) {
        let record = wire::Kernel {
            work: work!(kernel),
            name: self.kernel_name(name),
            grid: [kernel.gridX, kernel.gridY, kernel.gridZ],
            block: [kernel.blockX, kernel.blockY, kernel.blockZ],
            cluster: [kernel.clusterX, kernel.clusterY, kernel.clusterZ],
            registers: kernel.registersPerThread,
            launch_type: kernel.launchType,
            cache_config: kernel.cacheConfig & 0xf,
            shared_memory_limit_config: kernel.shmemLimitConfig as u8,
            static_shared_memory: kernel.staticSharedMemory,
            dynamic_shared_memory: kernel.dynamicSharedMemory,
            shared_memory_executed: kernel.sharedMemoryExecuted,
            local_memory_per_thread: kernel.localMemoryPerThread,
            local_memory_total: kernel.localMemoryTotal_v2,
            grid_id: kernel.gridId,
            graph: kernel.graphId,
            graph_node: kernel.graphNodeId,
        };
        self.put(record, b"");
    }

    /// Launches of one kernel share the address of its name; the text is compared in case an address is reused.
    fn kernel_name(&mut self, name: &CStr) -> u32 {
        if let Some((id, known)) = self.sent.kernels.get(&name.as_ptr().addr())
            && known.as_c_str() == name
        {
            return *id;
        }
        let id = self.next_kernel_name;
        self.next_kernel_name = id.wrapping_add(1);
        self.sent.kernels.insert(name.as_ptr().addr(), (id, name.to_owned()));
        self.sent.kernel_bytes += name.count_bytes() + size_of::<(usize, u32, CString)>();
        self.put(wire::KernelName { id }, name.to_bytes());
        id
    }

    fn unified_memory(&mut self, tracer: &Tracer, counter: &sys::UnifiedMemoryRecord) -> bool {
        let sys::UnifiedMemoryRecord { counterKind, start, end, value, address, srcId, dstId, flags, .. } = *counter;
        if !tracer.was_tracing_at(start) {
            return false;
        }
        if counterKind == sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT
            && self.sent.code_addresses.insert(value)
            && let Some((file, file_offset)) = code_location::Mappings::read().find(value)
        {
            self.put(wire::CodeLocation { pc: value, file_offset }, file.as_bytes());
        }
        let (source, destination) = (srcId, dstId);
        self.put(
            wire::UnifiedMemory { counter: counterKind, start, end, value, address, source, destination, flags },
            b"",
        );
        true
    }
}

fn memcpy(copy: &sys::MemcpyRecord) -> wire::Memcpy {
    wire::Memcpy {
        work: work!(copy),
        bytes: copy.bytes,
        copy_kind: copy.copyKind,
        source_kind: copy.srcKind,
        destination_kind: copy.dstKind,
        graph_node: copy.graphNodeId,
        copy_count: copy.copyCount,
        source: [ABSENT; 2],
        destination: [ABSENT; 2],
    }
}

fn peer_memcpy(copy: &sys::PeerMemcpyRecord) -> wire::Memcpy {
    wire::Memcpy {
        work: work!(copy),
        bytes: copy.bytes,
        copy_kind: copy.copyKind,
        source_kind: copy.srcKind,
        destination_kind: copy.dstKind,
        graph_node: copy.graphNodeId,
        copy_count: 0,
        source: [copy.srcDeviceId, copy.srcContextId],
        destination: [copy.dstDeviceId, copy.dstContextId],
    }
}

fn memset(set: &sys::MemsetRecord) -> wire::Memset {
    let memory_kind = set.memoryKind as u8;
    wire::Memset { work: work!(set), bytes: set.bytes, value: set.value, memory_kind, graph_node: set.graphNodeId }
}

fn allocation(memory: &sys::MemoryRecord) -> wire::Allocation {
    let work = work!(memory, memory.timestamp, memory.timestamp, memory.deviceId);
    wire::Allocation {
        work: Work { stream: if memory.isAsync == 0 { ABSENT } else { work.stream }, ..work },
        address: memory.address,
        bytes: memory.bytes,
        pc: memory.PC,
        memory_kind: memory.memoryKind as u8,
        release: u8::from(memory.memoryOperationType == sys::CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE),
    }
}

fn synchronization(wait: &sys::SynchronizationRecord) -> wire::Synchronization {
    let work = work!(wait, wait.start, wait.end, ABSENT);
    wire::Synchronization { work, sync_type: wait.r#type, event: wait.cudaEventId, event_sync: wait.cudaEventSyncId }
}

fn event_record(event: &sys::EventRecord) -> wire::EventRecord {
    let work = work!(event, event.deviceTimestamp, event.deviceTimestamp, ABSENT);
    wire::EventRecord { work, event: event.eventId, event_sync: event.cudaEventSyncId }
}

fn context(record: &sys::ContextRecord) -> wire::Context {
    wire::Context {
        device: record.deviceId,
        context: record.contextId,
        null_stream: record.nullStreamId.into(),
        parent: record.parentContextId,
        green: record.isGreenContext,
        sm_count: record.numMultiprocessors,
    }
}

fn stream(record: &sys::StreamRecord) -> wire::Stream {
    wire::Stream { context: record.contextId, stream: record.streamId, priority: record.priority, flag: record.flag }
}
