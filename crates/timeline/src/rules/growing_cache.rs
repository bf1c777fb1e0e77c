//! The timeline rule `growing-cache`.

use std::collections::BTreeSet;

use gpuscope_roofline::Signature;
use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule, kernel_evidence};
use super::site::{Site, counted, describe, worst};
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "growing-cache",
    title: "A cache is copied whole in each step, to append to it",
    help: &[
        "torch.cat makes a new tensor, so a KV cache that grows by one token is read and written whole. The rule finds \
         lines that append a little to a long tensor whose length changes between calls, and concatenations whose grid \
         grows from the first steady step to the last.",
        "Model: each of them becomes a copy of 2 µs into a cache of a fixed size.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: None,
};

const APPEND_NS: f64 = 2_000.0;
/// The tensor that is appended to is at least this many times as large as what is appended.
const MIN_SIZE_RATIO: f64 = 8.0;

/// Returns the elements of the tensor that a concatenation appends a little to.
fn appended_to(signature: &Signature) -> Option<i64> {
    let [cache, new] = &signature.inputs.first().filter(|_| signature.short_name() == "cat")?.list[..] else {
        return None;
    };
    let [cache, new] = [cache, new].map(|shape| shape.iter().map(|size| *size as f64).product::<f64>());
    (cache >= MIN_SIZE_RATIO * new).then_some(cache as i64)
}

/// Returns the runs that append to a cache.
pub fn appends<'r, 'm>(model: &'r PhaseModel<'m>) -> Vec<&'r OperatorRun<'m>> {
    let concatenations = Vec::from_iter(model.runs.iter().filter(|run| run.kind.name.contains("CatArrayBatchedCopy")));
    if concatenations.is_empty() || !model.is_step() {
        return Vec::new();
    }
    let operators = &model.program.operators;
    let sizes = operators.calls.iter().filter_map(|call| {
        Some(((&call.module, &call.source, &call.library_source), appended_to(operators.signature(call))?))
    });
    let sizes = Vec::from_iter(BTreeSet::from_iter(sizes));
    let growing =
        BTreeSet::from_iter(sizes.chunk_by(|a, b| a.0 == b.0).filter(|own| own.len() > 1).map(|own| own[0].0));
    let is_growing = |run: &&OperatorRun| match run.call {
        Some(call) if growing.contains(&(&call.module, &call.source, &call.library_source)) => true,
        _ => has_growing_grid(model, run),
    };
    concatenations.into_iter().filter(is_growing).collect()
}

/// Whether the kernel at the run's position in the step has more blocks in each of the first, middle and last step.
fn has_growing_grid(model: &PhaseModel, run: &OperatorRun) -> bool {
    let kinds = Vec::from_iter(model.in_each_step(run.main_op).into_iter().map(|op| model.context.kind(&op)));
    let blocks = |at: usize| kinds[at].blocks().filter(|_| kinds[at].name == run.kind.name);
    let [first, middle, last] = [0, kinds.len() / 2, kinds.len() - 1].map(blocks);
    first.is_some() && first < middle && middle < last
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let runs = appends(model);
    let (example, _) = worst(runs.iter().map(|run| (*run, run.weighted_time())))?;
    let mut edit = Edit::default();
    runs.iter().for_each(|run| model.shorten_run(&mut edit, run, APPEND_NS));
    let amount = amount_of(runs);
    Some(Proposal {
        edit,
        site: Site::of(example),
        message: format!(
            "{} copy a whole cache to append to it, such as {}. They take {}, and longer with each step.",
            counted(amount.count, "concatenation", "concatenations"),
            describe(example),
            time(amount.time)
        ),
        fix: "Allocate the cache once at its full length, and write into it. In transformers, use a StaticCache or \
              cache_implementation=\"static\"."
            .to_owned(),
        evidence: kernel_evidence(amount),
        ..Proposal::default()
    })
}
