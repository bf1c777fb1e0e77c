//! The timeline rule `unfused-optimizer`.

use std::collections::BTreeSet;

use gpuscope_cubin::KernelOwner;
use gpuscope_stats::operators::Pass;
use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule, kernel_evidence};
use super::site::{Site, counted};
use crate::phase_model::{OperatorRun, PhaseModel};
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "unfused-optimizer",
    title: "The optimizer makes several passes over the parameters",
    help: &[
        "Without fused=True, PyTorch's optimizers launch a kernel for each arithmetic operation: for each parameter, or \
         with foreach for a group of them. Each reads and writes the state again.",
        "Model: half of the GPU's time stays for Adam, whose 20 passes over a tensor become 7 slower ones, and 70% for SGD \
         and Adagrad. Of the launches for single parameters, one in twenty stays.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: None,
};

const KEPT_OF_ADAM: f64 = 0.5;
const KEPT_OF_OTHERS: f64 = 0.7;
/// The launches that stay, as the fused optimizer still goes over its parameters in Python.
const LAUNCHES_FOR_EACH_KEPT: usize = 20;
/// Parts of the names of the kernels with which Adam's update of a parameter begins and ends.
const ADAM_KERNELS: [&str; 4] =
    ["lerp_scalar_kernel", "addcdiv_cuda_kernel", "LerpFunctor", "PointwiseOpScalarListFunctor"];

fn is_plain_kernel(run: &OperatorRun) -> bool {
    run.kind.owner == KernelOwner::PyTorch && run.kind.name_has(&["elementwise_kernel", "multi_tensor_apply_kernel"])
}

/// Returns the indices of the runs that update parameters one operation at a time.
pub fn unfused_updates(model: &PhaseModel) -> BTreeSet<usize> {
    let runs = &model.runs;
    let is_fused = |run: &OperatorRun| run.kind.name_has(&["FusedAdam", "FusedSgd", "FusedAdagrad", "FusedOptimizer"]);
    if runs.iter().any(is_fused) {
        return BTreeSet::new();
    }
    // Clipping and unscaling gradients belong to the optimizer's pass too, and stay as they are.
    let prepares_gradients = |run: &OperatorRun| run.operator().contains("norm") || run.operator().contains("unscale");
    let is_update =
        |run: &OperatorRun| run.call.is_some_and(|call| call.pass == Pass::Optimizer) && !prepares_gradients(run);
    let mut updates =
        BTreeSet::from_iter((0..runs.len()).filter(|at| is_update(&runs[*at]) && is_plain_kernel(&runs[*at])));
    // Without operators, a stretch of elementwise kernels that has Adam's is taken for the update.
    let mut first = 0;
    for stretch in runs.chunk_by(|a, b| [a, b].iter().all(|run| run.call.is_none() && is_plain_kernel(run))) {
        let of_adam = Vec::from_iter((0..stretch.len()).filter(|at| stretch[*at].kind.name_has(&ADAM_KERNELS)));
        if let [begin, .., end] = of_adam[..] {
            updates.extend(first + begin..=first + end);
        }
        first += stretch.len();
    }
    updates
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let runs = Vec::from_iter(unfused_updates(model).into_iter().map(|at| &model.runs[at]));
    // One pass, as in SGD without momentum, cannot be fused any further.
    let passes = BTreeSet::from_iter(runs.iter().map(|run| run.kind.name)).len();
    let example = runs.iter().max_by(|a, b| a.time.total_cmp(&b.time)).filter(|_| passes > 1)?;
    let is_adam = runs.iter().any(|run| run.kind.name_has(&ADAM_KERNELS));
    let is_foreach = example.kind.name.contains("multi_tensor_apply");
    let ops = Vec::from_iter(runs.iter().flat_map(|run| run.ops.clone()));
    let amount = model.amount(ops.iter().copied());

    let mut edit = Edit::default();
    let kept = if is_adam { KEPT_OF_ADAM } else { KEPT_OF_OTHERS };
    for (nth, op) in ops.into_iter().enumerate() {
        edit.shorten_op(op, kept * model.schedule.ops[op].duration);
        if nth % if is_foreach { passes } else { LAUNCHES_FOR_EACH_KEPT } != 0 {
            edit.remove_launch(&model.schedule, op);
        }
    }
    let manner = if is_foreach { "on a group of parameters" } else { "on one parameter" };
    Some(Proposal {
        edit,
        narrower_than: &["cuda-graphs", "fusion"],
        site: Site { module: None, ..Site::of(example) },
        message: format!(
            "The optimizer launches {}, each for one operation {manner}. They take {} on the GPU.",
            counted(amount.count, "kernel", "kernels"),
            time(amount.time)
        ),
        fix: format!(
            "Pass fused=True to the optimizer{}. Adam, AdamW and SGD have it; for another, compile its step with torch.compile.",
            if is_foreach { "" } else { ", in place of foreach=False" }
        ),
        evidence: kernel_evidence(amount),
        ..Proposal::default()
    })
}
