//! The timeline rule `host-work`.

use gpuscope_stats::operators::Pass;
use gpuscope_stats::readable::time;
use gpuscope_stats::steps::SetApartKind;

use super::rule::{Proposal, Rule};
use super::site::{Site, source_of};
use crate::host_activity::HostWork;
use crate::ops::GpuState;
use crate::phase_model::PhaseModel;
use crate::simulation::{Edit, HostAction, HostCall};

pub static RULE: Rule = Rule {
    id: "host-work",
    title: "The GPU is idle while the host does other work",
    help: &[
        "A gap of over 250 µs between launches, outside blocking calls, is the program's own work, such as loading data. \
         The finding names the range, operator or function that the trace shows in it. Start-up and compilation are left out.",
        "Model: that work is done ahead of time or in another process, so the gaps disappear.",
    ],
    related_report: None,
    propose,
    check_kernel: None,
};

/// In a step, the finding is about the longest gap and those of at least this share of it.
const MIN_SHARE_OF_LONGEST: f64 = 0.2;
/// PyTorch itself takes up to this long to begin a backward pass or an optimizer's step, and half as long
/// to end that step or to get from one launch of a model to the next.
const MAX_FRAMEWORK_GAP_NS: f64 = 3_000_000.0;
/// Gaps that are a smaller share of the time are not worth naming, even after other fixes.
const MIN_SHARE_OF_PHASE: f64 = 0.005;

/// Whether the work before a call is compilation, or is start-up or the like around a loop.
pub fn is_set_apart(model: &PhaseModel, call: &HostCall) -> bool {
    let (start, end) = call.traced_gap;
    let middle = start.midpoint(end);
    !model.is_step() && overlaps_set_apart(model, call.lane, (middle, middle.saturating_add(1)))
}

/// Without a loop, start-up is the whole run, and so does not count.
fn overlaps_set_apart(model: &PhaseModel, lane: usize, span: (i64, i64)) -> bool {
    let has_loop = model.program.loops.main().is_some();
    model.program.set_apart(lane, span).iter().any(|stretch| has_loop || stretch.kind != SetApartKind::StartUp)
}

/// Whether the work before a call is the framework's own: inside a program of XLA, between the operators of a PyTorch
/// model, or around its backward pass or optimizer.
fn is_frameworks(model: &PhaseModel, call: &HostCall) -> bool {
    let HostAction::Launch(ops) = &call.action else { return false };
    let execution = ops.clone().next().and_then(|op| model.program.xla_programs.around(&model.traced(op)));
    if execution.is_some_and(|execution| execution.start < call.traced_gap.0.midpoint(call.traced_gap.1)) {
        return true;
    }
    let count = Some(model.schedule.ops.len()).filter(|_| !ops.is_empty());
    let operator = |offset: usize| model.run_of((ops.start + count? - offset) % count?).call;
    let (previous, next) = (operator(1), operator(0));
    let is_in_model = [previous, next].iter().all(|call| call.is_some_and(|call| call.module.is_some()));
    let begins_pass = next.is_some_and(|call| call.pass != Pass::Forward);
    let ends_step = previous.is_some_and(|call| call.pass == Pass::Optimizer);
    (begins_pass && call.gap < MAX_FRAMEWORK_GAP_NS)
        || ((is_in_model || ends_step) && call.gap < MAX_FRAMEWORK_GAP_NS / 2.0)
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let is_own_work =
        |call: &HostCall| call.follows_host_work() && !is_set_apart(model, call) && !is_frameworks(model, call);
    let mut gaps = Vec::from_iter(model.schedule.calls.iter().enumerate().filter(|(_, call)| is_own_work(call)));
    let (_, longest) = *gaps.iter().max_by(|a, b| a.1.gap.total_cmp(&b.1.gap))?;
    gaps.retain(|(_, call)| !model.is_step() || call.gap >= MIN_SHARE_OF_LONGEST * longest.gap);
    let total: f64 = gaps.iter().map(|(_, call)| call.weight * call.gap).sum();
    if total < MIN_SHARE_OF_PHASE * model.totals.mean(model.totals.times.total()) {
        return None;
    }
    let mut edit = Edit::default();
    gaps.iter().for_each(|(call, _)| edit.shorten_host_gap(*call, 0.0));

    let work = name_work(model, longest);
    let (start, end) = longest.traced_gap;
    let mut message = format!("The host works for {} without launching anything.", time(total));
    if !model.is_step() {
        message += &format!(" The longest gap is {}, at {:.6} s.", time(longest.gap), start as f64 / 1e9);
    }
    Some(Proposal {
        edit,
        site: Site { source: work.source.as_ref().map(source_of), ..Site::default() },
        message: message + &work.describe(),
        fix: work.fix(),
        evidence: vec![
            ("host_ns", total.round()),
            ("longest_gap_ns", end.saturating_sub(start) as f64),
            ("longest_gap_start_ns", start as f64),
        ],
        ..Proposal::default()
    })
}

/// Names the work from the calls and ranges in the longest gap, and from the CPU samples in all gaps of its lane.
fn name_work(model: &PhaseModel, longest: &HostCall) -> HostWork {
    let (host, lane) = (&model.program.host, &model.context.lanes[longest.lane]);
    let windows = model.totals.windows.iter().filter(|(own, _)| *own == lane.index).flat_map(|(_, windows)| windows);
    let idle = windows.flat_map(|window| lane.states.spans_in(GpuState::Host, window.start, window.end));
    let least = if model.is_step() { (MIN_SHARE_OF_LONGEST * longest.gap / 2.0) as i64 } else { 0 };
    let idle = idle.filter(|(start, end)| end.saturating_sub(*start) >= least);
    let idle = Vec::from_iter(idle.filter(|span| !overlaps_set_apart(model, lane.index, *span)));
    host.name_work(longest.thread, longest.traced_gap, &idle)
}
