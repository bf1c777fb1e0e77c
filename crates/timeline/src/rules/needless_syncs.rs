//! The timeline rule `needless-syncs`.

use std::collections::BTreeMap;

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::readable::percent;

use super::host_work::is_set_apart;
use super::rule::{Proposal, Rule};
use super::site::{Site, how_often, source_of};
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::{Edit, Wait, WaitReason};

pub static RULE: Rule = Rule {
    id: "needless-syncs",
    title: "The host waits for the GPU, which then has no work queued",
    help: &[
        "A host that waits for the GPU cannot launch ahead, so the GPU is idle after each wait. In PyTorch, .item(), \
         `if tensor`, nonzero and indexing with a boolean mask all wait. Outside a steady step, the rule needs three waits.",
        "Model: the waits disappear, with the small copies that they wait for.",
    ],
    related_report: Some("cuda_api_sum"),
    propose,
    check_kernel: None,
};

/// A phase may well end with a wait or two, so outside a loop a rule needs this many.
pub const MIN_WAITS: f64 = 3.0;
/// A copy to the host of up to this size reads a result, which can stay on the GPU.
const MAX_RESULT_BYTES: i64 = 1 << 16;

/// The operators that wait to read from the GPU, from the outer to the inner: their names, what the user wrote, and the
/// fix.
const READERS: [(&[&str], &str, &str); 5] = [
    (
        &["index", "index_put_", "_index_put_impl_", "masked_select"],
        "indexing with a boolean mask, whose result has a size that only the GPU knows",
        "Keep the shape fixed: use torch.where or masked_fill, or multiply by the mask.",
    ),
    (
        &["nonzero", "unique", "_unique2", "unique_dim", "unique_consecutive", "bincount", "repeat_interleave"],
        "an operator whose result has a size that only the GPU knows",
        "Use an operator with a fixed shape, such as torch.where(condition, a, b), topk or nonzero_static.",
    ),
    (
        &["is_nonzero"],
        "a branch on a tensor, as in `if tensor`",
        "Decide on the GPU with torch.where, or test the condition only every so many steps.",
    ),
    (
        &["item", "_local_scalar_dense"],
        ".item() or float(), which reads a value",
        "Keep the values on the GPU, and read them together every so many steps, as in torch.stack(values).tolist().",
    ),
    (
        &["to", "_to_copy"],
        ".cpu() or .tolist(), which reads a tensor",
        "Keep the tensor on the GPU, or copy it to pinned memory with non_blocking=True and read it a step later.",
    ),
];

/// Returns the operator that a wait is in: the one recorded at that moment, or that of the copy which it waits for.
fn operator_of(model: &PhaseModel, wait: &Wait) -> Option<u32> {
    let recorded = wait.traced.and_then(|call| model.program.operators.at(call.thread, call.start));
    let copy = wait.previous_op.filter(|op| model.kind(*op).state() == GpuState::Transfer);
    copy.and_then(|op| model.run_of(op).call_index).or(recorded)
}

/// Whether a wait is this rule's. ROCm reads a value with a synchronous copy.
pub fn is_sync(model: &PhaseModel, wait: &Wait) -> bool {
    let reads_value = || model.is_under(operator_of(model, wait), &["_local_scalar_dense", "nonzero"]);
    wait.reason == WaitReason::Sync || wait.reason == WaitReason::Copy && reads_value()
}

/// Returns the place of a wait, from its operator or else from the stack of its call.
pub fn site_of(model: &PhaseModel, wait: &Wait) -> Site {
    let (operators, host) = (&model.program.operators, &model.program.host);
    // The outermost operator of ATen is the one that the user wrote.
    let mut site = operator_of(model, wait).map_or_else(Site::default, |call| {
        let names = operators.ancestry(call).map(|call| operators.signature(call));
        let written = names.take_while(|signature| signature.name.starts_with("aten::")).last();
        let call = &operators.calls[call as usize];
        Site::of_call(call, written.unwrap_or(operators.signature(call)))
    });
    if let Some(traced) = wait.traced.filter(|_| site.source.is_none()) {
        let in_python = || host.in_gap(traced.thread, (traced.start, traced.end)).source;
        site.source = traced.callchain.and_then(|stack| host.line_of(stack)).or_else(in_python).as_ref().map(source_of);
    }
    site
}

/// Returns the waits that the user could remove, with their calls. Those of an autotuner, for example, are left out.
pub fn removable_waits<'m>(model: &'m PhaseModel) -> impl Iterator<Item = (usize, &'m Wait)> {
    model.schedule.waits().filter(|(call, _)| !is_set_apart(model, &model.schedule.calls[*call]))
}

/// Returns the removable waits that are wanted, each once even if it takes two calls, with their count in the phase.
pub fn distinct_waits<'m>(model: &'m PhaseModel, wanted: impl Fn(&Wait) -> bool) -> (Vec<(usize, &'m Wait)>, f64) {
    let mut waits = Vec::from_iter(removable_waits(model).filter(|(_, wait)| wanted(wait)));
    waits.dedup_by_key(|(_, wait)| wait.previous_op);
    let count = waits.iter().map(|(call, _)| model.schedule.calls[*call].weight).sum();
    (waits, count)
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let (waits, count) = distinct_waits(model, |wait| is_sync(model, wait));
    if count < MIN_WAITS && !model.is_step() {
        return None;
    }
    let mut edit = Edit::default();
    removable_waits(model).filter(|(_, wait)| is_sync(model, wait)).for_each(|(call, _)| edit.remove_wait(call));
    let is_result = |op: &usize| {
        let kind = model.kind(*op);
        matches!(kind.class, GpuWorkKind::Copy { bytes: ..=MAX_RESULT_BYTES, .. })
            && kind.state() == GpuState::Transfer
            && !kind.is_upload()
    };
    waits
        .iter()
        .filter_map(|(_, wait)| wait.previous_op)
        .filter(is_result)
        .for_each(|op| edit.remove_op(&model.schedule, op));

    let mut lines = BTreeMap::<_, Vec<&Wait>>::new();
    for (_, wait) in &waits {
        let call = operator_of(model, wait).map(|call| &model.program.operators.calls[call as usize]);
        let code = call.map(|call| (&call.source, &call.library_source));
        lines
            .entry((code, wait.traced.and_then(|call| call.callchain).filter(|_| code.is_none())))
            .or_default()
            .push(wait);
    }
    let of_line = lines.values().max_by_key(|waits| waits.len())?;
    let reader = READERS.iter().find(|(names, ..)| model.is_under(operator_of(model, of_line[0]), names));
    let site = site_of(model, of_line[0]);
    let mut message = format!("The host waits for the GPU {}, and launches nothing meanwhile.", how_often(count));
    if let Some((_, cause, _)) = reader {
        let share = of_line.len() as f64 / waits.len() as f64;
        let scope = if share < 1.0 { format!("For {} of those waits, the", percent(share)) } else { "The".to_owned() };
        message += &format!(" {scope} cause is {cause}.");
    }
    let general = match model.program.framework {
        Framework::PyTorch => {
            "Wait only where the host needs a result. Keep .item(), .cpu(), print, torch.cuda.synchronize() and branches on \
             tensors out of the loop."
        }
        Framework::Jax => {
            "Keep float(), print and block_until_ready() out of the loop, or use them every so many steps."
        }
        Framework::Other => "Wait only where the host needs a result, and order streams with events.",
    };
    let fix = reader.map_or(general, |(.., fix)| fix).to_owned();
    Some(Proposal {
        edit,
        narrower_than: &["cuda-graphs"],
        site,
        message,
        fix,
        evidence: vec![("syncs", count)],
        ..Proposal::default()
    })
}
