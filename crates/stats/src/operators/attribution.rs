//! Joins each kernel, copy and memset to the call of an operator.

use std::cmp::Reverse;

use gpuscope_model::tables::description;
use gpuscope_model::{ProcessId, ThreadId};
use gpuscope_roofline::{Cost, Dtype, Formulas, Signature};
use rustc_hash::FxHashMap;

use super::OperatorCall;
use super::call_tree::CallTree;
use super::code_lines::CodeLines;
use super::context::{self, ResolvedCalls};
use super::inheritance::{self, KnownOperator, Launch};
use super::links::{Link, direct_links};
use super::parameter_lists;
use super::recorded::{self, Signatures};
use crate::cuda::{GpuLane, GpuLanes, LaunchedOp};
use crate::numbering::Numbering;
use crate::nvtx::NvtxRanges;
use crate::{Result, View};

/// The operator of all GPU work. Ops are named by their lane and index in [`GpuLanes`].
#[derive(Default)]
pub struct Attribution {
    /// The calls that GPU work belongs to, the calls around them, and their forward calls. A parent comes before its
    /// children.
    pub calls: Vec<OperatorCall>,
    signatures: Signatures,
    /// The cost of each signature.
    costs: Vec<Option<Cost>>,
    /// The costs of the calls of optimizers whose signatures lack their lists of tensors.
    inferred_costs: FxHashMap<u32, Cost>,
    /// For the signatures on which a formula of the user's fails, the reason.
    formula_failures: FxHashMap<u32, String>,
    /// For each call, whether a call inside it has the same cost.
    is_cost_repeated: Vec<bool>,
    tree: CallTree,
    /// The links of each lane. It is empty for a trace without operators.
    links: Vec<Vec<Option<Link>>>,
}

impl Attribution {
    /// Finds the operators of `lanes`. They and `ranges` must come from `view`.
    pub fn load(view: &View, lanes: &GpuLanes, ranges: &NvtxRanges) -> Result<Self> {
        if lanes.lanes.is_empty() || !recorded::has_operators(view, ranges) {
            return Ok(Self::default());
        }
        if view.filter().keeps_everything() {
            return Self::of_whole_trace(view, lanes, ranges);
        }
        // The described steps and the captures of graphs may lie outside the filter.
        let whole = view.unfiltered();
        let all = GpuLanes::load(&whole)?;
        let mut this = Self::of_whole_trace(&whole, &all, &NvtxRanges::load(&whole)?)?;
        let narrow = |lane: &GpuLane| {
            let at = all.lanes.iter().position(|other| (other.process, other.device) == (lane.process, lane.device));
            let key = |lanes: &GpuLanes, op: LaunchedOp| (op.start, op.end, lanes.kind(&op).detail.stream);
            let links = at.into_iter().flat_map(|at| all.lanes[at].ops.iter().zip(&this.links[at]));
            let links: FxHashMap<_, _> = links.filter_map(|(op, link)| Some((key(&all, op), (*link)?))).collect();
            lane.ops.iter().map(|op| links.get(&key(lanes, op)).copied()).collect()
        };
        this.links = lanes.lanes.iter().map(narrow).collect();
        Ok(this)
    }

    /// Takes the costs of operators from the user's formulas, where they have one.
    pub fn with_formulas(mut self, formulas: &Formulas) -> Self {
        let Some(formulas) = formulas else { return self };
        let costs = formulas.costs(&self.signatures.all);
        for (number, cost) in (0..).zip(costs).filter_map(|(number, cost)| Some((number, cost?))) {
            self.costs[number as usize] = cost.as_ref().ok().copied();
            self.formula_failures.extend(cost.err().map(|reason| (number, reason)));
        }
        self.mark_repeated_costs();
        self
    }

    /// Whether no GPU work has an operator.
    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// The call that an op belongs to, as an index into `calls`.
    pub fn of(&self, lane: usize, op: usize) -> Option<u32> {
        self.link(lane, op).map(|link| link.call)
    }

    /// Whether an op is the first work of one execution of its call. Inherited work and a graph's replays execute one call
    /// many times, so this is how executions are counted.
    pub fn starts_call(&self, lane: usize, op: usize) -> bool {
        self.link(lane, op).is_some_and(|link| link.is_first)
    }

    /// Whether an op has its operator from a described step, and not from a record of its own launch.
    pub fn is_inherited(&self, lane: usize, op: usize) -> bool {
        self.link(lane, op).is_some_and(|link| link.is_inherited)
    }

    /// The name and inputs of a call. It has no inputs where they are unknown.
    pub fn signature(&self, call: &OperatorCall) -> &Signature {
        self.signatures.get(call.signature)
    }

    /// The cost of one execution of a call. A call has none if one inside it does the same work, so costs add up.
    pub fn cost(&self, call: u32) -> Option<&Cost> {
        let cost = self.costs[self.calls[call as usize].signature as usize].as_ref();
        cost.or_else(|| self.inferred_costs.get(&call)).filter(|_| !self.is_cost_repeated[call as usize])
    }

    /// Says why a call has no [`cost`](Self::cost).
    pub fn why_no_cost(&self, call: u32) -> String {
        let number = self.calls[call as usize].signature;
        let signature = self.signatures.get(number);
        let reason = match self.formula_failures.get(&number) {
            _ if context::is_communication(&signature.name) => "communication",
            _ if self.is_cost_repeated[call as usize] => "counted in an inner operator",
            _ if signature.tensors().count() == 0 && signature.inputs.iter().all(|it| it.list.is_empty()) => {
                "no shapes"
            }
            Some(failure) => return format!("no model: the formula fails, as {failure}"),
            None if signature.lacks_dtypes() => "no dtypes",
            None => "no formula",
        };
        format!("no model: {reason}")
    }

    /// The innermost of `calls` that was recorded at a moment of a thread.
    pub fn at(&self, thread: ThreadId, time: i64) -> Option<u32> {
        self.tree.at(thread, time)
    }

    /// A call and those around it, from the inside out.
    pub fn ancestry(&self, call: u32) -> impl Iterator<Item = &OperatorCall> {
        std::iter::successors(self.calls.get(call as usize), |call| self.calls.get(call.parent? as usize))
    }

    fn link(&self, lane: usize, op: usize) -> Option<Link> {
        *self.links.get(lane)?.get(op)?
    }

    fn of_whole_trace(view: &View, lanes: &GpuLanes, ranges: &NvtxRanges) -> Result<Self> {
        let mut signatures = Signatures::default();
        let mut recorded = recorded::load(view, ranges, &mut signatures)?;
        recorded.sort_by_key(|call| (call.thread, call.start, Reverse(call.end), call.id));
        let (tree, parents) = CallTree::new(recorded.iter().map(|call| (call.thread, call.start, call.end)));
        let ResolvedCalls { calls, lacks_forward } =
            context::resolve(&recorded, &parents, &signatures, ranges, &mut CodeLines::load(view)?);
        let links = direct_links(view, lanes, &recorded, &tree)?;
        drop(recorded);

        let mut this = Self { calls, signatures, tree, links, ..Self::default() };
        this.complete_dtypes(lanes);
        this.inferred_costs = parameter_lists::infer_costs(&this.calls, &this.signatures, lanes, &this.links);
        this.inherit(view, lanes, &lacks_forward)?;
        this.drop_unused_calls();
        this.costs = this.signatures.all.iter().map(|signature| gpuscope_roofline::cost(signature)).collect();
        this.mark_repeated_costs();
        Ok(this)
    }

    /// Takes the types that the trace lacks from the names of the kernels. `emit_nvtx` records none, and PyTorch's
    /// profiler none for lists of tensors.
    fn complete_dtypes(&mut self, lanes: &GpuLanes) {
        let mut completed = FxHashMap::default();
        for (op, link) in lanes.lanes.iter().flat_map(|lane| &lane.ops).zip(self.links.iter().flatten()) {
            let Some(link) = link else { continue };
            let number = &mut self.calls[link.call as usize].signature;
            *number = *completed.entry((*number, op.kind)).or_insert_with(|| {
                let signature = Some(self.signatures.get(*number)).filter(|signature| signature.lacks_dtypes());
                let typed = signature.and_then(|it| Some(it.with_dtype(Dtype::in_kernel_name(&lanes.kind(&op).name)?)));
                typed.map_or(*number, |typed| self.signatures.number(typed))
            });
        }
    }

    fn inherit(&mut self, view: &View, lanes: &GpuLanes, lacks_forward: &[bool]) -> Result<()> {
        let rows = view.trace().rows::<description::Row>()?;
        let mut descriptions =
            Vec::from_iter(rows.iter().map(|row| (row.process, row.start, row.start.saturating_add(row.duration))));
        descriptions.sort_unstable();
        let mut shapeless = FxHashMap::default();
        for (at, lane) in lanes.lanes.iter().enumerate() {
            if descriptions.iter().all(|(process, ..)| *process != lane.process) {
                continue;
            }
            let launches = self.launches(lanes, at, &descriptions, lacks_forward);
            for (op, inherited) in inheritance::inherit(&launches).into_iter().enumerate() {
                let Some(inherited) = inherited.filter(|_| self.links[at][op].is_none()) else { continue };
                let Some(link) = self.links[at][inherited.from as usize] else { continue };
                let call =
                    if inherited.has_shapes { link.call } else { self.without_shapes(link.call, &mut shapeless) };
                self.links[at][op] = Some(Link { call, is_inherited: true, ..link });
            }
        }
        Ok(())
    }

    /// The launches of a lane, in the form that inheritance compares.
    fn launches(
        &self,
        lanes: &GpuLanes,
        lane: usize,
        descriptions: &[(ProcessId, i64, i64)],
        lacks_forward: &[bool],
    ) -> Vec<Launch> {
        let (mut names, mut configurations) = (Numbering::default(), Numbering::default());
        let kinds = Vec::from_iter(
            lanes
                .kinds
                .iter()
                .map(|kind| (names.number(&*kind.name), configurations.number((&*kind.name, kind.detail.class)))),
        );
        let (mut labels, mut shapes) = (Numbering::default(), FxHashMap::default());
        let GpuLane { process, ops, .. } = &lanes.lanes[lane];
        let launches = ops.iter().zip(&self.links[lane]).map(|(op, link)| {
            let (name, configuration) = kinds[op.kind as usize];
            let begun = descriptions.partition_point(|(owner, start, _)| (*owner, *start) <= (*process, op.called));
            let is_open = |at: &usize| descriptions[*at].0 == *process && op.called <= descriptions[*at].2;
            let description = begun.checked_sub(1).filter(is_open).map(|at| at as u32);
            let operator = link.filter(|_| description.is_some()).map(|link| {
                let call = &self.calls[link.call as usize];
                let Signature { name: operator, inputs } = self.signature(call);
                // Values such as the learning rate change from step to step, and are no shapes.
                let tensors = Vec::from_iter(inputs.iter().map(|input| (&input.shape, &input.list, input.dtype)));
                let next = shapes.len() as u32;
                KnownOperator {
                    label: labels.number((name, operator, &call.module, &call.source, &call.library_source, call.pass)),
                    shapes: *shapes.entry(tensors).or_insert(next),
                    lacks_forward: lacks_forward[link.call as usize],
                }
            });
            Launch { thread: op.thread, name, configuration, description, operator }
        });
        launches.collect()
    }

    /// A copy of a call, of those around it and of their forward calls, all with unknown inputs.
    fn without_shapes(&mut self, call: u32, copies: &mut FxHashMap<u32, u32>) -> u32 {
        let mut pending = vec![call];
        let first_copy = self.calls.len();
        while let Some(next) = pending.pop() {
            let missing = std::iter::successors(Some(next), |call| self.calls[*call as usize].parent);
            let missing = Vec::from_iter(missing.take_while(|call| !copies.contains_key(call)));
            for original in missing.into_iter().rev() {
                let mut copy = self.calls[original as usize].clone();
                copy.signature = self.signatures.without_inputs(copy.signature);
                copy.parent = copy.parent.map(|parent| copies[&parent]);
                pending.extend(copy.forward);
                copies.insert(original, self.calls.len() as u32);
                self.calls.push(copy);
            }
        }
        self.calls[first_copy..].iter_mut().for_each(|copy| copy.forward = copy.forward.map(|call| copies[&call]));
        copies[&call]
    }

    fn drop_unused_calls(&mut self) {
        let mut is_used = vec![false; self.calls.len()];
        let mut pending = Vec::new();
        for link in self.links.iter().flatten().flatten() {
            pending.push(link.call);
            while let Some(at) = pending.pop() {
                if !std::mem::replace(&mut is_used[at as usize], true) {
                    pending.extend([self.calls[at as usize].parent, self.calls[at as usize].forward].iter().flatten());
                }
            }
        }
        // A call that is dropped gives way to the nearest one around it that stays.
        let mut numbers: Vec<Option<u32>> = Vec::with_capacity(self.calls.len());
        let mut kept = Vec::new();
        for (call, is_used) in std::mem::take(&mut self.calls).into_iter().zip(is_used) {
            numbers.push(if is_used {
                Some(kept.len() as u32)
            } else {
                call.parent.and_then(|at| numbers[at as usize])
            });
            kept.extend(is_used.then_some(call));
        }
        let renumber = |call: u32| numbers[call as usize];
        for call in &mut kept {
            (call.parent, call.forward) = (call.parent.and_then(renumber), call.forward.and_then(renumber));
        }
        self.calls = kept;
        self.links.iter_mut().flatten().flatten().for_each(|link| link.call = renumber(link.call).unwrap_or_default());
        self.inferred_costs =
            self.inferred_costs.drain().filter_map(|(at, cost)| Some((renumber(at)?, cost))).collect();
        self.tree.renumber(renumber);
    }

    /// Marks the calls such as `aten::linear`, whose FLOPs a call inside them has too.
    fn mark_repeated_costs(&mut self) {
        self.is_cost_repeated = vec![false; self.calls.len()];
        let mut holds_products = vec![false; self.calls.len()];
        for (at, call) in self.calls.iter().enumerate().rev() {
            let has_products = self.costs[call.signature as usize].is_some_and(|cost| cost.suits_tensor_cores());
            self.is_cost_repeated[at] = has_products && holds_products[at];
            if let Some(parent) = call.parent {
                holds_products[parent as usize] |= has_products || holds_products[at];
            }
        }
    }
}
