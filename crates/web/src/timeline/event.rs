//! The details of one event, and the events that it is linked to by a launch.

use gpuscope_engine::model::codes::memory_kind;
use gpuscope_engine::model::event_sources::EventRole;
use gpuscope_engine::model::tables::{api_call, call_frame, kernel};
use gpuscope_engine::model::{Batch, Col, ColumnDef, ColumnKind, ProcessId, StringId, Strings, ThreadId};
use gpuscope_engine::stats::call_frames::{CallFrames, location};
use gpuscope_engine::stats::readable::{shape, size, system_id, time};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::index::{CorrelationRanges, SliceId, Timeline};
use super::peers::Peers;
use super::query::TimelineQuery;
use super::sources::SliceSource;
use super::stacking::Slice;
use super::{neighbours, origin};
use crate::Result;
use crate::page_context::PageContext;
use crate::page_url::{Page, PageUrl};

/// The most links that are returned. A graph's launch can have thousands.
const MAX_LINKS: usize = 200;
/// Columns with these prefixes are not listed, as the heading or a line of its own shows them, or they are codes that
/// say little.
const HIDDEN: [&str; 19] = [
    "start",
    "duration",
    "name",
    "text",
    "registered_text",
    "demangled_name",
    "short_name",
    "grid_",
    "block_",
    "cluster_",
    "event_",
    "callchain",
    "cache_config",
    "launch_type",
    "copy_kind",
    "shared_memory_limit",
    "api",
    "is_in",
    "state",
];
const SHAPE: [[Col<u32>; 3]; 2] =
    [[kernel::GRID_X, kernel::GRID_Y, kernel::GRID_Z], [kernel::BLOCK_X, kernel::BLOCK_Y, kernel::BLOCK_Z]];

/// A row of a table, read again from the file.
struct EventRecord {
    source: SliceSource,
    batch: Batch,
    row: usize,
}

fn process_of(source: SliceSource, batch: &Batch, row: usize) -> ProcessId {
    if source.is_gpu_work() {
        batch.column(kernel::PROCESS).value(row)
    } else {
        batch.column(api_call::THREAD).value(row).process()
    }
}

impl EventRecord {
    fn shape(&self) -> Option<[[u32; 3]; 2]> {
        self.source
            .is_table(kernel::TABLE)
            .then(|| SHAPE.map(|sizes| sizes.map(|size| self.batch.column(size).value(self.row))))
    }

    fn value(&self, column: &ColumnDef, strings: &Strings) -> Option<String> {
        let batch = &self.batch;
        let row = self.row;
        let name = column.name;
        let number = match column.kind {
            ColumnKind::I64 => batch.column(Col::<i64>::new(name)).get(row)?,
            ColumnKind::U32 => batch.column(Col::<u32>::new(name)).get(row)?.into(),
            ColumnKind::ProcessId => {
                return Some(system_id(batch.column(Col::<ProcessId>::new(name)).get(row)?.pid().into()));
            }
            ColumnKind::ThreadId => {
                return Some(system_id(batch.column(Col::<ThreadId>::new(name)).get(row)?.tid().into()));
            }
            ColumnKind::F64 => return batch.column(Col::<f64>::new(name)).get(row).map(|value| value.to_string()),
            ColumnKind::Text => return batch.text(Col::new(name)).get(row).map(str::to_owned),
            ColumnKind::StringId => {
                return strings.get(batch.column(Col::<StringId>::new(name)).get(row)?).map(str::to_owned);
            }
            ColumnKind::Bytes => return None,
        };
        match name {
            "green_context" | "graph" | "graph_node" | "domain" if number == 0 => None,
            _ if name.ends_with("_kind") => memory_kind::label(number as u32).map(str::to_owned),
            _ if name.contains("memory") || name.ends_with("bytes") || name.ends_with("size") => {
                Some(size(number as f64))
            }
            "address" | "color" => Some(format!("0x{number:X}")),
            _ => Some(number.to_string()),
        }
    }

    fn details_html(&self, strings: &Strings) -> Markup {
        let shown = self
            .source
            .table()
            .columns
            .iter()
            .filter(|column| HIDDEN.iter().all(|start| !column.name.starts_with(start)));
        html! {
            @for (title, sizes) in ["grid", "block"].into_iter().zip(self.shape().into_iter().flatten()) {
                div {
                    dt { (title) }
                    dd { (shape(sizes)) }
                }
            }
            @for column in shown {
                @if let Some(value) = self.value(column, strings) {
                    div title=(column.doc.trim()) {
                        dt { (column.name.replace('_', " ")) }
                        dd title=(value) { (value) }
                    }
                }
            }
        }
    }
}

impl Timeline<'_> {
    fn record(&self, slice: &Slice) -> Result<EventRecord> {
        let source = self.source_of(slice);
        let table = source.table();
        let parts = &self.first_rows[table.name];
        let (first_row, part) = parts[parts.partition_point(|(first_row, _)| *first_row <= slice.row) - 1];
        let batch = self.view.trace().batch(table, part, &table.column_names())?;
        Ok(EventRecord { source, batch, row: (slice.row - first_row) as usize })
    }

    /// Finds the slices of one row of a table. Without its start, every slice of that source has to be searched.
    fn slices_of_row(
        &self,
        source: SliceSource,
        process: ProcessId,
        row: u32,
        start: Option<i64>,
    ) -> Result<Vec<SliceId>> {
        let may_hold = |own: SliceSource| own == source || own.is_gpu_work() && source.is_gpu_work();
        let mut found = Vec::new();
        for (first, lane) in self.lanes().filter(|(_, lane)| may_hold(self.source_of(&lane.last()))) {
            if self.owner_of(first).is_some_and(|owner| owner != process) {
                continue;
            }
            let near = start.map_or(Ok(0..lane.len()), |start| lane.overlapping(start, start.saturating_add(1)))?;
            for near in lane.slices(near) {
                let (index, slice) = near?;
                found.extend(
                    (slice.row == row && self.source_of(&slice) == source).then_some(SliceId { index, ..first }),
                );
            }
        }
        Ok(found)
    }

    /// Reads the least and the greatest correlation id of each part of the calls and of the GPU's work.
    fn correlation_ranges(&self) -> Result<&CorrelationRanges> {
        let read = |source: SliceSource| {
            let ranges = self.view.trace().map_batches(source.table(), &[kernel::CORRELATION.name], |batch| {
                let ids = batch.column(kernel::CORRELATION);
                let known = (0..batch.len()).map(|row| ids.value(row)).filter(|id| *id != 0);
                known.fold((u32::MAX, 0), |(least, greatest), id| (id.min(least), id.max(greatest)))
            })?;
            Ok((source.table().name, ranges))
        };
        let has_ids = |source: &SliceSource| matches!(source.role, EventRole::CudaCall | EventRole::GpuWork);
        let ranges =
            self.correlations.get_or_init(|| SliceSource::all().into_iter().filter(has_ids).map(read).collect());
        ranges.as_ref().map_err(Clone::clone)
    }

    /// The backtrace of a CUDA call. It is empty for a call without one, and for any other event.
    fn stack_of(&self, record: &EventRecord) -> Result<Markup> {
        let stack =
            (record.source.is_table(api_call::TABLE)).then(|| record.batch.column(api_call::CALLCHAIN).get(record.row));
        let Some(stack) = stack.flatten() else { return Ok(html! {}) };
        let frames = CallFrames::load(self.view)?;
        let strings = self.view.strings()?;
        let describe =
            |frame: &call_frame::Row| format!("{} in {}", location(frame, strings), strings.text(frame.symbol));
        Ok(html! {
            details {
                summary { "Called from " (frames.origin(stack, strings).map(describe).unwrap_or_default()) }
                ol { @for frame in frames.of(stack) { li { (describe(frame)) } } }
            }
        })
    }

    /// The slices linked to an event: the GPU work of a call, the calls of some GPU work, or the same NVTX range on the
    /// other side.
    fn links(&self, slice: &Slice, own: &EventRecord) -> Result<Vec<SliceId>> {
        let process = process_of(own.source, &own.batch, own.row);
        if let Some(counterpart) = own.source.counterpart() {
            return self.slices_of_row(counterpart, process, slice.row, None);
        }
        let linked_role = match own.source.role {
            EventRole::CudaCall => EventRole::GpuWork,
            EventRole::GpuWork => EventRole::CudaCall,
            _ => return Ok(Vec::new()),
        };
        let id = own.batch.column(kernel::CORRELATION).value(own.row);
        let mut slice_ids = Vec::new();
        for source in SliceSource::all().into_iter().filter(|source| source.role == linked_role && id != 0) {
            let columns = ["start", "correlation", if source.is_gpu_work() { "process" } else { "thread" }];
            let ranges = &self.correlation_ranges()?[source.table().name];
            let parts = self.first_rows.get(source.table().name).into_iter().flatten();
            let mut parts =
                Vec::from_iter(parts.filter(|(_, index)| (ranges[*index].0..=ranges[*index].1).contains(&id)));
            parts.sort_by_key(|(_, index)| *index);
            for &(first_row, index) in parts {
                let batch = self.view.trace().batch(source.table(), index, &columns)?;
                let (ids, starts) = (batch.column(kernel::CORRELATION), batch.column(kernel::START));
                let rows =
                    (0..batch.len()).filter(|row| ids.value(*row) == id && process_of(source, &batch, *row) == process);
                for row in rows.take(MAX_LINKS.saturating_sub(slice_ids.len())) {
                    slice_ids.extend(self.slices_of_row(
                        source,
                        process,
                        first_row + row as u32,
                        Some(starts.value(row)),
                    )?);
                }
            }
        }
        Ok(slice_ids)
    }
}

/// The page of a launch of the same kernel, in this file or else in another.
fn counters_of(record: &EventRecord, context: &PageContext, strings: &Strings) -> Result<Option<PageUrl>> {
    let Some(shape) = record.shape() else { return Ok(None) };
    let [mangled, name] = [kernel::MANGLED_NAME, kernel::DEMANGLED_NAME]
        .map(|name| strings.get(record.batch.column(name).get(record.row)?));
    for index in [context.url.file.unwrap_or(0)].into_iter().chain(0..context.file_set.files.len()) {
        let file = context.file_set.file(index)?;
        if file.has_counters()
            && let Some(indexed) = file.counters()?.find(mangled, name.unwrap_or_default(), shape)
        {
            return Ok(Some(
                PageUrl { file: Some(index), ..PageUrl::default() }.of_launch(Page::Details, indexed.id()),
            ));
        }
    }
    Ok(None)
}

/// Answers `timeline/event` with the details and links of one event.
pub fn answer(timeline: &Timeline, context: &PageContext, query: &TimelineQuery) -> Result<Value> {
    let slice_id = neighbours::chosen(timeline, context, query)?;
    let slice = timeline.slice(slice_id)?;
    if let Some(kind) = timeline.source_of(&slice).stack_kind() {
        let page = origin::of_sample(timeline, context, slice_id, kind)?;
        return Ok(
            json!({"spot": timeline.describe(slice_id)?, "links": [], "peers": [], "onGpu": false, "html": page.into_string()}),
        );
    }
    if timeline.source_of(&slice).counterpart().is_some() {
        context.file.complete_timeline()?;
    }
    let strings = timeline.view.strings()?;
    let record = timeline.record(&slice)?;
    let links = timeline.links(&slice, &record)?;
    let is_on_gpu = record.source.is_on_gpu();
    let follow = match record.source {
        source if source.is_projection() => "Go to its range on the host",
        _ if is_on_gpu => "Go to its launch",
        _ => "Go to its work on the GPU",
    };
    let delay = links.first().map(|other| timeline.slice(*other)).transpose()?.filter(|_| record.source.is_gpu_work());
    let launch = delay.as_ref().map(|call| timeline.record(call)).transpose()?;
    // The kernels of a graph have many operators, so its launch shows none.
    let linked = links.first().copied().filter(|_| is_on_gpu || links.len() == 1);
    let name = &timeline.labels[slice.label as usize].name;
    let peers = Peers::of(timeline, context, slice_id)?;
    let report = record.source.summary_report();
    let page = html! {
        h2.whole { (name) }
        p.actions {
            span.tag { (record.source.title()) }
            button type="button" data-action="zoom" { "Zoom to it" }
            @if !links.is_empty() {
                button type="button" data-action="follow" { (follow) }
            }
            @if let Some(url) = counters_of(&record, context, strings)? { (context.link(&url, "Open its counters")) }
            @if let Some(report) = report {
                (context.link(&PageUrl { q: Some(name.to_string()), ..context.url.of_report(report) }, "Open its row in the report"))
            }
        }
        dl.about.origin { (peers.html()) (origin::of_event(timeline, context, slice_id, linked)?) }
        dl.facts {
            div {
                dt { "duration" }
                dd { (time(slice.end as f64 - slice.start as f64)) }
            }
            div {
                dt { "start" }
                dd { (format!("{:.9} s", slice.start as f64 / 1e9)) }
            }
            @if let Some(call) = delay {
                div {
                    dt { "since its call" }
                    dd { (time(slice.start as f64 - call.start as f64)) }
                }
            }
            (record.details_html(strings))
        }
        (timeline.stack_of(launch.as_ref().unwrap_or(&record))?)
    };
    let describe =
        |slices: Vec<SliceId>| slices.into_iter().map(|id| timeline.describe(id)).collect::<Result<Vec<_>>>();
    Ok(json!({
        "spot": timeline.describe(slice_id)?,
        "links": describe(links)?,
        "peers": describe(peers.slices().collect())?,
        "onGpu": is_on_gpu,
        "html": page.into_string(),
    }))
}
