//! Chooses the call that ends each step, with the step finder of recordings.

use gpuscope_model::codes::copy_kind;
use gpuscope_model::tables::{api_call, graph_run, kernel, memcpy};
use gpuscope_model::{CallKind, Interner, MemoryTrace, ProcessId};
use gpuscope_stats::cuda::GpuLanes;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::steps::Loops;
use gpuscope_stats::{View, ViewFilter};
use rustc_hash::FxHashMap;

use crate::process::calls::Call;
use crate::time::{MILLISECOND, median};

/// A loop must have repeated this often and for this long, as the same few kernels also repeat while a model is set up.
const MIN_STEPS: usize = 4;
const MIN_SPAN: u64 = 200 * MILLISECOND;
/// The number of the latest steps in which the calls are counted.
const COUNTED_STEPS: usize = 32;

/// A loop that the process is in, and the calls that end its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoundLoop {
    pub key: u32,
    /// How often a step has a call with that key.
    pub calls_per_step: u32,
    /// Whether those calls launch work, so that a marker can follow them. Otherwise they wait for the GPU.
    pub is_launch: bool,
    pub launches_per_step: u64,
    /// The launches in a step that need a callback, as they call the same function of the driver as those calls do.
    pub callbacks_per_step: u64,
    /// The time in which the host has launched a step so far.
    pub host_time: u64,
    /// The position among the calls at which its first step begins.
    pub first_call: usize,
}

/// Finds the loop in which the calls end. A step ends with its last regular launch, or with `saves_callbacks` with the call
/// that needs the fewest: a wait for the GPU if each step has one, and else a launch through a rare function.
pub fn find(calls: &[Call], saves_callbacks: bool) -> Option<FoundLoop> {
    let steps = latest_steps(calls)?;
    let counted = &steps[steps.len().saturating_sub(COUNTED_STEPS)..];
    // For each key, its number of calls in each step, and its last position.
    let mut counts = FxHashMap::<u32, (Vec<u32>, usize)>::default();
    let mut launches_through = FxHashMap::<&str, u64>::default();
    for (index, step) in counted.iter().enumerate() {
        for at in step.clone().filter(|at| calls[*at].is_launch() || calls[*at].target.kind.is_sync()) {
            let (counts, last) = counts.entry(calls[at].key).or_insert_with(|| (vec![0; counted.len()], 0));
            counts[index] += 1;
            *last = at;
            *launches_through.entry(&calls[at].target.function).or_default() += u64::from(calls[at].is_launch());
        }
    }
    let candidates = counts.into_iter().filter_map(|(key, (counts, last))| {
        let usual = median(counts.iter().map(|count| u64::from(*count))) as u32;
        let exceptions = counts.iter().filter(|count| **count != usual).count();
        let is_launch = calls[last].is_launch();
        // A program waits for many reasons, such as logging, so a wait must be perfectly regular.
        let is_regular =
            usual > 0 && if is_launch { 5 * exceptions <= counts.len() } else { exceptions == 0 && usual == 1 };
        let callbacks = launches_through[calls[last].target.function.as_str()].div_ceil(counted.len() as u64);
        let cost = if saves_callbacks { callbacks } else { u64::from(!is_launch) };
        is_regular.then_some(((cost, exceptions, usual, std::cmp::Reverse(last)), key, is_launch, callbacks))
    });
    let ((_, _, calls_per_step, _), key, is_launch, callbacks_per_step) = candidates.min()?;
    let launches =
        |step: &std::ops::Range<usize>| calls[step.clone()].iter().filter(|call| call.is_launch()).count() as u64;
    let span = calls[counted[counted.len() - 1].end].start.saturating_sub(calls[counted[0].start].start);
    let (launches_per_step, host_time) = (median(counted.iter().map(launches)), span / counted.len() as u64);
    // Copies alone also repeat while weights are loaded.
    (launches_per_step > 0).then_some(FoundLoop {
        key,
        calls_per_step,
        is_launch,
        launches_per_step,
        callbacks_per_step,
        host_time,
        first_call: steps[0].start,
    })
}

/// The steps of the loop that is still running, as ranges of `calls`.
fn latest_steps(calls: &[Call]) -> Option<Vec<std::ops::Range<usize>>> {
    let (trace, positions) = as_trace(calls);
    let view = View::new(&trace, ViewFilter::default());
    let found = Loops::find(&view, &GpuLanes::load(&view).ok()?, &NvtxRanges::load(&view).ok()?).ok()?;
    let steps =
        found.loops.into_iter().map(|found| found.steps).max_by_key(|steps| steps.last().map(|step| step.ops.end))?;
    let last = steps.last().filter(|last| positions.len() - last.ops.end <= 2 * last.ops.len() + 16)?;
    let span = calls[positions[last.ops.end - 1]].end.saturating_sub(calls[positions[steps[0].ops.start]].start);
    let position = |op: usize| positions.get(op).copied().unwrap_or(calls.len());
    // The wait that ends the last step may not have returned yet.
    let whole = steps.iter().filter(|step| step.ops.end < positions.len());
    let whole = Vec::from_iter(whole.map(|step| position(step.ops.start)..position(step.ops.end)));
    (whole.len() >= MIN_STEPS && span >= MIN_SPAN).then_some(whole)
}

/// A trace in which each launch and copy runs at once. Also returns the position among the calls of each of its ops.
fn as_trace(calls: &[Call]) -> (MemoryTrace, Vec<usize>) {
    const DURATION: i64 = 1000;
    let process = ProcessId::local(1);
    let (mut strings, mut positions) = (Interner::default(), Vec::new());
    let (mut api_calls, mut kernels, mut graphs, mut copies) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut names = FxHashMap::default();
    let (zero, mut start) = (calls.first().map_or(0, |call| call.start), 0);
    for (at, call) in calls.iter().enumerate() {
        // Calls of several threads overlap, and the ops must keep the order of the calls.
        start = (call.start.saturating_sub(zero) as i64).max(start + DURATION);
        let (target, correlation, duration) = (&call.target, Some(at as u32 + 1), DURATION);
        let (function, name) = *names.entry(call.key).or_insert_with(|| {
            (strings.intern(&target.function), strings.intern(target.work.as_ref().map_or("", |work| &work.demangled)))
        });
        let direction = [("HtoD", copy_kind::HOST_TO_DEVICE), ("DtoH", copy_kind::DEVICE_TO_HOST)];
        match (target.kind, direction.into_iter().find(|(name, _)| !call.is_launch() && target.function.contains(name)))
        {
            (CallKind::GraphLaunch, _) if call.is_launch() => graphs.push(graph_run::Row {
                start,
                duration,
                process,
                correlation,
                graph: call.graph_nodes,
                ..Default::default()
            }),
            _ if call.is_launch() => kernels.push(kernel::Row {
                start,
                duration,
                process,
                correlation,
                demangled_name: name,
                short_name: name,
                ..Default::default()
            }),
            (_, Some((_, copy_kind))) => {
                copies.push(memcpy::Row { start, duration, process, correlation, copy_kind, ..Default::default() })
            }
            _ => continue,
        }
        let (thread, duration) = (process.thread(1), call.duration() as i64);
        api_calls.push(api_call::Row { start, duration, thread, correlation, name: function, ..Default::default() });
        positions.push(at);
    }
    let mut trace = MemoryTrace::default();
    trace.push_rows(&strings.take_new_rows());
    trace.push_rows(&api_calls);
    trace.push_rows(&kernels);
    trace.push_rows(&graphs);
    trace.push_rows(&copies);
    (trace, positions)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::process::calls::CallTarget;

    /// Calls these functions in turn, a millisecond apart.
    fn repeated(functions: &[&str]) -> Vec<Call> {
        let call = |(at, (key, function)): (u64, (u32, &&str))| {
            let kind = CallKind::of(function);
            Call {
                start: at * MILLISECOND,
                end: at * MILLISECOND + 1000,
                correlation: at as u32 + 1,
                key,
                target: Arc::new(CallTarget { function: function.to_string(), kind, work: None }),
                stream: u64::from(kind == CallKind::KernelLaunch),
                graph_nodes: 0,
                markers: 0,
                detail: Default::default(),
            }
        };
        (0..600).zip((1..).zip(functions).cycle()).map(call).collect()
    }

    #[test]
    fn the_copies_that_load_weights_are_no_loop() {
        assert_eq!(find(&repeated(&["cuMemcpyHtoDAsync_v2", "cuStreamSynchronize"]), false), None);
        let with_kernel = find(&repeated(&["cuMemcpyHtoDAsync_v2", "cuLaunchKernel", "cuStreamSynchronize"]), false);
        assert_eq!(with_kernel.map(|found| found.launches_per_step), Some(1));
    }
}
