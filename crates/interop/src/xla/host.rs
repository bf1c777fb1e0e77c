//! Converts the events of the host's threads to calls, ranges, Python calls and allocations.

use gpuscope_model::codes::{api, memory_kind, memory_operation, nvtx_category};
use gpuscope_model::tables::{allocation, api_call, nvtx, python_call};
use gpuscope_model::{MemoryTrace, ThreadId};
use rustc_hash::FxHashMap;
use serde_json::{Map, Value};

use super::event::{Stat, XlaEvent, detail};
use crate::Result;
use crate::builder::{PendingRows, TraceBuilder, end_of};

/// How the names of the threads of XLA and TensorFlow begin. No user's code runs on them.
const FRAMEWORK_THREADS: [&str; 5] = ["tf_", "Host Threads", "pjrt", "xla", "py_xla"];
/// How the names of the outermost ranges of JAX and TensorFlow begin, where nothing else tells them from a user's.
const FRAMEWORK_RANGES: &str = "PjitFunction(|JaxCompiledFunction(|JitFunction(|JaxPmapFunction(|PjRt|PJRT_|ParseArguments|\
    DevicePut|batched_device_put|batched_copy_array|BatchedCopy|BufferFromHost|shard_arg|ExecuteReplicated|np.asarray(jax|\
    ArrayImpl.|backend_compile|lower_sharding_computation|lower_parallel_callable|trace_to_|make_array_from|\
    Xla|Thunk|jit_|pjit_|<UNKNOWN>|TFE_|Eager|FunctionRun|SessionRun|ValidateInputType|convert_to_tensor|tf.constant|\
    IteratorGetNext|Wait for donation|Wait for usage|\
    Handle input|AllocateOutputBuffers|TransferToDevice|TransferLiteral|Linearize|ComputeSemaphore";

/// Collects the events of the host.
#[derive(Default)]
pub(super) struct HostEvents {
    /// The GPUs are AMD's, so that the calls are HIP's.
    pub is_rocm: bool,
    python: PendingRows<python_call::Row>,
    /// The start and end of each thread's latest outermost range of the framework.
    framework_ranges: FxHashMap<ThreadId, (i64, i64)>,
}

impl HostEvents {
    pub fn add(&mut self, builder: &mut TraceBuilder, thread: ThreadId, event: &XlaEvent) -> Result<()> {
        let (start, duration) = event.times;
        if let Some(function) = event.name.strip_prefix('$') {
            self.add_python_call(builder, thread, function, event.times);
        } else if matches!(event.name, "MemoryAllocation" | "MemoryDeallocation") {
            add_allocation(builder, thread, event);
        } else if let Some(name) = self.call_name(event) {
            let api = if name.starts_with("cuda") || name.starts_with("hip") { api::RUNTIME } else { api::DRIVER };
            let correlation = event.stats.id("correlation_id");
            let thread = builder.threads.count(thread);
            builder.add_call(
                name,
                api_call::Row { start, duration, thread, correlation, api, ..Default::default() },
                None,
            )?;
        } else if duration != 0 {
            self.add_range(builder, thread, event);
        }
        Ok(())
    }

    /// The function of the driver that an event stands for. XLA names a launch after its work, not after the function.
    fn call_name<'e>(&self, event: &XlaEvent<'e>) -> Option<&'e str> {
        let function = event.name.split(" (CudaGraph:").next()?;
        let after_prefix = ["cuda", "cu", "hip"].iter().find_map(|prefix| function.strip_prefix(prefix));
        if after_prefix
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()) && !rest.contains([':', ' ']))
        {
            return Some(function);
        } else if !event.stats.has("correlation_id") || event.name.starts_with("NVTX:") {
            return None;
        }
        let details = event.stats.text("memcpy_details").or(event.stats.text("memset_details"));
        let is_async = details.and_then(|details| detail(details, "async")) != Some("0");
        let [cuda, hip] = match event.name {
            name if name.starts_with("Memcpy") && is_async => ["cuMemcpyAsync", "hipMemcpyAsync"],
            name if name.starts_with("Memcpy") => ["cuMemcpy", "hipMemcpy"],
            name if name.starts_with("Memset") && is_async => ["cuMemsetAsync", "hipMemsetAsync"],
            name if name.starts_with("Memset") => ["cuMemset", "hipMemset"],
            "MemoryAlloc" => ["cuMemAlloc", "hipMalloc"],
            "MemoryFree" => ["cuMemFree", "hipFree"],
            "HostRegister" => ["cuMemHostRegister", "hipHostRegister"],
            "HostUnregister" => ["cuMemHostUnregister", "hipHostUnregister"],
            "Synchronization" | "Generic" | "Overhead" | "CudaGraph" => return Some(event.name),
            _ => ["cuLaunchKernel", "hipLaunchKernel"],
        };
        Some(if self.is_rocm { hip } else { cuda })
    }

    /// Adds a call with a label such as `api.py:2757 block_until_ready` or `builtins len`.
    fn add_python_call(&mut self, builder: &mut TraceBuilder, thread: ThreadId, label: &str, times: (i64, i64)) {
        if end_of(times).is_none() {
            return;
        }
        let (place, function) = label.rsplit_once(' ').unwrap_or(("", label));
        let source = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
        builder.cover(times);
        self.python.push(python_call::Row {
            start: times.0,
            duration: times.1,
            thread: builder.threads.count(thread),
            function: builder.strings.intern(function),
            file: source.map(|(file, _)| builder.strings.intern(file)),
            line: source.map(|(_, line)| line),
        });
    }

    fn add_range(&mut self, builder: &mut TraceBuilder, thread: ThreadId, event: &XlaEvent) {
        let (start, end) = (event.times.0, event.times.0.saturating_add(event.times.1));
        let step = event.stats.integer("step_num");
        // A line is sorted by start, so a range comes after those around it.
        let is_inside = self.framework_ranges.get(&thread).is_some_and(|outer| outer.0 <= start && end <= outer.1);
        let thread_name = builder.threads.thread_name(thread).unwrap_or_default();
        let is_frameworks = step.is_none()
            && (is_inside
                || ["_src", "_c", "_p", "hlo_op", "tf_function_call"].iter().any(|stat| event.stats.has(stat))
                || event.name.contains("::")
                || FRAMEWORK_THREADS.iter().any(|prefix| thread_name.starts_with(prefix))
                || FRAMEWORK_RANGES.split('|').any(|prefix| event.name.starts_with(prefix)));
        if is_frameworks && !is_inside {
            self.framework_ranges.insert(thread, (start, end));
        }
        let row = nvtx::Row {
            thread: builder.threads.count(thread),
            category: is_frameworks.then_some(nvtx_category::FRAMEWORK),
            payload_i64: step,
            payload_json: payload(event),
            ..Default::default()
        };
        builder.add_range(event.name, event.times, row);
    }

    pub fn finish(self, trace: &mut MemoryTrace, origin: i64) -> Result<()> {
        self.python.finish(trace, origin)
    }
}

/// The stats of a range as a JSON object, without those that only link events.
fn payload(event: &XlaEvent) -> Option<String> {
    let shown =
        event.stats.0.iter().filter(|(name, _)| !name.starts_with('_') && !matches!(*name, "step_num" | "long_name"));
    let shown = Map::from_iter(shown.map(|(name, stat)| match stat {
        Stat::Integer(value) => ((*name).to_owned(), Value::from(value.to_string())),
        Stat::Text(text) => ((*name).to_owned(), Value::from(text.as_ref())),
    }));
    (!shown.is_empty()).then(|| Value::from(shown).to_string())
}

/// Adds an allocation or release by XLA's allocator for a GPU, which has a name such as `GPU_0_bfc`.
fn add_allocation(builder: &mut TraceBuilder, thread: ThreadId, event: &XlaEvent) {
    let stats = &event.stats;
    let device =
        stats.text("allocator_name").and_then(|name| name.strip_prefix("GPU_")?.split('_').next()?.parse().ok());
    let Some((device, bytes)) = device.zip(stats.integer("allocation_bytes")) else { return };
    let row = allocation::Row {
        start: event.times.0,
        process: builder.threads.count(thread).process(),
        device,
        address: stats.integer("addr").unwrap_or(0),
        bytes,
        memory_kind: memory_kind::DEVICE,
        operation: if event.name == "MemoryAllocation" {
            memory_operation::ALLOCATE
        } else {
            memory_operation::RELEASE
        },
        ..Default::default()
    };
    builder.cover((event.times.0, 0));
    builder.allocations.push(row);
}
