//! Which tables become slices, on which tracks, with which names and details.

use gpuscope_model::codes::{copy_kind, nvtx_event};
use gpuscope_model::tables::{
    api_call, dx12_call, gpu_page_fault, graph_run, kernel, memcpy, memset, mpi_call, nvtx, openacc_event,
    openmp_event, os_call, overhead, system_call, video_call, vulkan_call,
};
use gpuscope_model::{Kind, ProcessId, StringId, Strings, TableDef, ThreadId, Trace};
use prost::Message;
use rusqlite::types::ValueRef;

use super::flows::Launch;
use super::proto::{DebugAnnotation, TrackEvent};
use super::tracks::Track;
use super::{Clock, Result};
use crate::sqlite::Cells;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    CudaCall,
    OtherCall,
    Annotation,
    GpuWork,
    PageFault,
}

/// A table of slices. Their category is the table's name.
pub(super) struct Source {
    pub table: &'static TableDef,
    pub role: Role,
    /// The columns that Perfetto shows for a selected slice.
    details: &'static [&'static str],
}

const fn source(table: &'static TableDef, role: Role, details: &'static [&'static str]) -> Source {
    Source { table, role, details }
}

const KERNEL_DETAILS: &[&str] = &[
    "correlation",
    "grid_x",
    "grid_y",
    "grid_z",
    "block_x",
    "block_y",
    "block_z",
    "registers_per_thread",
    "static_shared_memory",
    "dynamic_shared_memory",
    "graph_node",
];
const PAYLOADS: &[&str] =
    &["payload_u64", "payload_i64", "payload_f64", "payload_u32", "payload_i32", "payload_f32", "payload_json"];

pub(super) const SOURCES: &[Source] = &[
    source(nvtx::TABLE, Role::Annotation, PAYLOADS),
    source(api_call::TABLE, Role::CudaCall, &["correlation"]),
    source(kernel::TABLE, Role::GpuWork, KERNEL_DETAILS),
    source(memcpy::TABLE, Role::GpuWork, &["correlation", "bytes"]),
    source(memset::TABLE, Role::GpuWork, &["correlation", "bytes", "value"]),
    source(graph_run::TABLE, Role::GpuWork, &["correlation", "graph"]),
    source(gpu_page_fault::TABLE, Role::PageFault, &["faults", "address"]),
    source(mpi_call::TABLE, Role::OtherCall, &["size", "peer_rank", "root_rank", "tag"]),
    source(openacc_event::TABLE, Role::OtherCall, &["function", "source_line", "bytes"]),
    source(openmp_event::TABLE, Role::OtherCall, &[]),
    source(vulkan_call::TABLE, Role::OtherCall, &[]),
    source(dx12_call::TABLE, Role::OtherCall, &[]),
    source(video_call::TABLE, Role::OtherCall, &[]),
    source(os_call::TABLE, Role::OtherCall, &[]),
    source(system_call::TABLE, Role::OtherCall, &[]),
    source(overhead::TABLE, Role::OtherCall, &[]),
];

pub(super) struct Slice {
    pub start: u64,
    /// `None` for an instant.
    pub end: Option<u64>,
    pub track: Track,
    pub role: Role,
    /// `None` if the name is among the details.
    pub name: Option<StringId>,
    pub launch: Option<Launch>,
    /// An encoded [`TrackEvent`].
    pub details: Vec<u8>,
}

/// The columns that place and name a slice, in any table that has them.
const PLACING: [&str; 15] = [
    "start",
    "duration",
    "thread",
    "process",
    "device",
    "stream",
    "correlation",
    "event_type",
    "copy_kind",
    "name",
    "demangled_name",
    "short_name",
    "mangled_name",
    "registered_text",
    "text",
];

impl Source {
    /// The slices of one part, and how many of its events have impossible times.
    pub fn read(&self, trace: &dyn Trace, part: usize, strings: &Strings, clock: Clock) -> Result<(Vec<Slice>, u64)> {
        let batch = trace.read_part(self.table.name, part, &[&PLACING[..], self.details].concat())?;
        let cells = |name: &str| batch.column_by_name(name).map_or(Cells::Null, Cells::new);
        let placing = PLACING.map(cells);
        let details: Vec<Cells> = self.details.iter().map(|name| cells(name)).collect();

        let (mut slices, mut invalid) = (Vec::with_capacity(batch.num_rows()), 0);
        for row in 0..batch.num_rows() {
            let [start, duration, thread, process, device, stream, correlation, event_type, copy_kind, names @ .., _] =
                placing.each_ref().map(|cells| cells.get(row).as_i64().ok());
            let [device, stream, event_type] = [device, stream, event_type].map(|id| id.unwrap_or(0) as u32);
            let thread = ThreadId(thread.unwrap_or(0));
            let process = process.map_or(thread.process(), ProcessId);
            let track = match (self.role, event_type) {
                (Role::GpuWork, _) => Track::Stream { process, device, stream },
                (Role::PageFault, _) => Track::PageFaults { process, device },
                (Role::CudaCall | Role::OtherCall, _)
                | (_, nvtx_event::MARK | nvtx_event::PUSH_POP_RANGE | nvtx_event::TEXT_FILE_PUSH_POP_RANGE) => {
                    Track::Thread(thread)
                }
                (_, nvtx_event::START_END_RANGE | nvtx_event::TEXT_FILE_START_END_RANGE) => Track::Ranges(process),
                _ => continue,
            };
            let is_instant = event_type == nvtx_event::MARK;
            let is_open = duration.is_none() && self.role == Role::Annotation && !is_instant;
            let times = start.and_then(|start| match duration {
                _ if is_instant => Some((clock.instant(start)?, None)),
                None if is_open => Some((clock.instant(start)?, Some(clock.instant(clock.end.max(start))?))),
                duration => clock.interval(start, duration?).map(|(start, end)| (start, Some(end))),
            });
            let Some((start, end)) = times else {
                invalid += 1;
                continue;
            };

            let name =
                names.into_iter().flatten().map(|id| StringId(id as u32)).find(|id| !strings.text(*id).is_empty());
            let [.., text] = &placing;
            let mut event = TrackEvent { categories: vec![self.table.name.to_owned()], ..Default::default() };
            event.name = name.is_none().then(|| self.own_name(text.get(row), copy_kind));
            let given = self
                .details
                .iter()
                .zip(&details)
                .filter_map(|(name, cells)| self.detail(name, cells.get(row), strings));
            event.debug_annotations.extend(given);
            event
                .debug_annotations
                .extend(is_open.then(|| self.detail("never_closed", ValueRef::Integer(1), strings)).flatten());
            let is_linked = matches!(self.role, Role::CudaCall | Role::GpuWork);
            let launch = correlation.filter(|_| is_linked).map(|id| Launch::new(process, id as u32));
            slices.push(Slice { start, end, track, role: self.role, name, launch, details: event.encode_to_vec() });
        }
        Ok((slices, invalid))
    }

    /// The name of an event that has none in the `string` table.
    fn own_name(&self, text: ValueRef, kind_of_copy: Option<i64>) -> String {
        match (text.as_str(), self.table.name) {
            (Ok(text), _) => text.to_owned(),
            (_, "memcpy") => {
                let label = kind_of_copy.and_then(|kind| copy_kind::label(kind as u32));
                format!("[CUDA memcpy {}]", label.unwrap_or("Unknown"))
            }
            (_, "memset") => "[CUDA memset]".to_owned(),
            (_, table) => format!("[{}]", table.replace('_', " ")),
        }
    }

    fn detail(&self, name: &str, value: ValueRef, strings: &Strings) -> Option<DebugAnnotation> {
        let mut detail = DebugAnnotation::default();
        match value {
            ValueRef::Null | ValueRef::Blob(_) => return None,
            ValueRef::Integer(id) if self.table.column(name).is_some_and(|column| column.kind == Kind::StringId) => {
                detail.string_value = Some(strings.text(StringId(id as u32)).to_owned());
            }
            ValueRef::Integer(integer) => detail.int_value = Some(integer),
            ValueRef::Real(real) => detail.double_value = Some(real),
            ValueRef::Text(text) => detail.string_value = Some(String::from_utf8_lossy(text).into_owned()),
        }
        name.clone_into(&mut detail.name);
        Some(detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_columns_that_are_named_exist() {
        for Source { table, details, .. } in SOURCES {
            for name in details.iter().chain(&["start", "duration"]) {
                assert!(table.column(name).is_some(), "{}.{name}", table.name);
            }
        }
        for name in PLACING {
            assert!(SOURCES.iter().any(|source| source.table.column(name).is_some()), "{name}");
        }
    }
}
