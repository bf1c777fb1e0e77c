//! Finds the costs of optimizers whose lists of tensors were too long for PyTorch's profiler to record.
//!
//! The parameters are the tensors whose gradients the backward pass before accumulated. That is confirmed by the
//! launches, as a `multi_tensor_apply` kernel has one block for each chunk of each tensor.

use gpuscope_roofline::{Cost, Input, Signature};
use rustc_hash::FxHashMap;

use super::links::Link;
use super::recorded::Signatures;
use super::{OperatorCall, Pass};
use crate::cuda::{GpuLanes, GpuWorkKind};

/// The elements that one block of a `multi_tensor_apply` kernel updates.
const CHUNK: f64 = 65_536.0;

/// The cost of each call of an optimizer whose parameters can be told, by the call's index.
pub(super) fn infer_costs(
    calls: &[OperatorCall],
    signatures: &Signatures,
    lanes: &GpuLanes,
    links: &[Vec<Option<Link>>],
) -> FxHashMap<u32, Cost> {
    let signature = |call: &OperatorCall| signatures.get(call.signature);
    let is_applied = Vec::from_iter(lanes.kinds.iter().map(|kind| kind.name.contains("multi_tensor_apply_kernel")));
    let mut blocks = FxHashMap::<u32, f64>::default();
    for (op, link) in lanes.lanes.iter().flat_map(|lane| &lane.ops).zip(links.iter().flatten()) {
        if let (true, Some(link), GpuWorkKind::Kernel { grid, .. }) =
            (is_applied[op.kind as usize], link, lanes.kind(&op).detail.class)
        {
            *blocks.entry(link.call).or_default() += f64::from(grid[0]);
        }
    }
    blocks.retain(|call, _| {
        signature(&calls[*call as usize]).inputs.first().is_some_and(|it| it.is_list && it.list.is_empty())
    });

    let is_gradient = |call: &OperatorCall| signature(call).name == "torch::autograd::AccumulateGrad";
    let mut events = Vec::from_iter((0..).zip(calls).filter(|(at, call)| blocks.contains_key(at) || is_gradient(call)));
    events.sort_by_key(|(_, call)| (call.thread.process(), call.start));
    let mut costs = FxHashMap::default();
    let mut groups = Vec::new();
    for run in
        events.chunk_by(|a, b| (is_gradient(a.1), a.1.thread.process()) == (is_gradient(b.1), b.1.thread.process()))
    {
        if is_gradient(run[0].1) {
            let gradients = Vec::from_iter(run.iter().filter_map(|(_, call)| signature(call).inputs.first()));
            // Matrices usually have a group of their own, for their weight decay.
            groups = Vec::from([0..usize::MAX, 2..usize::MAX, 0..2].map(|ranks| {
                let members = gradients.iter().filter(|gradient| ranks.contains(&gradient.shape.len()));
                let chunks: f64 = members.clone().map(|gradient| (gradient.elements() / CHUNK).ceil()).sum();
                let list = vec![vec![members.clone().map(|gradient| gradient.elements()).sum::<f64>() as i64]];
                (chunks, Input { list, dtype: members.filter_map(|gradient| gradient.dtype).max(), ..Input::default() })
            }));
            continue;
        }
        for (at, call) in run.iter().filter(|(_, call)| call.pass == Pass::Optimizer) {
            let parameters = groups.iter().find(|(chunks, _)| *chunks == blocks[at]);
            let cost = parameters.and_then(|(_, list)| gpuscope_roofline::cost(&with_lists(signature(call), list)));
            costs.extend(cost.map(|cost| (*at, cost)));
        }
    }
    costs
}

/// A copy of a signature in which the lists are as large as the parameters.
fn with_lists(signature: &Signature, parameters: &Input) -> Signature {
    // A fused optimizer's later lists are optional, or hold only the count of steps.
    let count = match signature.short_name() {
        "_fused_adam_" | "_fused_adamw_" => 4,
        "_fused_adagrad_" => 3,
        "_fused_sgd_" => 2,
        _ => usize::MAX,
    };
    let mut filled = signature.clone();
    filled.inputs.iter_mut().filter(|input| input.is_list).take(count).for_each(|input| input.clone_from(parameters));
    filled
}
