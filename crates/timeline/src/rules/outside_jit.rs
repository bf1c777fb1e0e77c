//! The timeline rule `outside-jit`.

use std::collections::BTreeMap;

use gpuscope_stats::readable::time;

use super::rule::{Proposal, Rule};
use super::site::{Site, counted, source_of};
use crate::phase_model::PhaseModel;
use crate::simulation::Edit;
use crate::states::MAX_DISPATCH_NS;

pub static RULE: Rule = Rule {
    id: "outside-jit",
    title: "JAX runs operations one by one, outside jit",
    help: &[
        "Outside jax.jit, each operation is an XLA program of its own, which Python dispatches. The rule needs ten or more \
         programs of at most three kernels in a row.",
        "Model: they become one program, with one dispatch, whose fused kernels take 40% of their time.",
    ],
    related_report: Some("nvtx_sum"),
    propose,
    check_kernel: None,
};

const MIN_PROGRAMS: usize = 10;
const MAX_KERNELS_OF_OPERATION: usize = 3;
const KEPT_BY_FUSION: f64 = 0.4;
/// The finding names this many of the most common operations.
const NAMED_OPERATIONS: usize = 3;

pub fn propose(model: &PhaseModel) -> Option<Proposal> {
    let (schedule, programs) = (&model.schedule, &model.program.xla_programs);
    let launched =
        Vec::from_iter((0..schedule.ops.len()).filter_map(|op| Some((op, programs.around(&model.traced(op))?))));
    let executions = Vec::from_iter(launched.chunk_by(|a, b| a.1.start == b.1.start));
    let is_small = |ops: &[_]| ops.len() <= MAX_KERNELS_OF_OPERATION;
    let segment = |op: usize| schedule.segments.partition_point(|segment| segment.ops.end <= op);
    let stretches = executions.chunk_by(|a, b| is_small(a) && is_small(b) && segment(a[0].0) == segment(b[0].0));

    let mut edit = Edit::default();
    let mut operations = BTreeMap::<&str, f64>::new();
    let (mut host, mut gaps) = (0.0, Vec::new());
    for stretch in stretches.filter(|stretch| stretch.len() >= MIN_PROGRAMS) {
        stretch.iter().for_each(|ops| *operations.entry(ops[0].1.name).or_default() += schedule.ops[ops[0].0].weight);
        let (first, last) = (stretch[0][0].0, stretch[stretch.len() - 1].last()?.0);
        (first..=last).for_each(|op| edit.shorten_op(op, KEPT_BY_FUSION * schedule.ops[op].duration));
        (first + 1..=last).for_each(|op| edit.shorten_gpu_gap(op, 0.0));
        for at in schedule.ops[first].call + 1..=schedule.ops[last].call {
            let call = &schedule.calls[at];
            edit.shorten_host_gap(at, 0.0);
            edit.remove_wait(at);
            host += call.weight * (call.gap + call.cost);
        }
        // Within a step, the work before the first operation is that of the same Python function.
        if first > schedule.segments[segment(first)].ops.start {
            edit.shorten_host_gap(schedule.ops[first].call, MAX_DISPATCH_NS as f64);
        }
        let in_steps = model.in_each_step(first).into_iter().zip(model.in_each_step(last));
        gaps.extend(in_steps.map(|(first, last)| (first.called, last.called.max(first.called))));
    }
    let process = model.kind(launched.first()?.0).process;
    let count = Some(operations.values().sum::<f64>()).filter(|count| *count > 0.0)?;
    let mut common = Vec::from_iter(operations);
    common.sort_by(|a, b| b.1.total_cmp(&a.1));
    let names = Vec::from_iter(common.iter().take(NAMED_OPERATIONS).map(|(name, _)| name.trim_start_matches("jit_")));
    let thread = model.traced(launched[0].0).thread;
    let on_host = &model.program.host;
    let source = on_host
        .in_samples(process, &gaps)
        .and_then(|work| work.source)
        .or_else(|| on_host.in_gap(thread, gaps[0]).source);
    Some(Proposal {
        edit,
        site: Site { source: source.as_ref().map(source_of), ..Site::default() },
        message: format!(
            "JAX runs {} one by one, most of all {}. Dispatching them takes the host {}.",
            counted(count, "operation", "operations"),
            names.join(", "),
            time(host)
        ),
        fix: "Put that code under jax.jit, best in one function with the rest of the step. An optimizer's update is often \
              left outside."
            .to_owned(),
        evidence: vec![("programs", count), ("host_ns", host.round())],
        ..Proposal::default()
    })
}
