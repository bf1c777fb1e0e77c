//! The entry point of the diagnosis, and its result.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use gpuscope_stats::memory::MemoryAccount;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::operators::Formulas;
use gpuscope_stats::readable::{percent, time};
use gpuscope_stats::{Result, View};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::context::{AnalysisContext, LoadedTimeline};
use crate::families::Families;
use crate::job::{Job, JobFinding};
use crate::kernels::{self, KernelSummary};
use crate::lane::{Lane, LaneWindow, busy_time};
use crate::memory::MemoryAnalysis;
use crate::model_summary::ModelSummary;
use crate::phase::Phase;
use crate::phase_model::PhaseModel;
use crate::program::Program;
use crate::spans::{bounding_span, length};
use crate::steps::{RunStructure, Steps};
use crate::totals::PhaseTotals;
use crate::what_if::{self, WhatIf, WhatIfAnswer};
use crate::{phase_ranges, repairs, steady};

/// About this many ops are simulated for the run, and for a step that is not longer.
const MAX_SIMULATED_OPS: usize = 16_384;
/// All phases of ranges share this many simulated ops, but each gets at least [`MIN_SIMULATED_OPS`].
const SIMULATED_OPS_OF_PHASES: usize = 8 * MAX_SIMULATED_OPS;
const MIN_SIMULATED_OPS: usize = 512;
const MAX_DESCRIBED_STRAGGLERS: usize = 3;
/// From this many ops on, the search for steps frees its memory before the states of the lanes take theirs.
const MIN_OPS_IN_TURN: usize = 30_000_000;

/// The diagnosis of one timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    pub gpus: Vec<GpuSummary>,
    /// The time in which the program was paused to collect counters. All other times leave it out.
    pub paused_ns: i64,
    /// A sentence for each thing that the trace lacks, and that the diagnosis makes up for.
    pub repairs: Vec<String>,
    /// The steady steps of the main loop, with times for one step. It is `None` if nothing repeats.
    pub steady: Option<Phase>,
    #[serde(flatten)]
    pub structure: RunStructure,
    /// The analysis of the run as a job, if it has several ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// The whole run, from the first GPU work or range to the last.
    pub run: Phase,
    /// One phase for each name of an outermost NVTX range, in the order in which they first begin. Without such ranges,
    /// the only phase is the whole run.
    pub phases: Vec<Phase>,
    /// The answers to the user's questions, about a steady step or else the whole run.
    pub what_if: Vec<WhatIfAnswer>,
    /// The operators, modules and lines of a steady step, or else of the whole run. It is `None` without operators.
    pub model: Option<ModelSummary>,
    /// Who holds the GPU's memory. It is `None` unless that was recorded.
    pub memory: Option<MemoryAnalysis>,
    /// The kernels, with those that take the most time first.
    pub kernels: Vec<KernelSummary>,
}

/// How busy one GPU was.
#[derive(Clone, Debug, Serialize)]
pub struct GpuSummary {
    pub device: u32,
    pub name: Option<String>,
    /// The time in which it ran work of any process.
    pub busy_ns: i64,
    /// The length of the run on this GPU.
    pub span_ns: i64,
    /// The time from its first work to its last.
    pub work_span_ns: i64,
}

/// Returns the window of the whole run in each lane. Where the trace has the host's ranges or Python calls, the run
/// includes them, so that work before the first kernel counts.
fn run_windows(context: &AnalysisContext, ranges: &NvtxRanges, program: &Program) -> Vec<LaneWindow> {
    let mut on_host = FxHashMap::<ProcessId, (i64, i64)>::default();
    for range in &ranges.all {
        let span = on_host.entry(range.thread.process()).or_insert((range.start, range.end));
        *span = (span.0.min(range.start), span.1.max(range.end));
    }
    let windows = context.lanes.iter().map(|lane| {
        let whole = lane.whole();
        let spans = on_host.get(&lane.process).copied().into_iter().chain(program.host.python_span(lane.process));
        let (start, end) = bounding_span(spans.chain([(whole.start, whole.end)])).unwrap_or_default();
        LaneWindow { start: if lane.follows_untraced_work() { whole.start } else { start }, end, ..whole }
    });
    windows.collect()
}

fn summarize_gpus(context: &AnalysisContext, windows: &[LaneWindow]) -> Vec<GpuSummary> {
    let mut devices = BTreeMap::<u32, Vec<usize>>::new();
    context.lanes.iter().for_each(|lane| devices.entry(lane.device).or_default().push(lane.index));
    let gpu = |(device, lanes): (u32, Vec<usize>)| {
        let own = || lanes.iter().map(|lane| &context.lanes[*lane]);
        let (first, last) = bounding_span(own().map(Lane::whole).map(|all| (all.start, all.end))).unwrap_or_default();
        let (start, end) =
            bounding_span(lanes.iter().map(|lane| (windows[*lane].start, windows[*lane].end))).unwrap_or_default();
        GpuSummary {
            device,
            name: context.gpu(device).and_then(|gpu| gpu.name.clone()),
            busy_ns: busy_time(own()),
            work_span_ns: length(context.pauses.remove_from(first, last)),
            span_ns: length(context.pauses.remove_from(start, end)),
        }
    };
    devices.into_iter().map(gpu).collect()
}

/// Diagnoses the events that a view lets through, and answers the `questions`.
pub fn analyze(view: &View, families: &Families, formulas: &Formulas, questions: &[WhatIf]) -> Result<Analysis> {
    let timeline = &LoadedTimeline::load(view)?;
    let ranges = &timeline.ranges;
    let load_program = || Program::load(view, timeline, formulas);
    let load_context = || AnalysisContext::load(view, families, timeline);
    let (program, context) = match timeline.work.lanes.iter().map(|lane| lane.ops.len()).sum() {
        ..MIN_OPS_IN_TURN => rayon::join(load_program, load_context),
        _ => (load_program(), load_context()),
    };
    let (context, program) = (&context?, &program?);
    let phase_ranges = phase_ranges::find(ranges);
    let strings = view.strings()?;
    log::debug!(
        "{} lanes, {} kinds of ops, {} loops and {} phases",
        context.lanes.len(),
        context.kinds.len(),
        program.loops.loops.len(),
        phase_ranges.len()
    );
    let windows = run_windows(context, ranges, program);

    let of_steady_and_run = || {
        let mut whole = PhaseTotals::new(context);
        context.lanes.iter().zip(&windows).for_each(|(lane, window)| whole.add_lane(lane, vec![window.clone()]));
        let steps = program.loops.main().map(|main| (main, steady::totals_of(main, context)));
        let of_model = steps.as_ref().map_or(&whole, |(_, totals)| totals);
        let summary = ModelSummary::of(view, &timeline.work, &program.operators, of_model);
        let steady = steps.as_ref().map(|(main, totals)| (*main, PhaseModel::new(totals, program, MAX_SIMULATED_OPS)));
        let run = PhaseModel::new(&whole, program, MAX_SIMULATED_OPS);
        let answers = what_if::answer(questions, steady.as_ref().map_or(&run, |(_, model)| model));
        let steady = steady.map(|(main, model)| Phase::of_steady(&model, Steps::of_loop(main, context, program)));
        (steady, Phase::of_run(&run, &phase_ranges, ranges), answers, summary)
    };
    let max_ops = (SIMULATED_OPS_OF_PHASES / phase_ranges.len().max(1)).clamp(MIN_SIMULATED_OPS, MAX_SIMULATED_OPS);
    let of_ranges = || {
        let phases = phase_ranges.par_iter().map(|phase| Phase::of_ranges(phase, ranges, context, program, max_ops));
        phases.collect::<Vec<_>>()
    };
    let of_memory =
        || MemoryAccount::with_steps(view, &timeline.work, &program.loops).map(|all| MemoryAnalysis::of(&all));
    let (((steady, run, what_if, model), memory), (mut phases, (gpus, kernels))) = rayon::join(
        || rayon::join(of_steady_and_run, of_memory),
        || {
            rayon::join(of_ranges, || {
                (summarize_gpus(context, &windows), kernels::all(context, &program.loops, strings))
            })
        },
    );
    if phases.is_empty() {
        phases.push(run.clone());
    }
    let repairs = repairs::describe(&timeline.work, context);
    let structure = RunStructure::new(context, program, ranges);
    Ok(Analysis {
        gpus,
        paused_ns: context.pauses.counters_ns,
        repairs,
        steady,
        structure,
        job: Job::of_timeline(context, program),
        run,
        phases,
        what_if,
        model: model?,
        memory: memory?,
        kernels,
    })
}

impl Analysis {
    /// The most phases that are shown. With more names of outermost ranges, those are probably operators.
    pub const MAX_PHASES: usize = phase_ranges::MAX_PHASES;

    /// The phase that the diagnosis is mainly about: a steady step, or else the whole run.
    pub fn main_phase(&self) -> &Phase {
        self.steady.as_ref().unwrap_or(&self.run)
    }

    /// Says how long a steady step takes and how busy the GPU is in it, or that the run has no loop.
    pub fn headline(&self) -> Option<String> {
        let Some(steady) = &self.steady else {
            return (!self.gpus.is_empty())
                .then(|| "No loop has steady steps, so the run is judged as a whole.".to_owned());
        };
        let busy = percent(steady.time.busy_ns() as f64 / steady.wall_ns.max(1) as f64);
        Some(format!("A steady step takes {}, and the GPU is busy for {busy} of it.", time(steady.wall_ns as f64)))
    }

    /// Says what the run holds beside its steady steps, and how its ranks work together.
    pub fn describe_run(&self) -> Vec<String> {
        let mut sentences = self.structure.describe();
        if let Some(job) = &self.job {
            sentences.push(format!("The trace is a job of {}.", job.headline()));
            sentences.extend(job.describe_collectives());
            sentences.extend(job.findings(MAX_DESCRIBED_STRAGGLERS).iter().map(JobFinding::to_string));
        }
        sentences
    }

    /// Says what the fixes of the main phase give together.
    pub fn conclusion(&self) -> Option<String> {
        self.main_phase().conclusion()
    }

    /// The share of the kernels' time whose counters matter.
    pub const COVERAGE: f64 = 0.93;

    /// The fewest kernels that together take [`COVERAGE`](Self::COVERAGE) of the kernels' time in steady steps, or else in
    /// the whole run. Those with the most come first.
    pub fn main_kernels(&self) -> Vec<&KernelSummary> {
        let mut kernels = Vec::from_iter(&self.kernels);
        kernels.sort_by(|a, b| b.main_share().total_cmp(&a.main_share()));
        let mut covered = 0.0;
        kernels.retain(|kernel| {
            covered += kernel.main_share();
            covered - kernel.main_share() < Self::COVERAGE
        });
        kernels
    }

    /// The longest phases that come from NVTX ranges, longest first.
    pub fn main_phases(&self) -> Vec<&Phase> {
        let mut phases = Vec::from_iter(self.phases.iter().filter(|phase| phase.ranges > 0));
        phases.sort_by_key(|phase| std::cmp::Reverse(phase.wall_ns));
        phases.truncate(Self::MAX_PHASES);
        phases
    }

    /// The few phases to show in detail: the steady steps, and the long phases that lie outside them. Without a loop, the
    /// whole run takes the place of ranges that are too many or miss most of the work.
    pub fn highlights(&self) -> Vec<&Phase> {
        const MAX_HIGHLIGHTS: usize = 4;
        /// A loop with less than this share of the run's kernel time does not stand for the run.
        const MIN_LOOP_SHARE: f64 = 0.1;
        let mut phases = self.main_phases();
        let longest = phases.first().map_or(0, |phase| phase.wall_ns);
        phases.retain(|phase| phase.wall_ns >= longest / 10);
        phases.truncate(MAX_HIGHLIGHTS);
        let covered: f64 = phases.iter().map(|phase| phase.wall_ns as f64).sum();
        let ranges_mislead = self.phases.len() > Self::MAX_PHASES || 2.0 * covered <= self.run.wall_ns as f64;
        let Some(steady) = &self.steady else {
            return if ranges_mislead { vec![&self.run] } else { phases };
        };
        phases.retain(|phase| !phase.is_in_loop && !ranges_mislead);
        let steps = steady.steps.as_ref().map_or(0.0, |steps| steps.count as f64 / steady.lanes.max(1) as f64);
        let is_minor = steps * (steady.time.compute_ns as f64) < MIN_LOOP_SHARE * self.run.time.compute_ns as f64;
        let run = Some(&self.run).filter(|_| is_minor && phases.is_empty());
        [steady].into_iter().chain(phases).chain(run).collect()
    }
}
