//! Reads the events of a source as Perfetto slices, with their tracks, names and details.

use gpuscope_model::codes::{copy_kind, nvtx_event};
use gpuscope_model::event_sources::{EventNaming, EventRole, EventSource};
use gpuscope_model::tables::{memcpy, nvtx};
use gpuscope_model::{ColumnKind, ProcessId, StringId, Strings, ThreadId, Trace};
use prost::Message;
use rusqlite::types::ValueRef;

use super::clock::PerfettoClock;
use super::flows::LaunchKey;
use super::proto::{DebugAnnotation, TrackEvent};
use super::tracks::PerfettoTrack;
use crate::Result;
use crate::sqlite::SqlColumn;

/// One event, ready to be written.
pub(super) struct PerfettoSlice {
    pub start: u64,
    /// The end of the slice, or `None` for an instant.
    pub end: Option<u64>,
    pub track: PerfettoTrack,
    pub role: EventRole,
    /// The interned name, or `None` if `details` holds the name.
    pub name: Option<StringId>,
    pub launch: Option<LaunchKey>,
    /// An encoded [`TrackEvent`] with the category and the debug annotations.
    pub details: Vec<u8>,
}

/// Reads the slices of one part of a source's table, and counts the events that have impossible times.
///
/// The category of a slice is the name of its table.
pub(super) fn read_slices(
    source: &'static EventSource,
    trace: &dyn Trace,
    part: usize,
    strings: &Strings,
    clock: PerfettoClock,
) -> Result<(Vec<PerfettoSlice>, u64)> {
    let EventSource { table, role, naming, .. } = *source;
    let mut columns = [&["start", "duration"], role.track_columns(), &naming.columns(), source.details].concat();
    columns.sort_unstable();
    columns.dedup();
    let batch = trace.read_part(table.name, part, &columns)?;
    let cells = |name: &str| batch.column_by_name(name).map_or(SqlColumn::Null, SqlColumn::new);
    let numbers =
        ["start", "duration", "thread", "process", "device", "stream", "correlation", "event_type"].map(cells);
    let name_ids =
        Vec::from_iter(naming.columns().into_iter().filter(|name| holds_string_ids(source, name)).map(cells));
    let texts = cells(nvtx::TEXT.name);
    let copy_kinds = cells(memcpy::COPY_KIND.name);
    let details =
        Vec::from_iter(source.details.iter().map(|name| (*name, holds_string_ids(source, name), cells(name))));

    let mut slices = Vec::with_capacity(batch.num_rows());
    let mut invalid = 0;
    for row in 0..batch.num_rows() {
        let [start, duration, thread, process, device, stream, correlation, event_type] =
            numbers.each_ref().map(|cells| cells.get(row).as_i64().ok());
        let [device, stream, event_type] = [device, stream, event_type].map(|id| id.unwrap_or(0) as u32);
        let thread = ThreadId(thread.unwrap_or(0));
        let process = process.map_or(thread.process(), ProcessId);
        let track = match role {
            EventRole::GpuWork => PerfettoTrack::Stream { process, device, stream },
            EventRole::GpuEvent | EventRole::GraphicsWork => {
                PerfettoTrack::GpuEvents { process, device, title: &source.title }
            }
            EventRole::Annotation => match event_type {
                nvtx_event::MARK | nvtx_event::PUSH_POP_RANGE | nvtx_event::TEXT_FILE_PUSH_POP_RANGE => {
                    PerfettoTrack::Thread(thread)
                }
                nvtx_event::START_END_RANGE | nvtx_event::TEXT_FILE_START_END_RANGE => PerfettoTrack::Ranges(process),
                _ => continue,
            },
            EventRole::CudaCall | EventRole::HostCall | EventRole::OsCall | EventRole::Scheduling => {
                PerfettoTrack::Thread(thread)
            }
        };
        let is_instant = event_type == nvtx_event::MARK;
        let is_open = duration.is_none() && role == EventRole::Annotation && !is_instant;
        let times = start.and_then(|start| match duration {
            _ if is_instant => Some((clock.instant(start)?, None)),
            None if is_open => Some((clock.instant(start)?, Some(clock.instant(clock.end.max(start))?))),
            duration => clock.interval(start, duration?).map(|(start, end)| (start, Some(end))),
        });
        let Some((start, end)) = times else {
            invalid += 1;
            continue;
        };

        let ids = name_ids.iter().filter_map(|ids| ids.get(row).as_i64().ok());
        let name = ids.map(|id| StringId(id as u32)).find(|id| !strings.text(*id).is_empty());
        let mut event = TrackEvent { categories: vec![table.name.to_owned()], ..Default::default() };
        event.name = name.is_none().then(|| inline_name(source, texts.get(row), copy_kinds.get(row)));
        for (name, is_string_id, cells) in &details {
            let value = match cells.get(row) {
                ValueRef::Integer(id) if *is_string_id => strings.text(StringId(id as u32)).into(),
                value => value,
            };
            event.debug_annotations.extend(annotation(name, value));
        }
        if is_open {
            event.debug_annotations.extend(annotation("never_closed", ValueRef::Integer(1)));
        }
        let is_linked = matches!(role, EventRole::CudaCall | EventRole::GpuWork);
        let launch = correlation.filter(|_| is_linked).map(|id| LaunchKey::new(process, id as u32));
        slices.push(PerfettoSlice { start, end, track, role, name, launch, details: event.encode_to_vec() });
    }
    Ok((slices, invalid))
}

fn holds_string_ids(source: &EventSource, column: &str) -> bool {
    source.table.column(column).is_some_and(|column| column.kind == ColumnKind::StringId)
}

/// The name of an event that has none in the `string` table.
fn inline_name(source: &EventSource, text: ValueRef, kind_of_copy: ValueRef) -> String {
    match (source.naming, text.as_str()) {
        (EventNaming::NvtxText, Ok(text)) => text.to_owned(),
        (EventNaming::CopyKind, _) => {
            copy_kind::operation_name(kind_of_copy.as_i64().map_or(copy_kind::UNKNOWN, |kind| kind as u32))
        }
        (EventNaming::Constant(name), _) => source.perfetto_name.unwrap_or(name).to_owned(),
        _ => format!("[{}]", source.table.name.replace('_', " ")),
    }
}

/// One of the details that Perfetto shows for a selected slice. A null or a blob gives none.
fn annotation(name: &str, value: ValueRef) -> Option<DebugAnnotation> {
    let mut annotation = DebugAnnotation::default();
    match value {
        ValueRef::Null | ValueRef::Blob(_) => return None,
        ValueRef::Integer(integer) => annotation.int_value = Some(integer),
        ValueRef::Real(real) => annotation.double_value = Some(real),
        ValueRef::Text(text) => annotation.string_value = Some(String::from_utf8_lossy(text).into_owned()),
    }
    name.clone_into(&mut annotation.name);
    Some(annotation)
}
