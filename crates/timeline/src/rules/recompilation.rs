//! The timeline rule `recompilation`.

use std::collections::BTreeMap;

use gpuscope_stats::readable::time;
use gpuscope_stats::steps::{SetApart, SetApartKind};

use super::rule::{Proposal, Rule};
use super::site::{Site, counted, source_of};
use crate::lane::Lane;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "recompilation",
    title: "Code is compiled again and again while the loop runs",
    help: &[
        "torch.compile, jax.jit and Triton compile again for new shapes or constants. The rule needs two compilations after \
         the first steady step. In a run without one, it needs three that lead to the same kernels as an earlier one.",
        "Model: those compilations disappear. For a steady step, their time is spread over the steps among them.",
    ],
    related_report: Some("step_sum"),
    propose,
    check_kernel: None,
};

const MIN_IN_LOOP: usize = 2;
const MIN_WITHOUT_LOOP: usize = 3;

fn compilations<'m>(model: &PhaseModel<'m>, lane: &Lane, span: (i64, i64)) -> Vec<&'m SetApart> {
    let all = model.program.set_apart(lane.index, span).iter();
    let mut compilations = Vec::from_iter(all.filter(|stretch| stretch.kind == SetApartKind::Compilation));
    compilations.retain(|stretch| stretch.start >= span.0);
    compilations
}

/// Returns the compilations between a lane's first and last steady step, and the number of steps there. Compilations in
/// one step count as one.
fn in_loop<'m>(model: &PhaseModel<'m>, lane: &Lane) -> Option<(Vec<&'m SetApart>, usize, usize)> {
    let steps = Vec::from_iter(model.program.loops.main()?.steps.iter().filter(|step| step.lane == lane.index));
    let steps = &steps[steps.iter().position(|step| step.is_steady)?..];
    let stretches = compilations(model, lane, (steps[0].start, steps[steps.len() - 1].end));
    let step_of = |stretch: &SetApart| steps.partition_point(|step| step.end <= stretch.start);
    let count = stretches.chunk_by(|a, b| step_of(a) == step_of(b)).count();
    (count >= MIN_IN_LOOP).then_some((stretches, count, steps.len()))
}

/// Returns the compilations that lead to the same kernels as an earlier one, and how many do so for the most common ones.
fn without_loop<'m>(model: &PhaseModel<'m>, lane: &Lane) -> Option<(Vec<&'m SetApart>, usize)> {
    let all = compilations(model, lane, (i64::MIN, i64::MAX));
    let next_op =
        |at: usize| all.get(at).map_or(lane.ops.len(), |own| lane.ops.partition_point(|op| op.called < own.end));
    let mut by_kernels = BTreeMap::<Vec<&str>, Vec<_>>::new();
    for (at, stretch) in all.iter().enumerate() {
        let ops = lane.ops.range(next_op(at)..next_op(at + 1)).map(|op| model.context.kind(&op));
        let kernels = Vec::from_iter(ops.filter(|kind| kind.state() == GpuState::Compute).map(|kind| kind.name));
        // A compiler runs single kernels of its own, as it folds constants or measures.
        if kernels.iter().any(|name| *name != kernels[0]) {
            by_kernels.entry(kernels).or_default().push(*stretch);
        }
    }
    let count = by_kernels.values().map(|own| own.len() - 1).max().filter(|count| *count >= MIN_WITHOUT_LOOP)?;
    Some((by_kernels.into_values().flat_map(|own| own.into_iter().skip(1)).collect(), count))
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let lane = &model.context.lanes[model.totals.windows.first()?.0];
    let length =
        |stretches: &[&SetApart]| stretches.iter().map(|own| own.end.saturating_sub(own.start) as f64).sum::<f64>();
    let (mut stretches, count, steps) = match model.program.loops.main() {
        Some(_) => in_loop(model, lane)?,
        None => without_loop(model, lane).map(|(stretches, count)| (stretches, count, 0))?,
    };
    stretches.sort_by_key(|stretch| stretch.start);
    let mut edit = Edit::default();
    for (at, call) in model.schedule.calls.iter().enumerate().filter(|(_, call)| call.lane == lane.index) {
        let next = stretches.get(stretches.partition_point(|stretch| stretch.end <= call.traced_gap.0));
        if call.follows_host_work() && next.is_some_and(|stretch| stretch.start < call.traced_gap.1) {
            edit.shorten_host_gap(at, 0.0);
        }
    }
    let spans = Vec::from_iter(stretches.iter().map(|stretch| (stretch.start, stretch.end)));
    let thread = lane.ops.at(lane.ops.len() - 1).thread;
    let host = &model.program.host;
    let source = host
        .in_samples(lane.process, &spans)
        .and_then(|work| work.source)
        .or_else(|| host.in_gap(thread, spans[0]).source);
    let among = if steps > 0 { format!(" in {}", counted(steps as f64, "step", "steps")) } else { String::new() };
    let fix = match model.program.framework {
        Framework::Jax => {
            "Pad the inputs to a few fixed shapes, make each jax.jit once, and keep changing values out of static_argnums. \
             jax.log_compiles() names the function."
        }
        Framework::PyTorch => {
            "Pad the inputs to a few fixed shapes or pass dynamic=True to torch.compile, and keep changing values out of Python \
             numbers and Triton's constexpr. TORCH_LOGS=recompiles gives the reason."
        }
        Framework::Other => {
            "Keep the shapes and constants that the code is specialized on fixed, or compile ahead of time."
        }
    };
    Some(Proposal {
        edit,
        outside_ns: if model.is_step() { length(&stretches) / steps as f64 } else { 0.0 },
        site: Site { source: source.as_ref().map(source_of), ..Site::default() },
        message: format!(
            "Code is compiled again {}{among}, which takes {} in all.",
            counted(count as f64, "time", "times"),
            time(length(&stretches))
        ),
        fix: fix.to_owned(),
        evidence: vec![("compilations", count as f64), ("compilation_ns", length(&stretches))],
        ..Proposal::default()
    })
}
