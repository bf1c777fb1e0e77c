//! The fields that we read of a report's protobuf messages. Their numbers come from real reports, and from what ncu
//! prints for reports that we built. Text is declared as bytes, because ncu does not promise UTF-8.

use prost::bytes::Bytes;

use crate::protobuf::messages;

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

messages! {
    FileHeader { [uint32] 1 version: u32 }

    /// The header of a block. The payload after it holds the modules, then the kernels, then the ranges.
    BlockHeader {
        [uint32] 1 modules: u32,
        [uint32] 2 kernels: u32,
        [message, optional] 3 session: Option<Session>,
        [message, optional] 4 names: Option<Names>,
        [uint64, optional] 5 payload_bytes: Option<u64>,
        [message, optional] 6 process: Option<Process>,
        [uint32] 7 ranges: u32,
    }

    /// Metric names, which continue the list of all earlier blocks.
    Names { [bytes = "bytes", repeated] 1 names: Vec<Bytes> }

    Process { [uint32] 1 pid: u32, [bytes = "bytes"] 2 host: Bytes, [bytes = "bytes"] 3 path: Bytes }

    /// Facts about the profiling session. Each block sets a few of the fields.
    Session {
        [int64, optional] 2 created_seconds: Option<i64>,
        [message, optional] 3 host: Option<Machine>,
        [message, optional] 4 target: Option<Machine>,
        [message, repeated] 6 devices: Vec<Device>,
        [message, repeated] 8 versions: Vec<Version>,
        [bytes = "bytes", optional] 11 command: Option<Bytes>,
    }

    Machine {
        [bytes = "bytes"] 1 system: Bytes,
        [bytes = "bytes"] 2 build: Bytes,
        [bytes = "bytes"] 3 processor: Bytes,
        [bytes = "bytes"] 4 architecture: Bytes,
        [bytes = "bytes"] 5 name: Bytes,
    }

    Version { [bytes = "bytes"] 1 name: Bytes, [bytes = "bytes"] 2 value: Bytes }

    Device { [uint32] 1 id: u32, [bytes = "bytes"] 2 name: Bytes, [message, repeated] 3 attributes: Vec<Attribute> }

    Attribute { [bytes = "bytes"] 1 name: Bytes, [message, optional] 2 value: Option<Value> }

    Value {
        [bytes = "vec", optional] 1 text: Option<Vec<u8>>,
        [float, optional] 2 single: Option<f32>,
        [double, optional] 3 double: Option<f64>,
        [uint32, optional] 4 short: Option<u32>,
        [uint64, optional] 5 long: Option<u64>,
    }

    Module {
        [int64] 1 id: i64,
        [bytes = "bytes"] 4 cubin: Bytes,
        [message, optional] 8 sources: Option<Sources>,
        [message, optional] 9 functions: Option<Functions>,
    }

    Sources { [message, repeated] 1 files: Vec<SourceFile> }

    SourceFile { [bytes = "bytes"] 1 path: Bytes, [bytes = "bytes"] 2 content: Bytes }

    Functions { [message, repeated] 1 functions: Vec<Function> }

    Function { [bytes = "bytes"] 1 name: Bytes, [int64] 2 address: i64 }

    Kernel {
        [uint32] 1 thread: u32,
        [bytes = "bytes"] 5 mangled_name: Bytes,
        [bytes = "bytes"] 6 short_name: Bytes,
        [bytes = "bytes"] 7 demangled_name: Bytes,
        [message, optional] 10 grid: Option<Dimensions>,
        [message, optional] 11 block: Option<Dimensions>,
        [bytes = "bytes", repeated] 13 metrics: Vec<Bytes>,
        [message, optional] 15 module: Option<ModuleLink>,
        [message, repeated] 17 sections: Vec<Section>,
        [message, optional] 21 nvtx: Option<Nvtx>,
        [uint32, optional] 22 context: Option<u32>,
        [uint32, optional] 23 stream: Option<u32>,
        [message, optional] 25 clocks: Option<Clocks>,
    }

    /// Work that was measured as one, with `--replay-mode range` or `app-range`.
    Range {
        [uint32] 1 thread: u32,
        [bytes = "bytes", repeated] 4 metrics: Vec<Bytes>,
        [message, repeated] 7 sections: Vec<Section>,
        [message, optional] 10 nvtx: Option<Nvtx>,
        [message, optional] 12 clocks: Option<Clocks>,
    }

    Dimensions { [uint32] 1 x: u32, [uint32] 2 y: u32, [uint32] 3 z: u32 }

    ModuleLink { [int64] 1 id: i64 }

    Section { [bytes = "bytes"] 1 id: Bytes }

    Clocks { [bool] 2 locked: bool }

    Metric { [uint32] 1 name: u32, [message, optional] 2 value: Option<Value>, [bytes = "bytes", repeated] 3 instances: Vec<Bytes> }

    Instance { [message, optional] 1 key: Option<Value>, [message, optional] 2 value: Option<Value> }

    Nvtx {
        [message, repeated] 1 domains: Vec<Domain>,
        [message, repeated] 2 threads: Vec<ThreadStacks>,
        [message, repeated] 3 started: Vec<StartedRanges>,
        [uint64] 4 default_domain: u64,
    }

    Domain { [uint64] 1 id: u64, [bytes = "bytes"] 2 name: Bytes }

    ThreadStacks { [uint32] 1 thread: u32, [message, repeated] 2 stacks: Vec<Stack> }

    Stack { [uint64] 1 domain: u64, [message, repeated] 3 ranges: Vec<PushedRange> }

    PushedRange { [bytes = "bytes"] 1 name: Bytes }

    StartedRanges { [uint64] 1 domain: u64, [message, repeated] 3 ranges: Vec<StartedRange> }

    StartedRange { [int64] 1 id: i64, [bytes = "bytes"] 2 name: Bytes }
}

impl Value {
    pub fn integer(&self) -> Option<i64> {
        self.long.map(|long| long as i64).or(self.short.map(i64::from))
    }

    pub fn real(&self) -> Option<f64> {
        self.double.or(self.single.map(f64::from))
    }

    pub fn string(&self) -> Option<String> {
        self.text.as_deref().map(text)
    }
}

/// A range reads as a kernel with no shape, under the name that ncu gives it.
impl From<Range> for Kernel {
    fn from(Range { thread, metrics, sections, nvtx, clocks }: Range) -> Self {
        let [mangled_name, short_name, demangled_name] = [b"range"; 3].map(|name| Bytes::from_static(name));
        Self { thread, metrics, sections, nvtx, clocks, mangled_name, short_name, demangled_name, ..Self::default() }
    }
}
