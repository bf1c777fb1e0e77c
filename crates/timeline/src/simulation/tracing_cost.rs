//! Estimates the host time that the tracer added, so that the simulation can take it out.

use gpuscope_model::tables::{context, description, memory_event, operator, property, python_call};
use gpuscope_model::{Col, ProcessId, TableDef, ThreadId};
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::summary::{Summary, concat};
use gpuscope_stats::{Result, View};

use crate::states::MAX_DISPATCH_NS;

/// The share of a traced launch call that is CUPTI's. `docs/estimates.md` has the measurements behind all these figures.
const CALL_SHARE: f64 = 0.35;
/// The share of a framework's time between launches that goes to gpuscope, which traces few other calls.
const OWN_DISPATCH_SHARE: f64 = 0.065;
/// The same while gpuscope also watches each launch for code that it has not described.
const DESCRIBING_DISPATCH_SHARE: f64 = 0.105;
/// The same for nsys, which hooks every call of the driver.
const NSYS_DISPATCH_SHARE: f64 = 0.27;
/// The time that tracing adds on the GPU to each node of a graph.
const GRAPH_NODE_NS: f64 = 400.0;
const PYTHON_CALL_NS: f64 = 350.0;
/// The cost of gpuscope's record of an allocation or a release.
const MEMORY_EVENT_NS: f64 = 600.0;
/// The cost of a range of an operator or a library, where the trace has nothing to measure it on.
const RANGE_NS: f64 = 1_000.0;
/// `aten::t` does almost nothing, in itself and in two nested operators. So its traced duration measures what this
/// machine pays for two and a half recorded operators, beyond this time.
const UNTRACED_TRANSPOSE_NS: f64 = 1_200.0;
/// With Python's stacks, PyTorch's profiler also evicts the program from the CPU's caches. That shows in `aten::t` taking
/// longer than this, and up to [`MAX_SLOWDOWN_SHARE`] of the other dispatch time goes to it.
const UNDISTURBED_TRANSPOSE_NS: f64 = 4_000.0;
const MAX_SLOWDOWN_SHARE: f64 = 0.6;
/// No more than this share of a gap is taken to be the tracer's.
const MAX_GAP_SHARE: f64 = 0.75;

/// The costs of the tool that recorded a trace. The default is a tracer that costs nothing.
#[derive(Default)]
pub struct TracingCost {
    call_share: f64,
    dispatch_share: f64,
    pub(super) graph_node: f64,
    range: f64,
    /// The process and the start of each range that is no annotation, sorted.
    ranges: Vec<(ProcessId, i64)>,
    python_calls: Vec<(ProcessId, i64)>,
    memory_events: Vec<(ProcessId, i64)>,
    /// PyTorch's profiler made the trace. It disturbs the host unevenly, with its allocations and cache misses.
    pub(super) is_noisy: bool,
}

/// Returns the process and the start of each event of a table, sorted.
fn sorted_starts(view: &View, table: &TableDef, thread: Col<ThreadId>) -> Result<Vec<(ProcessId, i64)>> {
    let mut starts = concat(view.scan(table, &[thread.name], |events| {
        let threads = events.column(thread);
        events.iter().map(|event| (threads.value(event.row).process(), event.start)).collect()
    })?);
    starts.sort_unstable();
    Ok(starts)
}

impl TracingCost {
    pub fn load(view: &View, ranges: &NvtxRanges) -> Result<Self> {
        let trace = view.trace();
        let has = |table: &TableDef| trace.part_count(table.name) > 0;
        let is_ours = |row: &property::Row| row.name == "recorder" && row.value.starts_with("gpuscope ");
        let (dispatch_share, is_noisy) = match () {
            _ if has(description::TABLE) => (DESCRIBING_DISPATCH_SHARE, false),
            _ if trace.rows::<property::Row>()?.iter().any(is_ours) => (OWN_DISPATCH_SHARE, false),
            _ if has(context::TABLE) => (NSYS_DISPATCH_SHARE, false),
            _ if has(operator::TABLE) || has(python_call::TABLE) => (0.0, true),
            _ => return Ok(Self::default()),
        };

        let automatic = Vec::from_iter(ranges.all.iter().filter(|range| !ranges.is_annotation(range)));
        let is_transpose =
            |text: &str| text.strip_prefix("aten::t").is_some_and(|rest| rest.is_empty() || rest.starts_with(','));
        let transposes = automatic.iter().filter(|range| is_transpose(ranges.text(range)));
        let transpose =
            Summary::of(&mut Vec::from_iter(transposes.map(|range| range.duration()))).map(|all| all.median);
        let mut starts = Vec::from_iter(automatic.iter().map(|range| (range.thread.process(), range.start)));
        starts.sort_unstable();
        let python_calls = sorted_starts(view, python_call::TABLE, python_call::THREAD)?;
        let memory_events = match has(description::TABLE) {
            true => sorted_starts(view, memory_event::TABLE, memory_event::THREAD)?,
            false => Vec::new(),
        };
        let slowed = transpose.filter(|_| is_noisy && !python_calls.is_empty());
        let slowdown = slowed.map_or(0.0, |traced| (1.0 - UNDISTURBED_TRANSPOSE_NS / traced).max(0.0));
        Ok(Self {
            call_share: CALL_SHARE,
            dispatch_share: dispatch_share + MAX_SLOWDOWN_SHARE * slowdown,
            graph_node: GRAPH_NODE_NS,
            range: transpose.map_or(RANGE_NS, |traced| (traced - UNTRACED_TRANSPOSE_NS).max(0.0) / 2.5),
            ranges: starts,
            python_calls,
            memory_events,
            is_noisy,
        })
    }

    /// Returns the untraced length of a call of this duration. A long call is long for another reason than tracing.
    pub(super) fn untraced_call(&self, duration: f64) -> f64 {
        const MAX_TRACED_CALL_NS: f64 = 15_000.0;
        duration - self.call_share * duration.min(MAX_TRACED_CALL_NS)
    }

    /// Returns the untraced length of the host's work between two calls, which took `length` within a span.
    pub(super) fn untraced_gap(&self, process: ProcessId, (start, end): (i64, i64), length: f64) -> f64 {
        let count = |events: &[(ProcessId, i64)]| {
            let before = |time| events.partition_point(|event| *event < (process, time));
            before(end).saturating_sub(before(start)) as f64
        };
        let of_events = self.range * count(&self.ranges)
            + PYTHON_CALL_NS * count(&self.python_calls)
            + MEMORY_EVENT_NS * count(&self.memory_events);
        let of_calls = self.dispatch_share * (length - of_events).clamp(0.0, MAX_DISPATCH_NS as f64);
        length - (of_events + of_calls).min(MAX_GAP_SHARE * length)
    }
}
