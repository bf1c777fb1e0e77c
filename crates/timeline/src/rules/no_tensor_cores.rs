//! The timeline rule `no-tensor-cores`.

use gpuscope_stats::readable::{shorten, time};

use super::kernel_savings::{NAME_WIDTH, kernel_evidence, kernel_savings};
use super::rule::{EstimatedSaving, Rule};
use crate::context::AnalysisContext;
use crate::ops::{OpKind, SHORT_KERNEL_NS};
use crate::totals::{CountAndTime, PhaseTotals};

pub static RULE: Rule = Rule {
    id: "no-tensor-cores",
    title: "Matrix products leave the tensor cores idle",
    help: &[
        "The name of a GEMM or convolution kernel tells that it uses the FP32 or FP64 pipes. The rule counts those \
         of over 20 µs, on GPUs that have tensor cores.",
        "Model: a third of their time stays, as in the kernel rule of the same name.",
    ],
    related_report: Some("cuda_gpu_kern_sum"),
    check_phase,
    check_kernel: Some(check_kernel),
};

const FIX: &str = "Allow TF32, with torch.set_float32_matmul_precision(\"high\") or \
                   CUBLAS_TF32_TENSOR_OP_MATH, or compute in BF16 or FP16.";

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let (saved, kernels, worst) = kernel_savings(totals, tensor_saving)?;
    let taken = time(totals.per_lane(kernels.time));
    let worst = shorten(&worst.name, NAME_WIDTH);
    let message = format!("Matrix products take {taken} without the tensor cores, most of all {worst}.");
    Some(EstimatedSaving { time: saved, message, fix: FIX, evidence: kernel_evidence(totals, kernels) })
}

fn check_kernel(kind: &OpKind, launches: CountAndTime, context: &AnalysisContext) -> Option<EstimatedSaving> {
    Some(EstimatedSaving {
        time: launches.time * tensor_saving(kind, launches.time / launches.count, context)?,
        message: "Its name says that it leaves the tensor cores idle.".to_owned(),
        fix: FIX,
        evidence: kind.blocks().map(|blocks| ("blocks", blocks)).into_iter().collect(),
    })
}

/// Returns the share of its time that a kernel of this mean duration would save.
fn tensor_saving(kind: &OpKind, mean: f64, context: &AnalysisContext) -> Option<f64> {
    let has_tensor_cores = context.gpu(kind.device).and_then(|gpu| gpu.compute_major).is_none_or(|major| major >= 7);
    (kind.family.is_off_tensor_cores && has_tensor_cores && mean > SHORT_KERNEL_NS as f64).then_some(2.0 / 3.0)
}
