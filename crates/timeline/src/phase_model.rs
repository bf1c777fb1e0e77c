//! A phase as the rules see it: its schedule, with the operator, the kind and the GPU of each op.

use std::ops::Range;

use gpuscope_roofline::{Cost, Device, Signature};
use gpuscope_stats::cuda::LaunchedOp;
use gpuscope_stats::operators::OperatorCall;

use crate::context::AnalysisContext;
use crate::ops::OpKind;
use crate::program::Program;
use crate::simulation::{Edit, Schedule, SimulatedOp};
use crate::totals::{CountAndTime, PhaseTotals};

/// The ops of one execution of an operator, or one op that has no operator.
pub struct OperatorRun<'m> {
    /// The indices of the ops in the schedule.
    pub ops: Range<usize>,
    /// The index of the longest op, and its kind.
    pub main_op: usize,
    pub kind: &'m OpKind<'m>,
    /// The sum of the ops' durations.
    pub time: f64,
    /// How often the run counts towards the time of the phase.
    pub weight: f64,
    /// The index of the operator's call, and that call.
    pub call_index: Option<u32>,
    pub call: Option<&'m OperatorCall>,
    pub signature: Option<&'m Signature>,
    pub cost: Option<&'m Cost>,
    pub device: Option<&'m Device>,
}

impl OperatorRun<'_> {
    /// The name of the operator without its namespace, or nothing.
    pub fn operator(&self) -> &str {
        self.signature.map_or("", Signature::short_name)
    }

    /// The run's part of the time of the phase.
    pub fn weighted_time(&self) -> f64 {
        self.weight * self.time
    }
}

/// Returns the count and the time that some runs have in the phase.
pub fn amount_of<'r, 'm: 'r>(runs: impl IntoIterator<Item = &'r OperatorRun<'m>>) -> CountAndTime {
    runs.into_iter().map(|run| CountAndTime { count: run.weight, time: run.weighted_time() }).sum()
}

/// All that a rule may read about one phase.
pub struct PhaseModel<'m> {
    pub totals: &'m PhaseTotals<'m>,
    pub context: &'m AnalysisContext<'m>,
    pub program: &'m Program<'m>,
    pub schedule: Schedule,
    /// The runs, in the order of their launches. Each op is in one.
    pub runs: Vec<OperatorRun<'m>>,
}

impl<'m> PhaseModel<'m> {
    /// Models a phase with a schedule of about `max_ops` ops at most.
    pub fn new(totals: &'m PhaseTotals<'m>, program: &'m Program<'m>, max_ops: usize) -> Self {
        let context = totals.context;
        let schedule = Schedule::of_phase(totals, &program.tracing, max_ops);
        let operators = &program.operators;
        let mut first = 0;
        let runs = schedule.ops.chunk_by(|a, b| {
            let call = operators.of(b.lane, b.index);
            (a.lane, a.index + 1, a.weight) == (b.lane, b.index, b.weight)
                && call.is_some()
                && call == operators.of(a.lane, a.index)
                && !operators.starts_call(b.lane, b.index)
        });
        let runs = runs.map(|ops| {
            let longest = (0..ops.len()).max_by(|a, b| ops[*a].duration.total_cmp(&ops[*b].duration)).unwrap_or(0);
            let main = &ops[longest];
            let kind = context.kind(&context.lanes[main.lane].ops.at(main.index));
            let call_index = operators.of(main.lane, main.index);
            let call = call_index.map(|call| &operators.calls[call as usize]);
            first += ops.len();
            OperatorRun {
                ops: first - ops.len()..first,
                main_op: first - ops.len() + longest,
                kind,
                time: ops.iter().map(|op| op.duration).sum(),
                weight: main.weight,
                call_index,
                call,
                signature: call.map(|call| operators.signature(call)),
                cost: call_index.and_then(|call| operators.cost(call)),
                device: program.devices.get(&kind.device),
            }
        });
        let runs = runs.collect();
        Self { totals, context, program, schedule, runs }
    }

    /// Whether the times are those of one steady step.
    pub fn is_step(&self) -> bool {
        self.totals.steps.is_some()
    }

    /// Returns an op of the schedule as the trace has it.
    pub fn traced(&self, op: usize) -> LaunchedOp {
        let op = &self.schedule.ops[op];
        self.context.lanes[op.lane].ops.at(op.index)
    }

    pub fn kind(&self, op: usize) -> &'m OpKind<'m> {
        self.context.kind(&self.traced(op))
    }

    /// Returns the indices of the ops whose kind is wanted.
    pub fn ops_where(&self, wanted: impl Fn(&OpKind) -> bool) -> Vec<usize> {
        (0..self.schedule.ops.len()).filter(|op| wanted(self.kind(*op))).collect()
    }

    /// Returns the count and the time that some ops have in the phase.
    pub fn amount(&self, ops: impl IntoIterator<Item = usize>) -> CountAndTime {
        let ops = ops.into_iter().map(|op| &self.schedule.ops[op]);
        ops.map(|op| CountAndTime { count: op.weight, time: op.weight * op.duration }).sum()
    }

    /// Returns an op of the schedule as it ran in each steady step that has as many ops as its own. Outside steps, that is
    /// only the op itself.
    pub fn in_each_step(&self, op: usize) -> Vec<LaunchedOp> {
        let SimulatedOp { lane, index, .. } = self.schedule.ops[op];
        let of_lane = self.totals.windows.iter().filter(|(own, _)| *own == lane && self.is_step());
        let steps = of_lane.flat_map(|(_, steps)| steps).map(|step| &step.ops);
        let Some(own) = steps.clone().find(|ops| ops.contains(&index)) else { return vec![self.traced(op)] };
        let alike = steps.filter(|ops| ops.len() == own.len());
        alike.map(|ops| self.context.lanes[lane].ops.at(ops.start + index - own.start)).collect()
    }

    pub fn run_of(&self, op: usize) -> &OperatorRun<'m> {
        &self.runs[self.runs.partition_point(|run| run.ops.end <= op)]
    }

    /// Whether a call, or one around it, is of an operator whose name without its namespace is among `names`.
    pub fn is_under(&self, call: Option<u32>, names: &[&str]) -> bool {
        let operators = &self.program.operators;
        let mut around = call.into_iter().flat_map(|call| operators.ancestry(call));
        around.any(|call| names.contains(&operators.signature(call).short_name()))
    }

    /// Shortens all ops of a run alike, so that it takes `time`.
    pub fn shorten_run(&self, edit: &mut Edit, run: &OperatorRun, time: f64) {
        run.ops.clone().for_each(|op| edit.shorten_op(op, self.schedule.ops[op].duration * time / run.time.max(1.0)));
    }

    /// Removes all ops of a run, with their launches.
    pub fn remove_run(&self, edit: &mut Edit, run: &OperatorRun) {
        run.ops.clone().for_each(|op| edit.remove_op(&self.schedule, op));
    }

    /// The major number of the compute capability of an NVIDIA GPU.
    pub fn compute_major(&self, kind: &OpKind) -> Option<i64> {
        let gpu = self.context.gpu(kind.device)?;
        gpu.compute_major.filter(|_| !gpu.name.as_deref().is_some_and(|name| name.contains("AMD")))
    }
}
