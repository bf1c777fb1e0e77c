//! Says what makes a slow step differ from the median one.

use std::collections::BTreeMap;

use gpuscope_stats::readable::{shorten, time};
use gpuscope_stats::steps::{LoopStep, NotableCall, SetApartKind, busy_time};
use serde::Serialize;

use crate::context::AnalysisContext;
use crate::program::Program;

/// A cause of less than this share of a step's added time is not listed.
const MIN_SHARE: f64 = 0.15;
/// A kernel is named if it has this share of the added time of all GPU work.
const MIN_KERNEL_SHARE: f64 = 0.4;
const MAX_NAME_WIDTH: usize = 60;

/// What took longer in a slow step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlowCauseKind {
    Compilation,
    Autotuning,
    GraphCapture,
    Checkpoint,
    ModuleLoad,
    Allocation,
    HostWork,
    /// The GPU was idle although the step's work had been launched.
    Waiting,
    LongerKernel,
    MoreKernels,
}

/// One cause of a slow step, with the time that it adds to the median step.
#[derive(Clone, Debug, Serialize)]
pub struct SlowCause {
    pub kind: SlowCauseKind,
    pub added_ns: i64,
    /// The kernel, or the range or function of the host, where one stands out.
    pub name: Option<String>,
}

impl SlowCause {
    pub fn describe(&self) -> String {
        let name = self.name.as_deref().map(|name| shorten(name, MAX_NAME_WIDTH));
        let what = match (self.kind, name) {
            (SlowCauseKind::Compilation, _) => "compilation".to_owned(),
            (SlowCauseKind::Autotuning, _) => "autotuning".to_owned(),
            (SlowCauseKind::GraphCapture, _) => "the capture of a graph".to_owned(),
            (SlowCauseKind::Checkpoint, _) => "a checkpoint".to_owned(),
            (SlowCauseKind::ModuleLoad, _) => "loading GPU code".to_owned(),
            (SlowCauseKind::Allocation, _) => "allocating or freeing memory".to_owned(),
            (SlowCauseKind::HostWork, None) => "host work".to_owned(),
            (SlowCauseKind::HostWork, Some(name)) => format!("host work in {name}"),
            (SlowCauseKind::Waiting, _) => "launched work that waited for the GPU".to_owned(),
            (SlowCauseKind::LongerKernel, None) => "longer kernels".to_owned(),
            (SlowCauseKind::LongerKernel, Some(name)) => format!("a longer {name}"),
            (SlowCauseKind::MoreKernels, None) => "more kernels".to_owned(),
            (SlowCauseKind::MoreKernels, Some(name)) => format!("more runs of {name}"),
        };
        format!("{} from {what}", time(self.added_ns as f64))
    }
}

/// The time of a step in each kind of stretch that is set apart and can hold a step up.
pub(super) fn set_apart_times(step: &LoopStep, program: &Program) -> BTreeMap<SlowCauseKind, i64> {
    let mut times = BTreeMap::<_, i64>::new();
    for stretch in program.set_apart(step.lane, (step.start, step.end)) {
        let kind = match stretch.kind {
            SetApartKind::Compilation => SlowCauseKind::Compilation,
            SetApartKind::Autotuning => SlowCauseKind::Autotuning,
            SetApartKind::GraphCapture => SlowCauseKind::GraphCapture,
            SetApartKind::Checkpoint => SlowCauseKind::Checkpoint,
            SetApartKind::StartUp | SetApartKind::Evaluation => continue,
        };
        let time = times.entry(kind).or_default();
        *time = time.saturating_add(stretch.end.min(step.end).saturating_sub(stretch.start.max(step.start)));
    }
    times
}

/// Lists the causes by which `slow` takes longer than `usual`, the largest first.
pub(super) fn causes(
    slow: &LoopStep,
    usual: &LoopStep,
    context: &AnalysisContext,
    program: &Program,
) -> Vec<SlowCause> {
    let added = slow.duration().saturating_sub(usual.duration());
    let busy = |step: &LoopStep| busy_time(context.lanes[step.lane].ops, step);
    let added_busy = busy(slow).saturating_sub(busy(usual)).clamp(0, added.max(0));
    let call_time = |step: &LoopStep, kind| {
        let lane = &context.lanes[step.lane];
        let from = lane.ops.before(step.ops.start).map_or(step.start, |before| before.returned);
        let calls = program.loops.calls.between(lane.process, kind, from, lane.ops.at(step.ops.end - 1).returned);
        calls.iter().map(|(start, end)| end - start).fold(0, i64::saturating_add)
    };
    let calls =
        [(SlowCauseKind::ModuleLoad, NotableCall::ModuleLoad), (SlowCauseKind::Allocation, NotableCall::Allocation)];

    // Each cause takes its part of the time that is not yet explained. Calls count only while the GPU is idle.
    let mut left = added;
    let mut causes = Vec::new();
    let mut take = |kind, wanted: i64, reserved: i64, name| {
        let added_ns = wanted.min(left.saturating_sub(reserved)).max(0);
        left -= added_ns;
        causes.push(SlowCause { kind, added_ns, name });
    };
    set_apart_times(slow, program).into_iter().for_each(|(kind, time)| take(kind, time, 0, None));
    for (kind, call) in calls {
        take(kind, call_time(slow, call) - call_time(usual, call), added_busy, None);
    }
    let (kind, name) = changed_kernel(slow, usual, context);
    take(kind, added_busy, 0, name);
    let (kind, name) = idle_cause(slow, added - added_busy, context, program);
    take(kind, i64::MAX, 0, name);

    causes.retain(|cause| cause.added_ns > 0 && cause.added_ns as f64 >= MIN_SHARE * added as f64);
    causes.sort_by_key(|cause| -cause.added_ns);
    causes
}

/// Says whether a step has more kernels or longer ones, and which one if it stands out.
fn changed_kernel(slow: &LoopStep, usual: &LoopStep, context: &AnalysisContext) -> (SlowCauseKind, Option<String>) {
    let mut changes = BTreeMap::<&str, (f64, f64)>::new();
    for (step, sign) in [(slow, 1.0), (usual, -1.0)] {
        for op in context.lanes[step.lane].ops.range(step.ops.clone()) {
            let (time, count) = changes.entry(context.kind(&op).name).or_default();
            (*time, *count) = (*time + sign * op.duration() as f64, *count + sign);
        }
    }
    let added: f64 = changes.values().map(|(time, _)| time).sum();
    let most = changes.into_iter().max_by(|a, b| a.1.0.total_cmp(&b.1.0));
    let named = most.filter(|(_, (time, _))| *time >= MIN_KERNEL_SHARE * added);
    let has_more = named.map_or(10 * slow.ops.len() > 11 * usual.ops.len(), |(_, (_, count))| count > 0.0);
    let kind = if has_more { SlowCauseKind::MoreKernels } else { SlowCauseKind::LongerKernel };
    (kind, named.map(|(name, _)| gpuscope_cubin::simplify(name)))
}

/// Explains `added` nanoseconds of idle time from a step's longest gap, if that holds much of it.
fn idle_cause(
    slow: &LoopStep,
    added: i64,
    context: &AnalysisContext,
    program: &Program,
) -> (SlowCauseKind, Option<String>) {
    let lane = &context.lanes[slow.lane];
    let gaps = slow.ops.clone().map(|index| (lane.completed_before(index).max(slow.start), lane.ops.at(index)));
    let longest = gaps.max_by_key(|(free, op)| op.start.saturating_sub(*free));
    match longest.filter(|(free, op)| op.start.saturating_sub(*free) >= added / 3) {
        Some((free, op)) if op.has_call() && op.returned < free.midpoint(op.start) => (SlowCauseKind::Waiting, None),
        Some((free, op)) if free < op.start => {
            let work = program.host.in_gap(op.thread, (free, op.start));
            (SlowCauseKind::HostWork, work.innermost.or(work.source.map(|line| line.function.to_string())))
        }
        _ => (SlowCauseKind::HostWork, None),
    }
}
