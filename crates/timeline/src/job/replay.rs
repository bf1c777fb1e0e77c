//! Simulates all ranks together, with some ranks' work or some groups' transfers shortened.
//!
//! A rank does its own work in the order of the trace, and stops where a collective blocked it. A collective starts on a
//! rank once its data is ready and its stream is free. It ends as long after its last rank's start as it did in the trace.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::aligned::AlignedJob;
use super::mean_steps::MeanSteps;
use super::progress::{Work, WorkMark};
use crate::collectives::median;
use crate::estimates::speedup;

/// The factors on a rank's work.
#[derive(Clone, Copy, Debug)]
pub struct WorkScale {
    pub busy: f64,
    pub idle: f64,
}

/// A change to a job.
#[derive(Clone, Debug, Default)]
pub struct ReplayEdit {
    /// The scales of some ranks, by their indices.
    pub work: BTreeMap<usize, WorkScale>,
    /// The groups whose collectives end as soon as their last rank arrives.
    pub free_groups: BTreeSet<u32>,
}

/// What happens at one moment of the trace. Events at the same time happen in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum EventKind {
    End,
    StepEnd,
    StepStart,
    Ready,
    Start,
}

/// A moment of a rank's collective or step, on the job's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    time: i64,
    kind: EventKind,
    rank: u32,
    /// The index of the collective or the step. A rank keeps no more than 2^15 of either.
    index: u16,
}

/// A job that is ready to be simulated.
pub struct Replay<'r> {
    job: &'r AlignedJob<'r>,
    pace: &'r MeanSteps,
    events: Vec<Event>,
    /// Where each rank's collectives begin, among those of all ranks.
    offsets: Vec<usize>,
    /// The instances of each of those collectives begin at its entry here, and end at the next.
    first_instances: Vec<u32>,
    instances: Vec<u32>,
    max_moving: Vec<f32>,
    /// Each rank's simulated step without any edit.
    pub unedited: Vec<f64>,
}

/// How far the simulation of one rank has come.
#[derive(Clone, Default)]
struct RankState {
    /// The last moment of the trace at which the rank went on after being blocked, and the simulated time of that.
    resumed: Option<((i64, WorkMark), f64)>,
    /// When each of its streams becomes free.
    streams: Vec<f64>,
    step_time: f64,
}

impl RankState {
    /// Returns the simulated time at which the rank's work reaches a moment of the trace.
    fn reaches(&mut self, moment: (i64, WorkMark), aligned: i64, scale: WorkScale) -> f64 {
        let (from, simulated) = *self.resumed.get_or_insert((moment, aligned as f64));
        let work = Work::between(from, moment);
        simulated + scale.busy * work.busy + scale.idle * work.idle
    }
}

/// Returns the longest time for which each instance can have moved data. One that lacks some of its ranks may have waited
/// for those, so it gets the median time of the complete ones like it.
fn max_moving(job: &AlignedJob) -> Vec<f32> {
    let kinds = || {
        job.instances().map(|(instance, parts)| {
            let (call, size) = (job.call(parts[0]), job.size(&job.matches.groups[instance.group as usize]));
            ((&call.name, call.operation, call.bytes, size), parts.len() == size, parts)
        })
    };
    let mut times =
        FxHashMap::from_iter(kinds().filter(|(_, is_complete, _)| !is_complete).map(|(kind, ..)| (kind, Vec::new())));
    for (kind, _, parts) in kinds().filter(|(_, is_complete, _)| *is_complete) {
        let durations = parts.iter().map(|part| job.span(*part)).map(|(start, end)| end.saturating_sub(start));
        times.get_mut(&kind).into_iter().for_each(|times| times.extend(durations.clone().min()));
    }
    let usual =
        times.into_iter().filter(|(_, times)| !times.is_empty()).map(|(kind, mut times)| (kind, median(&mut times)));
    let usual = FxHashMap::from_iter(usual);
    kinds()
        .map(|(kind, is_complete, _)| usual.get(&kind).filter(|_| !is_complete).map_or(f32::MAX, |time| *time as f32))
        .collect()
}

impl<'r> Replay<'r> {
    pub fn new(job: &'r AlignedJob<'r>, pace: &'r MeanSteps) -> Self {
        let mut offsets = vec![0];
        job.ranks.iter().for_each(|rank| offsets.push(offsets[offsets.len() - 1] + rank.data.collectives.all.len()));
        let total = offsets[job.ranks.len()];
        // An error of the clocks must not put a rank's start behind the end that depends on it.
        let mut start_limits = vec![i64::MAX; total];
        let mut pairs = Vec::new();
        for (index, (_, parts)) in (0..).zip(job.instances()) {
            let synchronizes = job.call(parts[0]).operation.synchronizes();
            let first_end = parts.iter().filter(|_| synchronizes).map(|part| job.span(*part).1).min();
            for at in parts.iter().map(|part| offsets[part.rank as usize] + part.collective as usize) {
                start_limits[at] = start_limits[at].min(first_end.map_or(i64::MAX, |end| end.saturating_sub(1)));
                pairs.push((at as u32, index));
            }
        }
        pairs.sort_unstable();
        let mut first_instances = vec![0; total + 1];
        pairs.iter().for_each(|(at, _)| first_instances[*at as usize + 1] += 1);
        (0..total).for_each(|at| first_instances[at + 1] += first_instances[at]);
        let instances = pairs.into_iter().map(|(_, instance)| instance).collect();

        let mut events =
            Vec::with_capacity(3 * total + 2 * pace.ranks.iter().map(|rank| rank.is_counted.len()).sum::<usize>());
        for (rank, own) in job.ranks.iter().enumerate() {
            let clock = job.clock(rank);
            let mut add =
                |time, kind, index: usize| events.push(Event { time, kind, rank: rank as u32, index: index as u16 });
            for (index, collective) in own.data.collectives.all.iter().enumerate() {
                let start = clock.align(collective.start).min(start_limits[offsets[rank] + index]);
                add(clock.align(collective.ready).min(start), EventKind::Ready, index);
                add(start, EventKind::Start, index);
                add(clock.align(collective.end).max(start.saturating_add(1)), EventKind::End, index);
            }
            for (index, [start, end]) in own.data.progress.steps.iter().enumerate() {
                if pace.ranks[rank].is_counted[index] {
                    add(clock.align(start.0), EventKind::StepStart, index);
                    add(clock.align(end.0), EventKind::StepEnd, index);
                }
            }
        }
        events.sort_unstable();
        let mut replay = Self {
            job,
            pace,
            events,
            offsets,
            first_instances,
            instances,
            max_moving: max_moving(job),
            unedited: Vec::new(),
        };
        replay.unedited = replay.run(&ReplayEdit::default());
        replay
    }

    /// Returns each rank's mean step after an edit, in nanoseconds.
    pub fn run(&self, edit: &ReplayEdit) -> Vec<f64> {
        let job = self.job;
        let mut scales = vec![WorkScale { busy: 1.0, idle: 1.0 }; job.ranks.len()];
        edit.work.iter().for_each(|(rank, scale)| scales[*rank] = *scale);
        let mut states = vec![RankState::default(); job.ranks.len()];
        // These hold the simulated start of each collective, and the last traced and simulated start of each instance.
        let mut starts = vec![0.0; self.first_instances.len()];
        let mut arrivals = vec![(i64::MIN, f64::MIN); job.matches.instances.len()];
        // This holds the last traced and simulated start of each rank of each pair.
        let mut last_of_pairs = vec![[(i64::MIN, f64::MIN); 2]; job.matches.groups.len()];
        for &Event { time, kind, rank, index } in &self.events {
            let (rank, index) = (rank as usize, usize::from(index));
            let (state, data, scale) = (&mut states[rank], job.ranks[rank].data, scales[rank]);
            if let EventKind::StepStart | EventKind::StepEnd = kind {
                let is_end = kind == EventKind::StepEnd;
                let now = state.reaches(data.progress.steps[index][usize::from(is_end)], time, scale);
                state.step_time += if is_end { now } else { -now };
                continue;
            }
            let (collective, marks, at) =
                (&data.collectives.all[index], &data.progress.collectives[index], self.offsets[rank] + index);
            let instances = &self.instances[self.first_instances[at] as usize..self.first_instances[at + 1] as usize];
            let traced_start = job.clock(rank).align(collective.start);
            let stream = collective.stream.map(usize::from);
            state.streams.resize(state.streams.len().max(stream.map_or(0, |stream| stream + 1)), f64::MIN);
            let pairs = instances.iter().filter_map(|instance| {
                let index = job.matches.instances[*instance as usize].group as usize;
                let group = &job.matches.groups[index];
                group.is_pair.then(|| (index, usize::from(group.ranks[0] as usize != rank)))
            });
            match kind {
                EventKind::Ready => starts[at] = state.reaches((collective.ready, marks.ready), time, scale),
                EventKind::Start => {
                    starts[at] = stream.map_or(starts[at], |stream| starts[at].max(state.streams[stream]));
                    pairs.for_each(|(group, side)| last_of_pairs[group][side] = (traced_start, starts[at]));
                    for instance in instances {
                        let (traced, simulated) = &mut arrivals[*instance as usize];
                        (*traced, *simulated) = (traced_start.max(*traced), starts[at].max(*simulated));
                    }
                }
                // Only the ranks that had started by then can have mattered, so a buffered send waits for none. If the
                // buffer is full, it waits for an earlier receive, which starts while it runs.
                _ => {
                    let others = instances.iter().map(|instance| arrivals[*instance as usize]);
                    let peers = pairs.map(|(group, side)| last_of_pairs[group][1 - side]);
                    let others = others.chain(peers.filter(|(traced, _)| *traced > traced_start));
                    let (traced, simulated) =
                        others.fold((traced_start, starts[at]), |a, b| (a.0.max(b.0), a.1.max(b.1)));
                    // An unmatched collective may have waited for anyone, so it takes no time.
                    let limits = instances.iter().map(|instance| {
                        let is_free = edit.free_groups.contains(&job.matches.instances[*instance as usize].group);
                        if is_free { 0.0 } else { self.max_moving[*instance as usize].into() }
                    });
                    let moving = (time as f64 - traced as f64).clamp(0.0, limits.reduce(f64::min).unwrap_or(0.0));
                    stream.into_iter().for_each(|stream| state.streams[stream] = simulated + moving);
                    if marks.exposed > 0 {
                        let moment = (collective.end, marks.end);
                        state.resumed = Some((moment, state.reaches(moment, time, scale).max(simulated + moving)));
                    }
                }
            }
        }
        states
            .iter()
            .zip(&self.pace.ranks)
            .map(|(state, pace)| state.step_time / pace.steps.max(f64::MIN_POSITIVE))
            .collect()
    }
}

/// Returns how much faster some ranks are in one run than in another. The slowest of them sets their pace.
pub fn speedup_of(before: &[f64], after: &[f64], is_wanted: impl Fn(usize) -> bool) -> f64 {
    let slowest =
        |steps: &[f64]| (0..steps.len()).filter(|rank| is_wanted(*rank)).map(|rank| steps[rank]).fold(0.0, f64::max);
    speedup(slowest(before), slowest(after))
}
