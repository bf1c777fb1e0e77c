//! Finds the loop that a process is in, times its steps, and explains the slow ones.

mod baseline;
mod boundary;
pub mod cause;
mod confirmation;
mod cutter;
pub mod step;
pub mod summary;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use baseline::Baseline;
use boundary::FoundLoop;
use cause::{Comparison, SlowCause};
use confirmation::LoopConfirmation;
use cutter::StepCutter;
use gpuscope_record::StackFrame;
use gpuscope_wire::StepBoundarySlot;
use gpuscope_wire::monitor::{Detail, StepBoundary};
use step::Step;
use summary::StepSummary;

use crate::process::calls::{Call, WorkName};
use crate::process::streams::ReachedSegment;
use crate::time::{MILLISECOND, SECOND};

/// The number of the latest calls in which a loop is searched. It holds several steps of a large model.
const MAX_CALLS: usize = 1 << 17;
/// The number of Python samples that are kept, which is minutes of them.
const MAX_SAMPLES: usize = 1 << 14;
/// A process has at most this many loops. A further one takes the place of the shortest.
const MAX_LOOPS: usize = 8;
/// The time between two searches: the least, and the time for each call, of which a search takes about a fiftieth.
const SEARCH_INTERVAL: (u64, u64) = (250 * MILLISECOND, 20_000);
/// After this many steps in a row with another number of launches, the loop is searched again.
const MAX_UNLIKE_STEPS: u32 = 16;
/// A program that is not training counts as idle, and not as slow, if it stalls for this long and this many steps.
const IDLE: (u64, u64) = (SECOND, 20);

/// What decides how steps are cut and judged.
#[derive(Clone, Copy)]
pub struct StepPolicy {
    pub slow_factor: f64,
    /// A marker may follow a step at most this often.
    pub marker_spacing: u64,
    pub is_training: bool,
    /// When the program started.
    pub started: u64,
    /// When the monitor was last suspended, probably together with the program.
    pub suspended_until: u64,
}

/// A complete step, with the time that it adds and its cause if it is slow.
pub struct JudgedStep {
    pub step: Step,
    pub median: u64,
    pub slow: Option<(u64, SlowCause)>,
}

/// All steps of one loop so far.
#[derive(Default)]
pub struct LoopRecord {
    pub number: u32,
    /// The key of the calls that ended its steps when it was found, and their number in a step.
    boundary: (u32, u32),
    confirmation: LoopConfirmation,
    next_step: u64,
    pub baseline: Baseline,
    pub summary: StepSummary,
}

/// Follows the loops of one process.
pub struct StepFollower {
    slot: StepBoundarySlot,
    /// The latest calls, since the last time at which launches went unrecorded.
    calls: VecDeque<Call>,
    samples: VecDeque<(u64, StackFrame)>,
    /// The loops that have been found. The one that is being followed is the last.
    pub loops: Vec<LoopRecord>,
    cutter: Option<StepCutter>,
    /// The steps that have yet to be returned. They are held back while their loop is running and unconfirmed.
    judged_steps: Vec<JudgedStep>,
    stride: u32,
    has_new_boundary: bool,
    has_markers: bool,
    detail: Detail,
    highest_detail: Detail,
    /// The number of further steps that starting CUPTI may disturb.
    disturbed_steps: u32,
    unlike_steps: u32,
    /// The number of calls so far, and that number and the time from which the next search is due.
    call_count: u64,
    next_search: (u64, u64),
    /// The number of calls from which the known loop is checked for being only a part of a longer one.
    next_check: u64,
}

impl StepFollower {
    pub fn new(slot: StepBoundarySlot) -> Self {
        Self {
            slot,
            calls: VecDeque::new(),
            samples: VecDeque::new(),
            loops: Vec::new(),
            cutter: None,
            judged_steps: Vec::new(),
            stride: 0,
            has_new_boundary: false,
            has_markers: false,
            detail: Detail::default(),
            highest_detail: Detail::default(),
            disturbed_steps: 0,
            unlike_steps: 0,
            call_count: 0,
            next_search: (0, 0),
            next_check: 0,
        }
    }

    /// The record of the loop that is being followed, once its usual step is known.
    pub fn current(&self) -> Option<&LoopRecord> {
        self.loops.last().filter(|record| record.baseline.is_known())
    }

    /// The usual time of a step, or zero.
    pub fn median(&self) -> u64 {
        self.loops.last().map_or(0, |record| record.baseline.median)
    }

    /// The share of launches that need a callback at [`Detail::Steps`].
    pub fn callback_share(&self) -> f64 {
        let found = self.cutter.as_ref().map(StepCutter::wanted);
        found.map_or(1.0, |found| (found.callbacks_per_step as f64 / found.launches_per_step.max(1) as f64).min(1.0))
    }

    /// Whether the process is in no known loop, so that all its launches are needed to find one.
    pub fn is_searching(&self, now: u64) -> bool {
        let is_overdue = |cutter: &StepCutter| {
            let usual = if self.median() > 0 { self.median() } else { cutter.found.host_time };
            now.saturating_sub(cutter.last_boundary) > SECOND.max(5 * usual)
        };
        self.cutter.as_ref().is_none_or(is_overdue) || self.unlike_steps >= MAX_UNLIKE_STEPS
    }

    /// Whether the loop that is being followed may still turn out to be a part of a longer one.
    pub fn is_unconfirmed(&self) -> bool {
        self.loops.last().is_some_and(|record| !record.confirmation.is_confirmed())
    }

    pub fn add(&mut self, call: Call, launch_time: u64) {
        self.has_markers |= call.markers != 0;
        if let Some(cutter) = &mut self.cutter {
            cutter.open_step().is_disturbed |= self.disturbed_steps > 0;
            self.disturbed_steps = self.disturbed_steps.saturating_sub(cutter.add(&call, launch_time).into());
        }
        if self.detail.has_every_launch() {
            if self.calls.len() == MAX_CALLS {
                self.calls.pop_front();
            }
            self.calls.push_back(call);
            self.call_count += 1;
        }
    }

    pub fn change_detail(&mut self, detail: Detail) {
        if !detail.has_every_launch() {
            self.save_callbacks();
            self.calls.clear();
        }
        // CUPTI prepares the code and the graphs when it first traces them.
        if detail > self.highest_detail && detail.has_kernels() {
            (self.highest_detail, self.disturbed_steps) = (detail, 3);
        }
        self.detail = detail;
        self.cutter.iter_mut().for_each(|cutter| cutter.open_step().note_detail(detail));
    }

    /// Ends steps with a call that needs fewer callbacks, as recording every launch has become too costly.
    fn save_callbacks(&mut self) {
        let Some(cutter) = self.cutter.as_mut().filter(|cutter| cutter.wanted().callbacks_per_step > 0) else { return };
        let known = *cutter.wanted();
        let is_cheaper = |found: &FoundLoop| {
            found.launches_per_step.abs_diff(known.launches_per_step) <= known.launches_per_step / 8
                && 3 * found.callbacks_per_step <= 2 * known.callbacks_per_step
        };
        if let Some(found) = boundary::find(self.calls.make_contiguous(), true).filter(is_cheaper) {
            log::debug!("steps now end with calls that need fewer callbacks: {found:?}");
            cutter.switch_to(found);
            self.stride = u32::MAX;
        }
    }

    pub fn reach(&mut self, segment: ReachedSegment) {
        if let Some(cutter) = &mut self.cutter {
            cutter.reach(segment);
        }
    }

    pub fn add_work(&mut self, correlation: u32, name: Arc<WorkName>, duration: u64) {
        if let Some(step) = self.cutter.as_mut().and_then(|cutter| cutter.step_with(correlation)) {
            step.add_work(name, duration);
        }
    }

    pub fn add_sample(&mut self, time: u64, origin: StackFrame) {
        if self.samples.len() == MAX_SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((time, origin));
    }

    /// The place of the latest Python sample in a span.
    pub fn last_sample_in(&self, span: Range<u64>) -> Option<&StackFrame> {
        self.samples.iter().rfind(|(time, _)| span.contains(time)).map(|(_, frame)| frame)
    }

    /// Returns the steps that are complete by now, and looks for a loop if that is due. With the maximum for `now`, it
    /// returns all steps, as the process has ended.
    pub fn advance(&mut self, now: u64, policy: StepPolicy) -> Vec<JudgedStep> {
        self.judge_complete_steps(now, policy);
        let is_searching = self.is_searching(now);
        let is_held = self.is_unconfirmed() && !is_searching && now < u64::MAX;
        let mut steps = if is_held { Vec::new() } else { std::mem::take(&mut self.judged_steps) };
        if now == u64::MAX {
            return steps;
        }
        let is_due =
            self.call_count > if is_searching || self.is_unconfirmed() { self.next_search.0 } else { self.next_check };
        if is_due && now >= self.next_search.1 {
            steps.extend(self.search(is_searching, policy));
            self.next_search =
                (self.call_count, now + SEARCH_INTERVAL.0.max(SEARCH_INTERVAL.1 * self.calls.len() as u64));
            self.next_check = self.call_count + (3 * self.calls.len() as u64).max(self.call_count / 4);
        }
        self.set_stride(policy);
        steps
    }

    /// Judges the steps that are complete at this time. With the maximum, those are all that have ended.
    fn judge_complete_steps(&mut self, now: u64, policy: StepPolicy) {
        self.cutter.iter_mut().filter(|_| now == u64::MAX).for_each(StepCutter::close_last);
        while let Some(step) = self.cutter.as_mut().and_then(|cutter| cutter.take_complete(now)) {
            let judged = self.judge(step, policy);
            self.judged_steps.extend(judged);
        }
    }

    /// Looks for a loop, and returns the last steps of the one that it replaces.
    fn search(&mut self, is_lost: bool, policy: StepPolicy) -> Vec<JudgedStep> {
        let known = self.cutter.as_ref().map(|cutter| (cutter.found, cutter.last_boundary));
        let calls = &*self.calls.make_contiguous();
        // A loop whose steps have stopped is not searched again.
        let since = known.filter(|_| is_lost && self.unlike_steps == 0).map_or(0, |(_, last)| last);
        let first = calls.partition_point(|call| call.end <= since);
        let Some(found) = boundary::find(&calls[first..], false) else { return Vec::new() };
        self.unlike_steps = 0;
        let is_same = |(known, _): (FoundLoop, u64)| match is_lost {
            true => (known.key, known.calls_per_step) == (found.key, found.calls_per_step),
            false => found.launches_per_step < 2 * known.launches_per_step,
        };
        if known.is_some_and(is_same) {
            self.cutter
                .iter_mut()
                .filter(|_| is_lost)
                .for_each(|cutter| cutter.found.launches_per_step = found.launches_per_step);
            return Vec::new();
        }
        log::debug!(
            "found a loop: {found:?}, whose steps end with {:?}",
            calls.iter().rfind(|call| call.key == found.key).map(|call| &call.target)
        );
        self.judge_complete_steps(u64::MAX, policy);
        let first = first + found.first_call;
        let was_inner = self.forget_inner_loops(&found, first);
        let mut last_steps = std::mem::take(&mut self.judged_steps);
        last_steps.retain(|_| !was_inner);
        let record = self.take_record((found.key, found.calls_per_step));
        // What the loop before has counted is not counted again.
        let counted_until = known.filter(|_| !was_inner).map_or(0, |(_, last)| last);
        let calls = &*self.calls.make_contiguous();
        let first = first.max(calls.partition_point(|call| call.end <= counted_until));
        let calls = &calls[first.min(calls.len() - 1)..];
        self.cutter = Some(StepCutter::new(found, self.has_markers, record.next_step, calls, self.detail));
        self.loops.push(record);
        self.stride = u32::MAX;
        last_steps
    }

    /// Removes the unconfirmed loops that repeat within each step of a loop, which begins at the position `first` among the
    /// calls. Returns whether the one that was being followed is among them.
    fn forget_inner_loops(&mut self, outer: &FoundLoop, first: usize) -> bool {
        let steps = |(key, calls_per_step): (u32, u32)| {
            self.calls.range(first..).filter(|call| call.key == key).count() / calls_per_step as usize
        };
        let outer_steps = steps((outer.key, outer.calls_per_step));
        let is_inner = |own: &LoopRecord| !own.confirmation.is_confirmed() && steps(own.boundary) >= 2 * outer_steps;
        let was_inner = self.loops.last().is_some_and(is_inner);
        self.loops.retain(|own| !is_inner(own));
        was_inner
    }

    /// The record of the loop whose steps end with such calls. It is a new one unless the process has been in that loop.
    fn take_record(&mut self, boundary: (u32, u32)) -> LoopRecord {
        if let Some(at) = self.loops.iter().position(|record| record.boundary == boundary) {
            return self.loops.remove(at);
        }
        let number = self.loops.iter().map(|record| record.number).max().unwrap_or(0) + 1;
        let shortest = (0..self.loops.len()).min_by_key(|at| self.loops[*at].summary.total());
        shortest.filter(|_| self.loops.len() == MAX_LOOPS).map(|at| self.loops.remove(at));
        LoopRecord { number, boundary, next_step: 1, ..LoopRecord::default() }
    }

    /// Tells the process which calls end its steps. Steps that are too short for a marker each share one.
    fn set_stride(&mut self, policy: StepPolicy) {
        let Some(cutter) = &self.cutter else { return };
        let steps = self
            .current()
            .map_or(1, |record| policy.marker_spacing.div_ceil(record.baseline.median.max(1)).next_power_of_two());
        let found = cutter.wanted();
        let stride =
            if cutter.uses_markers(found) { found.calls_per_step.saturating_mul(steps.min(1 << 10) as u32) } else { 0 };
        if std::mem::replace(&mut self.stride, stride) != stride {
            self.slot.set(StepBoundary { key: found.key, stride });
            self.has_new_boundary = true;
        }
    }

    /// Whether the process has to be woken, to see its new boundary.
    pub fn take_has_new_boundary(&mut self) -> bool {
        std::mem::take(&mut self.has_new_boundary)
    }

    fn judge(&mut self, mut step: Step, policy: StepPolicy) -> Option<JudgedStep> {
        let (record, launches_per_step) = (self.loops.last_mut()?, self.cutter.as_ref()?.found.launches_per_step);
        record.next_step = step.number + step.count;
        step.is_disturbed |= step.span.start.min(step.host_span.start) < policy.suspended_until;
        let (baseline, expected) = (&mut record.baseline, launches_per_step * step.count);
        let is_judged = !step.is_disturbed && record.confirmation.is_confirmed();
        let added = baseline.excess(&step, policy.slow_factor).filter(|_| is_judged);
        let slow = added.zip(baseline.typical_beside(&step)).map(|(added, typical)| {
            (
                added,
                Comparison { slow: &step, typical, added, launches_per_step, samples: self.samples.make_contiguous() }
                    .cause(),
            )
        });
        let median = baseline.median;
        if !policy.is_training
            && slow.as_ref().is_some_and(|(added, cause)| cause.is_on_host && *added > IDLE.0.max(IDLE.1 * median))
        {
            return None;
        }
        if !step.is_disturbed {
            baseline.add(&step);
            let fewest = if step.has_every_launch() { expected / 2 } else { 0 };
            let is_like = (fewest..=2 * expected).contains(&step.launches);
            record.confirmation.add(&step, is_like);
            if step.has_every_launch() {
                self.unlike_steps = if is_like { 0 } else { self.unlike_steps + 1 };
            }
        }
        record.summary.add(&step, slow.is_some(), policy.started);
        Some(JudgedStep { step, median, slow })
    }
}
