//! The timeline rule `fusion`.

use gpuscope_stats::readable::count;

use super::kernel_savings::kernel_evidence;
use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "fusion",
    title: "Short kernels follow each other, and could be fused",
    help: &[
        "Each elementwise, norm, copy or reduction kernel reads its input from memory and writes its output back. \
         The rule counts those of up to 20 µs that follow another such kernel in their stream.",
        "Model: each of them loses its launch overhead, and half of its time, as its data stays out of memory.",
    ],
    related_report: Some("cuda_gpu_kern_sum"),
    check_phase,
    check_kernel: None,
};

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let fusible = totals.fusible;
    let all = totals.amount(|_| true).count;
    (fusible.count > 0.0).then(|| EstimatedSaving {
        time: (fusible.time / 2.0).min(totals.times.compute()) + totals.times[GpuState::Launch] * fusible.count / all,
        message: format!(
            "{} of {} launches are short elementwise, norm, copy or reduction kernels that follow another such.",
            count(totals.per_lane(fusible.count)),
            count(totals.per_lane(all))
        ),
        fix: "Fuse them: torch.compile, jax.jit, or one Triton or CUDA kernel for each chain.",
        evidence: kernel_evidence(totals, fusible),
    })
}
