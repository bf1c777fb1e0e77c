//! Chooses the parts of a phase that are simulated: a typical step of each lane, or windows in proportion to their time.

use gpuscope_stats::summary::Summary;

use super::{Schedule, TracingCost};
use crate::context::AnalysisContext;
use crate::lane::{Lane, LaneWindow};
use crate::spans::length;
use crate::states::MAX_DISPATCH_NS;
use crate::totals::PhaseTotals;

/// The steps of at most this many lanes are simulated.
const MAX_LANES: usize = 8;
/// The host's times in the typical step are taken from this many steps around the median.
const MAX_SIMILAR_STEPS: usize = 7;
/// Steps are irregular if their mean is this far above their median, as when a data loader stalls every few steps.
const IRREGULAR_MEAN: f64 = 1.1;
/// At most this many irregular steps in a row are simulated together.
const MAX_CONSECUTIVE_STEPS: usize = 24;
/// A phase that is too long to simulate is sampled in about this many pieces.
const SAMPLED_PIECES: usize = 16;

fn duration(window: &LaneWindow) -> i64 {
    window.end.saturating_sub(window.start)
}

impl Schedule {
    /// Makes a schedule whose time is the mean time of a phase, or of one of its steps. It has about `max_ops` ops at
    /// most, unless one step has more.
    pub fn of_phase(totals: &PhaseTotals, tracing: &TracingCost, max_ops: usize) -> Self {
        let context = totals.context;
        let mut schedule = Self::default();
        let lanes = Vec::from_iter(totals.windows.iter().step_by(totals.windows.len().div_ceil(MAX_LANES).max(1)));
        let (weight, max_ops) = (1.0 / lanes.len() as f64, max_ops / lanes.len().max(1));
        for (lane, windows) in lanes {
            let lane = &context.lanes[*lane];
            if totals.steps.is_some() {
                schedule.append(of_steps(context, lane, windows, tracing, weight, max_ops));
                continue;
            }
            for (window, times) in sample(context, lane, windows, max_ops) {
                schedule.append(Self::of_window(context, lane, &window, tracing, weight * times, false));
            }
        }
        schedule
    }
}

/// Returns windows that stand for all of `windows`, each with the number of times that it counts.
fn sample(context: &AnalysisContext, lane: &Lane, windows: &[LaneWindow], max_ops: usize) -> Vec<(LaneWindow, f64)> {
    let size = |window: &LaneWindow| window.ops.len() + 1;
    let all_ops: usize = windows.iter().map(size).sum();
    if all_ops <= max_ops {
        return windows.iter().map(|window| (window.clone(), 1.0)).collect();
    }
    let pieces = Vec::from_iter(windows.iter().flat_map(|window| cut(lane, window, max_ops.div_ceil(SAMPLED_PIECES))));
    let time = |piece: &LaneWindow| length(context.pauses.remove_from(piece.start, piece.end)) as f64;
    // A piece is chosen for each multiple of the interval that falls in it, so a long gap is never missed.
    let interval = pieces.iter().map(time).sum::<f64>() / (max_ops * pieces.len()).div_ceil(all_ops) as f64;
    let mut passed = 0.5;
    let chosen = pieces.into_iter().filter_map(|piece| {
        let (before, share) = (passed, time(&piece) / interval.max(1.0));
        passed += share;
        let hits = passed.floor() - before.floor();
        (hits > 0.0).then(|| (piece, if share >= 1.0 { 1.0 } else { hits / share }))
    });
    chosen.collect()
}

/// Cuts a window into pieces of about `ops` ops, between two launches.
fn cut(lane: &Lane, window: &LaneWindow, ops: usize) -> Vec<LaneWindow> {
    let mut pieces = Vec::new();
    let mut rest = window.clone();
    while rest.ops.len() > 2 * ops {
        let called = lane.ops.at(rest.ops.start + ops - 1).called;
        let of_same_call = lane.ops.range(rest.ops.start + ops..rest.ops.end - 1).take(ops);
        let beyond = rest.ops.start + ops + of_same_call.take_while(|op| op.called == called).count();
        let end = lane.completed_before(beyond).clamp(rest.start, rest.end);
        pieces.push(LaneWindow { start: rest.start, end, ops: rest.ops.start..beyond });
        rest = LaneWindow { start: end, end: rest.end, ops: beyond..rest.ops.end };
    }
    pieces.push(rest);
    pieces
}

/// Makes the cyclic schedule of one lane's steps.
fn of_steps(
    context: &AnalysisContext,
    lane: &Lane,
    steps: &[LaneWindow],
    tracing: &TracingCost,
    weight: f64,
    max_ops: usize,
) -> Schedule {
    let Some(Summary { median, .. }) = Summary::of(&mut Vec::from_iter(steps.iter().map(duration))) else {
        return Schedule::default();
    };
    // The host's work before a step is known only where another step precedes it.
    let following =
        Vec::from_iter(steps.windows(2).filter(|pair| pair[0].ops.end == pair[1].ops.start).map(|pair| &pair[1]));
    let mean = steps.iter().map(|step| duration(step) as f64).sum::<f64>() / steps.len() as f64;
    let consecutive = (max_ops / steps[0].ops.len().max(1)).clamp(2, MAX_CONSECUTIVE_STEPS).min(following.len());
    if mean > IRREGULAR_MEAN * median && following.len() >= 5 {
        let is_unbroken = |row: &&[&LaneWindow]| row.windows(2).all(|pair| pair[0].ops.end == pair[1].ops.start);
        let rows = following.windows(consecutive).filter(is_unbroken).map(|row| {
            let last = row[consecutive - 1];
            LaneWindow { start: row[0].start, end: last.end, ops: row[0].ops.start..last.ops.end }
        });
        if let Some(row) = rows.min_by_key(|row| duration(row).abs_diff((mean * consecutive as f64) as i64)) {
            return Schedule::of_window(context, lane, &row, tracing, weight / consecutive as f64, true);
        }
    }

    let is_cyclic = !following.is_empty();
    let mut nearest = if is_cyclic { following } else { Vec::from_iter(steps) };
    nearest.sort_by_key(|step| duration(step).abs_diff(median as i64));
    nearest.truncate(MAX_SIMILAR_STEPS);
    let of_step = |step: &&LaneWindow| Schedule::of_window(context, lane, step, tracing, weight, is_cyclic);
    let mut similar = Vec::from_iter(nearest.iter().map(of_step));
    // The step that has the most common calls is typical. One that follows an occasional wait is not.
    let shape = |step: &Schedule| (step.ops.len(), step.calls.len());
    let frequency = |step: &Schedule| similar.iter().filter(|other| shape(other) == shape(step)).count();
    let typical = (0..similar.len()).rev().max_by_key(|at| frequency(&similar[*at])).unwrap_or(0);
    let mut schedule = similar[typical].clone();
    similar.retain(|step| shape(step) == shape(&schedule));
    smooth_host_times(&mut schedule, &similar, tracing.is_noisy);
    remove_throttling(&mut schedule, duration(nearest[typical]) as f64);
    schedule
}

/// Replaces the host's times at each call with what is typical of similar steps, so that one delay is not repeated in
/// every simulated step. A noisy tracer only adds time, so there the shortest dispatch is nearest to the truth.
fn smooth_host_times(schedule: &mut Schedule, similar: &[Schedule], is_noisy: bool) {
    let typical = |time_in: &dyn Fn(&Schedule) -> f64| {
        let mut times = Vec::from_iter(similar.iter().map(time_in));
        times.sort_by(f64::total_cmp);
        let last = times.len() - 1;
        match () {
            _ if times[0] > MAX_DISPATCH_NS as f64 => (times[last / 2] + times[last.div_ceil(2)]) / 2.0,
            _ if is_noisy => times[last / 4],
            _ if times[last] > MAX_DISPATCH_NS as f64 => times[last / 2],
            _ => times.iter().sum::<f64>() / times.len() as f64,
        }
    };
    for (at, call) in schedule.calls.iter_mut().enumerate() {
        call.gap = typical(&|step| step.calls[at].gap);
        call.cost = typical(&|step| step.calls[at].cost);
    }
}

/// Shortens the long gaps of a host that keeps exact pace with a GPU that is never idle. Such a host waits for the GPU in
/// a way that the trace does not show, as JAX does to limit the work in flight.
fn remove_throttling(schedule: &mut Schedule, step: f64) {
    let host: f64 = schedule.calls.iter().map(|call| call.gap + call.cost).sum();
    let gpu: f64 = schedule.ops.iter().map(|op| op.duration + op.gap).sum();
    let is_never_idle = schedule.ops.iter().all(|op| op.latency <= super::builder::LATENCY_NS);
    if is_never_idle && gpu > 0.97 * step && host > 0.9 * step {
        schedule.calls.iter_mut().for_each(|call| call.gap = call.gap.min(MAX_DISPATCH_NS as f64));
    }
}
