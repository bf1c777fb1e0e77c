//! What the rules about blocking CUDA calls share: finding calls by name, and the memory operations that they made.

use gpuscope_model::codes::memory_kind;
use gpuscope_model::tables::{api_call, memcpy};
use gpuscope_model::{Batch, CallKind, Col, ProcessId, StringId, TableDef, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::RuleScope;
use crate::{Column, Event, Events, Result, Rows, Unit, cells};

pub(super) const TIME_COLUMNS: [Column; 2] = [
    Column::new("Duration", Unit::Duration, "How long it took on the GPU"),
    Column::new("Start", Unit::Timestamp, "When it began on the GPU"),
];

/// The columns that follow the kinds of memory.
pub(super) const LOCATION_COLUMNS: [Column; 7] = [
    Column::new("Bytes", Unit::Bytes, "Its size"),
    Column::new("PID", Unit::SystemId, "The process"),
    Column::new("Device ID", Unit::None, "The GPU").with_detail(1),
    Column::new("Context ID", Unit::None, "The CUDA context").with_detail(3),
    Column::new("Green Context ID", Unit::None, "The green context, if any").with_detail(4),
    Column::new("Stream ID", Unit::None, "The stream").with_detail(2),
    Column::new("API Name", Unit::None, "The function that was called"),
];

pub(super) const COPY_COLUMNS: &[&[Column]] = &[
    &TIME_COLUMNS,
    &[
        Column::new("Src Kind", Unit::None, "The kind of memory that was read"),
        Column::new("Dst Kind", Unit::None, "The kind of memory that was written"),
    ],
    &LOCATION_COLUMNS,
];

pub(super) const COPY_ENDS: [Col<u32>; 2] = [memcpy::SOURCE_KIND, memcpy::DESTINATION_KIND];

/// What a call of CUDA's or HIP's runtime does. Like nsys's, these rules pass over the calls of the driver.
pub(super) fn runtime_call(name: &str) -> Option<CallKind> {
    (name.starts_with("cuda") || name.starts_with("hip")).then(|| CallKind::of(name))
}

/// A CUDA call that a rule looked for.
pub(super) struct MatchedCall {
    pub event: Event,
    pub thread: ThreadId,
    pub name: StringId,
    correlation: Option<u32>,
}

/// Finds the calls of the functions whose names are `wanted`.
pub(super) fn calls(scope: &RuleScope, wanted: impl Fn(&str) -> bool) -> Result<Vec<MatchedCall>> {
    use api_call::{CORRELATION, NAME, TABLE, THREAD};
    let wanted: FxHashSet<_> =
        scope.view.strings()?.iter().filter(|(_, name)| wanted(name)).map(|(id, _)| id).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    scope.collect(TABLE, &[NAME.name, THREAD.name, CORRELATION.name], |calls| {
        let (names, threads, correlations) = (calls.column(NAME), calls.column(THREAD), calls.column(CORRELATION));
        let call = |event: Event| MatchedCall {
            event,
            thread: threads.value(event.row),
            name: names.value(event.row),
            correlation: correlations.get(event.row),
        };
        calls.iter().filter(|call| wanted.contains(&names.value(call.row))).map(call).collect()
    })
}

/// Which copies or memsets a rule lists.
pub(super) struct BlockingOps<const KINDS: usize> {
    pub table: &'static TableDef,
    /// The columns with kinds of memory, which are shown.
    pub kinds: [Col<u32>; KINDS],
    /// The other columns that `is_blocking` reads, besides the size.
    pub extra_columns: &'static [&'static str],
    pub is_blocking: fn(&Batch, usize) -> bool,
    pub is_caller: fn(&str) -> bool,
}

struct MemoryOp<const KINDS: usize> {
    event: Event,
    kinds: [Option<u32>; KINDS],
    bytes: i64,
    process: ProcessId,
    correlation: Option<u32>,
    /// The device, context, green context and stream.
    location: [u32; 4],
}

// Memsets name these columns as copies do.
const LOCATION: [Col<u32>; 4] = [memcpy::DEVICE, memcpy::CONTEXT, memcpy::GREEN_CONTEXT, memcpy::STREAM];

impl<const KINDS: usize> BlockingOps<KINDS> {
    pub fn rows<'v>(&self, scope: &RuleScope<'v>) -> Result<Rows<'v>> {
        let shown = [memcpy::BYTES.name, memcpy::PROCESS.name, memcpy::CORRELATION.name];
        let columns = [&shown, self.extra_columns, &LOCATION.map(|c| c.name), &self.kinds.map(|c| c.name)].concat();
        let operations = scope.collect(self.table, &columns, |events| self.blocking_operations(events))?;
        if operations.is_empty() {
            return Ok(Rows::empty());
        }
        // An operation can run long after its call, so the call may be from any time.
        let callers = calls(&scope.unfiltered(), self.is_caller)?.into_iter();
        let callers: FxHashMap<_, _> =
            callers.filter_map(|call| Some(((call.thread.process(), call.correlation?), call.name))).collect();
        let called = operations.into_iter().filter_map(|op| Some((*callers.get(&(op.process, op.correlation?))?, op)));
        let found = scope.longest(called.collect(), |(_, op)| op.event.duration());

        Ok(Rows::lazy(found.len(), (found, scope.view.strings()?), |(found, strings), index, row| {
            let (caller, op) = &found[index];
            let [device, context, green, stream] = op.location;
            row.extend(cells![op.event.duration(), op.event.start]);
            row.extend(op.kinds.map(|kind| kind.and_then(memory_kind::label).into()));
            let green = (green != 0).then_some(green);
            row.extend(cells![op.bytes, op.process.pid(), device, context, green, stream, strings.text(*caller)]);
        }))
    }

    fn blocking_operations(&self, events: &Events) -> Vec<MemoryOp<KINDS>> {
        let (bytes, processes) = (events.column(memcpy::BYTES), events.column(memcpy::PROCESS));
        let correlations = events.column(memcpy::CORRELATION);
        let (kinds, location) =
            (self.kinds.map(|column| events.column(column)), LOCATION.map(|column| events.column(column)));
        let operation = |event: Event| MemoryOp {
            event,
            kinds: kinds.map(|column| column.get(event.row)),
            bytes: bytes.value(event.row),
            process: processes.value(event.row),
            correlation: correlations.get(event.row),
            location: location.map(|column| column.value(event.row)),
        };
        events.iter().filter(|event| (self.is_blocking)(events, event.row)).map(operation).collect()
    }
}
