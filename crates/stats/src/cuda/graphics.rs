//! Adds the work of Vulkan and OpenGL to the lanes, so that steps and idle time cover it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_model::codes::graphics_api::OPENGL;
use gpuscope_model::tables::graphics_work::{self, Row};
use gpuscope_model::{StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::work::OpKind;
use super::{GpuLane, GpuLanes, GpuWorkDetail, GpuWorkKind, LaunchedOp};
use crate::numbering::Numbering;
use crate::packed::Packed;
use crate::{Result, View, graphics_calls};

/// The stream of the first queue or context. CUDA's streams have small numbers.
const FIRST_STREAM: u32 = 1 << 31;

/// A shorter gap between two pieces of OpenGL's work is that of their timestamps.
const MAX_JOINED_GAP_NS: i64 = 10_000;

/// Adds an op for each piece of work that is no label.
pub(super) fn add<'v>(view: &'v View, work: &mut GpuLanes<'v>) -> Result<()> {
    if view.trace().part_count(graphics_work::TABLE.name) == 0 {
        return Ok(());
    }
    let strings = view.strings()?;
    let calls = graphics_calls::calls_where(&view.unfiltered(), |call| call.correlation.is_some_and(|id| id != 0))?;
    let calls = FxHashMap::from_iter(calls.into_iter().map(|call| ((call.thread, call.correlation), call)));
    let queue = |row: &Row| (row.thread.process(), row.device.unwrap_or(0), row.api, row.context);
    let mut rows: Vec<Row> = view.rows()?;
    rows.retain(|row| row.duration >= 0 && row.start.checked_add(row.duration).is_some());
    rows.sort_by_key(queue);

    let mut lanes = BTreeMap::<_, Vec<LaunchedOp>>::new();
    let mut kinds = Numbering::default();
    for (stream, rows) in (FIRST_STREAM..).zip(rows.chunk_by(|a, b| queue(a) == queue(b))) {
        let (process, device, ..) = queue(&rows[0]);
        for (row, name) in named_work(rows) {
            let kind = work.kinds.len() as u32 + kinds.number((process, device, stream, name));
            let (start, end) = (row.start, row.start + row.duration);
            let (called, returned, thread) = match calls.get(&(row.thread, row.correlation)) {
                // OpenGL hands its work over at the start of the call that waits for it.
                Some(call) if graphics_calls::is_wait(strings.text(call.name)) => (call.start, call.start, call.thread),
                Some(call) => (call.start, call.end, call.thread),
                None => (start, start, ThreadId::default()),
            };
            let returned = if called > start { start } else { returned };
            let op = LaunchedOp { start, end, called: called.min(start), returned, thread, kind, is_in_graph: false };
            lanes.entry((process, device)).or_default().push(op);
        }
    }
    work.kinds.extend(kinds.into_keys().into_iter().map(|(process, device, stream, name)| {
        let detail = GpuWorkDetail { device, stream, class: GpuWorkKind::Graphics, graph_node: None };
        OpKind { process, name: strings.text(name).into(), detail }
    }));
    for ((process, device), ops) in lanes {
        let found = work.lanes.binary_search_by_key(&(process, device), |lane| (lane.process, lane.device));
        if let Err(at) = found {
            work.lanes.insert(at, GpuLane { process, device, ops: Packed::default() });
        }
        let lane = &mut work.lanes[found.unwrap_or_else(|at| at)];
        lane.ops = Packed::sorted(lane.ops.iter().chain(ops), |op| (op.called, op.start));
    }
    Ok(())
}

/// The work of one queue in order, each piece with its name. That is the first label inside it, or else the innermost
/// one around it, or else its call. Names must not depend on durations, or steps would not repeat.
fn named_work(rows: &[Row]) -> Vec<(Row, StringId)> {
    let end = |row: &Row| row.start + row.duration;
    let (mut labels, mut work): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.text.is_some());
    labels.retain(|label| label.duration > 0);
    labels.sort_by_key(|label| (label.start, Reverse(label.duration)));
    work.sort_by_key(|row| row.start);
    let mut labels = labels.into_iter().peekable();
    let mut open = Vec::<&Row>::new();
    let mut named = Vec::<(Row, StringId)>::new();
    let mut last_label = None;
    for row in work {
        open.extend(std::iter::from_fn(|| {
            labels.next_if(|label| label.start < row.start || label.start == row.start && end(label) >= end(row))
        }));
        while open.pop_if(|label| end(label) < end(row)).is_some() {}
        let label = labels.peek().filter(|label| label.start < end(row)).or(open.last()).copied();
        let is_same_label =
            std::mem::replace(&mut last_label, label).map(|last| last.start) == label.map(|own| own.start);
        match named.last_mut() {
            // How OpenGL's calls are divided depends on the host's pace, so those that ran back to back are joined.
            Some((last, _))
                if row.api == OPENGL
                    && is_same_label
                    && row.correlation.is_some_and(|id| last.correlation == Some(id))
                    && (0..MAX_JOINED_GAP_NS).contains(&row.start.saturating_sub(end(last))) =>
            {
                last.duration = end(row).saturating_sub(last.start);
            }
            _ => named.push((row.clone(), label.and_then(|label| label.text).unwrap_or(row.name))),
        }
    }
    named
}
