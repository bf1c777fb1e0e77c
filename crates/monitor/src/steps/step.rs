//! What is known of one step: its time, what the host did, and what the GPU did.

use std::ops::Range;
use std::sync::Arc;

use gpuscope_wire::monitor::Detail;
use rustc_hash::FxHashMap;

use crate::process::calls::{Call, CallTarget, WorkName};
use crate::process::streams::ReachedSegment;

/// The runs of one kernel in a step.
#[derive(Clone)]
pub struct WorkTotal {
    pub name: Arc<WorkName>,
    pub count: u64,
    pub time: u64,
}

/// The launches between two progress markers that kept the GPU busy the longest.
#[derive(Clone)]
pub struct LongestSegment {
    pub gpu_time: u64,
    pub launches: usize,
    pub last: Arc<WorkName>,
}

/// One step, or a few that share their time because only the last was followed by a marker.
#[derive(Clone, Default)]
pub struct Step {
    /// The number of the first step within its loop, from 1.
    pub number: u64,
    pub count: u64,
    /// From the end of the step before to its own end: on the GPU if a marker follows it, and else on the host.
    pub span: Range<u64>,
    /// The stream of that marker, and its time on the GPU's own clock.
    pub gpu_end: Option<(u64, u64)>,
    /// From the call that ends the step before to its own.
    pub host_span: Range<u64>,
    /// The correlation id of the call that ends it.
    pub last_correlation: u32,
    /// The lowest and the highest detail that was in effect.
    pub details: (Detail, Detail),
    /// Whether its time says nothing of the program, as when the monitor has just found the loop or started CUPTI.
    pub is_disturbed: bool,
    pub launches: u64,
    /// The time in which calls waited for the GPU.
    pub blocked: u64,
    /// The longest time without a call.
    pub longest_gap: Range<u64>,
    /// The longest call that neither launches nor waits, with its duration.
    pub longest_call: Option<(u64, Arc<CallTarget>)>,
    pub longest_segment: Option<LongestSegment>,
    /// CUPTI's records, by the address of their name.
    pub work: FxHashMap<usize, WorkTotal>,
    pub work_count: u64,
}

impl Step {
    pub fn starting_at(time: u64, detail: Detail) -> Self {
        Self { host_span: time..time, details: (detail, detail), ..Self::default() }
    }

    pub fn duration(&self) -> u64 {
        self.span.end.saturating_sub(self.span.start)
    }

    /// The duration of each of its steps.
    pub fn mean(&self) -> u64 {
        self.duration() / self.count.max(1)
    }

    /// The time in which the host did not wait for the GPU.
    pub fn host_work(&self) -> u64 {
        (self.host_span.end - self.host_span.start).saturating_sub(self.blocked)
    }

    pub fn has_every_launch(&self) -> bool {
        self.details.0.has_every_launch()
    }

    /// Whether CUPTI has timed all its work.
    pub fn is_traced(&self) -> bool {
        self.details.0.has_kernels() && self.work_count >= self.launches
    }

    pub fn note_detail(&mut self, detail: Detail) {
        self.details = (self.details.0.min(detail), self.details.1.max(detail));
    }

    /// Adds a call. `launch_time` is what a launch takes while the GPU's queue has room.
    pub fn add_call(&mut self, call: &Call, launch_time: u64) {
        let previous_end = self.host_span.end;
        if call.start.saturating_sub(previous_end) > self.longest_gap.end - self.longest_gap.start {
            self.longest_gap = previous_end..call.start;
        }
        // Calls of several threads may overlap.
        self.blocked += call.blocked_time(launch_time).min(call.end.saturating_sub(previous_end));
        self.host_span.end = previous_end.max(call.end);
        self.launches += u64::from(call.is_launch());
        self.last_correlation = call.correlation;
        let is_other = !call.is_launch() && call.blocked_time(launch_time) == 0;
        if is_other && self.longest_call.as_ref().is_none_or(|(longest, _)| call.duration() > *longest) {
            self.longest_call = Some((call.duration(), call.target.clone()));
        }
    }

    pub fn add_segment(&mut self, ReachedSegment { call, launches, gpu_time, .. }: ReachedSegment) {
        let is_longest = self.longest_segment.as_ref().is_none_or(|longest| gpu_time > longest.gpu_time);
        if let Some((launches, last)) = launches.zip(call.target.work.clone()).filter(|_| is_longest) {
            self.longest_segment = Some(LongestSegment { gpu_time, launches, last });
        }
    }

    pub fn add_work(&mut self, name: Arc<WorkName>, duration: u64) {
        let total = self.work.entry(Arc::as_ptr(&name).addr()).or_insert(WorkTotal { name, count: 0, time: 0 });
        total.count += 1;
        total.time += duration;
        self.work_count += 1;
    }
}
