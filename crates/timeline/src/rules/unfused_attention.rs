//! The timeline rule `unfused-attention`.

use std::collections::BTreeSet;

use gpuscope_roofline::{Dtype, OperatorClass};
use gpuscope_stats::operators::Pass;
use gpuscope_stats::readable::{size, time};

use super::rule::{Proposal, Rule, kernel_evidence};
use super::site::{Site, counted, worst};
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "unfused-attention",
    title: "Attention is computed step by step, and its scores go through memory",
    help: &[
        "The rule finds a batched product, a softmax over its result and a second product, with all else that touches the \
         scores, also in the backward pass. It needs the operators' shapes.",
        "Model: one fused kernel does the FLOPs of the products at 55% of the rate that tuned products attain. A causal \
         mask would save more.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: None,
};

/// The operator that PyTorch falls back to when no fused kernel takes the arguments.
pub const MATH_BACKEND: &str = "_scaled_dot_product_attention_math";
/// At most this many operators lie between the two products.
const MAX_OPERATORS_BETWEEN: usize = 24;
const SHARE_OF_PRODUCT_RATE: f64 = 0.55;
/// A fused backward pass computes the scores again, so it has five products for four.
const BACKWARD_FLOPS: f64 = 1.25;
/// The time that each product adds even to a small fused kernel.
const FIXED_COST_NS: f64 = 4_000.0;

/// The sizes of the scores of one attention: `batch` matrices of `queries` by `keys`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scores {
    batch: i64,
    queries: i64,
    keys: i64,
}

/// All attention in a phase that is computed step by step.
#[derive(Default)]
pub struct UnfusedAttention {
    /// The index of the run of each attention's first product.
    pub first_products: Vec<usize>,
    /// The indices of all runs that a fused kernel would replace.
    pub runs: BTreeSet<usize>,
}

fn product(run: &OperatorRun) -> Option<[i64; 4]> {
    let OperatorClass::MatrixProduct { batch, m, n, k } = run.cost?.class else { return None };
    Some([batch, m, n, k]).filter(|_| batch > 1)
}

impl Scores {
    /// Whether a run reads or writes scores of these sizes.
    fn is_touched_by(&self, run: &OperatorRun) -> bool {
        let Self { batch, queries, keys } = *self;
        if let Some([own_batch, m, n, k]) = product(run) {
            let has = |pair: [i64; 2]| pair == [queries, keys] || pair == [keys, queries];
            return own_batch == batch && (has([m, n]) || has([m, k]) || has([k, n]));
        }
        let mut tensors = run.signature.into_iter().flat_map(|signature| signature.tensors());
        let is_product = run.cost.is_some_and(|cost| cost.suits_tensor_cores());
        let elements = batch as f64 * queries as f64 * keys as f64;
        !is_product && tensors.any(|input| input.shape.ends_with(&[queries, keys]) && input.elements() == elements)
    }
}

pub fn find_attention(model: &PhaseModel) -> UnfusedAttention {
    let runs = &model.runs;
    let mut found = UnfusedAttention::default();
    let mut all_scores = BTreeSet::new();
    for (first, [batch, queries, keys, _]) in runs.iter().enumerate().filter_map(|(at, run)| Some((at, product(run)?)))
    {
        let later = runs[first + 1..].iter().take(MAX_OPERATORS_BETWEEN);
        let Some((between, second)) = later.enumerate().find_map(|(at, run)| Some((at, product(run)?))) else {
            continue;
        };
        let is_softmax = |run: &OperatorRun| {
            [run.operator(), run.kind.name].iter().any(|name| name.contains("softmax") && !name.contains("backward"))
        };
        let has_softmax = runs[first + 1..=first + between].iter().any(is_softmax);
        if has_softmax && [second[0], second[1], second[3]] == [batch, queries, keys] {
            found.first_products.push(first);
            found.runs.extend(first..=first + between + 1);
            all_scores.insert(Scores { batch, queries, keys });
        }
    }
    if found.first_products.is_empty() {
        return found;
    }
    let is_backward = |run: &OperatorRun| run.call.is_some_and(|call| call.pass == Pass::Backward);
    let backward = (0..runs.len()).filter(|at| is_backward(&runs[*at]));
    found.runs.extend(backward.filter(|at| all_scores.iter().any(|scores| scores.is_touched_by(&runs[*at]))));
    // aten::matmul first copies its inputs into batches, which a fused kernel has no need of.
    for first in &found.first_products {
        let is_copy = |at: &usize| runs[*at].operator() == "copy_" && model.is_under(runs[*at].call_index, &["matmul"]);
        found.runs.extend((0..*first).rev().take_while(is_copy));
    }
    found
}

/// Makes the edit that replaces the runs of unfused attention with fused kernels.
pub fn fuse(model: &PhaseModel, attention: &UnfusedAttention) -> Edit {
    let mut edit = Edit::default();
    for run in attention.runs.iter().map(|at| &model.runs[*at]) {
        let Some(cost) = run.cost.filter(|_| product(run).is_some()) else {
            model.remove_run(&mut edit, run);
            continue;
        };
        let is_backward = run.call.is_some_and(|call| call.pass == Pass::Backward);
        let flops = cost.flops * if is_backward { BACKWARD_FLOPS } else { 1.0 };
        // The only fused kernel for 32-bit floats is about as fast as the FP32 pipes.
        let rate = run
            .device
            .map(|device| SHARE_OF_PRODUCT_RATE * device.attainable_flops(cost.dtype, cost.dtype != Dtype::F32));
        let fused = rate.map_or(run.time, |rate| 1e9 * flops / rate + FIXED_COST_NS);
        model.shorten_run(&mut edit, run, fused);
    }
    edit
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let attention = find_attention(model);
    let products = Vec::from_iter(attention.first_products.iter().map(|at| &model.runs[*at]));
    // A program that calls scaled_dot_product_attention already needs another backend, and not this advice.
    let (example, _) = worst(products.iter().map(|run| (*run, run.weighted_time())))
        .filter(|(run, _)| !model.is_under(run.call_index, &[MATH_BACKEND]))?;
    let [batch, queries, keys, _] = product(example)?;
    let bytes =
        [batch, queries, keys].map(|size| size as f64).iter().product::<f64>() * f64::from(example.cost?.dtype.size());
    let amount = amount_of(attention.runs.iter().map(|at| &model.runs[*at]));
    let site = Site::of(example);
    let module = site.module.as_ref().map(|module| format!(", such as {module}")).unwrap_or_default();
    let is_transformers =
        site.library_source.iter().chain(&site.source).any(|source| source.line.path.contains("transformers/"));
    let fix = if is_transformers {
        "Load the model with attn_implementation=\"sdpa\"."
    } else {
        "Replace the products, the mask and the softmax with F.scaled_dot_product_attention(q, k, v), with is_causal=True for \
         a causal mask."
    };
    Some(Proposal {
        edit: fuse(model, &attention),
        narrower_than: &["cuda-graphs"],
        message: format!(
            "Attention is computed step by step in {}{module}. Its {batch} x {queries} x {keys} scores of {} go through memory \
             again and again, in {} that take {}.",
            counted(amount_of(products).count, "place", "places"),
            size(bytes),
            counted(amount.count, "operator", "operators"),
            time(amount.time)
        ),
        site,
        fix: fix.to_owned(),
        evidence: [kernel_evidence(amount), vec![("score_bytes", bytes)]].concat(),
        ..Proposal::default()
    })
}
