//! The timeline rule `small-grid`.

use gpuscope_cubin::KernelOwner;
use gpuscope_stats::readable::{count, time};

use super::rule::{KernelLaunches, Proposal, Rule, kernel_evidence};
use super::site::{Site, describe, worst};
use crate::context::AnalysisContext;
use crate::ops::{GpuState, OpKind, SHORT_KERNEL_NS};
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "small-grid",
    title: "Kernels have too few blocks to use most SMs",
    help: &[
        "A block runs on one SM. The rule counts kernels with blocks for under half of the SMs, unless other kernels run \
         beside them for most of their time.",
        "Model: the same work spreads over all SMs, down to a duration of 20 µs or to the operator's roofline.",
    ],
    related_report: Some("cuda_gpu_kern_gb_sum"),
    propose,
    check_kernel: Some(check_kernel),
};

/// With other kernels beside it for this share of its time, a kernel leaves no SMs empty.
const MAX_CONCURRENT_SHARE: f64 = 0.5;

fn fix(kind: &OpKind) -> String {
    let fix = match kind.owner {
        KernelOwner::Triton | KernelOwner::Unknown => {
            "Split the work over more blocks, in Triton with smaller tiles, or use a larger batch."
        }
        KernelOwner::UserCuda => {
            "Split the work over more blocks, use a larger batch, or run such kernels side by side on several streams."
        }
        _ => "The library chooses the grid from the shapes, so give it more work in each call, with a larger batch.",
    };
    fix.to_owned()
}

/// Returns the share of its time that a kernel of this duration would keep on all SMs.
fn kept_share(kind: &OpKind, duration: f64, context: &AnalysisContext) -> Option<f64> {
    let used = kind.blocks()? / context.gpu(kind.device)?.sm_count.filter(|sms| *sms > 0)? as f64;
    let kept = used.max(SHORT_KERNEL_NS as f64 / duration);
    // Of a library's kernels, only those of products get more blocks from anything that a caller can change.
    let can_grow = !kind.owner.is_library() || ["GEMM", "attention", "convolution"].contains(&kind.family.name);
    (used < 0.5 && kept < 1.0 && can_grow && kind.state() == GpuState::Compute).then_some(kept)
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let small = Vec::from_iter(model.schedule.ops.iter().enumerate().filter_map(|(at, op)| {
        let kept = kept_share(model.kind(at), op.duration, model.context)?;
        let (traced, run) = (model.traced(at), model.run_of(at));
        let concurrent = model.context.lanes[op.lane].states.concurrent_time(traced.start, traced.end) as f64;
        let at_roof =
            run.cost.zip(run.device).map_or(0.0, |(cost, device)| device.attainable_time(cost, false) / run.time);
        (concurrent < MAX_CONCURRENT_SHARE * traced.duration() as f64 && at_roof < 1.0)
            .then_some((at, kept.max(at_roof) * op.duration))
    }));
    let saved =
        |(op, spread): &(usize, f64)| model.schedule.ops[*op].weight * (model.schedule.ops[*op].duration - spread);
    let (example, _) = worst(small.iter().map(|own| (model.run_of(own.0), saved(own))))?;
    let kind = model.kind(small.iter().find(|(op, _)| example.ops.contains(op))?.0);
    let mut edit = Edit::default();
    small.iter().for_each(|(op, spread)| edit.shorten_op(*op, *spread));
    let amount = model.amount(small.iter().map(|(op, _)| *op));
    let message = format!(
        "Kernels that leave most SMs empty take {}, most of all {}, whose grid is {}.",
        time(amount.time),
        describe(example),
        count(kind.blocks()?)
    );
    Some(Proposal {
        edit,
        site: Site::of(example),
        message,
        fix: fix(kind),
        evidence: kernel_evidence(amount),
        ..Proposal::default()
    })
}

fn check_kernel(launches: &KernelLaunches) -> Option<(f64, Proposal)> {
    let KernelLaunches { kind, amount, concurrent_share, context } = *launches;
    let kept =
        kept_share(kind, amount.time / amount.count, context).filter(|_| concurrent_share < MAX_CONCURRENT_SHARE)?;
    let blocks = kind.blocks()?;
    let message = format!("Its grid of {} leaves most SMs empty.", count(blocks));
    Some((1.0 - kept, Proposal { message, fix: fix(kind), evidence: vec![("blocks", blocks)], ..Proposal::default() }))
}
