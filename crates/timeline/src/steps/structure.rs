//! Summarizes what a run holds beside the steady steps of its main loop.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::readable::{count, time};
use gpuscope_stats::steps::{Loop, LoopStep, ServingBatch, ServingKind, SetApartKind};
use serde::Serialize;

use super::{Steps, median};
use crate::context::AnalysisContext;
use crate::program::Program;

const MAX_DESCRIBED_LOOPS: usize = 3;

/// What is set apart from the steady steps, the other loops, and the kinds of an inference server's steps.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunStructure {
    pub set_apart: Vec<SetApartTime>,
    pub other_loops: Vec<Steps>,
    pub serving: Vec<ServingSteps>,
}

/// The stretches of one kind that are set apart, as means over the processes or GPUs that have any.
#[derive(Clone, Debug, Serialize)]
pub struct SetApartTime {
    pub kind: &'static str,
    pub count: usize,
    pub time_ns: i64,
    /// When the first stretch begins.
    pub start_ns: i64,
}

/// The steps of an inference server that are of one kind. Requests and tokens are means for a step, and are `None`
/// where the server's ranges do not state them.
#[derive(Clone, Debug, Serialize)]
pub struct ServingSteps {
    pub kind: &'static str,
    pub count: usize,
    pub median_ns: f64,
    pub total_ns: f64,
    pub requests: Option<f64>,
    pub prefill_tokens: Option<f64>,
    pub decode_tokens: Option<f64>,
}

impl RunStructure {
    pub(crate) fn new(context: &AnalysisContext, program: &Program, ranges: &NvtxRanges) -> Self {
        let others = program.loops.loops.iter().skip(1);
        // A recording that begins in the midst of a loop has no start-up to speak of.
        let step = median(program.loops.main().into_iter().flat_map(Loop::steady_steps).map(LoopStep::duration));
        let matters = |own: &SetApartTime| own.kind != SetApartKind::StartUp.label() || own.time_ns as f64 > 2.0 * step;
        let set_apart = SetApartKind::ALL.into_iter().filter_map(|kind| SetApartTime::of(kind, program));
        Self {
            set_apart: set_apart.filter(matters).collect(),
            other_loops: others.filter_map(|other| Steps::of_loop(other, context, program)).collect(),
            serving: serving_steps(context, program, ranges),
        }
    }

    /// A sentence for each of the parts that the run has.
    pub(crate) fn describe(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.set_apart.is_empty() {
            let kinds = Vec::from_iter(self.set_apart.iter().map(SetApartTime::describe));
            sentences.push(format!("Set apart: {}.", kinds.join(", ")));
        }
        if !self.other_loops.is_empty() {
            let describe = |other: &Steps| {
                format!("\"{}\" with {} steps of {}", other.name, count(other.count as f64), time(other.median_ns))
            };
            let mut loops = Vec::from_iter(self.other_loops.iter().take(MAX_DESCRIBED_LOOPS).map(describe));
            let more = self.other_loops.len() - loops.len();
            loops.extend((more > 0).then(|| format!("and {more} more")));
            sentences.push(format!("Other loops: {}.", loops.join(", ")));
        }
        sentences.extend(self.serving.iter().map(ServingSteps::describe));
        sentences
    }
}

impl SetApartTime {
    fn of(kind: SetApartKind, program: &Program) -> Option<Self> {
        let stretches = program.loops.set_apart.iter().filter(|stretch| stretch.kind == kind);
        let start_ns = stretches.clone().map(|stretch| stretch.start).min()?;
        let lanes = BTreeSet::from_iter(stretches.clone().map(|stretch| stretch.lane)).len();
        let total: f64 = stretches.clone().map(|stretch| stretch.end.abs_diff(stretch.start) as f64).sum();
        // Start-up is one stretch, which the others may interrupt.
        let count = if kind == SetApartKind::StartUp { 1 } else { stretches.count().div_ceil(lanes) };
        Some(Self { kind: kind.label(), count, time_ns: (total / lanes as f64) as i64, start_ns })
    }

    fn describe(&self) -> String {
        let times = if self.count > 1 { format!(" ({} times)", count(self.count as f64)) } else { String::new() };
        // The whole run counts from the first GPU work, so start-up can be the longer of the two.
        let origin = if self.kind == SetApartKind::StartUp.label() { " (from the start of the recording)" } else { "" };
        format!("{} {}{times}{origin}", self.kind, time(self.time_ns as f64))
    }
}

impl ServingSteps {
    fn new(kind: ServingKind, steps: &[(ServingBatch, i64)]) -> Self {
        let mean = |of: fn(&ServingBatch) -> Option<u64>| {
            let sum: Option<f64> = steps.iter().map(|(batch, _)| Some(of(batch)? as f64)).sum();
            sum.map(|sum| sum / steps.len() as f64)
        };
        Self {
            kind: kind.label(),
            count: steps.len(),
            median_ns: median(steps.iter().map(|(_, duration)| *duration)),
            total_ns: steps.iter().map(|(_, duration)| *duration as f64).sum(),
            requests: mean(|batch| batch.requests),
            prefill_tokens: mean(|batch| batch.prefill_tokens),
            decode_tokens: mean(|batch| batch.decode_tokens),
        }
    }

    pub fn describe(&self) -> String {
        let amounts = [
            (self.requests, "requests"),
            (self.prefill_tokens, "prompt tokens"),
            (self.decode_tokens, "generated tokens"),
        ];
        let stated =
            amounts.into_iter().filter_map(|(amount, unit)| Some((amount.filter(|amount| *amount > 0.0)?, unit)));
        let batch = Vec::from_iter(stated.map(|(amount, unit)| format!(", {} {unit}", count(amount)))).concat();
        let tokens = self.prefill_tokens.zip(self.decode_tokens).map(|(prompt, generated)| prompt + generated);
        let rate = tokens.map(|tokens| 1e9 * tokens * self.count as f64 / self.total_ns.max(1.0));
        let rate = rate.map(|rate| format!("; {} tokens/s", count(rate))).unwrap_or_default();
        let (kind, median) = (self.kind, time(self.median_ns));
        match self.count {
            1 => format!("1 {kind} step: {median}{batch}{rate}."),
            steps => format!("{} {kind} steps: median {median}{batch} on average{rate}.", count(steps as f64)),
        }
    }
}

/// Groups a server's steady steps by kind. A trace of a single step has no loop, but its range states the batch too.
fn serving_steps(context: &AnalysisContext, program: &Program, ranges: &NvtxRanges) -> Vec<ServingSteps> {
    let mut steps = Vec::from_iter(program.loops.loops.iter().flat_map(|own| {
        // The GPUs of one server run the same steps.
        let first_lane = own.steady_steps().take_while(|step| step.lane == own.steps[0].lane);
        first_lane.filter_map(|step| Some((step.batch?, step.duration())))
    }));
    if program.loops.loops.is_empty() {
        steps.extend(ranges.all.iter().find_map(|range| {
            let batch = ServingBatch::parse(ranges.text(range))?;
            let window = context.lanes_of(range.thread.process()).first()?.window(range.start, range.end);
            (!window.ops.is_empty()).then_some((batch, window.end.saturating_sub(window.start)))
        }));
    }
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    steps.into_iter().for_each(|step| kinds.entry(step.0.kind).or_default().push(step));
    kinds.into_iter().map(|(kind, steps)| ServingSteps::new(kind, &steps)).collect()
}
