//! Turns one window of a lane into a segment of a schedule, and infers what each op and each call waited for.

use std::ops::Range;

use gpuscope_model::ThreadId;
use gpuscope_stats::cuda::{GpuWorkKind, LaunchedOp};
use rustc_hash::FxHashMap;

use super::schedule::{Segment, Wait};
use super::{HostAction, HostCall, Schedule, SimulatedOp, TracingCost, WaitReason};
use crate::blocking_calls::{BlockingCall, BlockingCause};
use crate::context::AnalysisContext;
use crate::lane::{Lane, LaneWindow};
use crate::ops::GpuState;
use crate::spans::length;
use crate::states::MAX_LAUNCH_LATENCY_NS;

/// The usual time between two queued ops of a stream.
const QUEUED_GAP_NS: f64 = 1_200.0;
/// An op that starts within this time of the end of another was waiting for it.
const MAX_QUEUED_GAP_NS: i64 = 5_000;
/// The usual time from the return of a launch to the start of its op on an idle GPU.
pub(super) const LATENCY_NS: f64 = 2_000.0;
/// The time that a synchronization takes with nothing to wait for.
const SYNC_COST_NS: f64 = 5_000.0;
/// A launch takes longer than this, plus [`GRAPH_NODE_COST_NS`] for each op, only while the GPU's queue is full.
const MAX_LAUNCH_COST_NS: f64 = 15_000.0;
const GRAPH_NODE_COST_NS: f64 = 1_000.0;
/// In a shorter gap, the GPU often finishes just before the next launch by chance.
const MIN_INFERRED_WAIT_NS: i64 = 2_000_000;
/// A launch after a gap of this length rarely coincides with the end of the last kernel by chance.
const MIN_PACED_GAP_NS: i64 = 100_000;
/// The search for the op that another op or a call waited for goes back this many ops.
const MAX_LOOK_BACK: usize = 64;

/// The state while one segment is built.
struct Builder<'b> {
    context: &'b AnalysisContext<'b>,
    lane: &'b Lane<'b>,
    tracing: &'b TracingCost,
    weight: f64,
    schedule: Schedule,
    /// The time in the trace up to which the host is in the schedule.
    clock: i64,
    /// For each stream, its number in the segment and the end of its latest op.
    streams: FxHashMap<u32, (usize, i64)>,
    /// The end of the latest op of a stream that has none yet.
    window_start: i64,
}

impl Schedule {
    /// Makes a schedule of one segment. A cyclic window must follow an op of the previous step.
    pub(super) fn of_window(
        context: &AnalysisContext,
        lane: &Lane,
        window: &LaneWindow,
        tracing: &TracingCost,
        weight: f64,
        is_cyclic: bool,
    ) -> Self {
        let ops = Vec::from_iter(lane.ops.range(window.ops.clone()));
        let previous_step = lane
            .ops
            .range(window.ops.start - if is_cyclic { ops.len().min(window.ops.start) } else { 0 }..window.ops.start);
        let first_call = ops.iter().find(|op| op.has_call()).map(|op| op.called);
        let clock = match previous_step.clone().rfind(|op| op.has_call()) {
            Some(previous) => previous.returned,
            None => first_call.map_or(window.start, |called| called.min(window.start)),
        };
        let mut builder = Builder {
            context,
            lane,
            tracing,
            weight,
            schedule: Self::default(),
            clock,
            streams: FxHashMap::default(),
            window_start: if is_cyclic { i64::MIN } else { window.start },
        };
        previous_step.for_each(|op| _ = builder.advance_stream(&op));

        let mut first = window.ops.start;
        for launch in ops.chunk_by(|a, b| a.has_call() && (a.called, a.thread) == (b.called, b.thread)) {
            builder.add_launch(first..first + launch.len());
            first += launch.len();
        }
        if is_cyclic {
            builder.move_leading_waits_to_end();
        } else {
            builder.add_end(window);
        }
        let Builder { mut schedule, streams, .. } = builder;
        schedule.segments.push(Segment {
            lane: lane.index,
            ops: 0..schedule.ops.len(),
            calls: 0..schedule.calls.len(),
            streams: streams.len(),
            host_start: if is_cyclic { 0.0 } else { clock.saturating_sub(window.start) as f64 },
            is_cyclic,
            weight,
        });
        schedule
    }
}

impl Builder<'_> {
    /// Returns the length of a span without the pauses in it, and zero if it ends before it starts.
    fn elapsed(&self, start: i64, end: i64) -> f64 {
        if end <= start { 0.0 } else { length(self.context.pauses.remove_from(start, end)) as f64 }
    }

    /// Adds a call that starts at `start`, with the host's work since the previous call.
    fn add_call(&mut self, thread: ThreadId, (start, end): (i64, i64), cost: f64, action: HostAction) {
        let traced_gap = (self.clock.min(start), start);
        let gap = self.tracing.untraced_gap(self.lane.process, traced_gap, self.elapsed(self.clock, start));
        let cost = self.tracing.untraced_call(cost);
        let (lane, weight) = (self.lane.index, self.weight);
        self.schedule.calls.push(HostCall { lane, thread, traced_gap, weight, gap, cost, action });
        self.clock = self.clock.max(end);
    }

    fn wait(&self, reason: WaitReason, traced: Option<BlockingCall>, waits_for: usize, wake_up: f64) -> HostAction {
        let previous_op = self.schedule.ops.len().checked_sub(1);
        HostAction::Wait(Wait { reason, traced, previous_op, waits_for, wake_up })
    }

    /// Adds the ops that one call launched, with all that the host did before the call.
    fn add_launch(&mut self, ops: Range<usize>) {
        let first = self.lane.ops.at(ops.start);
        let done = self.lane.completed_before(ops.start);
        let launched = self.schedule.ops.len()..self.schedule.ops.len() + ops.len();
        if !first.has_call() {
            // The GPU was idle until just before the op, so the host was at work.
            let is_late = first.called == first.start && first.start.saturating_sub(done) > MAX_QUEUED_GAP_NS;
            let is_late = is_late && !self.context.kind(&first).is_migration();
            if is_late && done > self.clock {
                self.add_inferred_wait(first.thread, done);
            }
            let called = if is_late { first.start } else { self.clock };
            self.add_call(first.thread, (called, called), 0.0, HostAction::Launch(launched));
            return ops.for_each(|op| self.add_op(op, is_late.then_some(first.start)));
        }

        self.add_waits(ops.start, first.thread, first.called);
        let gap = first.called.saturating_sub(self.clock);
        let just_before = first.called.saturating_sub((gap / 5).min(MIN_INFERRED_WAIT_NS))..=first.called;
        if gap > MIN_INFERRED_WAIT_NS && just_before.contains(&done) {
            self.add_inferred_wait(first.thread, done);
        } else if gap > MIN_PACED_GAP_NS
            && (first.called..=first.returned.saturating_add(MAX_QUEUED_GAP_NS)).contains(&done)
        {
            // The launch comes just as the GPU needs it, so the GPU sets the host's pace, and the gap is no work.
            self.clock = first.called;
        }
        let duration = self.elapsed(first.called, first.returned);
        let blocking_copy = self.blocking_copy(&first);
        let is_queue_full = done > first.returned;
        let max_cost = MAX_LAUNCH_COST_NS + GRAPH_NODE_COST_NS * ops.len() as f64;
        let cost = if blocking_copy.is_some() || is_queue_full { duration.min(max_cost) } else { duration };
        let returned = if blocking_copy.is_some() { first.called.saturating_add(cost as i64) } else { first.returned };
        self.add_call(first.thread, (first.called, first.returned), cost, HostAction::Launch(launched));
        ops.for_each(|op| self.add_op(op, Some(returned)));
        if let Some(call) = blocking_copy {
            let wait = self.wait(
                self.reason_of(&call, Some(&first)),
                Some(call),
                1,
                first.returned.saturating_sub(first.end) as f64,
            );
            self.add_call(first.thread, (first.returned, first.returned), 0.0, wait);
        }
    }

    fn add_inferred_wait(&mut self, thread: ThreadId, until: i64) {
        self.add_call(thread, (self.clock, until), 0.0, self.wait(WaitReason::Inferred, None, 1, 0.0));
    }

    /// Returns the call of a copy to or from the host that did not return before the copy ran.
    fn blocking_copy(&self, op: &LaunchedOp) -> Option<BlockingCall> {
        let calls = &self.lane.blocking_calls;
        let later = &calls[calls.partition_point(|call| call.start < op.called)..];
        let own = later
            .iter()
            .take_while(|call| call.start <= op.returned)
            .take(MAX_LOOK_BACK)
            .find(|call| call.thread == op.thread && matches!(call.cause, BlockingCause::Copy { .. }));
        own.copied().filter(|_| self.context.kind(op).state() == GpuState::Transfer && op.returned >= op.start)
    }

    /// `previous` is the op that was launched last, by this call or before it.
    fn reason_of(&self, call: &BlockingCall, previous: Option<&LaunchedOp>) -> WaitReason {
        let is_synchronous = |call: BlockingCall| call.cause == BlockingCause::Copy { is_async: false };
        let follows_copy = previous
            .is_some_and(|op| self.context.kind(op).is_upload() || self.blocking_copy(op).is_some_and(is_synchronous));
        match call.cause {
            BlockingCause::Allocation => WaitReason::Allocation,
            BlockingCause::Communication => WaitReason::Communication,
            BlockingCause::Copy { is_async: false } => WaitReason::Copy,
            _ if follows_copy => WaitReason::Copy,
            _ => WaitReason::Sync,
        }
    }

    /// Adds the blocking calls that end by `until`, when the op `next_op` is launched by `thread`.
    fn add_waits(&mut self, next_op: usize, thread: ThreadId, until: i64) {
        let lane = self.lane;
        let (earlier, later) =
            lane.blocking_calls.split_at(lane.blocking_calls.partition_point(|call| call.start < self.clock));
        // A thread of gloo begins to communicate while other threads still launch.
        let is_ongoing = |call: &&BlockingCall| {
            call.cause == BlockingCause::Communication && call.thread == thread && call.end > self.clock
        };
        let ongoing = earlier.iter().rev().take(MAX_LOOK_BACK).find(is_ongoing);
        let ongoing = ongoing.map(|call| BlockingCall { start: self.clock, ..*call });
        let previous = lane.ops.before(next_op);
        for call in ongoing.iter().chain(later).take_while(|call| call.start < until).filter(|call| call.end <= until) {
            // Another thread's wait holds the launches up only if they go on as soon as it ends.
            let is_launcher = call.thread == thread || previous.is_some_and(|op| op.thread == call.thread);
            let is_handed_over =
                call.cause == BlockingCause::Sync && until.saturating_sub(call.end) < call.end - call.start;
            if call.start < self.clock || !is_launcher && !is_handed_over {
                continue;
            }
            let duration = self.elapsed(call.start, call.end);
            let (waits_for, cost, wake_up) = match self.awaited_op(call, next_op) {
                Some((distance, end)) if end > call.start => {
                    (distance, duration.min(SYNC_COST_NS), self.elapsed(end, call.end))
                }
                Some((1, _)) if call.cause != BlockingCause::Allocation => (1, duration, duration.min(SYNC_COST_NS)),
                _ => (0, duration, 0.0),
            };
            let wait = self.wait(self.reason_of(call, previous.as_ref()), Some(*call), waits_for, wake_up);
            self.add_call(call.thread, (call.start, call.end), cost, wait);
        }
    }

    /// Returns how many ops before `next_op` the op is that a call waited for, and the end of that op. It is the last to
    /// be launched of those that had ended when the call returned.
    fn awaited_op(&self, call: &BlockingCall, next_op: usize) -> Option<(usize, i64)> {
        let lane = self.lane;
        let has_ended = |op: &usize| lane.ops.at(*op).end <= call.end;
        let awaited = match call.cause {
            BlockingCause::Communication => None,
            // Freeing memory waits for the whole GPU, and allocating for none of it.
            BlockingCause::Allocation => next_op.checked_sub(1).filter(|last| lane.completed_by.at(*last) <= call.end),
            _ => (next_op.saturating_sub(MAX_LOOK_BACK)..next_op)
                .rfind(has_ended)
                .or_else(|| lane.completed_by.partition_point(|time| time <= call.end).min(next_op).checked_sub(1)),
        }?;
        Some((next_op - awaited, lane.ops.at(awaited).end))
    }

    /// Notes an op in its stream, and returns the stream's number with the end of its previous op.
    fn advance_stream(&mut self, op: &LaunchedOp) -> (usize, i64) {
        let new = (self.streams.len(), self.window_start);
        let stream = self.streams.entry(self.context.kind(op).stream).or_insert(new);
        std::mem::replace(stream, (stream.0, op.end.max(stream.1)))
    }

    /// Adds an op of the last call. `returned` is when that call returned, if the op waited for a call.
    fn add_op(&mut self, index: usize, returned: Option<i64>) {
        let op = &self.lane.ops.at(index);
        let (lane, call, weight) = (self.lane.index, self.schedule.calls.len() - 1, self.weight);
        let idle =
            SimulatedOp { lane, index, call, weight, duration: 0.0, gap: 0.0, latency: 0.0, stream: 0, waits_for: 0 };
        // The time of a migration on demand is part of the kernel that it stalls.
        if !op.has_call() && self.context.kind(op).is_migration() {
            let stream = self.streams.len();
            let stream = self.streams.entry(u32::MAX).or_insert((stream, i64::MIN)).0;
            return self.schedule.ops.push(SimulatedOp { stream, waits_for: 1, ..idle });
        }
        let (stream, stream_free) = self.advance_stream(op);
        let launched = returned.unwrap_or(i64::MIN);
        let (waits_for, free) = self.awaited_stream(index, launched, stream_free).unwrap_or((0, stream_free));
        let is_queued = launched <= free || op.start.saturating_sub(free) <= MAX_QUEUED_GAP_NS;
        let (gap, latency) = match returned {
            Some(returned) if !is_queued => (
                QUEUED_GAP_NS,
                if op.start > returned {
                    self.elapsed(returned, op.start)
                } else {
                    op.start.saturating_sub(returned) as f64
                },
            ),
            _ if free == i64::MIN => (0.0, 0.0),
            Some(returned) => (self.elapsed(free, op.start), LATENCY_NS.min(op.start.saturating_sub(returned) as f64)),
            None => (self.elapsed(free, op.start), 0.0),
        };
        let is_node = op.is_in_graph && self.context.kind(op).class != GpuWorkKind::Graph;
        let gap = if is_node { (gap - self.tracing.graph_node).max(0.0) } else { gap };
        // Kernels of one stream overlap under programmatic dependent launch.
        let duration = op.end.saturating_sub(op.start.max(stream_free)).max(0) as f64;
        self.schedule.ops.push(SimulatedOp { duration, gap, latency, stream, waits_for, ..idle });
    }

    /// Finds the op of another stream that an op waited for, as its distance and its end. That is the one which ended
    /// last before the op started, unless the op's own stream explains its start.
    fn awaited_stream(&self, index: usize, launched: i64, stream_free: i64) -> Option<(usize, i64)> {
        let ops = self.lane.ops;
        let start = ops.at(index).start;
        if self.streams.len() < 2 || start.saturating_sub(stream_free) <= MAX_QUEUED_GAP_NS {
            return None;
        }
        let earlier = (index.saturating_sub(MAX_LOOK_BACK)..index).filter(|op| ops.at(*op).end <= start);
        let awaited = earlier.max_by_key(|op| ops.at(*op).end).filter(|op| ops.at(*op).end > stream_free)?;
        // An op that started at its launch, beside other work, is not known to wait for any.
        let is_delayed = start.saturating_sub(launched) > MAX_LAUNCH_LATENCY_NS;
        let is_alone = self.lane.completed_before(index) <= start;
        (is_delayed || is_alone).then_some((index - awaited, ops.at(awaited).end))
    }

    /// Puts the waits before the first launch of a cyclic segment behind its last launch, which is what they wait for.
    fn move_leading_waits_to_end(&mut self) {
        let Schedule { ops, calls, .. } = &mut self.schedule;
        let leading = calls.iter().take_while(|call| matches!(call.action, HostAction::Wait(_))).count();
        for call in &mut calls[..leading] {
            if let HostAction::Wait(wait) = &mut call.action {
                wait.previous_op = ops.len().checked_sub(1);
            }
        }
        calls.rotate_left(leading);
        ops.iter_mut().for_each(|op| op.call -= leading);
    }

    /// Adds what the host did after the last launch of a window that does not repeat.
    fn add_end(&mut self, window: &LaneWindow) {
        let lane = self.lane;
        let last = window.ops.clone().next_back().map(|last| lane.ops.at(last));
        let next = lane.ops.get(window.ops.end);
        let thread = last.or(next).map(|op| op.thread).unwrap_or_default();
        let end = next.filter(|op| op.has_call()).map_or(window.end, |op| op.called.min(window.end));
        self.add_waits(window.ops.end, thread, end);
        let done = if last.is_some() { lane.completed_before(window.ops.end) } else { i64::MIN };
        if window.end > done.max(self.clock) {
            if last.is_some_and(|op| !op.has_call()) {
                self.add_inferred_wait(thread, done);
            }
            let none = self.schedule.ops.len()..self.schedule.ops.len();
            self.add_call(thread, (window.end, window.end), 0.0, HostAction::Launch(none));
        }
    }
}
