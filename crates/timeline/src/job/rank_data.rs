//! Reduces each rank that one timeline holds to the data that the job's analysis needs.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use gpuscope_model::codes::mpi_family;
use gpuscope_model::tables::{mpi_call, mpi_rank, process_group};
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::bound::TimelineBound;
use crate::context::{AnalysisContext, LoadedTimeline};
use crate::families::Families;
use crate::lane::Lane;
use crate::ops::GpuState;
use crate::phase::TimeBreakdown;
use crate::spans::{length, union};
use crate::totals::PhaseTotals;
use crate::verdict;

/// Only this many of a file's first collectives are kept. A thousand files then take half a gigabyte.
pub const MAX_COLLECTIVES: usize = 1 << 15;

/// The name and the process group of collectives that are assumed to come in the same order on every rank.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CollectiveSequence {
    pub name: String,
    pub group: Option<String>,
}

/// The data of one rank: one process on one GPU, or an MPI process without a GPU. Times are in nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankData {
    pub rank: Option<i64>,
    pub bound: String,
    pub span: i64,
    pub parts: TimeBreakdown,
    pub busy: i64,
    pub communication: i64,
    pub overlap: i64,
    /// The start and the end of each collective, by its sequence.
    pub collectives: BTreeMap<CollectiveSequence, Vec<(i64, i64)>>,
    /// The number of collectives beyond the limit.
    pub left_out: u64,
}

/// The span, the name and the process group of one collective.
type CollectiveCall<'a> = ((i64, i64), &'a str, Option<String>);

fn covered_time(mut spans: Vec<(i64, i64)>) -> i64 {
    spans.sort_unstable();
    length(union(spans).into_iter())
}

/// Returns each rank that takes part in a collective, or else the busiest lane as the only rank. It also returns the
/// NVTX ranges, which it had to read.
pub fn load(view: &View, families: &Families) -> Result<(Vec<RankData>, NvtxRanges)> {
    let timeline = LoadedTimeline::load(view)?;
    let strings = view.strings()?;
    let context = AnalysisContext::load(view, families, &timeline)?;
    let groups = view.trace().rows::<process_group::Row>()?.into_iter();
    let groups: FxHashMap<_, _> = groups.map(|group| ((group.device, group.start), strings.text(group.name))).collect();
    let mut found = BTreeMap::<(ProcessId, Option<u32>), Vec<CollectiveCall>>::new();
    for lane in &context.lanes {
        for op in lane.ops.iter().filter(|op| context.kind(op).state() == GpuState::Communication) {
            let group = groups.get(&(lane.device, op.start)).map(|name| name.to_string());
            let collective = ((op.start, op.end), context.kind(op).name, group);
            found.entry((lane.process, Some(lane.device))).or_default().push(collective);
        }
    }
    let busiest =
        |lanes: &[Lane]| lanes.iter().max_by_key(|lane| lane.ops.len()).map(|lane| (lane.process, Some(lane.device)));
    for (process, calls) in mpi_collectives(view)? {
        let known = found.keys().find(|(own, _)| *own == process).copied();
        found.entry(known.or(busiest(context.lanes_of(process))).unwrap_or((process, None))).or_default().extend(calls);
    }
    if found.is_empty() {
        found.insert(busiest(&context.lanes).unwrap_or_default(), Vec::new());
    }

    let ranks = view.trace().rows::<mpi_rank::Row>()?;
    let limit = MAX_COLLECTIVES / found.len();
    let keys = Vec::from_iter(found.keys().copied());
    let ranks_data = found.into_iter().map(|((process, device), collectives)| {
        let lane = context.lanes_of(process).iter().find(|lane| Some(lane.device) == device);
        let is_alone = keys.iter().filter(|(own, _)| *own == process).count() == 1;
        let rank = ranks.iter().find(|row| is_alone && row.thread.process() == process).map(|row| row.rank);
        RankData { rank, ..summarize(lane, collectives, limit, &context) }
    });
    Ok((ranks_data.collect(), timeline.ranges))
}

fn summarize(
    lane: Option<&Lane>,
    mut collectives: Vec<CollectiveCall>,
    limit: usize,
    context: &AnalysisContext,
) -> RankData {
    collectives.sort_by_key(|(span, ..)| *span);
    let ops = |wanted: fn(GpuState) -> bool| {
        let ops = lane.iter().flat_map(|lane| lane.ops).filter(|op| wanted(context.kind(op).state()));
        Vec::from_iter(ops.map(|op| (op.start, op.end)))
    };
    let computing = ops(|state| state == GpuState::Compute);
    let communicating = Vec::from_iter(collectives.iter().map(|own| own.0));
    let [either, compute, communication] =
        [[&computing[..], &communicating].concat(), computing, communicating].map(covered_time);
    let mut totals = PhaseTotals::new(context);
    lane.into_iter().for_each(|lane| totals.add_lane(lane, vec![lane.whole()]));
    let on_host = collectives.first().zip(collectives.last()).map(|(first, last)| last.0.1.saturating_sub(first.0.0));
    let mut data = RankData {
        bound: <&str>::from(lane.map_or(TimelineBound::Unknown, |_| verdict::of_phase(&totals).0)).to_owned(),
        span: lane.map(Lane::whole).map(|whole| whole.end.saturating_sub(whole.start)).or(on_host).unwrap_or(0),
        parts: TimeBreakdown::of(&totals),
        busy: covered_time(ops(|_| true)),
        communication,
        overlap: compute.saturating_sub(either).saturating_add(communication),
        left_out: collectives.len().saturating_sub(limit) as u64,
        ..RankData::default()
    };
    for (span, name, group) in collectives.into_iter().take(limit) {
        data.collectives.entry(CollectiveSequence { name: name.to_owned(), group }).or_default().push(span);
    }
    data.collectives.values_mut().for_each(Vec::shrink_to_fit);
    data
}

/// Returns the blocking MPI collectives of each process. Ranks have their own handles for a communicator, so
/// communicators are numbered in the order of their first use.
fn mpi_collectives<'v>(view: &'v View) -> Result<BTreeMap<ProcessId, Vec<CollectiveCall<'v>>>> {
    let mut calls = view.rows::<mpi_call::Row>()?;
    let strings = view.strings()?;
    calls.retain(|call| call.family == mpi_family::COLLECTIVE && call.request.is_none());
    calls.sort_by_key(|call| call.start);
    let mut processes = BTreeMap::<ProcessId, (Numbering<Option<i64>>, Vec<CollectiveCall>)>::new();
    for call in calls {
        let Some((name, duration)) = call.name.zip(call.duration) else { continue };
        let (communicators, own) = processes.entry(call.thread.process()).or_default();
        let group = Some(communicators.number(call.communicator)).filter(|number| *number > 0);
        own.push((
            (call.start, call.start.saturating_add(duration)),
            strings.text(name),
            group.map(|number| number.to_string()),
        ));
    }
    Ok(processes.into_iter().map(|(process, (_, calls))| (process, calls)).collect())
}
