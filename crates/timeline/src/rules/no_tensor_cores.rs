//! The timeline rule `no-tensor-cores`.

use gpuscope_roofline::{Device, Dtype, OperatorClass};
use gpuscope_stats::readable::time;

use super::rule::{KernelLaunches, Proposal, Rule, kernel_evidence};
use super::site::{Site, describe, worst};
use crate::ops::{OpKind, SHORT_KERNEL_NS};
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::program::Framework;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "no-tensor-cores",
    title: "Matrix products leave the tensor cores idle",
    help: &[
        "The rule finds products and convolutions of 32-bit floats that run no faster than the FP32 pipes allow. Without \
         shapes, it goes by kernels of over 20 µs whose names show that they use the FP32 or FP64 pipes.",
        "Model: they run at 60% of the tensor cores' peak for TF32, or for BF16 if most of the model is in 16 bits \
         already. Without shapes, a third of their time stays.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: Some(check_kernel),
};

/// The share of the tensor cores' peak that products of the sizes in models reach.
const SHARE_OF_PEAK: f64 = 0.6;
/// The time that even a small product takes, beyond its FLOPs and bytes.
const FIXED_COST_NS: f64 = 5_000.0;
const SAVED_BY_NAME: f64 = 2.0 / 3.0;
const GENERAL_FIX: &str = "Allow TF32, with torch.set_float32_matmul_precision(\"high\") or CUBLAS_TF32_TENSOR_OP_MATH, or \
                           compute in BF16 or FP16.";

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let flops = |wanted: fn(Dtype) -> bool| {
        let costs = model.runs.iter().filter_map(|run| Some((run.cost?, run.weight)));
        costs.filter(|(cost, _)| wanted(cost.dtype)).map(|(cost, weight)| weight * cost.model_flops).sum::<f64>()
    };
    let is_mostly_16_bit = flops(|dtype| dtype.size() <= 2) > flops(|dtype| dtype.size() > 2);
    let slow = model.runs.iter().filter_map(|run| Some((run, time_on_tensor_cores(model, run, is_mostly_16_bit)?)));
    let slow = Vec::from_iter(slow.filter(|(run, faster)| *faster < 0.8 * run.time));
    let (example, _) = worst(slow.iter().map(|(run, faster)| (*run, run.weight * (run.time - faster))))?;
    let mut edit = Edit::default();
    slow.iter().for_each(|(run, faster)| model.shorten_run(&mut edit, run, *faster));
    let amount = amount_of(slow.iter().map(|(run, _)| *run));
    let rate =
        example.cost.map(|cost| format!(", at {:.0} TFLOP/s", cost.flops / example.time / 1e3)).unwrap_or_default();
    let message = format!(
        "Matrix products take {} without the tensor cores, most of all {}{rate}.",
        time(amount.time),
        describe(example)
    );
    let lacks_tf32 = model.compute_major(example.kind) == Some(7);
    let is_convolution = example.cost.is_some_and(|cost| cost.class == OperatorClass::Convolution);
    let fix = match model.program.framework {
        _ if example.kind.name_has(&["dgemm", "f64"]) => {
            "Compute in FP32 with TF32, or in BF16, where the precision allows it."
        }
        Framework::PyTorch if is_mostly_16_bit => {
            "The rest of the model computes in 16 bits. Let torch.autocast cover this part too, or allow TF32 with \
             torch.set_float32_matmul_precision(\"high\")."
        }
        Framework::PyTorch if lacks_tf32 => "Run the model under torch.autocast(\"cuda\", torch.float16).",
        Framework::PyTorch if is_convolution => {
            "Allow TF32 with torch.backends.cudnn.allow_tf32 = True, or run the model under torch.autocast(\"cuda\", \
             torch.bfloat16)."
        }
        Framework::PyTorch => {
            "Allow TF32 with torch.set_float32_matmul_precision(\"high\"). Running the model under torch.autocast(\"cuda\", \
             torch.bfloat16) gains more."
        }
        Framework::Jax => "Set jax_default_matmul_precision to \"tensorfloat32\", or compute in jnp.bfloat16.",
        Framework::Other => GENERAL_FIX,
    };
    let (site, evidence) = (Site::of(example), kernel_evidence(amount));
    Some(Proposal { edit, site, message, fix: fix.to_owned(), evidence, ..Proposal::default() })
}

fn check_kernel(launches: &KernelLaunches) -> Option<(f64, Proposal)> {
    let major = launches.context.gpu(launches.kind.device).and_then(|gpu| gpu.compute_major);
    let proposal = Proposal {
        message: "Its name says that it leaves the tensor cores idle.".to_owned(),
        fix: GENERAL_FIX.to_owned(),
        evidence: launches.kind.blocks().map(|blocks| ("blocks", blocks)).into_iter().collect(),
        ..Proposal::default()
    };
    is_off_by_name(launches.kind, launches.amount.time / launches.amount.count, major)
        .then_some((SAVED_BY_NAME, proposal))
}

fn is_off_by_name(kind: &OpKind, duration: f64, compute_major: Option<i64>) -> bool {
    kind.family.is_off_tensor_cores && compute_major.is_none_or(|major| major >= 7) && duration > SHORT_KERNEL_NS as f64
}

/// Returns the time that a run which leaves the tensor cores idle would take on them.
fn time_on_tensor_cores(model: &PhaseModel, run: &OperatorRun, in_16_bits: bool) -> Option<f64> {
    let major = model.compute_major(run.kind);
    let by_name = is_off_by_name(run.kind, run.time, major);
    let Some((cost, device)) = run.cost.zip(run.device).filter(|(cost, _)| cost.dtype != Dtype::F64) else {
        return by_name.then_some(run.time * (1.0 - SAVED_BY_NAME));
    };
    // Depthwise convolutions have no kernels for the tensor cores, and AMD's matrix cores take FP32 as it is.
    let has_alternative = matches!(cost.class, OperatorClass::MatrixProduct { .. }) && major.is_some() || by_name;
    let is_within_fp32_peak = cost.flops / run.time * 1e9 <= device.peak_flops(Dtype::F32, false);
    let is_off = cost.dtype == Dtype::F32 && !Device::applies_tensor_peak(cost, run.kind.name) && is_within_fp32_peak;
    let dtype = if in_16_bits || !device.has_tensor_cores_for(Dtype::F32) { Dtype::F16 } else { Dtype::F32 };
    let computing = cost.flops / (SHARE_OF_PEAK * device.peak_flops(dtype, true));
    let moving = cost.bytes / device.attainable_bandwidth;
    // A product that memory bounds on any pipe gains nothing.
    let is_compute_bound = cost.flops / device.peak_flops(Dtype::F32, false) > moving;
    (is_off && has_alternative && is_compute_bound).then_some(1e9 * computing.max(moving) + FIXED_COST_NS)
}
