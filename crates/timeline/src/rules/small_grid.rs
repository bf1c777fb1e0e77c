//! The timeline rule `small-grid`.

use gpuscope_stats::readable::{count, shorten, time};

use super::kernel_savings::{NAME_WIDTH, kernel_evidence, kernel_savings};
use super::rule::{EstimatedSaving, Rule};
use crate::context::AnalysisContext;
use crate::ops::{GpuState, OpKind, SHORT_KERNEL_NS};
use crate::totals::{CountAndTime, PhaseTotals};

pub static RULE: Rule = Rule {
    id: "small-grid",
    title: "Kernels have too few blocks to use most SMs",
    help: &[
        "A block runs on one SM. The rule counts kernels with blocks for under half of the SMs.",
        "Model: the same work spreads over all SMs, down to a duration of 20 µs.",
    ],
    related_report: Some("cuda_gpu_kern_gb_sum"),
    check_phase,
    check_kernel: Some(check_kernel),
};

const FIX: &str = "Split the work over more blocks, use a larger batch, or run such kernels side by side \
                   on several streams.";

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let (saved, kernels, worst) = kernel_savings(totals, grid_saving)?;
    let taken = time(totals.per_lane(kernels.time));
    let name = shorten(&worst.name, NAME_WIDTH);
    let blocks = count(worst.blocks()?);
    let message =
        format!("Kernels that leave most SMs empty take {taken}, most of all {name}, whose grid is {blocks}.");
    Some(EstimatedSaving { time: saved, message, fix: FIX, evidence: kernel_evidence(totals, kernels) })
}

fn check_kernel(kind: &OpKind, launches: CountAndTime, context: &AnalysisContext) -> Option<EstimatedSaving> {
    Some(EstimatedSaving {
        time: launches.time * grid_saving(kind, launches.time / launches.count, context)?,
        message: format!("Its grid of {} leaves most SMs empty.", count(kind.blocks()?)),
        fix: FIX,
        evidence: kind.blocks().map(|blocks| ("blocks", blocks)).into_iter().collect(),
    })
}

/// Returns the share of its time that a kernel of this mean duration would save.
fn grid_saving(kind: &OpKind, mean: f64, context: &AnalysisContext) -> Option<f64> {
    let used = kind.blocks()? / context.gpu(kind.device)?.sm_count.filter(|sms| *sms > 0)? as f64;
    let left = used.max(SHORT_KERNEL_NS as f64 / mean);
    (used < 0.5 && left < 1.0 && kind.state() == GpuState::Compute).then_some(1.0 - left)
}
