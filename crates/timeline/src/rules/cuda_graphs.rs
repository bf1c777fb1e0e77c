//! The timeline rule `cuda-graphs`.

use gpuscope_stats::readable::{count, time};

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "cuda-graphs",
    title: "The GPU waits for kernels that are launched one by one",
    help: &[
        "The host takes some microseconds for each launch, so the GPU runs out of short kernels. The rule needs ten \
         or more launches outside CUDA graphs.",
        "Model: the launch overhead of those launches disappears, except for 1 µs after each.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

/// The usual gap between two kernels of a graph.
const GRAPH_GAP_NS: f64 = 1_000.0;
const MIN_LAUNCHES: f64 = 10.0;

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let (eager, all) = (totals.amount(|kind| !kind.is_in_graph).count, totals.amount(|_| true).count);
    let idle = totals.times[GpuState::Launch];
    (totals.per_lane(eager) >= MIN_LAUNCHES).then(|| EstimatedSaving {
        time: eager * (idle / all - GRAPH_GAP_NS),
        message: format!(
            "The host makes {} launches one by one, and the GPU waits {} for each.",
            count(totals.per_lane(eager)),
            time(idle / all)
        ),
        fix: "Capture the step in a CUDA graph: torch.compile(mode=\"reduce-overhead\"), torch.cuda.graph or \
              cudaStreamBeginCapture. Or give each launch more work, with a larger batch.",
        evidence: vec![("launches", totals.per_lane(eager)), ("launch_ns", totals.per_lane(idle).round())],
    })
}
