//! The timeline rule `cuda-graphs`.

use std::collections::BTreeMap;

use gpuscope_cubin::KernelOwner;
use gpuscope_stats::readable::time;

use super::growing_cache::appends;
use super::outside_jit;
use super::rule::{Proposal, Rule};
use super::site::{Site, counted, source_of};
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::{Edit, HostAction, WaitReason};

pub static RULE: Rule = Rule {
    id: "cuda-graphs",
    title: "The GPU waits for kernels that are launched one by one",
    help: &[
        "The host takes some microseconds for each launch, so the GPU runs out of short kernels. The rule needs ten or more \
         launches outside CUDA graphs. A graph cannot hold a synchronization, so if those divide the step, their finding \
         comes first.",
        "Model: the host's time between those launches disappears, except for gaps of over 1 ms, and each kernel follows \
         the last after 0.3 µs.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

/// The usual gap between two kernels of a graph.
const GRAPH_GAP_NS: f64 = 300.0;
/// A longer gap on the GPU has another cause than the launch.
const MAX_LAUNCH_GAP_NS: f64 = 5_000.0;
/// Longer work on the host, such as loading data, is not taken to be part of what a graph replays.
const MAX_CAPTURED_GAP_NS: f64 = 1_000_000.0;
const MIN_LAUNCHES: f64 = 10.0;
/// Outside a steady step, this many launches in a row are taken for a step that can be captured.
const MIN_CAPTURED_LAUNCHES: usize = 32;
/// If the launches that can be captured as they are have this share, the synchronizations may stay.
const MIN_CAPTURED_SHARE: f64 = 0.8;

/// Returns the ops that are launched one by one, in stretches without a wait for the GPU.
fn stretches(model: &PhaseModel) -> Vec<Vec<usize>> {
    let mut all = Vec::new();
    for segment in &model.schedule.segments {
        let mut own = vec![Vec::new()];
        for call in &model.schedule.calls[segment.calls.clone()] {
            match &call.action {
                HostAction::Launch(ops) => {
                    let is_eager = |op: &usize| !model.traced(*op).is_in_graph && model.traced(*op).called != i64::MIN;
                    own.last_mut().into_iter().for_each(|last| last.extend(ops.clone().filter(is_eager)));
                }
                HostAction::Wait(wait) if matches!(wait.reason, WaitReason::Sync | WaitReason::Copy) => {
                    own.push(Vec::new())
                }
                HostAction::Wait(_) => {}
            }
        }
        if segment.is_cyclic && own.len() > 1 {
            let first = own.remove(0);
            own.last_mut().into_iter().for_each(|last| last.extend(&first));
        }
        all.extend(own);
    }
    all
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    // XLA makes a graph of what is inside one jit, so that is the fix to name.
    if outside_jit::propose(model).is_some() {
        return None;
    }
    let mut stretches = stretches(model);
    let launches = |stretches: &[Vec<usize>]| model.amount(stretches.iter().flatten().copied()).count;
    let all = launches(&stretches);
    let longest = stretches.iter().map(Vec::len).max()?;
    let least = if model.is_step() { longest - longest / 10 } else { MIN_CAPTURED_LAUNCHES.min(longest) };
    let whole =
        Vec::from_iter(stretches.iter().filter(|stretch| stretch.len() >= least.max(MIN_LAUNCHES as usize)).cloned());
    let repeats_in_step = model.is_step() && whole.len() > 2 * model.schedule.segments.len();
    let needs_no_syncs = launches(&whole) < MIN_CAPTURED_SHARE * all || repeats_in_step;
    if !needs_no_syncs {
        stretches = whole;
    }
    let ops = Vec::from_iter(stretches.into_iter().flatten());
    let amount = Some(model.amount(ops.iter().copied())).filter(|amount| amount.count >= MIN_LAUNCHES)?;

    let mut edit = Edit::default();
    let mut host = 0.0;
    for at in ops.iter().copied() {
        let op = &model.schedule.ops[at];
        let call = &model.schedule.calls[op.call];
        edit.shorten_call(op.call, 0.0);
        if call.gap <= MAX_CAPTURED_GAP_NS {
            edit.shorten_host_gap(op.call, 0.0);
            host += op.weight * (call.gap + call.cost);
        }
        if op.gap <= MAX_LAUNCH_GAP_NS {
            edit.shorten_gpu_gap(at, GRAPH_GAP_NS);
        }
    }
    Some(Proposal {
        edit,
        needs: needs_no_syncs.then_some("needless-syncs"),
        site: model_call(model, &ops),
        message: format!(
            "The host makes {} one by one, and takes {} for each. The GPU needs {} for each.",
            counted(amount.count, "launch", "launches"),
            time(host / amount.count),
            time(amount.time / amount.count)
        ),
        fix: fix(model),
        evidence: vec![("launches", amount.count), ("launch_ns", host.round())],
        ..Proposal::default()
    })
}

/// Returns the user's line that calls a library's model, if most of the ops come from there.
fn model_call(model: &PhaseModel, ops: &[usize]) -> Site {
    let mut lines = BTreeMap::<_, usize>::new();
    let calls = ops.iter().filter_map(|op| model.run_of(*op).call).filter(|call| call.library_source.is_some());
    calls.filter_map(|call| call.source.as_ref()).for_each(|line| *lines.entry(line).or_default() += 1);
    let common = lines.into_iter().find(|(_, count)| 2 * count > ops.len());
    Site { source: common.map(|(line, _)| source_of(line)), ..Site::default() }
}

fn fix(model: &PhaseModel) -> String {
    let has_graphs = (0..model.schedule.ops.len()).any(|op| model.traced(op).is_in_graph);
    let is_compiled = model.runs.iter().any(|run| run.kind.owner == KernelOwner::Inductor);
    let capture = match model.program.framework {
        Framework::Jax => "Put more of the step into one jax.jit, so that XLA launches it as a command buffer.",
        _ if has_graphs => "Part of the work runs in CUDA graphs already. Capture these launches too.",
        Framework::PyTorch if is_compiled => {
            "Pass mode=\"reduce-overhead\" to torch.compile, so that it uses CUDA graphs."
        }
        Framework::PyTorch => {
            "Capture the step in a CUDA graph, with torch.compile(mode=\"reduce-overhead\") or torch.cuda.graph."
        }
        Framework::Other => "Capture the launches in a CUDA graph, with cudaStreamBeginCapture.",
    };
    let cache = if appends(model).is_empty() {
        ""
    } else {
        " A graph needs fixed shapes, so give the cache a fixed size first."
    };
    format!("{capture}{cache} Or give each launch more work, with a larger batch.")
}
