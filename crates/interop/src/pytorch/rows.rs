//! Converts Kineto events to rows of the model's tables.

use gpuscope_cubin::{KernelNames, demangle};
use gpuscope_memory::Budget;
use gpuscope_model::codes::{api, copy_kind, memory_kind, memory_operation, nvtx_category, nvtx_event};
use gpuscope_model::tables::{
    allocation, api_call, kernel, memcpy, memset, nvtx, process_group, session, synchronization,
};
use gpuscope_model::{Interner, MemoryTrace, StringId};
use rustc_hash::FxHashMap;

use super::event::{INPUT_KEYS, KinetoCategory, KinetoEvent};
use super::header::TraceHeader;
use super::json::push_key;
use super::operators::Operators;
use super::pending::{NO_TIME, PendingRows};
use super::threads::ThreadRegistry;
use crate::Result;

/// What nsys writes where a wait has no stream or no event.
const NO_ID: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct KernelNameIds {
    demangled: StringId,
    short: StringId,
    mangled: Option<StringId>,
}

/// Collects the rows of all tables while the events are parsed.
#[derive(Default)]
pub(super) struct Importer {
    strings: Interner,
    kernel_names: FxHashMap<Box<str>, KernelNameIds>,
    /// The bytes of the names that were demangled since this count was last taken. Names can be far longer than their
    /// symbols.
    demangled_bytes: usize,
    threads: ThreadRegistry,
    /// The earliest start and the latest end.
    span: Option<(i64, i64)>,
    ranges: PendingRows<nvtx::Row>,
    calls: PendingRows<api_call::Row>,
    kernels: PendingRows<kernel::Row>,
    copies: PendingRows<memcpy::Row>,
    memsets: PendingRows<memset::Row>,
    waits: PendingRows<synchronization::Row>,
    allocations: PendingRows<allocation::Row>,
    groups: PendingRows<process_group::Row>,
    operators: Operators,
}

/// Narrows an id to 32 bits. A negative number keeps its bits, as in a stream of -1.
fn id(value: Option<i64>) -> Option<u32> {
    value.and_then(|value| u32::try_from(value).ok().or_else(|| i32::try_from(value).ok().map(i32::cast_unsigned)))
}

fn count(value: Option<i64>) -> u32 {
    id(value).unwrap_or(0)
}

/// The number in a `pid` or `tid` such as `7` or `stream 7`.
fn number_in(label: &[u8]) -> Option<i64> {
    str::from_utf8(label).ok()?.split_whitespace().next_back()?.parse().ok()
}

/// Makes a row of GPU work: the columns that all its tables share, then the given ones.
macro_rules! gpu_row {
    ($table:ident, $event:ident, $times:ident, $($rest:tt)*) => {
        $table::Row {
            start: $times.0,
            duration: $times.1,
            device: count($event.arguments.device.or_else(|| number_in(&$event.pid))),
            context: count($event.arguments.context),
            stream: count($event.arguments.stream.or_else(|| number_in(&$event.tid))),
            correlation: id($event.arguments.correlation),
            $($rest)*
            ..Default::default()
        }
    };
}

impl Importer {
    pub fn add(&mut self, event: &KinetoEvent) -> Result<()> {
        match (event.phase, event.category) {
            (b'M', _) => self.threads.add_metadata(event),
            (b'i' | b'I', _) if event.name == "[memory]" => self.add_allocation(event),
            (b'X', KinetoCategory::Other | KinetoCategory::Missing) => {}
            (b'X', _) => self.add_interval(event)?,
            _ => {}
        }
        Ok(())
    }

    pub fn take_demangled_bytes(&mut self) -> usize {
        std::mem::take(&mut self.demangled_bytes)
    }

    /// Returns an event's start and duration, and widens the span to hold it. Impossible times are kept for the reports
    /// to count, but do not widen the span.
    fn times(&mut self, start: Option<i64>, duration: Option<i64>) -> (i64, i64) {
        let Some((start, duration)) = start.zip(duration).filter(|times| *times != (0, 0)) else { return (NO_TIME, 0) };
        if let Some(end) = start.checked_add(duration).filter(|end| *end >= start) {
            self.span = Some(self.span.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        }
        (start, duration)
    }

    fn add_interval(&mut self, event: &KinetoEvent) -> Result<()> {
        let times @ (start, duration) = self.times(event.start, event.duration);
        let arguments = &event.arguments;
        let bytes = arguments.bytes.unwrap_or(0);
        let graph_node = arguments.graph_node.filter(|node| *node != 0);
        match event.category {
            KinetoCategory::Operator | KinetoCategory::OperatorOrAnnotation | KinetoCategory::Annotation => {
                self.add_range(event, times)?;
            }
            KinetoCategory::Python => {
                // A thread that runs only Python can have a `pid` of 0, which is no process of the trace.
                let thread = self.threads.identify(event);
                self.operators.python.add(&event.name, thread, times, &mut self.strings)?;
            }
            KinetoCategory::Runtime | KinetoCategory::Driver => self.calls.push(api_call::Row {
                start,
                duration,
                thread: self.threads.thread_of(event),
                correlation: id(arguments.correlation),
                name: self.strings.intern(&event.name),
                api: if event.category == KinetoCategory::Driver { api::DRIVER } else { api::RUNTIME },
                ..Default::default()
            }),
            KinetoCategory::Kernel => self.add_kernel(event, times),
            KinetoCategory::Memcpy => {
                let (copy_kind, source_kind, destination_kind) = describe_copy(&event.name);
                let source_device = id(arguments.source_device);
                let destination_device = id(arguments.destination_device);
                self.copies.push(gpu_row!(
                    memcpy,
                    event,
                    times,
                    bytes,
                    graph_node,
                    copy_kind,
                    source_kind,
                    destination_kind,
                    source_device,
                    destination_device,
                ));
            }
            KinetoCategory::Memset => {
                let memory_kind = in_brackets(&event.name).map(memory_kind_of);
                self.memsets.push(gpu_row!(memset, event, times, bytes, graph_node, memory_kind,));
            }
            KinetoCategory::Synchronization => {
                let kinds = ["Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];
                let sync_type = (1..).zip(kinds).find(|(_, name)| event.name == *name).map_or(0, |(code, _)| code);
                let awaited = id(arguments.event).unwrap_or(NO_ID);
                self.waits.push(gpu_row!(synchronization, event, times, sync_type, event: awaited,));
            }
            KinetoCategory::Recording | KinetoCategory::Other | KinetoCategory::Missing => {}
        }
        Ok(())
    }

    fn add_range(&mut self, event: &KinetoEvent, times: (i64, i64)) -> Result<()> {
        let thread = self.threads.thread_of(event);
        let is_operator = event.is_operator();
        let payload_json = if is_operator {
            self.operators.add(event, thread, times, &mut self.strings)?;
            None
        } else {
            self.operators.add_annotation(&event.name, thread, times)?;
            annotation_payload(event)
        };
        self.ranges.push_with_text(
            event.name.len() + payload_json.as_ref().map_or(0, String::len),
            nvtx::Row {
                start: times.0,
                duration: Some(times.1),
                event_type: nvtx_event::PUSH_POP_RANGE,
                thread,
                text: Some(event.name.clone()),
                domain: Some(0),
                category: is_operator.then_some(nvtx_category::OPERATOR),
                payload_json,
                ..Default::default()
            },
        );
        Ok(())
    }

    fn add_kernel(&mut self, event: &KinetoEvent, times: (i64, i64)) {
        let names = self.kernel_names(&event.name);
        let arguments = &event.arguments;
        if !event.process_group.is_empty() {
            let device = count(arguments.device.or_else(|| number_in(&event.pid)));
            self.groups.push(process_group::Row {
                start: times.0,
                device,
                name: self.strings.intern(&event.process_group),
            });
        }
        let [grid_x, grid_y, grid_z] = arguments.grid.map(count);
        let [block_x, block_y, block_z] = arguments.block.map(count);
        self.kernels.push(gpu_row!(
            kernel, event, times, grid_x, grid_y, grid_z, block_x, block_y, block_z,
            demangled_name: names.demangled,
            short_name: names.short,
            mangled_name: names.mangled,
            registers_per_thread: count(arguments.registers),
            // The trace has only the sum of static and dynamic.
            static_shared_memory: count(arguments.shared_memory),
            graph: id(arguments.graph).filter(|graph| *graph != 0),
            graph_node: arguments.graph_node.filter(|node| *node != 0),
        ));
    }

    fn kernel_names(&mut self, name: &str) -> KernelNameIds {
        if let Some(names) = self.kernel_names.get(name) {
            return *names;
        }
        // Kineto demangles what it can, so only a symbol that it gave up on is still one.
        let is_symbol = demangle(name).is_some();
        let KernelNames { demangled, short } = match is_symbol {
            true => KernelNames::from_symbol(name),
            false => KernelNames::complete("", name, ""),
        };
        self.demangled_bytes += demangled.len();
        let demangled = self.strings.intern(&demangled);
        let short = self.strings.intern(&short);
        let names = KernelNameIds { demangled, short, mangled: is_symbol.then(|| self.strings.intern(name)) };
        self.kernel_names.insert(name.into(), names);
        names
    }

    /// Adds an allocation or release of a tensor's memory by PyTorch's caching allocator.
    fn add_allocation(&mut self, event: &KinetoEvent) {
        const CUDA: i64 = 1;
        let arguments = &event.arguments;
        let (Some(CUDA), Some(bytes)) = (arguments.device_type, arguments.bytes) else { return };
        let row = allocation::Row {
            start: self.times(event.start, Some(0)).0,
            process: self.threads.thread_of(event).process(),
            device: count(arguments.device),
            address: arguments.address.unwrap_or(0),
            bytes: bytes.saturating_abs(),
            memory_kind: memory_kind::DEVICE,
            operation: if bytes < 0 { memory_operation::RELEASE } else { memory_operation::ALLOCATE },
            ..Default::default()
        };
        self.allocations.push(row);
    }

    pub fn finish(mut self, header: TraceHeader, budget: &Budget) -> Result<MemoryTrace> {
        /// Times after 2001 count from 1970; earlier ones from boot, or from the base time.
        const CALENDAR_TIME: i64 = 1_000_000_000_000_000_000;
        let (origin, end) = self.span.unwrap_or_default();
        let mut trace = MemoryTrace::default();
        self.ranges.finish(&mut trace, origin, None)?;
        self.calls.finish(&mut trace, origin, None)?;
        self.allocations.finish(&mut trace, origin, None)?;
        self.groups.finish(&mut trace, origin, None)?;
        let owners = self.threads.owners(&trace)?;
        self.operators.finish(&mut trace, origin, &self.threads, budget)?;
        self.kernels.finish(&mut trace, origin, Some(&owners))?;
        self.copies.finish(&mut trace, origin, Some(&owners))?;
        self.memsets.finish(&mut trace, origin, Some(&owners))?;
        self.waits.finish(&mut trace, origin, Some(&owners))?;

        let utc_epoch = if origin >= CALENDAR_TIME {
            Some(origin)
        } else {
            header.base_time.and_then(|base| base.checked_add(origin))
        };
        // The recording ends just past the last event, as a range that ends with the recording counts as never closed.
        trace.push_rows(&[session::Row { utc_epoch, duration: end.saturating_add(1).checked_sub(origin) }]);
        trace.push_rows(&header.gpus);
        trace.push_rows(&header.environment);
        trace.push_rows(header.host.as_slice());
        trace.push_rows(&self.threads.process_rows());
        trace.push_rows(&self.threads.thread_rows(&mut self.strings));
        trace.push_rows(&self.strings.take_new_rows());
        Ok(trace)
    }
}

/// All arguments of an annotation as a JSON object, if it has any.
fn annotation_payload(event: &KinetoEvent) -> Option<String> {
    let mut payload = event.details.clone();
    for (key, list) in INPUT_KEYS.iter().zip(&event.inputs).filter(|(_, list)| !matches!(list.as_str(), "" | "[]")) {
        push_key(&mut payload, key.as_bytes());
        payload.push_str(list);
    }
    (payload != "{").then(|| payload + "}")
}

fn in_brackets(name: &str) -> Option<&str> {
    name.split_once('(')?.1.strip_suffix(')')
}

fn memory_kind_of(label: &str) -> u32 {
    (0..memory_kind::UNKNOWN).find(|kind| memory_kind::label(*kind) == Some(label)).unwrap_or(memory_kind::UNKNOWN)
}

/// The kinds of a copy, its source and its destination, from a name such as `Memcpy HtoD (Pageable -> Device)`.
fn describe_copy(name: &str) -> (u32, Option<u32>, Option<u32>) {
    /// The directions, in the order of their `copy_kind` codes from 1.
    const DIRECTIONS: [&str; 10] = ["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];
    let direction = name.split_whitespace().nth(1);
    let kind = (1..).zip(DIRECTIONS).find(|(_, known)| direction == Some(*known));
    let (source, destination) = in_brackets(name).and_then(|ends| ends.split_once(" -> ")).unzip();
    (kind.map_or(copy_kind::UNKNOWN, |(code, _)| code), source.map(memory_kind_of), destination.map(memory_kind_of))
}
