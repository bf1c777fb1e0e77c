//! The timeline rule `attention-backend`.

use gpuscope_stats::readable::time;

use super::rule::{KernelLaunches, Proposal, Rule, kernel_evidence};
use super::site::{Site, describe, worst};
use super::unfused_attention::{MATH_BACKEND, find_attention, fuse};
use crate::ops::OpKind;
use crate::phase_model::{PhaseModel, amount_of};
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "attention-backend",
    title: "Attention runs on a slower kernel than this GPU has",
    help: &[
        "FlashAttention-2 and the memory-efficient kernels do not use the instructions of Hopper and later GPUs, as \
         cuDNN's attention and FlashAttention-3 do. PyTorch's math backend is not fused at all. The rule counts kernels of \
         over 40 µs.",
        "Model: the kernels speed up by the usual ratio between the backends, which is 1.7 for FlashAttention-2 on Hopper. \
         The math backend becomes one fused kernel, as in unfused-attention.",
    ],
    related_report: Some("cuda_gpu_kern_sum"),
    propose,
    check_kernel: Some(check_kernel),
};

/// A shorter kernel is bound by its fixed costs on any backend.
const MIN_DURATION_NS: f64 = 40_000.0;
const USE_CUDNN: &str = "Call it under torch.nn.attention.sdpa_kernel(SDPBackend.CUDNN_ATTENTION).";

/// A backend that has a faster alternative.
#[derive(Clone, Copy)]
struct SlowBackend {
    name: &'static str,
    /// How many times faster the alternative is.
    factor: f64,
    fix: &'static str,
}

fn slow_backend(kind: &OpKind, duration: f64, compute_major: Option<i64>) -> Option<SlowBackend> {
    let major = compute_major.filter(|_| duration >= MIN_DURATION_NS)?;
    // Consumer GPUs from Blackwell on have the number 12, and the tensor instructions of Ampere.
    let has_new_instructions = (9..=10).contains(&major);
    let is_flash_2 = kind.name_has(&["flash_fwd_kernel<", "flash_bwd_dq_dk_dv_loop"]) && has_new_instructions;
    let (name, factor, fix) = match () {
        _ if is_flash_2 && kind.name.contains("pytorch_flash") => ("FlashAttention-2", 1.7, USE_CUDNN),
        _ if is_flash_2 => ("FlashAttention-2", 1.7, "Use FlashAttention-3 or later, or cuDNN's attention."),
        _ if major < 8 || !kind.name_has(&["fmha_cutlassF_", "fmha_cutlassB_"]) => return None,
        _ if kind.name.contains("_f32_") => (
            "the memory-efficient backend, the only fused one for FP32",
            if has_new_instructions { 6.0 } else { 4.0 },
            "Give it BF16 or FP16 inputs, as under torch.autocast.",
        ),
        _ if has_new_instructions => ("the memory-efficient backend", 2.5, USE_CUDNN),
        _ => (
            "the memory-efficient backend",
            1.5,
            "Pass is_causal=True or no mask in place of attn_mask, so that FlashAttention runs.",
        ),
    };
    Some(SlowBackend { name, factor, fix })
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    math_backend(model).or_else(|| fused_backend(model))
}

fn fused_backend(model: &PhaseModel) -> Option<Proposal> {
    let backend_of =
        |op: usize| slow_backend(model.kind(op), model.schedule.ops[op].duration, model.compute_major(model.kind(op)));
    let attention = model.ops_where(|kind| kind.family.name == "attention");
    let slow = Vec::from_iter(attention.into_iter().filter_map(|op| Some((op, backend_of(op)?))));
    let (example, _) = worst(slow.iter().map(|(op, _)| (model.run_of(*op), model.amount([*op]).time)))?;
    let (_, backend) = slow.iter().find(|(op, _)| example.ops.contains(op))?;
    let mut edit = Edit::default();
    slow.iter().for_each(|(op, backend)| edit.shorten_op(*op, model.schedule.ops[*op].duration / backend.factor));
    let amount = model.amount(slow.iter().map(|(op, _)| *op));
    Some(Proposal {
        edit,
        site: Site::of(example),
        message: format!(
            "Attention takes {} on {}, as in {}. This GPU has kernels that are about {} times as fast.",
            time(amount.time),
            backend.name,
            describe(example),
            backend.factor
        ),
        fix: backend.fix.to_owned(),
        evidence: kernel_evidence(amount),
        ..Proposal::default()
    })
}

fn math_backend(model: &PhaseModel) -> Option<Proposal> {
    let attention = find_attention(model);
    let products = attention.first_products.iter().map(|at| &model.runs[*at]);
    let (example, _) = worst(products.map(|run| (run, run.weighted_time())))
        .filter(|(run, _)| model.is_under(run.call_index, &[MATH_BACKEND]))?;
    let amount = amount_of(attention.runs.iter().map(|at| &model.runs[*at]));
    Some(Proposal {
        edit: fuse(model, &attention),
        site: Site::of(example),
        message: format!(
            "scaled_dot_product_attention runs on its math backend, which is not fused, and takes {}. One of its products is {}.",
            time(amount.time),
            describe(example)
        ),
        fix: "Give it inputs that a fused backend takes: four dimensions, a head size that is a multiple of 8, and no FP64. \
              Under torch.nn.attention.sdpa_kernel(SDPBackend.FLASH_ATTENTION), PyTorch says what stands in the way."
            .to_owned(),
        evidence: kernel_evidence(amount),
        ..Proposal::default()
    })
}

fn check_kernel(launches: &KernelLaunches) -> Option<(f64, Proposal)> {
    let gpu = launches.context.gpu(launches.kind.device)?;
    let backend = slow_backend(launches.kind, launches.amount.time / launches.amount.count, gpu.compute_major)?;
    let message = format!("It is a kernel of {}. This GPU has faster ones.", backend.name);
    Some((1.0 - 1.0 / backend.factor, Proposal { message, fix: backend.fix.to_owned(), ..Proposal::default() }))
}
