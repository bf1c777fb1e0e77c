//! Runs a schedule: the host makes its calls in order, and each op starts once it is launched and its stream is free.

use super::schedule::Segment;
use super::{Edit, HostAction, Schedule};

/// A cyclic segment first runs this often, so that the host can get ahead of the GPU. Two more repetitions are timed.
const WARM_UP_REPETITIONS: usize = 3;

/// The times of a schedule after some edits, by the indices of its ops and calls.
struct Timing {
    durations: Vec<f64>,
    gpu_gaps: Vec<f64>,
    is_detached: Vec<bool>,
    host_gaps: Vec<f64>,
    call_costs: Vec<f64>,
    is_wait_removed: Vec<bool>,
}

/// How far the simulation of one segment has come.
struct Progress {
    host: f64,
    /// When each stream becomes free. The last stream is that of the detached ops.
    streams: Vec<f64>,
    /// The latest end of each op. From the next op on, those are ends from the previous repetition.
    ends: Vec<f64>,
}

impl Progress {
    fn gpu(&self) -> f64 {
        self.streams.iter().copied().fold(0.0, f64::max)
    }

    /// Returns the end of the op that is `distance` ops before the one at `position`.
    fn end_before(&self, position: usize, distance: usize) -> Option<f64> {
        let count = self.ends.len();
        (1..=count).contains(&distance).then(|| self.ends[(position + count - distance) % count])
    }
}

impl Schedule {
    /// Returns the nanoseconds that the schedule takes after all of the edits.
    pub fn simulate<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> f64 {
        let mut timing = Timing {
            durations: self.ops.iter().map(|op| op.duration).collect(),
            gpu_gaps: self.ops.iter().map(|op| op.gap).collect(),
            is_detached: vec![false; self.ops.len()],
            host_gaps: self.calls.iter().map(|call| call.gap).collect(),
            call_costs: self.calls.iter().map(|call| call.cost).collect(),
            is_wait_removed: vec![false; self.calls.len()],
        };
        let shorten = |times: &mut [f64], changes: &[(usize, f64)]| {
            changes.iter().for_each(|(at, time)| times[*at] = times[*at].min(time.max(0.0)));
        };
        let mut replaced_lane = None;
        for edit in edits {
            shorten(&mut timing.durations, &edit.durations);
            shorten(&mut timing.gpu_gaps, &edit.gpu_gaps);
            shorten(&mut timing.host_gaps, &edit.host_gaps);
            shorten(&mut timing.call_costs, &edit.call_costs);
            edit.detached_ops.iter().for_each(|op| timing.is_detached[*op] = true);
            edit.removed_waits.iter().for_each(|call| timing.is_wait_removed[*call] = true);
            replaced_lane = replaced_lane.or(edit.replaced_lane);
        }
        let kept = self.segments.iter().filter(|segment| Some(segment.lane) != replaced_lane);
        let time: f64 = kept.map(|segment| segment.weight * self.time_of(segment, &timing)).sum();
        let lanes = self.segments.chunk_by(|a, b| a.lane == b.lane).count() as f64;
        let is_replaced = self.segments.iter().any(|segment| Some(segment.lane) == replaced_lane);
        if is_replaced { time * lanes / (lanes - 1.0).max(1.0) } else { time }
    }

    fn time_of(&self, segment: &Segment, timing: &Timing) -> f64 {
        let mut progress = Progress {
            host: segment.host_start,
            streams: vec![0.0; segment.streams + 1],
            ends: vec![0.0; segment.ops.len()],
        };
        if !segment.is_cyclic {
            self.run_once(segment, timing, &mut progress);
            return progress.host.max(progress.gpu());
        }
        (0..WARM_UP_REPETITIONS).for_each(|_| self.run_once(segment, timing, &mut progress));
        let (host, streams) = (progress.host, progress.streams.clone());
        (0..2).for_each(|_| self.run_once(segment, timing, &mut progress));
        let of_streams = progress.streams.iter().zip(streams).map(|(now, before)| now - before);
        of_streams.fold(progress.host - host, f64::max) / 2.0
    }

    fn run_once(&self, segment: &Segment, timing: &Timing, progress: &mut Progress) {
        let mut position = 0;
        for call in segment.calls.clone() {
            let called = progress.host + timing.host_gaps[call];
            progress.host = called + timing.call_costs[call];
            match &self.calls[call].action {
                HostAction::Launch(ops) => {
                    for at in ops.clone() {
                        let op = &self.ops[at];
                        let is_detached = timing.is_detached[at];
                        let stream = if is_detached { segment.streams } else { op.stream };
                        let awaited = progress.end_before(position, op.waits_for).filter(|_| !is_detached);
                        let free = progress.streams[stream].max(awaited.unwrap_or(0.0));
                        let launched = called.max(progress.host + op.latency);
                        progress.streams[stream] = launched.max(free + timing.gpu_gaps[at]) + timing.durations[at];
                        progress.ends[position] = progress.streams[op.stream];
                        position += 1;
                    }
                }
                HostAction::Wait(wait) if !timing.is_wait_removed[call] => {
                    let woken = progress.end_before(position, wait.waits_for).map(|end| end + wait.wake_up);
                    progress.host = woken.map_or(progress.host, |woken| woken.max(progress.host));
                }
                HostAction::Wait(_) => {}
            }
        }
    }
}
