//! From events to rows of the model's tables.

use gpuscope_cubin::{KernelNames, demangle};
use gpuscope_model::codes::{api, copy_kind, memory_kind, memory_operation, nvtx_event};
use gpuscope_model::tables::{
    allocation, api_call, kernel, memcpy, memset, nvtx, process_group, session, synchronization,
};
use gpuscope_model::{Interner, MemoryTrace, StringId};
use rustc_hash::FxHashMap;

use super::event::{Category, Event};
use super::header::Header;
use super::hosts::Hosts;
use super::tables::{NO_TIME, Pending};
use crate::Result;

/// What nsys writes where a wait has no stream or no event.
const NO_ID: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Names {
    demangled: StringId,
    short: StringId,
    mangled: Option<StringId>,
}

#[derive(Default)]
pub(super) struct Importer {
    strings: Interner,
    kernel_names: FxHashMap<Box<str>, Names>,
    /// The size of the names that were demangled since it was last taken. They can be far longer than their symbols.
    demangled_bytes: usize,
    hosts: Hosts,
    /// The earliest start and the latest end.
    span: Option<(i64, i64)>,
    ranges: Pending<nvtx::Row>,
    calls: Pending<api_call::Row>,
    kernels: Pending<kernel::Row>,
    copies: Pending<memcpy::Row>,
    memsets: Pending<memset::Row>,
    waits: Pending<synchronization::Row>,
    allocations: Pending<allocation::Row>,
    groups: Pending<process_group::Row>,
}

/// Keeps the bits of a negative number, as in a stream of -1.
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
    pub fn add(&mut self, event: &Event) {
        match (event.phase, event.category) {
            (b'M', _) => self.hosts.add_metadata(event),
            (b'i' | b'I', _) if event.name == "[memory]" => self.add_allocation(event),
            (b'X', Category::Other) => {}
            (b'X', _) => self.add_interval(event),
            _ => {}
        }
    }

    pub fn take_demangled_bytes(&mut self) -> usize {
        std::mem::take(&mut self.demangled_bytes)
    }

    /// The start and duration. Impossible ones are kept for the reports to count, but do not widen the span.
    fn times(&mut self, start: Option<i64>, duration: Option<i64>) -> (i64, i64) {
        let Some((start, duration)) = start.zip(duration).filter(|times| *times != (0, 0)) else { return (NO_TIME, 0) };
        if let Some(end) = start.checked_add(duration).filter(|end| *end >= start) {
            self.span = Some(self.span.map_or((start, end), |(first, last)| (first.min(start), last.max(end))));
        }
        (start, duration)
    }

    fn add_interval(&mut self, event: &Event) {
        let times @ (start, duration) = self.times(event.start, event.duration);
        let arguments = &event.arguments;
        let (bytes, graph_node) = (arguments.bytes.unwrap_or(0), arguments.graph_node.filter(|node| *node != 0));
        match event.category {
            Category::Range => self.ranges.push_with_text(
                event.name.len(),
                nvtx::Row {
                    start,
                    duration: Some(duration),
                    event_type: nvtx_event::PUSH_POP_RANGE,
                    thread: self.hosts.thread_of(event),
                    text: Some(event.name.clone()),
                    domain: Some(0),
                    ..Default::default()
                },
            ),
            Category::Runtime | Category::Driver => self.calls.push(api_call::Row {
                start,
                duration,
                thread: self.hosts.thread_of(event),
                correlation: id(arguments.correlation),
                name: self.strings.intern(&event.name),
                api: if event.category == Category::Driver { api::DRIVER } else { api::RUNTIME },
                ..Default::default()
            }),
            Category::Kernel => self.add_kernel(event, times),
            Category::Memcpy => {
                let (copy_kind, source_kind, destination_kind) = describe_copy(&event.name);
                let (source_device, destination_device) =
                    (id(arguments.source_device), id(arguments.destination_device));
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
            Category::Memset => {
                let memory_kind = in_brackets(&event.name).map(memory_kind_of);
                self.memsets.push(gpu_row!(memset, event, times, bytes, graph_node, memory_kind,));
            }
            Category::Synchronization => {
                let kinds = ["Event Sync", "Stream Wait Event", "Stream Sync", "Context Sync"];
                let sync_type = (1..).zip(kinds).find(|(_, name)| event.name == *name).map_or(0, |(code, _)| code);
                let awaited = id(arguments.event).unwrap_or(NO_ID);
                self.waits.push(gpu_row!(synchronization, event, times, sync_type, event: awaited,));
            }
            Category::Recording | Category::Other => {}
        }
    }

    fn add_kernel(&mut self, event: &Event, times: (i64, i64)) {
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
        let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) =
            (arguments.grid.map(count), arguments.block.map(count));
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

    fn kernel_names(&mut self, name: &str) -> Names {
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
        let (demangled, short) = (self.strings.intern(&demangled), self.strings.intern(&short));
        let names = Names { demangled, short, mangled: is_symbol.then(|| self.strings.intern(name)) };
        self.kernel_names.insert(name.into(), names);
        names
    }

    /// A tensor's memory, as PyTorch's caching allocator hands it out or takes it back.
    fn add_allocation(&mut self, event: &Event) {
        const CUDA: i64 = 1;
        let arguments = &event.arguments;
        let (Some(CUDA), Some(bytes)) = (arguments.device_type, arguments.bytes) else { return };
        let row = allocation::Row {
            start: self.times(event.start, Some(0)).0,
            process: self.hosts.thread_of(event).process(),
            device: count(arguments.device),
            address: arguments.address.unwrap_or(0),
            bytes: bytes.saturating_abs(),
            memory_kind: memory_kind::DEVICE,
            operation: if bytes < 0 { memory_operation::RELEASE } else { memory_operation::ALLOCATE },
            ..Default::default()
        };
        self.allocations.push(row);
    }

    pub fn finish(mut self, header: Header) -> Result<MemoryTrace> {
        /// Times after 2001 count from 1970; earlier ones from boot, or from the base time.
        const CALENDAR_TIME: i64 = 1_000_000_000_000_000_000;
        let (origin, end) = self.span.unwrap_or_default();
        let mut trace = MemoryTrace::default();
        self.ranges.finish(&mut trace, origin, None)?;
        self.calls.finish(&mut trace, origin, None)?;
        self.allocations.finish(&mut trace, origin, None)?;
        self.groups.finish(&mut trace, origin, None)?;
        let owners = self.hosts.owners(&trace)?;
        self.kernels.finish(&mut trace, origin, Some(&owners))?;
        self.copies.finish(&mut trace, origin, Some(&owners))?;
        self.memsets.finish(&mut trace, origin, Some(&owners))?;
        self.waits.finish(&mut trace, origin, Some(&owners))?;

        let utc_epoch = if origin >= CALENDAR_TIME {
            Some(origin)
        } else {
            header.base_time.and_then(|base| base.checked_add(origin))
        };
        // Just past the last event, as a range that ends with the recording counts as never closed.
        trace.push_rows(&[session::Row { utc_epoch, duration: end.saturating_add(1).checked_sub(origin) }]);
        trace.push_rows(&header.gpus);
        trace.push_rows(&header.environment);
        trace.push_rows(header.host.as_slice());
        trace.push_rows(&self.hosts.process_rows());
        trace.push_rows(&self.hosts.thread_rows(&mut self.strings));
        trace.push_rows(&self.strings.take_new_rows());
        Ok(trace)
    }
}

fn in_brackets(name: &str) -> Option<&str> {
    name.split_once('(')?.1.strip_suffix(')')
}

fn memory_kind_of(label: &str) -> u32 {
    (0..memory_kind::UNKNOWN).find(|kind| memory_kind::label(*kind) == Some(label)).unwrap_or(memory_kind::UNKNOWN)
}

/// The kinds of a copy, its source and its destination, from a name such as `Memcpy HtoD (Pageable -> Device)`.
fn describe_copy(name: &str) -> (u32, Option<u32>, Option<u32>) {
    /// In the order of their codes, from 1.
    const DIRECTIONS: [&str; 10] = ["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];
    let direction = name.split_whitespace().nth(1);
    let kind = (1..).zip(DIRECTIONS).find(|(_, known)| direction == Some(*known));
    let (source, destination) = in_brackets(name).and_then(|ends| ends.split_once(" -> ")).unzip();
    (kind.map_or(copy_kind::UNKNOWN, |(code, _)| code), source.map(memory_kind_of), destination.map(memory_kind_of))
}
