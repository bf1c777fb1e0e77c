//! The ranges that a program marks through Direct3D, Vulkan or OpenGL.

use gpuscope_model::tables::{graphics_work, khr_debug, marker_call};

use crate::end_times::EndTimes;
use crate::named_events::NamedEvents;
use crate::summary::{Groups, Summary, time_columns, time_rows};
use crate::{Cell, Column, Result, Rows, Unit, View};

pub(crate) const COLUMNS: &[&[Column]] =
    &[&time_columns("Instances"), &[Column::new("Range", Unit::None, "The range's label")]];

/// Summarizes the ranges on the CPU, each from the return of its opening call to the start of its closing one.
pub(crate) fn cpu_rows<'v>(view: &'v View, api: u32) -> Result<Rows<'v>> {
    use marker_call::{API, CORRELATION, TABLE, TEXT, THREAD};
    let parts = view.scan(TABLE, &[API.name, THREAD.name, CORRELATION.name, TEXT.name], |calls| {
        let (apis, threads) = (calls.column(API), calls.column(THREAD));
        let (correlations, texts) = (calls.column(CORRELATION), calls.column(TEXT));
        let ours = calls.iter().filter(|call| apis.value(call.row) == api);
        ours.filter_map(|call| Some(((threads.get(call.row)?, correlations.get(call.row)?), texts.get(call.row), call)))
            .collect::<Vec<_>>()
    })?;
    let calls = || parts.iter().flatten().copied();
    let end_times =
        EndTimes::new(calls().filter(|(_, text, _)| text.is_none()).map(|(key, _, call)| (key, call.start)));
    let ranges =
        calls().filter_map(|(key, text, call)| Some((text?, end_times.first(key, call.end)?.checked_sub(call.end)?)));
    let strings = view.strings()?;
    Ok(rows(ranges.collect::<Groups<_>>().summarize(), |text| strings.text(text).into()))
}

/// Summarizes the ranges on the GPU.
pub(crate) fn gpu_rows<'v>(view: &'v View, api: u32) -> Result<Rows<'v>> {
    let ranges = NamedEvents { table: graphics_work::TABLE, code: graphics_work::API, name: graphics_work::TEXT };
    let mut summaries = ranges.summarize(view)?;
    let strings = view.strings()?;
    summaries.retain(|((code, _), _)| *code == api);
    Ok(rows(summaries, |(_, text)| strings.text(text).into()))
}

/// Summarizes OpenGL's debug groups of one class. A group that is never closed ends with the last of OpenGL's debug
/// events.
pub(crate) fn khr_rows<'v>(view: &'v View, class: u32) -> Result<Rows<'v>> {
    use khr_debug::{DURATION, EVENT_CLASS, ID, TABLE, TEXT};
    let ends = view.scan_open_ended(TABLE, &[], i64::MIN, |events| events.iter().map(|event| event.end).max())?;
    let end = ends.into_iter().flatten().max().unwrap_or(i64::MIN);
    let parts = view.scan_open_ended(TABLE, &[EVENT_CLASS.name, TEXT.name, ID.name], end, |events| {
        let (classes, texts, ids) = (events.column(EVENT_CLASS), events.column(TEXT), events.column(ID));
        let ranges = events.iter().filter(|event| classes.value(event.row) == class);
        let unclosed = ranges.clone().filter(|range| events.column(DURATION).get(range.row).is_none()).count();
        let keyed = ranges.map(|range| ((texts.get(range.row), ids.get(range.row)), range.duration()));
        (keyed.collect::<Groups<_>>(), unclosed)
    })?;
    view.note_unclosed_ranges(TABLE, parts.iter().map(|(_, unclosed)| unclosed).sum());

    let strings = view.strings()?;
    let by_label = Groups::merge(parts.into_iter().map(|(groups, _)| groups)).rekey(|(text, id)| match text {
        Some(text) => (Some(strings.text(text)), None),
        None => (None, id),
    });
    Ok(rows(by_label.summarize(), |(text, id)| text.map_or(id.into(), Cell::from)))
}

/// Makes the rows. A label with a total of zero is only a mark, and is left out.
fn rows<'v, K>(mut summaries: Vec<(K, Summary)>, label: impl Fn(K) -> Cell<'v>) -> Rows<'v> {
    summaries.retain(|(_, summary)| summary.total > 0);
    time_rows(summaries, |key| [label(key)])
}
