//! Converts the map that a rule's script returns into a finding, and filters and ranks findings.

use std::collections::BTreeMap;

use gpuscope_findings::{Finding, NextRoof};
use rhai::{Array, Dynamic, Map};

use super::owner::choose_fix;
use super::roofs::{self, FixEffect, RoofUtilization, SpeedupEstimate};
use super::script::RuleInputs;
use crate::Metrics;
use crate::profile::DURATION;
use crate::source::LineLocator;
use crate::whole_regex::WholeRegex;

/// The smallest speed-up that is reported. A smaller one is within the model's error.
pub(super) const MIN_SPEEDUP: f64 = 1.1;
/// The smallest speed-up that is reported for a pair of fixes. Two are more work than one, and their errors add up.
const MIN_PAIR_SPEEDUP: f64 = 1.5;

/// A finding as a rule returns it, with what is needed to combine it with others, rank it and find its line.
#[derive(Clone, Debug)]
pub(super) struct RuleOutput {
    pub finding: Finding,
    pub locator: LineLocator,
    possible_causes: Vec<String>,
    effect: FixEffect,
}

/// The entries of a script's returned map that have not been read yet.
struct ReturnedMap(Map);

impl ReturnedMap {
    fn take<T: Clone + 'static>(&mut self, key: &str, kind: &str) -> Result<Option<T>, String> {
        let value = self.0.remove(key).filter(|value| !value.is_unit());
        value.map(|value| value.try_cast().ok_or_else(|| format!("`{key}` must be {kind}"))).transpose()
    }

    fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        Ok(self.take::<String>(key, "text")?.map(|text| one_line(&text)))
    }

    /// Takes the fix, which is one text for all kernels or a text for each owner. It is `None` if this owner has none.
    fn fix(&mut self, inputs: &RuleInputs) -> Result<Option<String>, String> {
        if !self.0.get("fix").is_some_and(Dynamic::is_map) {
            return Ok(Some(self.text("fix")?.unwrap_or_default()));
        }
        let mut by_owner = Self(self.take::<Map>("fix", "a map")?.unwrap_or_default());
        let mut fixes = BTreeMap::new();
        for owner in Vec::from_iter(by_owner.0.keys().map(ToString::to_string)) {
            fixes.extend(by_owner.text(&owner)?.map(|text| (owner, text)));
        }
        choose_fix(&fixes, &inputs.ownership, &inputs.metrics)
    }

    fn names(&mut self, key: &str) -> Result<Vec<String>, String> {
        let names = self.take::<Array>(key, "a list of names")?.unwrap_or_default().into_iter();
        names.map(|name| name.into_string().map_err(|_| format!("`{key}` must be a list of names"))).collect()
    }

    fn factors(&mut self, key: &str) -> Result<BTreeMap<String, f64>, String> {
        let factors = self.take::<Map>(key, "a map of factors")?.unwrap_or_default().into_iter();
        factors.map(|(name, value)| Ok((name.to_string(), factor(&name, &value)?))).collect()
    }
}

/// Collapses white space, because long strings in scripts span several lines.
fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn factor(name: &str, value: &Dynamic) -> Result<f64, String> {
    let number = value.as_float().or_else(|_| value.as_int().map(|whole| whole as f64)).ok();
    let number =
        number.filter(|number| !number.is_nan()).ok_or_else(|| format!("`{name}` must be a number, not {value}"))?;
    Ok(number.clamp(0.0, 1.0))
}

impl RuleOutput {
    /// Validates the value that a script returned, and estimates the speed-up of its fix. It gives `None` if the
    /// rule has no fix for the kernel's owner.
    pub(super) fn read(rule: &str, returned: Dynamic, inputs: &RuleInputs) -> Result<Option<Self>, String> {
        let mut fields = ReturnedMap(returned.try_cast().ok_or("a rule must return a map, or nothing")?);
        let time = fields.0.remove("time").map(|time| factor("time", &time)).transpose()?;
        let effect = FixEffect { roofs: fields.factors("roofs")?, stalls: fields.factors("stalls")?, time };
        effect.roofs.keys().filter(|id| *id != "sm").try_for_each(|id| roofs::roof_index(id).map(drop))?;
        if effect.time.is_none() && effect.roofs.is_empty() && effect.stalls.is_empty() {
            return Err("a finding needs `time`, `roofs` or `stalls`, from which its speed-up comes".into());
        }
        let opcodes = fields.text("opcodes")?.map(|text| WholeRegex::new(&text)).transpose();
        let evidence = fields.names("evidence")?.into_iter();
        let Some(fix) = fields.fix(inputs)? else { return Ok(None) };
        let mut finding = Finding {
            rule: rule.to_owned(),
            message: fields.text("message")?.ok_or("a finding needs a `message`")?,
            fix,
            evidence: evidence.filter_map(|metric| inputs.get(&metric).map(|value| (metric, value))).collect(),
            ..Finding::default()
        };
        if inputs.roofs.is_none() {
            finding.message += " Without the kernel's throughputs, the gain is an upper bound.";
        }
        let measure = fields.text("at")?;
        let locator = LineLocator::new(measure.as_deref(), opcodes.map_err(|cause| format!("`opcodes`: {cause}"))?)?;
        let estimate = inputs.roofs.clone().unwrap_or_default().estimate(&effect, &inputs.metrics);
        let mut output = Self { finding, locator, possible_causes: fields.names("causes")?, effect };
        output.set_estimate(estimate, &inputs.metrics);
        fields.0.keys().next().map_or(Ok(Some(output)), |key| Err(format!("a finding has no `{key}`")))
    }

    /// Returns whether the estimate rests wholly on the utilization of roofs.
    pub(super) fn needs_roofs(&self) -> bool {
        self.effect.time.is_none() && self.effect.stalls.is_empty()
    }

    fn set_estimate(&mut self, estimate: SpeedupEstimate, metrics: &Metrics) {
        self.finding.speedup = estimate.speedup;
        self.finding.next_roof = estimate.next_roof.map(|roof| NextRoof { id: roof.id, label: roof.label });
        self.finding.at_stake_ns = self.finding.saving() * metrics.number(DURATION).unwrap_or(0.0);
    }
}

/// Drops the findings whose speed-up is small. Two bottlenecks can hide each other, when fixing either one only exposes
/// the other, so the best such pair is kept.
pub(super) fn drop_small_gains(
    outputs: Vec<RuleOutput>,
    roofs: &RoofUtilization,
    metrics: &Metrics,
) -> Vec<RuleOutput> {
    let (mut kept, mut small): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|output| output.finding.speedup >= MIN_SPEEDUP);
    small.retain(|output| output.possible_causes.is_empty());
    let pairs =
        small.iter().enumerate().flat_map(|(at, first)| small[at + 1..].iter().map(move |second| (first, second)));
    let estimates = pairs.map(|(a, b)| (a, b, roofs.estimate(&a.effect.with(&b.effect), metrics)));
    let best = estimates.max_by(|x, y| x.2.speedup.total_cmp(&y.2.speedup));
    if let Some((a, b, estimate)) = best.filter(|(.., estimate)| estimate.speedup >= MIN_PAIR_SPEEDUP) {
        let joint = |own: &RuleOutput, other: &RuleOutput| {
            let mut output = own.clone();
            output.set_estimate(estimate, metrics);
            output.finding.together_with = Some(other.finding.rule.clone());
            output
        };
        kept.extend([joint(a, b), joint(b, a)]);
    }
    kept
}

/// Sorts findings by speed-up, but puts each symptom after its cause. The cause is the best of the symptom's possible
/// causes that saves at least half as much time.
pub(super) fn rank(mut outputs: Vec<RuleOutput>) -> Vec<RuleOutput> {
    outputs.sort_by(|a, b| b.finding.speedup.total_cmp(&a.finding.speedup));
    for at in 0..outputs.len() {
        let RuleOutput { finding: symptom, possible_causes, .. } = &outputs[at];
        let explains = |cause: &&Finding| {
            cause.rule != symptom.rule
                && possible_causes.contains(&cause.rule)
                && 2.0 * cause.saving() >= symptom.saving()
        };
        let cause = outputs.iter().map(|output| &output.finding).find(explains).map(|cause| cause.rule.clone());
        outputs[at].finding.cause = cause;
    }
    let mut ranked = Vec::new();
    while !outputs.is_empty() {
        let has_no_pending_cause =
            |own: &RuleOutput| outputs.iter().all(|other| Some(&other.finding.rule) != own.finding.cause.as_ref());
        // Users' rules may name each other as causes in a cycle. Then the best remaining finding goes first.
        ranked.push(outputs.remove(outputs.iter().position(has_no_pending_cause).unwrap_or(0)));
    }
    ranked
}
