//! Findings about the time in which the GPU has nothing to do.

use gpuscope_stats::readable::{count, percent, shorten, time};

use super::Stake;
use crate::timeline::tally::Tally;
use crate::timeline::usage::State;

/// The nanoseconds between two kernels of a graph.
const GRAPH_GAP: f64 = 1_000.0;
const FEWEST_LAUNCHES: f64 = 10.0;
const FEWEST_SAMPLES: usize = 3;
/// A wait or two is how a phase ends.
pub const FEWEST_WAITS: f64 = 3.0;

/// The idle time of launching goes, for the share of work that is in no graph yet, but for a small gap after each op.
pub fn cuda_graphs(tally: &Tally) -> Option<Stake> {
    let (eager, all) = (tally.amount(|kind| !kind.is_in_graph).count, tally.amount(|_| true).count);
    let idle = tally.times[State::Launch];
    (tally.each(eager) >= FEWEST_LAUNCHES).then(|| Stake {
        time: eager * (idle / all - GRAPH_GAP),
        message: format!(
            "The host makes {} launches one by one, and the GPU waits {} for each.",
            count(tally.each(eager)),
            time(idle / all)
        ),
        fix: "Capture the step in a CUDA graph: torch.compile(mode=\"reduce-overhead\"), torch.cuda.graph or \
              cudaStreamBeginCapture. Or give each launch more work, with a larger batch.",
        evidence: vec![("launches", tally.each(eager)), ("launch_ns", tally.each(idle).round())],
    })
}

/// Without a sync, the host would have used its wait to get ahead, and filled as much of the gap that followed.
pub fn needless_syncs(tally: &Tally) -> Option<Stake> {
    let drains = tally.sync_drains;
    (tally.each(drains.count) >= FEWEST_WAITS).then(|| Stake {
        time: drains.time.min(tally.times.idle()),
        message: format!("{} times the host waits for the GPU, which then runs dry.", count(tally.each(drains.count))),
        fix: "Wait only where the host needs a result. In PyTorch, keep .item(), .cpu(), print and branches on tensors \
              out of the loop; in CUDA, order streams with events.",
        evidence: vec![("syncs", tally.each(drains.count))],
    })
}

pub fn allocations(tally: &Tally) -> Option<Stake> {
    let idle = tally.times[State::Allocating];
    Some(Stake {
        time: idle,
        message: format!("The GPU is idle for {} while memory is allocated or freed.", time(tally.each(idle))),
        fix: "Allocate once and reuse the buffers, or take them from a pool with cudaMallocAsync.",
        evidence: vec![("allocating_ns", tally.each(idle).round())],
    })
}

pub fn host_work(tally: &Tally) -> Option<Stake> {
    let (idle, (longest, start)) = (tally.times[State::Host], tally.longest_host);
    let sampled =
        tally.busiest_on_host().filter(|(_, samples, _)| *samples >= FEWEST_SAMPLES).map(|(function, samples, all)| {
            format!(
                " Meanwhile {} of {} CPU samples are in {}.",
                count(samples as f64),
                count(all as f64),
                shorten(function, 60)
            )
        });
    Some(Stake {
        time: idle,
        message: format!(
            "The host gives the GPU nothing for {} of the time. The longest gap is {}, at {:.6} s.{}",
            percent(tally.share(idle)),
            time(longest as f64),
            start as f64 / 1e9,
            sampled.unwrap_or_default()
        ),
        fix: "Do that work ahead of time or on another thread, as a DataLoader does with workers. NVTX ranges, or \
              -s process-tree, show what it is.",
        evidence: vec![
            ("host_ns", tally.each(idle).round()),
            ("longest_gap_ns", longest as f64),
            ("longest_gap_start_ns", start as f64),
        ],
    })
}
