//! The timeline rule `fusion`.

use gpuscope_cubin::KernelOwner;
use gpuscope_roofline::OperatorClass;
use gpuscope_stats::readable::{percent, size, time};

use super::rule::{Proposal, Rule, kernel_evidence};
use super::site::{Site, counted, describe, worst};
use super::unfused_attention::find_attention;
use super::unfused_optimizer::unfused_updates;
use crate::families::FamilyRole;
use crate::ops::GpuState;
use crate::phase_model::{OperatorRun, PhaseModel, amount_of};
use crate::program::Framework;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "fusion",
    title: "Chains of elementwise kernels pass their data through memory",
    help: &[
        "Each elementwise, norm, copy or reduction kernel reads its input from memory and writes its output back. The rule \
         finds chains of them with three or more elementwise kernels, of any size. It leaves out compiled code, attention \
         and the optimizer.",
        "Model: a chain becomes one kernel, which moves the bytes of its largest operator and a tenth of the rest. Without \
         shapes, the durations stand for the bytes.",
    ],
    related_report: Some("op_sum"),
    propose,
    check_kernel: None,
};

const MIN_ELEMENTWISE: usize = 3;
/// An elementwise kernel that is shorter than this share of the chain's longest works on another tensor, such as a counter.
const MIN_SHARE_OF_LONGEST: f64 = 0.03;
/// A chain has more inputs and outputs than its largest operator. They are taken to be this share of the other bytes.
const OTHER_BYTES_KEPT: f64 = 0.1;
/// A compiler cuts a longer chain into several kernels.
const MAX_CHAIN: usize = 48;

fn is_fusible(run: &OperatorRun) -> bool {
    use OperatorClass::{Copy, Elementwise, Norm, Reduction, Softmax};
    let by_class = run.cost.map(|cost| matches!(cost.class, Elementwise | Copy | Norm | Reduction | Softmax));
    let is_compiled =
        matches!(run.kind.owner, KernelOwner::Inductor | KernelOwner::Xla) || run.kind.name.contains("fusion");
    let by_name = run.kind.family.role == Some(FamilyRole::Fusible);
    !is_compiled && run.kind.is_on_device() && by_class.unwrap_or(by_name)
}

fn is_elementwise(run: &OperatorRun) -> bool {
    let by_class = run.cost.map(|cost| cost.class == OperatorClass::Elementwise);
    let is_fill = run.kind.name.contains("Fill") || run.kind.state() != GpuState::Compute;
    !is_fill && by_class.unwrap_or(run.kind.family.name == "elementwise")
}

fn is_worth_fusing(chain: &[OperatorRun]) -> bool {
    let longest = chain.iter().map(|run| run.time).fold(0.0, f64::max);
    let counts = |run: &&OperatorRun| is_elementwise(run) && run.time >= MIN_SHARE_OF_LONGEST * longest;
    chain.iter().filter(counts).count() >= MIN_ELEMENTWISE
}

/// Returns the bytes that a chain moves, and the share of them that one kernel would move.
fn bytes_and_kept_share(chain: &[OperatorRun]) -> (Option<f64>, f64) {
    let bytes: Option<Vec<f64>> = chain.iter().map(|run| Some(run.cost?.bytes)).collect();
    let sizes = bytes.clone().unwrap_or_else(|| chain.iter().map(|run| run.time).collect());
    let (all, largest) = (sizes.iter().sum::<f64>().max(1.0), sizes.iter().copied().fold(0.0, f64::max));
    (bytes.map(|_| all), (largest + OTHER_BYTES_KEPT * (all - largest)) / all)
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    // XLA fuses all that is inside one jit, and the rule outside-jit finds what is not.
    if model.program.framework == Framework::Jax {
        return None;
    }
    let (attention, updates) = (find_attention(model).runs, unfused_updates(model));
    let is_link = |at: usize| is_fusible(&model.runs[at]) && !attention.contains(&at) && !updates.contains(&at);
    let follows = |a: &usize, b: &usize| {
        let (first, second) = (&model.runs[*a], &model.runs[*b]);
        let is_awaited = model.schedule.waits_after(first.ops.end - 1).next().is_some();
        let pass = |run: &OperatorRun| run.call.map(|call| call.pass);
        a + 1 == *b && first.kind.stream == second.kind.stream && pass(first) == pass(second) && !is_awaited
    };
    let links = Vec::from_iter((0..model.runs.len()).filter(|at| is_link(*at)));
    let chains = links.chunk_by(follows).flat_map(|chain| chain.chunks(MAX_CHAIN));
    let chains = chains.map(|chain| &model.runs[chain[0]..=chain[chain.len() - 1]]);
    let chains = Vec::from_iter(chains.filter(|chain| is_worth_fusing(chain)));

    let mut edit = Edit::default();
    let mut saved_bytes = 0.0;
    for chain in &chains {
        let (bytes, kept) = bytes_and_kept_share(chain);
        saved_bytes += bytes.map_or(0.0, |bytes| chain[0].weight * bytes * (1.0 - kept));
        let longest = chain.iter().map(|run| run.time).fold(0.0, f64::max);
        let all: f64 = chain.iter().map(|run| run.time).sum();
        // A norm or a softmax needs a pass of its own over the data.
        let has_own_pass = |run: &&OperatorRun| run.kind.family.name == "norm";
        let fused = (kept * all).max(longest).max(chain.iter().filter(has_own_pass).map(|run| run.time).sum());
        chain.iter().for_each(|run| model.shorten_run(&mut edit, run, run.time * fused / all.max(1.0)));
        // Calling a compiled function costs the host about as much as two launches.
        chain.iter().skip(2).flat_map(|run| run.ops.clone()).for_each(|op| edit.remove_launch(&model.schedule, op));
    }
    let runs = || chains.iter().copied().flatten();
    let (example, share) = worst(runs().filter(|run| is_elementwise(run)).map(|run| (run, run.weighted_time())))?;
    let chain = chains.iter().find(|chain| chain.iter().any(|run| run.main_op == example.main_op))?;
    let amount = amount_of(runs());
    let mut message = format!(
        "{} of elementwise, norm and copy kernels pass their data through memory, in {} that take {}.",
        counted(chains.iter().map(|chain| chain[0].weight).sum(), "chain", "chains"),
        counted(amount.count, "operator", "operators"),
        time(amount.time)
    );
    if saved_bytes > 0.0 {
        message += &format!(" Fused, they would move {} less.", size(saved_bytes));
    }
    message += &match example.call.and_then(|call| call.source.as_ref()) {
        Some(_) => format!(" This code has {} of the elementwise time, such as {}.", percent(share), describe(example)),
        None => format!(" One of them has {}.", describe(example)),
    };
    let evidence = [kernel_evidence(amount), vec![("saved_bytes", saved_bytes.round())]].concat();
    Some(Proposal { edit, site: Site::of(example), message, fix: fix(model, chain), evidence, ..Proposal::default() })
}

fn fix(model: &PhaseModel, chain: &[OperatorRun]) -> String {
    if model.program.framework != Framework::PyTorch {
        return "Write one kernel for each chain, in CUDA or Triton, or let a compiler fuse them.".to_owned();
    }
    let has =
        |names: &[&str]| names.iter().all(|name| chain.iter().any(|run| run.operator().trim_end_matches('_') == *name));
    let built_in = [
        (&["tanh", "mul", "add"][..], "GELU, write F.gelu(x, approximate=\"tanh\")"),
        (&["erf", "mul"], "GELU, write F.gelu(x)"),
        (&["rsqrt", "mean"], "an RMS norm, use nn.RMSNorm"),
        (&["sigmoid", "mul"], "SiLU, write F.silu(x)"),
    ];
    let is_partly_compiled = model.runs.iter().any(|run| run.kind.owner == KernelOwner::Inductor);
    let compile = if is_partly_compiled {
        "This code runs outside the compiled region: move it inside, or remove the graph break before it"
    } else {
        "Put the function under torch.compile"
    };
    match built_in.into_iter().find(|(operators, _)| has(operators)) {
        Some((_, advice)) => format!("{compile}. Or, if the chain is {advice}."),
        None => format!("{compile}."),
    }
}
