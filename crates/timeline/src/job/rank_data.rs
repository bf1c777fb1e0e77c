//! Reduces each rank that one timeline holds to the data that the job's analysis needs.

use gpuscope_model::ProcessId;
use gpuscope_stats::cuda::LaunchedOp;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::progress::RankProgress;
use super::work_profile::WorkProfile;
use crate::bound::TimelineBound;
use crate::collectives::{RankCollectives, TracedRank};
use crate::context::AnalysisContext;
use crate::lane::{Lane, LaneWindow};
use crate::ops::GpuState;
use crate::phase::TimeBreakdown;
use crate::program::Program;
use crate::spans::{bounding_span, length, union};
use crate::totals::PhaseTotals;
use crate::{steady, verdict};

/// Only this many of a rank's first collectives are kept.
const MAX_COLLECTIVES_OF_RANK: usize = 1 << 15;
/// All ranks share this many collectives, whose analysis takes under 2 GB.
const MAX_COLLECTIVES_OF_JOB: usize = 1 << 23;

/// The data of one rank. Times are in nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankData {
    pub rank: Option<i64>,
    /// The size of the largest communicator that it made, and its rank in that.
    pub in_largest_communicator: Option<(u32, u32)>,
    pub host: Option<String>,
    pub has_own_clock: bool,
    process: i64,
    /// The index of its lane in its timeline, and the number of its GPU there.
    pub lane: Option<(usize, u32)>,
    pub gpu_name: Option<String>,
    pub gpu_uuid: Option<String>,
    pub bound: String,
    pub span: i64,
    pub parts: TimeBreakdown,
    pub busy: i64,
    pub communication: i64,
    pub overlap: i64,
    pub collectives: RankCollectives,
    /// The number of collectives beyond the limit.
    pub left_out: u64,
    /// The parts of its mean steady step, if it has a loop.
    pub step: Option<TimeBreakdown>,
    pub progress: RankProgress,
    pub profile: WorkProfile,
}

fn joined(spans: impl Iterator<Item = (i64, i64)>) -> Vec<(i64, i64)> {
    let mut spans = Vec::from_iter(spans);
    spans.sort_unstable();
    union(spans)
}

/// Returns the steady steps of a lane, in the most important loop that it runs.
pub fn steady_windows(lane: &Lane, program: &Program) -> Vec<LaneWindow> {
    let windows = program.loops.loops.iter().map(|found| {
        let later = &found.steps[found.steps.partition_point(|step| step.lane < lane.index)..];
        steady::windows_of(&Vec::from_iter(
            later.iter().take_while(|step| step.lane == lane.index).filter(|step| step.is_steady),
        ))
    });
    windows.into_iter().find(|windows| !windows.is_empty()).unwrap_or_default()
}

impl RankData {
    /// Returns each rank of a timeline, or else its busiest lane as the only rank. `job_size` is the number of ranks
    /// that the timeline states for its job.
    pub fn all(context: &AnalysisContext, program: &Program, job_size: Option<i64>) -> Vec<Self> {
        let size = job_size.map_or(0, |size| size as usize).max(context.ranks.len()).max(1);
        let limit = (MAX_COLLECTIVES_OF_JOB / size).clamp(1, MAX_COLLECTIVES_OF_RANK);
        if !context.ranks.is_empty() {
            return context.ranks.iter().map(|rank| Self::new(rank, limit, context, program)).collect();
        }
        let busiest = context.lanes.iter().max_by_key(|lane| lane.ops.len());
        let only =
            busiest.map(|lane| TracedRank { process: lane.process, lane: Some(lane.index), ..Default::default() });
        vec![Self::new(&only.unwrap_or_default(), limit, context, program)]
    }

    pub fn process(&self) -> ProcessId {
        ProcessId(self.process)
    }

    fn new(traced: &TracedRank, limit: usize, context: &AnalysisContext, program: &Program) -> Self {
        let lane = traced.lane.map(|lane| &context.lanes[lane]);
        let ops = |wanted: fn(GpuState) -> bool| {
            let ops = lane.into_iter().flat_map(|lane| lane.ops).filter(move |op| wanted(context.kind(op).state()));
            ops.map(|op| (op.start, op.end))
        };
        let covered = |spans: Vec<(i64, i64)>| length(spans.into_iter());
        let communicating = || traced.collectives.all.iter().map(|own| (own.start, own.end));
        let computing = || ops(|state| state == GpuState::Compute);
        let [either, compute, communication] =
            [joined(computing().chain(communicating())), joined(computing()), joined(communicating())].map(covered);
        let whole = lane.map(Lane::whole).map(|whole| (whole.start, whole.end)).or(bounding_span(communicating()));
        let mut of_run = PhaseTotals::new(context);
        lane.into_iter().for_each(|lane| of_run.add_lane(lane, vec![lane.whole()]));

        let mut collectives = traced.collectives.clone();
        collectives.all.truncate(limit);
        collectives.all.shrink_to_fit();
        let left_out = traced.collectives.all.get(limit).map(|first| first.start);
        let mut windows = lane.map(|lane| steady_windows(lane, program)).unwrap_or_default();
        windows.retain(|window| left_out.is_none_or(|first| window.end <= first));
        windows.truncate(limit);
        let has_loop = !windows.is_empty();
        let mut steps = Vec::from_iter(windows.iter().map(|window| (window.start, window.end)));
        if !has_loop {
            let mut ends = Vec::from_iter(collectives.all.iter().map(|own| own.end));
            ends.sort_unstable();
            steps.extend(ends.windows(2).map(|pair| (pair[0], pair[1])));
            windows.extend(lane.zip(bounding_span(steps.iter().copied())).map(|(lane, (start, end))| {
                let ended_by = |time| lane.completed_by.partition_point(|completed| completed <= time);
                LaneWindow { start, end, ops: ended_by(start)..ended_by(end) }
            }));
        }
        let mut of_step = PhaseTotals::new(context);
        of_step.steps = Some(steps.len());
        if let Some(lane) = lane {
            of_step.add_lane(lane, windows);
            add_dtypes(&mut collectives, lane, context, program);
        }
        let judged = if has_loop { &of_step } else { &of_run };
        let gpu = lane.and_then(|lane| context.gpu(lane.device));
        let busy = joined(ops(|state| matches!(state, GpuState::Compute | GpuState::LocalCopy)));
        Self {
            rank: traced.number,
            in_largest_communicator: traced.in_largest_communicator,
            host: traced.host.clone(),
            has_own_clock: traced.has_own_clock,
            process: traced.process.0,
            lane: lane.map(|lane| (lane.index, lane.device)),
            gpu_name: gpu.and_then(|gpu| gpu.name.clone()),
            gpu_uuid: gpu.and_then(|gpu| gpu.uuid.clone()),
            bound: <&str>::from(lane.map_or(TimelineBound::Unknown, |_| verdict::of_phase(judged).0)).to_owned(),
            span: whole.map_or(0, |(start, end)| end.saturating_sub(start)),
            parts: TimeBreakdown::of(&of_run),
            busy: covered(joined(ops(|_| true))),
            communication,
            overlap: compute.saturating_sub(either).saturating_add(communication),
            left_out: traced.collectives.all.len().saturating_sub(limit) as u64,
            step: has_loop.then(|| TimeBreakdown::of(&of_step)),
            progress: RankProgress::new(&collectives.all, busy, &steps),
            profile: lane.map(|lane| WorkProfile::new(lane, &of_step, program)).unwrap_or_default(),
            collectives,
        }
    }
}

/// Gives the calls that state no dtype that of the operator which launched their kernel.
fn add_dtypes(collectives: &mut RankCollectives, lane: &Lane, context: &AnalysisContext, program: &Program) {
    let operators = &program.operators;
    let communicates = |(_, op): &(usize, LaunchedOp)| context.kind(op).state() == GpuState::Communication;
    let dtypes = lane.ops.iter().enumerate().filter(communicates).filter_map(|(at, op)| {
        let mut around = operators.ancestry(operators.of(lane.index, at)?).take(2);
        Some((op.start, around.find_map(|call| operators.signature(call).inputs.first()?.dtype)?))
    });
    let dtypes = FxHashMap::from_iter(dtypes);
    for collective in &collectives.all {
        if let ([call], Some(dtype)) =
            (&mut collectives.batches[collective.batch as usize][..], dtypes.get(&collective.start))
        {
            call.dtype.get_or_insert_with(|| dtype.name().to_owned());
        }
    }
}
