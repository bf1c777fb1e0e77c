//! Cuts the calls of a loop into steps, and holds each step until the GPU's times for it have come.

use std::collections::VecDeque;

use gpuscope_wire::monitor::{Detail, marker};

use super::boundary::FoundLoop;
use super::step::Step;
use crate::process::calls::Call;
use crate::process::streams::ReachedSegment;
use crate::time::{MILLISECOND, SECOND};

/// CUPTI's records of a step, and the Python samples, take about this long to arrive.
const MIN_DELAY: u64 = 450 * MILLISECOND;
/// A step waits no longer than this for records that CUPTI holds back.
const MAX_DELAY: u64 = 5 * SECOND;
/// With more steps than this waiting for their markers, the oldest gets the host's time.
const MAX_WAITING: usize = 1 << 15;

/// The steps of one loop that are not complete yet.
pub struct StepCutter {
    pub found: FoundLoop,
    /// Other calls of the same loop, which end its steps once the process reports them.
    next: Option<FoundLoop>,
    /// Whether the process can record markers.
    has_markers: bool,
    /// The steps whose last call has come, each with whether it waits for its marker.
    closed: VecDeque<(Step, bool)>,
    open: Step,
    /// The calls with the loop's key in the open step.
    boundary_calls: u32,
    last_end: u64,
    last_gpu_end: Option<(u64, u64)>,
    /// The correlation id at which the last complete step ended.
    last_correlation: u32,
    next_number: u64,
    /// The number of the latest step whose marker the GPU has reached.
    last_reached: u64,
    /// When the last call with the loop's key returned.
    pub last_boundary: u64,
}

impl StepCutter {
    /// Starts with the calls since the loop began, which become one group of steps.
    pub fn new(found: FoundLoop, has_markers: bool, next_number: u64, calls: &[Call], detail: Detail) -> Self {
        let (start, end) = (calls.first().map_or(0, |call| call.start), calls.last().map_or(0, |call| call.end));
        Self {
            found,
            next: None,
            has_markers,
            closed: VecDeque::new(),
            open: Step { host_span: start..end.max(start), is_disturbed: true, ..Step::starting_at(start, detail) },
            boundary_calls: calls.iter().filter(|call| call.key == found.key).count() as u32,
            last_end: start,
            last_gpu_end: None,
            last_correlation: calls.first().map_or(0, |call| call.correlation),
            next_number,
            last_reached: 0,
            last_boundary: end,
        }
    }

    pub fn open_step(&mut self) -> &mut Step {
        &mut self.open
    }

    /// Whether a step ends where the GPU reaches a marker. Otherwise it ends with its last call.
    pub fn uses_markers(&self, found: &FoundLoop) -> bool {
        found.is_launch && self.has_markers
    }

    /// The calls that the process is to report as the ends of steps.
    pub fn wanted(&self) -> &FoundLoop {
        self.next.as_ref().unwrap_or(&self.found)
    }

    /// Ends later steps with other calls of the same loop.
    pub fn switch_to(&mut self, next: FoundLoop) {
        self.next = Some(next);
    }

    /// Adds a call, and returns whether it has ended a step.
    pub fn add(&mut self, call: &Call, launch_time: u64) -> bool {
        self.open.add_call(call, launch_time);
        let is_marked = call.markers & marker::AT_BOUNDARY != 0;
        if let Some(next) = self.next.filter(|next| call.key == next.key && (is_marked || !self.uses_markers(next))) {
            // The open step also has the part of a step that lies between the two calls.
            self.boundary_calls = self.boundary_calls / self.found.calls_per_step * next.calls_per_step;
            (self.found, self.next, self.last_boundary, self.open.is_disturbed) = (next, None, call.end, true);
            return false;
        }
        if call.key != self.found.key {
            return false;
        }
        self.last_boundary = call.end;
        self.boundary_calls += 1;
        let is_whole = self.boundary_calls >= self.found.calls_per_step;
        let uses_markers = self.uses_markers(&self.found);
        (if uses_markers { is_marked } else { is_whole }) && self.close(call.detail, uses_markers)
    }

    /// Ends the steps that no marker has followed, as the loop is over.
    pub fn close_last(&mut self) {
        if self.boundary_calls >= self.found.calls_per_step {
            self.open.is_disturbed = true;
            self.close(self.open.details.1, false);
        }
    }

    /// Ends the open step at the last call with the loop's key, unless that is less than half a step.
    fn close(&mut self, detail: Detail, waits_for_marker: bool) -> bool {
        let per_step = self.found.calls_per_step;
        let count = u64::from((self.boundary_calls + per_step / 2) / per_step);
        if count > 0 {
            let next = Step::starting_at(self.open.host_span.end, detail);
            let open = std::mem::replace(&mut self.open, next);
            let span = 0..if waits_for_marker || !self.uses_markers(&self.found) {
                self.last_boundary
            } else {
                self.last_boundary.max(open.span.end)
            };
            self.closed.push_back((Step { number: self.next_number, count, span, ..open }, waits_for_marker));
            self.next_number += count;
            self.boundary_calls = 0;
        }
        count > 0
    }

    /// The step that has the call with this correlation id, with whether it waits for its marker. The ids wrap around.
    fn step_of(&mut self, correlation: u32) -> Option<(&mut Step, Option<&mut bool>)> {
        let offset = |id: u32| id.wrapping_sub(self.last_correlation) as i32;
        let at = self.closed.partition_point(|(step, _)| offset(step.last_correlation) < offset(correlation));
        (offset(correlation) > 0)
            .then(|| self.closed.get_mut(at).map_or((&mut self.open, None), |(step, waits)| (step, Some(waits))))
    }

    pub fn reach(&mut self, segment: ReachedSegment) {
        let Some((step, waits)) = self.step_of(segment.call.correlation) else { return };
        let mut reached = 0;
        match waits {
            Some(waits) if *waits && step.last_correlation == segment.call.correlation => {
                (*waits, reached) = (false, step.number);
                step.is_disturbed |= segment.time == 0;
                step.gpu_end = (segment.time > 0).then_some((segment.call.stream, segment.gpu_clock));
                step.span.end = step.span.end.max(segment.time);
            }
            Some(_) => {}
            None => step.span.end = step.span.end.max(segment.time),
        }
        step.add_segment(segment);
        self.last_reached = self.last_reached.max(reached);
    }

    pub fn step_with(&mut self, correlation: u32) -> Option<&mut Step> {
        Some(self.step_of(correlation)?.0)
    }

    /// Returns the oldest step once all that is to come of it has come. With `now` at its maximum, none is waited for.
    pub fn take_complete(&mut self, now: u64) -> Option<Step> {
        let (step, waits) = self.closed.front()?;
        let age = now.saturating_sub(step.span.end);
        let has_all_work = step.is_traced() || !step.details.0.has_kernels();
        // A marker whose record was dropped must not hold back the steps after it.
        let is_lost = *waits && self.last_reached > step.number;
        let is_complete = (!waits || is_lost) && age >= if has_all_work && !is_lost { MIN_DELAY } else { MAX_DELAY };
        (is_complete || now == u64::MAX || self.closed.len() > MAX_WAITING).then_some(())?;
        let (mut step, waits) = self.closed.pop_front()?;
        step.is_disturbed |= waits;
        step.span = self.last_end..step.span.end.max(self.last_end);
        if let Some(((stream, end), (earlier_stream, start))) = step.gpu_end.zip(self.last_gpu_end)
            && stream == earlier_stream
        {
            step.span.start = step.span.end.saturating_sub(end.saturating_sub(start));
        }
        self.last_gpu_end = step.gpu_end;
        (self.last_end, self.last_correlation) = (step.span.end, step.last_correlation);
        Some(step)
    }
}
