//! Finds kernels whose durations are impossible, and marks their times as invalid.
//!
//! A wrong duration is rare. Where many kernels break a rule, the rule does not hold for that trace, and none is marked.

use rustc_hash::FxHashMap;

use super::launches::{Launches, WorkClass};

/// An overrun of less than this is left alone. Programmatic dependent launch and the jitter of ROCm's clocks stay far below.
const MIN_OVERRUN_NS: i64 = 500_000;

/// Marks the kernels that are still running long after the next two kernels of their stream have ended.
pub(super) fn invalidate_stream_overruns(launches: &mut Launches) -> usize {
    let mut streams = FxHashMap::<_, Vec<usize>>::default();
    for (at, work, _) in launches.lanes.values().flat_map(|lane| launches.launched(lane)) {
        if work.is_serial {
            streams.entry((work.process, work.device, work.context, work.stream)).or_default().push(at);
        }
    }
    let mut marked = 0;
    for stream in streams.into_values() {
        let overruns = |position: &usize| {
            let kernel = &launches.work[stream[*position]];
            let limit = kernel.end().saturating_sub(MIN_OVERRUN_NS.max(kernel.duration / 10));
            let mut later = stream[position + 1..].iter().take(2).map(|at| &launches.work[*at]);
            // The later kernels may be the ones with wrong times, or may be dependents that never wait for this one.
            later.all(|later| later.start > kernel.start && later.end() < limit)
        };
        let found =
            Vec::from_iter((0..stream.len().saturating_sub(1)).filter(overruns).map(|position| stream[position]));
        marked += mark(launches, &found, stream.len());
    }
    marked
}

/// Marks the kernels that alone are still running long after a wait for the whole GPU has returned.
pub(super) fn invalidate_sync_overruns(launches: &mut Launches) -> usize {
    let mut suspects = Vec::new();
    for lane in launches.lanes.values() {
        // For each wait, the work that outlasts it.
        let mut late = FxHashMap::<i64, (i64, Vec<usize>)>::default();
        for (at, work, call) in launches.launched(lane) {
            if let Some(sync) =
                launches.device_sync_after(call).filter(|sync| work.end() > sync.end.saturating_add(MIN_OVERRUN_NS))
            {
                late.entry(sync.start).or_insert((sync.end, Vec::new())).1.push(at);
            }
        }
        let is_alone = |(sync_end, work): &(i64, Vec<usize>)| match work[..] {
            [at] => launches.work[at].class == WorkClass::Kernel && launches.work[at].start < *sync_end,
            _ => false,
        };
        // Work that starts after the wait shows that the call waited for another GPU.
        if late.values().all(is_alone) {
            suspects.push((Vec::from_iter(late.into_values().map(|(_, work)| work[0])), lane.len()));
        }
    }
    suspects.into_iter().map(|(found, total)| mark(launches, &found, total)).sum()
}

/// Marks the work that was `found` among `total`, if it is rare. Returns how much it has marked.
fn mark(launches: &mut Launches, found: &[usize], total: usize) -> usize {
    if found.len() > (total / 50).max(3.min(total / 3)) {
        return 0;
    }
    found.iter().for_each(|at| launches.work[*at].duration = -1);
    found.len()
}
