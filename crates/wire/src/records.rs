//! The records that travel through a ring. Each is a tag, a fixed-size struct, and optional text.
//!
//! Times are those of [`now`](crate::now). Devices are CUDA ordinals, and codes are CUPTI's or NVTX's.

use bytemuck::{Pod, Zeroable};

/// The longest text of a record. Longer text is truncated.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// Marks a field that has no value.
pub const ABSENT: u32 = u32::MAX;

/// The fixed-size part of a record, with the tag that identifies its type.
pub trait Fixed: Pod {
    const TAG: u8;
}

/// A record that is ready to be copied.
pub struct Encoded<'a> {
    header: [u8; Encoded::HEADER_BYTES],
    fixed: &'a [u8],
    text: &'a [u8],
}

impl<'a> Encoded<'a> {
    pub const HEADER_BYTES: usize = 4;

    pub fn new<R: Fixed>(record: &'a R, text: &'a [u8]) -> Self {
        let text = &text[..text.len().min(MAX_TEXT_BYTES)];
        let header = ((text.len() as u32) << 8 | u32::from(R::TAG)).to_le_bytes();
        Self { header, fixed: bytemuck::bytes_of(record), text }
    }

    pub fn parts(&self) -> [&[u8]; 3] {
        [&self.header, self.fixed, self.text]
    }
}

macro_rules! records {
    ($( $(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)? } )+) => {
        #[repr(u8)]
        enum Tag { $($name),+ }

        $(
            $(#[$meta])*
            #[repr(C, packed)]
            #[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
            pub struct $name { $($(#[$field_meta])* pub $field: $type),* }

            impl Fixed for $name {
                const TAG: u8 = Tag::$name as u8;
            }
        )+

        /// Any record of this module, as [`decode`] returns it.
        #[derive(Clone, Copy, Debug)]
        pub enum Record { $($name($name)),+ }

        /// Takes the next record and its text from the front of `bytes`. `None` if no whole record is there.
        pub fn decode<'a>(bytes: &mut &'a [u8]) -> Option<(Record, &'a [u8])> {
            let (header, mut rest) = bytes.split_first_chunk::<4>()?;
            let record = match header[0] {
                $($name::TAG => Record::$name(bytemuck::pod_read_unaligned(rest.split_off(..size_of::<$name>())?)),)+
                _ => return None,
            };
            let text = rest.split_off(..(u32::from_le_bytes(*header) >> 8) as usize)?;
            *bytes = rest;
            Some((record, text))
        }
    };
}

pub(crate) use records;

/// When and where a piece of work ran.
#[repr(C, packed)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Work {
    pub start: u64,
    pub end: u64,
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    pub correlation: u32,
}

/// The values of `NvtxEvent::kind`.
pub mod nvtx_kind {
    pub const MARK: u8 = 0;
    pub const PUSH: u8 = 1;
    pub const START: u8 = 2;
    pub const DOMAIN_CREATE: u8 = 3;
    pub const DOMAIN_DESTROY: u8 = 4;
    pub const CATEGORY_NAME: u8 = 5;
    pub const THREAD_NAME: u8 = 6;
    /// A push that the program submitted later. Its keys rise, and an end closes the thread's highest.
    pub const DEFERRED_PUSH: u8 = 7;
    /// A deferred push outside a capture window. It is sent only so that its pop has something to close.
    pub const UNRECORDED_DEFERRED_PUSH: u8 = 8;
    /// A start that the program submitted later. The program chose its key, which is unique in the domain.
    pub const DEFERRED_START: u8 = 9;

    /// The keys that the collector makes for deferred ranges are above any depth and any id of a started range.
    pub const FIRST_GENERATED_KEY: u64 = 1 << 62;
}

/// The values of `Problem::kind`. The record's text has the details.
pub mod problem {
    /// No CUPTI could be started.
    pub const NO_CUPTI: u8 = 0;
    pub const OTHER_SUBSCRIBER: u8 = 1;
    /// Another tool in the process has taken CUPTI's records from us.
    pub const TAKEN_OVER: u8 = 2;
    /// CUPTI or the collector failed, and tracing has stopped.
    pub const FAILED: u8 = 3;
    /// One kind of record cannot be collected.
    pub const UNAVAILABLE: u8 = 4;
    /// Another tool in the process asked for CUPTI and was refused. The text names its file.
    pub const SUBSCRIBER_REFUSED: u8 = 5;
    /// A launch whose counters were wanted ran without being measured.
    pub const NOT_MEASURED: u8 = 6;
    /// The text is the version of a Python whose frames we cannot read.
    pub const NO_PYTHON_STACKS: u8 = 7;
    /// Another tool in the process gets its records through us. The text names its file.
    pub const SHARED: u8 = 8;
    /// An in-process profiler was refused a kind of record. The text is CUPTI's number for that kind.
    pub const NOT_SHARED: u8 = 9;
    /// The operators of the process's PyTorch cannot be read. The text says why.
    pub const NO_OPERATORS: u8 = 10;
    /// The process's CUPTI leaks memory at each launch from now on. The text is its release.
    pub const CUPTI_LEAKS: u8 = 11;
    /// The blocks of the process's PyTorch cannot be read. The text says why.
    pub const NO_MEMORY_BLOCKS: u8 = 24;
}

records! {
    /// CUDA is being traced. The text describes the CUPTI in use.
    CudaStarted {}
    /// The process has sent all of its CUDA records.
    CudaFinished {}
    /// The process has sent all records that it had when the launcher requested this round of flushing.
    CudaFlushed { round: u32 }
    /// The text is `CUDA_VISIBLE_DEVICES`.
    VisibleDevices {}
    /// The rank that the process's environment gives it as it starts CUDA.
    Rank { rank: u32 }
    /// Something that the collector cannot record, of a kind from [`problem`].
    Problem { kind: u8 }
    /// A thread of the program. The text is its name.
    Thread { tid: u32, nice: i32 }
    /// The collector's own thread, whose calls are not the program's.
    OwnThread { tid: u32 }
    /// A GPU, of which the process sees `count`. The text is its name, a line feed, and its bus location.
    Device { ordinal: u32, count: u32, uuid: [u8; 16], memory: u64 }
    /// An attribute of a GPU. It is sent before the `Device` that it describes.
    DeviceAttribute { ordinal: u32, attribute: u32, value: i32 }
    /// A CUDA context.
    Context { device: u32, context: u32, null_stream: u32, parent: u32, green: u8, sm_count: u16 }
    /// A CUDA stream.
    Stream { context: u32, stream: u32, priority: u32, flag: u32 }

    /// Defines the id of a runtime or driver function, whose name is the text.
    ApiName { driver: u8, id: u16 }
    /// Defines the id of a kernel name, which is the text.
    KernelName { id: u32 }
    /// Defines the id of a registered NVTX string, which is the text.
    RegisteredString { id: u32 }
    /// Says where a code address lies in the file that the text names.
    CodeLocation { pc: u64, file_offset: u64 }
    /// Defines an id for the [frames](crate::stacks) in the text.
    Stack { id: u32 }
    /// Gives the stack of an API call. It comes before the call's own record.
    CallStack { correlation: u32, stack: u32 }

    /// A call of the CUDA runtime or driver.
    ApiCall { start: u64, end: u64, tid: u32, correlation: u32, return_value: u32, driver: u8, id: u16 }
    /// One run of a kernel.
    Kernel {
        work: Work, name: u32, grid: [u32; 3], block: [u32; 3], cluster: [u32; 3], registers: u16, launch_type: u8,
        cache_config: u8, shared_memory_limit_config: u8, static_shared_memory: u32, dynamic_shared_memory: u32,
        shared_memory_executed: u32, local_memory_per_thread: u32, local_memory_total: u64, grid_id: i64, graph: u32,
        graph_node: u64,
    }
    /// A memory copy.
    Memcpy {
        work: Work, bytes: u64, copy_kind: u8, source_kind: u8, destination_kind: u8, graph_node: u64, copy_count: u64,
        /// The device and context of each end, for a copy between GPUs.
        source: [u32; 2], destination: [u32; 2],
    }
    /// A memset.
    Memset { work: Work, bytes: u64, value: u32, memory_kind: u8, graph_node: u64 }
    /// A wait for a context, stream or event. Its device is not known.
    Synchronization { work: Work, sync_type: u32, event: u32, event_sync: u64 }
    /// The recording of a CUDA event. Its device is not known, and its start may be zero.
    EventRecord { work: Work, event: u32, event_sync: u64 }
    /// One run of a graph that is traced as a whole.
    GraphRun { work: Work, graph: u32 }
    /// The creation or cloning of a graph node.
    GraphNode { time: u64, tid: u32, node: u64, original: u64 }
    /// An allocation or release of memory. For a static variable, the text is its name.
    Allocation { work: Work, address: u64, bytes: u64, pc: u64, memory_kind: u8, release: u8 }
    /// A migration or page fault of unified memory.
    UnifiedMemory { counter: u32, start: u64, end: u64, value: u64, address: u64, source: u32, destination: u32, flags: u32 }

    /// The start or the end of an interval in which operators are recorded. `correlation` is that of the latest launch.
    Description { time: u64, correlation: u32, is_start: u8 }
    /// One call of an operator, with an [`OperatorText`](crate::operators::OperatorText). It is sent when the call ends.
    Operator {
        start: u64, end: u64, tid: u32, module: u32, stack: u32,
        /// Negative if autograd gave the call no number.
        sequence: i64,
        forward_thread: u64, is_backward: u8, is_in_optimizer: u8,
        /// For an operator that stands for one launch, the API call whose time it must cover.
        correlation: u32,
    }
    /// Defines the id of an `nn.Module`, with a [`ModuleText`](crate::operators::ModuleText). The modules of one model
    /// share their `tree`, and come in the order in which they were registered.
    ModelModule { id: u32, tree: u64 }
    /// Says what a [`CompiledLineText`](crate::operators::CompiledLineText)'s file was compiled from, from this line on.
    CompiledLine { line: u32 }

    /// A change to the process's GPU memory, with the [codes](crate::memory) and the fields of the table `memory_event`.
    MemoryEvent {
        time: u64, tid: u32, device: u32, action: u8, kind: u8, role: u8, is_in_window: u8, address: u64, bytes: u64,
        allocated: u64, reserved: u64, free: u64, call_time: u64, stack: u32, module: u32,
    }

    /// Defines an id for the calls of one driver function. For a launch, they also share the kernel that the text names.
    CallKey { id: u32, function: u16 }
    /// A call of the driver under `gpuscope monitor`, which the collector has timed itself.
    MonitoredCall {
        start: u64, end: u64, tid: u32, correlation: u32, result: u32, function: u16, key: u32,
        /// A number for the stream of a launch, or zero.
        stream: u64,
        /// The nodes of a graph that is launched, or the bytes that an allocation has failed to get.
        amount: u64,
        /// The Python stack of a collective or a failed allocation.
        stack: u32,
        /// The bits of [`marker`](crate::monitor::marker).
        markers: u8,
    }
    /// The GPU has reached the marker on one side of a launch. The time is zero if it never will, as after an error.
    MarkerReached {
        correlation: u32, side: u8, time: u64,
        /// The time on the clock of the marker's context. It is never corrected, so only it gives true durations.
        gpu_time: u64,
    }
    /// The process has changed to the [`Detail`](crate::monitor::Detail) of this code.
    DetailChanged { time: u64, detail: u8 }

    /// An NVTX mark, range start or name. The text is the label, unless `registered` is not zero.
    NvtxEvent {
        kind: u8, time: u64, tid: u32, domain: u32, registered: u32, category: u32, has_color: u8, color: u32,
        payload_type: u8, payload: u64,
        /// The id of a start/end range, or the depth of a pushed one.
        key: u64,
        /// If not zero, this record is no new event, but holds what the program adds to the open range of that kind and
        /// key.
        is_update: u8,
    }
    /// The structured payload of the NVTX event that follows. The text is a JSON object.
    NvtxPayload {}
    /// Ends the open range of that kind and key.
    NvtxEnd { kind: u8, time: u64, tid: u32, domain: u32, key: u64 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_decoded_only_when_it_is_whole() {
        let bytes = Encoded::new(&KernelName { id: 7 }, b"_Z1kv").parts().concat();
        for cut in 0..bytes.len() {
            assert!(decode(&mut &bytes[..cut]).is_none());
        }
        let mut rest = bytes.as_slice();
        assert!(matches!(decode(&mut rest), Some((Record::KernelName(KernelName { id: 7 }), b"_Z1kv"))));
        assert!(rest.is_empty());
    }
}
