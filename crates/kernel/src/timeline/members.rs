//! The ranks of a job that one timeline holds, each reduced to what the job's analysis needs.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;
use gpuscope_model::codes::mpi_family;
use gpuscope_model::tables::{mpi_call, mpi_rank, process_group};
use gpuscope_stats::cuda::Captures;
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::nvtx::Ranges;
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::usage::State;
use super::window::union;
use super::work::Lane;
use super::{Families, Parts, Phase, Scene, visible_ranges};

/// The first of a file's collectives that are kept. A thousand files then take half a gigabyte.
pub const MOST_COLLECTIVES: usize = 1 << 15;

/// The collectives that are taken to come in the same order on every rank.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence {
    pub name: String,
    pub group: Option<String>,
}

/// One process on one GPU, or an MPI process without one. Times are nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub rank: Option<i64>,
    pub bound: String,
    pub span: i64,
    pub parts: Parts,
    pub busy: i64,
    pub communication: i64,
    pub overlap: i64,
    /// The start and end of each.
    pub collectives: BTreeMap<Sequence, Vec<(i64, i64)>>,
    /// Those beyond the limit.
    pub left_out: u64,
}

type Collective<'a> = ((i64, i64), &'a str, Option<String>);

fn length(mut spans: Vec<(i64, i64)>) -> i64 {
    spans.sort_unstable();
    union(spans).iter().map(|(start, end)| end.saturating_sub(*start)).fold(0, i64::saturating_add)
}

/// Each that takes part in a collective, or else the busiest. Also gives the ranges, which it had to read.
pub fn load(view: &View, families: &Families) -> Result<(Vec<Member>, Ranges)> {
    let (ranges, captures, strings) = (visible_ranges(view)?, Captures::load(view)?, view.strings()?);
    let scene = Scene::load(view, families, &captures, &ranges)?;
    let groups = view.trace().rows::<process_group::Row>()?.into_iter();
    let groups: FxHashMap<_, _> = groups.map(|group| ((group.device, group.start), strings.text(group.name))).collect();
    let mut found = BTreeMap::<(ProcessId, Option<u32>), Vec<Collective>>::new();
    for lane in &scene.lanes {
        for op in lane.ops.iter().filter(|op| scene.kinds[op.kind as usize].state() == State::Communication) {
            let group = groups.get(&(lane.device, op.start)).map(|name| name.to_string());
            let collective = ((op.start, op.end), &*scene.kinds[op.kind as usize].name, group);
            found.entry((lane.process, Some(lane.device))).or_default().push(collective);
        }
    }
    let busiest =
        |lanes: &[Lane]| lanes.iter().max_by_key(|lane| lane.ops.len()).map(|lane| (lane.process, Some(lane.device)));
    for (process, calls) in mpi_collectives(view)? {
        let known = found.keys().find(|(own, _)| *own == process).copied();
        found.entry(known.or(busiest(scene.lanes_of(process))).unwrap_or((process, None))).or_default().extend(calls);
    }
    if found.is_empty() {
        found.insert(busiest(&scene.lanes).unwrap_or_default(), Vec::new());
    }

    let ranks = view.trace().rows::<mpi_rank::Row>()?;
    let (limit, places) = (MOST_COLLECTIVES / found.len(), Vec::from_iter(found.keys().copied()));
    let members = found.into_iter().map(|((process, device), collectives)| {
        let lane = scene.lanes_of(process).iter().find(|lane| Some(lane.device) == device);
        let is_alone = places.iter().filter(|(own, _)| *own == process).count() == 1;
        let rank = ranks.iter().find(|row| is_alone && row.thread.process() == process).map(|row| row.rank);
        Member { rank, ..member(lane, collectives, limit, &scene) }
    });
    Ok((members.collect(), ranges))
}

fn member(lane: Option<&Lane>, mut collectives: Vec<Collective>, limit: usize, scene: &Scene) -> Member {
    collectives.sort_by_key(|(span, ..)| *span);
    let ops = |wanted: fn(State) -> bool| {
        let ops = lane.iter().flat_map(|lane| &lane.ops).filter(|op| wanted(scene.kinds[op.kind as usize].state()));
        Vec::from_iter(ops.map(|op| (op.start, op.end)))
    };
    let (computing, talking) =
        (ops(|state| state == State::Compute), Vec::from_iter(collectives.iter().map(|own| own.0)));
    let [either, compute, communication] = [[&computing[..], &talking].concat(), computing, talking].map(length);
    let phase = lane.map(|lane| Phase::of_lane(lane, scene));
    let on_host = collectives.first().zip(collectives.last()).map(|(first, last)| last.0.1.saturating_sub(first.0.0));
    let mut member = Member {
        bound: phase.as_ref().map_or("unknown", |phase| phase.bound.into()).to_owned(),
        span: phase.as_ref().map(|phase| phase.end_ns.saturating_sub(phase.start_ns)).or(on_host).unwrap_or(0),
        parts: phase.map(|phase| phase.time).unwrap_or_default(),
        busy: length(ops(|_| true)),
        communication,
        overlap: compute.saturating_sub(either).saturating_add(communication),
        left_out: collectives.len().saturating_sub(limit) as u64,
        ..Member::default()
    };
    for (span, name, group) in collectives.into_iter().take(limit) {
        member.collectives.entry(Sequence { name: name.to_owned(), group }).or_default().push(span);
    }
    member.collectives.values_mut().for_each(Vec::shrink_to_fit);
    member
}

/// Those that block. Ranks have their own handles for a communicator, so it goes by the order of first use.
fn mpi_collectives<'v>(view: &'v View) -> Result<BTreeMap<ProcessId, Vec<Collective<'v>>>> {
    let (mut calls, strings) = (view.rows::<mpi_call::Row>()?, view.strings()?);
    calls.retain(|call| call.family == mpi_family::COLLECTIVE && call.request.is_none());
    calls.sort_by_key(|call| call.start);
    let mut processes = BTreeMap::<ProcessId, (Numbering<Option<i64>>, Vec<Collective>)>::new();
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
