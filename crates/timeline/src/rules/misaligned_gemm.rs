//! The timeline rule `misaligned-gemm`.

use gpuscope_roofline::{Device, Dtype, OperatorClass};
use gpuscope_stats::readable::time;

use super::rule::{KernelLaunches, Proposal, Rule, kernel_evidence};
use super::site::{Site, counted, describe, worst};
use crate::ops::{OpKind, SHORT_KERNEL_NS};
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "misaligned-gemm",
    title: "A matrix product has a size that keeps it off the fast kernels",
    help: &[
        "The fast kernels for tensor cores need each row of a matrix to start at a multiple of 16 bytes. The rule finds \
         products with a row length that breaks this, such as a vocabulary of 50257. Without shapes, it goes by kernels \
         whose names end in align1, align2 or align4.",
        "Model: the padded product runs at the rate that tuned kernels attain on this GPU.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: Some(check_kernel),
};

const ALIGNMENT_BYTES: i64 = 16;
/// Sizes are padded to a multiple of this, which also fills whole tiles.
const PADDING: i64 = 64;
/// The time that even a small product takes, beyond its FLOPs and bytes.
const FIXED_COST_NS: f64 = 5_000.0;
/// No aligned kernel was seen to be more than this many times faster.
const MAX_FACTOR: f64 = 8.0;
const GENERAL_FIX: &str =
    "Pad the odd dimension of the product, such as a vocabulary or a number of classes, to a multiple of 64.";

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let slow =
        model.runs.iter().filter_map(|run| Some((run, aligned_time(model, run).filter(|new| *new < 0.8 * run.time)?)));
    let slow = Vec::from_iter(slow);
    let (example, _) = worst(slow.iter().map(|(run, aligned)| (*run, run.weight * (run.time - aligned))))?;
    let mut edit = Edit::default();
    slow.iter().for_each(|(run, aligned)| model.shorten_run(&mut edit, run, *aligned));
    let amount = amount_of(slow.iter().map(|(run, _)| *run));
    let mut evidence = kernel_evidence(amount);
    let all = format!(
        "With {} like it, that takes {}",
        counted(amount.count - 1.0, "product", "products"),
        time(amount.time)
    );
    let all = if amount.count < 1.5 { format!("That takes {}", time(amount.time)) } else { all };
    let (message, fix) = match odd_size(example) {
        Some(size) => {
            let padded = (size + PADDING - 1) / PADDING * PADDING;
            evidence.extend([("size", size as f64), ("padded_size", padded as f64)]);
            let aligned: f64 = slow.iter().map(|(run, aligned)| run.weight * aligned).sum();
            (
                format!(
                    "{} has rows of {size} elements, which are no multiple of {ALIGNMENT_BYTES} bytes, so it gets a slow \
                     kernel. {all}, where aligned products would take {}.",
                    describe(example),
                    time(aligned)
                ),
                format!(
                    "Where the layer or the tensor is made, pad {size} to {padded}, and ignore the extra elements."
                ),
            )
        }
        None => (
            format!("{} is a slow kernel for rows that are no multiple of 16 bytes. {all}.", describe(example)),
            GENERAL_FIX.to_owned(),
        ),
    };
    Some(Proposal { edit, site: Site::of(example), message, fix, evidence, ..Proposal::default() })
}

fn check_kernel(launches: &KernelLaunches) -> Option<(f64, Proposal)> {
    let major = launches.context.gpu(launches.kind.device).and_then(|gpu| gpu.compute_major);
    let factor = factor_by_name(launches.kind, launches.amount.time / launches.amount.count, major)?;
    let message = "Its name says that it is for rows that are no multiple of 16 bytes.".to_owned();
    Some((1.0 - 1.0 / factor, Proposal { message, fix: GENERAL_FIX.to_owned(), ..Proposal::default() }))
}

/// Returns the time that a misaligned product would take with aligned rows.
fn aligned_time(model: &PhaseModel, run: &OperatorRun) -> Option<f64> {
    let by_name = factor_by_name(run.kind, run.time, model.compute_major(run.kind)).map(|factor| run.time / factor);
    let Some((cost, device)) = run.cost.zip(run.device) else { return by_name };
    // The fast kernels take only aligned rows, so the library has found a way around the size.
    let has_fast_kernel = run.kind.name_has(&["nvjet", "align8", "sm90_xmma", "sm100"]);
    let is_on_tensor_cores =
        Device::applies_tensor_peak(cost, run.kind.name) && device.has_tensor_cores_for(cost.dtype);
    let is_nvidia = model.compute_major(run.kind).is_some();
    let is_misaligned = odd_size(run).is_some() && !has_fast_kernel && is_on_tensor_cores && is_nvidia;
    let aligned = (device.attainable_time(cost, true) + FIXED_COST_NS).max(run.time / MAX_FACTOR);
    (is_misaligned || by_name.is_some()).then_some(aligned)
}

/// Returns the largest row length of a product's matrices that is not aligned. A few classes are not worth padding.
fn odd_size(run: &OperatorRun) -> Option<i64> {
    let cost = run.cost?;
    let OperatorClass::MatrixProduct { n, k, .. } = cost.class else { return None };
    let matrices = run.signature?.tensors().filter(|input| input.shape.len() >= 2);
    let row_lengths = matrices.map(|matrix| matrix.strides.iter().rev().take(2).copied().max().unwrap_or(k));
    let is_odd = |size: &i64| *size > PADDING && size.wrapping_mul(cost.dtype.size().into()) % ALIGNMENT_BYTES != 0;
    row_lengths.chain([n]).filter(is_odd).max().filter(|size| *size < i64::MAX / 2)
}

/// Returns how many times faster an aligned kernel is than a 16-bit one whose name gives a smaller alignment.
fn factor_by_name(kind: &OpKind, duration: f64, compute_major: Option<i64>) -> Option<f64> {
    let is_16_bit = matches!(Dtype::in_kernel_name(kind.name), Some(Dtype::F16 | Dtype::Bf16));
    let (_, rest) = kind.name.split_once("_align").filter(|_| is_16_bit && kind.name.contains("tensorop"))?;
    let elements = &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())];
    // From Hopper on, such kernels also lose the instructions that give the GPU its speed.
    let (_, older, newer) =
        [("1", 2.5, 6.0), ("2", 1.7, 3.5), ("4", 1.3, 2.0)].into_iter().find(|row| row.0 == elements)?;
    (duration > SHORT_KERNEL_NS as f64).then_some(if compute_major >= Some(9) { newer } else { older })
}
