//! Simulates the fixes that the rules propose, alone and together, and ranks them as findings.

use gpuscope_findings::Finding;
use gpuscope_roofline::Device;
use gpuscope_stats::readable::{factor, time};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::graphics;
use crate::phase_model::PhaseModel;
use crate::rules::{self, Proposal, Rule};
use crate::simulation::Edit;

/// A smaller share of the time is lost in the noise between runs.
pub const MIN_SAVED_SHARE: f64 = 0.03;
/// A fix that gains nothing alone must save this share of the time that is left after the others.
const MIN_LATER_SHARE: f64 = 0.05;
/// No fix takes away all of the time.
pub const MAX_SPEEDUP: f64 = 100.0;
/// A finding is left out if better ones already save this share of what it saves on the same ops.
const MIN_EXPLAINED_SHARE: f64 = 0.8;
/// The roofline gives a floor only if the operators with a model have this share of the GPU's time.
const MIN_MODELLED_SHARE: f64 = 0.5;

/// The simulated times of a phase or a step, without the cost of tracing.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    /// The time as the program is.
    pub untraced_ns: f64,
    /// The time after the fixes of all findings, and the speed-up that they give together.
    pub after_fixes_ns: f64,
    pub speedup: f64,
    /// The GPU's time after those fixes, if each operator with a model also ran at its roof.
    pub floor_ns: Option<f64>,
}

impl Estimate {
    /// Says what the fixes give together. `subject` is such as `a step`.
    pub fn describe(&self, subject: &str, findings: usize) -> String {
        let [now, after] = [self.untraced_ns, self.after_fixes_ns].map(time);
        let mut text = format!("Without tracing, {subject} takes about {now}.");
        text += &match findings {
            0 => " No finding would save 3% of that.".to_owned(),
            1 => format!(" After the fix it would take {after}: {} faster.", factor(self.speedup)),
            2 => format!(" After both fixes it would take {after}: {} faster.", factor(self.speedup)),
            _ => format!(" After all {findings} fixes it would take {after}: {} faster.", factor(self.speedup)),
        };
        text + &self.floor_ns.map(|floor| format!(" The roofline sets a floor of {}.", time(floor))).unwrap_or_default()
    }
}

/// Says what the fix of a phase's finding gains: alone and, unless it is the first, with the fixes before it.
pub fn describe_gain(finding: &Finding, is_first: bool) -> String {
    let after = finding.time_after_ns.unwrap_or_default();
    let alone = match &finding.needs {
        _ if finding.saving() < MIN_SAVED_SHARE => "gains little alone".to_owned(),
        Some(needed) => format!("{} faster once {needed} is fixed", factor(finding.speedup)),
        None => {
            format!("{} faster, from {} to {}", factor(finding.speedup), time(after + finding.at_stake_ns), time(after))
        }
    };
    match finding.cumulative_time_ns.filter(|_| !is_first) {
        Some(together) => format!("{alone}; {} with the fixes above", time(together)),
        None => alone,
    }
}

/// A proposed fix, with the times before and after it alone.
struct Candidate {
    rule: &'static Rule,
    proposal: Proposal,
    before: f64,
    after: f64,
}

impl Candidate {
    fn saved_share(&self) -> f64 {
        1.0 - self.after / self.before.max(1.0)
    }
}

/// Returns the speed-up between two times, to two decimals.
pub fn speedup(before: f64, after: f64) -> f64 {
    (100.0 * (before.max(1.0) / after.max(1.0)).min(MAX_SPEEDUP)).round() / 100.0
}

/// Runs all rules on a phase, and returns the findings in the order in which to make their fixes.
pub fn of_phase(model: &PhaseModel) -> (Vec<Finding>, Estimate) {
    let is_graphics = graphics::is_main_work(model.totals);
    let rules = rules::ALL.iter().filter(|rule| !is_graphics || graphics::RULES.contains(&rule.id));
    let proposals = rules.flat_map(|rule| (rule.propose)(model).into_iter().map(|proposal| (*rule, proposal)));
    let proposals = Vec::from_iter(proposals.filter(|(_, own)| !own.edit.is_empty() || own.outside_ns > 0.0));
    let outside: f64 = proposals.iter().map(|(_, proposal)| proposal.outside_ns).sum();
    let time_after = |fixes: &[&Proposal]| {
        let left_outside = outside - fixes.iter().map(|fix| fix.outside_ns).sum::<f64>();
        model.schedule.simulate(fixes.iter().map(|fix| &fix.edit)) + left_outside
    };
    let now = time_after(&[]);

    let times = Vec::from_iter(proposals.iter().map(|(_, proposal)| {
        let needed = proposals.iter().filter(|(rule, _)| Some(rule.id) == proposal.needs).map(|(_, needed)| needed);
        let mut fixes = Vec::from_iter(needed);
        let before = if fixes.is_empty() { now } else { time_after(&fixes) };
        fixes.push(proposal);
        (before, time_after(&fixes))
    }));
    let candidates = proposals.into_iter().zip(times);
    let mut candidates = Vec::from_iter(candidates.map(|((rule, proposal), (before, after))| Candidate {
        rule,
        proposal,
        before,
        after,
    }));
    candidates.sort_by(|a, b| b.saved_share().total_cmp(&a.saved_share()));
    drop_explained(&mut candidates, model);
    let candidates = in_order_of_fixing(keep_worthwhile(candidates, &time_after));

    let fixes = Vec::from_iter(candidates.iter().map(|candidate| &candidate.proposal));
    let cumulative = Vec::from_iter((1..=fixes.len()).map(|count| time_after(&fixes[..count])));
    let after = cumulative.last().copied().unwrap_or(now);
    let floor_ns = roofline_floor(model, &fixes).map(|floor| floor.min(after).round());
    let estimate =
        Estimate { untraced_ns: now.round(), after_fixes_ns: after.round(), speedup: speedup(now, after), floor_ns };
    let ids = Vec::from_iter(candidates.iter().map(|candidate| candidate.rule.id));
    let findings =
        candidates.into_iter().zip(cumulative).map(|(Candidate { rule, proposal, before, after }, so_far)| {
            let needs = proposal.needs.filter(|needed| ids.contains(needed)).map(str::to_owned);
            Finding {
                speedup: speedup(before, after),
                at_stake_ns: (before - after).max(0.0).round(),
                time_after_ns: Some(after.round()),
                cumulative_time_ns: Some(so_far.round()),
                needs,
                ..proposal.into_finding(rule)
            }
        });
    (findings.collect(), estimate)
}

/// The times that the better fixes leave of some ops or gaps, by their indices.
#[derive(Default)]
struct Remaining(FxHashMap<usize, f64>);

impl Remaining {
    /// Whether the better fixes already save most of what `changes` would. `original` gives a time before any fix.
    fn explains(&self, changes: &[(usize, f64)], original: impl Fn(usize) -> f64) -> bool {
        let saving =
            |from: &dyn Fn(usize) -> f64| changes.iter().map(|(at, to)| (from(*at) - to).max(0.0)).sum::<f64>();
        saving(&|at| self.0.get(&at).copied().unwrap_or(original(at))) < (1.0 - MIN_EXPLAINED_SHARE) * saving(&original)
    }

    fn apply(&mut self, changes: &[(usize, f64)]) {
        changes
            .iter()
            .for_each(|(at, to)| _ = self.0.entry(*at).and_modify(|left| *left = left.min(*to)).or_insert(*to));
    }
}

/// Leaves out each candidate that shortens what a better candidate shortens too: the same ops or, if it changes no op
/// and no call,
/// the same work on the host. They are sorted, the best first.
fn drop_explained(candidates: &mut Vec<Candidate>, model: &PhaseModel) {
    let (mut ops, mut gaps) = (Remaining::default(), Remaining::default());
    candidates.retain(|candidate| {
        let edit = &candidate.proposal.edit;
        let is_explained = match edit.shortened_ops() {
            [] if edit.changes_calls() => false,
            [] => gaps.explains(edit.shortened_host_gaps(), |call| model.schedule.calls[call].gap),
            changes => ops.explains(changes, |op| model.schedule.ops[op].duration),
        };
        if !is_explained && candidate.saved_share() >= MIN_SAVED_SHARE {
            ops.apply(edit.shortened_ops());
            gaps.apply(edit.shortened_host_gaps());
        }
        !is_explained
    });
}

/// Keeps the fixes that gain enough alone or once the others are made, and the fixes that those need.
fn keep_worthwhile(candidates: Vec<Candidate>, time_after: &dyn Fn(&[&Proposal]) -> f64) -> Vec<Candidate> {
    let mut is_kept = Vec::from_iter(candidates.iter().map(|candidate| candidate.saved_share() >= MIN_SAVED_SHARE));
    let keep_needed = |is_kept: &mut Vec<bool>| {
        let kept = candidates.iter().zip(is_kept.iter()).filter(|(_, is_kept)| **is_kept);
        let needed = Vec::from_iter(kept.filter_map(|(candidate, _)| candidate.proposal.needs));
        candidates.iter().zip(is_kept).for_each(|(candidate, is_kept)| *is_kept |= needed.contains(&candidate.rule.id));
    };
    keep_needed(&mut is_kept);
    if is_kept.contains(&true) {
        let first = Vec::from_iter(
            candidates.iter().zip(&is_kept).filter(|(_, is_kept)| **is_kept).map(|(own, _)| &own.proposal),
        );
        let after_first = time_after(&first);
        for (candidate, is_kept) in candidates.iter().zip(&mut is_kept).filter(|(_, is_kept)| !**is_kept) {
            let after = time_after(&[&first[..], &[&candidate.proposal]].concat());
            *is_kept = after <= (1.0 - MIN_LATER_SHARE) * after_first;
        }
        keep_needed(&mut is_kept);
    }
    candidates.into_iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(candidate, _)| candidate).collect()
}

/// Moves a fix before a better one that needs it, or that is a broader remedy for the same cause and saves less than
/// twice as much. The candidates are sorted, the best first.
fn in_order_of_fixing(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    let precedes = |first: &Candidate, second: &Candidate| {
        second.proposal.needs == Some(first.rule.id)
            || first.proposal.narrower_than.contains(&second.rule.id)
                && first.saved_share() >= second.saved_share() / 2.0
    };
    for at in 1..candidates.len() {
        if let Some(position) = candidates[..at].iter().position(|better| precedes(&candidates[at], better)) {
            candidates[position..=at].rotate_right(1);
        }
    }
    candidates
}

/// Simulates the fixes with no time on the host, and with each operator that has a model at the peak of its roof.
fn roofline_floor(model: &PhaseModel, fixes: &[&Proposal]) -> Option<f64> {
    let mut at_roof = Edit::without_host(&model.schedule);
    let (mut modelled, mut all) = (0.0, 0.0);
    for run in &model.runs {
        all += run.weighted_time();
        if let Some((cost, device)) = run.cost.zip(run.device).filter(|_| run.kind.is_on_device()) {
            model.shorten_run(
                &mut at_roof,
                run,
                device.bound(cost, Device::applies_tensor_peak(cost, run.kind.name)).1,
            );
            modelled += run.weighted_time();
        }
    }
    let edits = fixes.iter().map(|fix| &fix.edit).chain([&at_roof]);
    (modelled > MIN_MODELLED_SHARE * all).then(|| model.schedule.simulate(edits))
}
