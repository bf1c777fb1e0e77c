//! Splits each collective into waiting for its last rank and moving data, and follows each wait to the rank at its root.

use std::collections::{BTreeMap, VecDeque};

use gpuscope_model::MemoryTrace;
use gpuscope_model::tables::job_collective;
use rustc_hash::FxHashMap;

use super::aligned::AlignedJob;
use super::links;
use super::mean_steps::step_of;
use super::parallelism::Parallelism;
use super::rank::list;
use crate::collectives::{Instance, Operation, Part, median};

/// The root of a rank's lateness is looked for among this many of its last waits.
const MAX_RECENT_WAITS: usize = 64;
/// A table's cell lists this many runs of a group's ranks.
const MAX_RUNS_IN_CELL: usize = 4;
const PART_ROWS: usize = 1 << 15;

/// The totals of one rank over its matched collectives. Times are in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct CollectiveTotals {
    pub collectives: i64,
    pub waiting: i64,
    pub moving: i64,
    pub times_last: i64,
    /// The delays of the collectives whose root the rank is.
    pub delay: i64,
    /// The part of that which each other rank passed on in steady steps, by that rank's index.
    pub passed_on: BTreeMap<usize, i64>,
}

/// How long a rank has been blocked by late ranks, and by whom.
#[derive(Clone, Default)]
struct WaitHistory {
    total: i64,
    /// The total before each of the last waits, with the wait's root and length.
    recent: VecDeque<(i64, usize, i64)>,
    /// The total after the rank's last collective in each group.
    at_group: FxHashMap<u32, i64>,
}

impl WaitHistory {
    fn since(&self, group: u32) -> i64 {
        self.total.saturating_sub(self.at_group.get(&group).copied().unwrap_or(0))
    }

    /// Returns each rank that it has waited for since its last collective in a group, with the sum of those waits.
    fn roots(&self, group: u32) -> BTreeMap<usize, i64> {
        let earlier = self.total - self.since(group);
        let mut sums = BTreeMap::<usize, i64>::new();
        for (_, root, waited) in self.recent.iter().rev().take_while(|(before, ..)| *before >= earlier) {
            sums.entry(*root).and_modify(|sum| *sum = sum.saturating_add(*waited)).or_insert(*waited);
        }
        sums
    }

    fn add(&mut self, group: u32, root: usize, waited: i64) {
        if waited > 0 {
            self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT_WAITS - 1));
            self.recent.push_back((self.total, root, waited));
            self.total = self.total.saturating_add(waited);
        }
        self.at_group.insert(group, self.total);
    }
}

/// Returns the totals of each rank, and adds the table `job_collective`. `kinds` has the parallelism of each group, and
/// `excess` by how much each rank's own work exceeds its group's.
pub fn split(
    job: &AlignedJob,
    kinds: &[Option<Parallelism>],
    excess: &[f64],
    tables: &mut MemoryTrace,
) -> Vec<CollectiveTotals> {
    let mut totals = vec![CollectiveTotals::default(); job.ranks.len()];
    let mut histories = vec![WaitHistory::default(); job.ranks.len()];
    // A kernel that serves several calls waits as long as the longest of them.
    let mut waits = Vec::from_iter(job.ranks.iter().map(|rank| vec![-1; rank.data.collectives.all.len()]));
    // These are the starts of the receives so far, by their pair and their receiver.
    let mut receives = FxHashMap::<(u32, usize), Vec<i64>>::default();
    let mut writer = RowWriter::new(job, kinds);
    for (instance, parts) in job.instances() {
        let mut starts = Vec::from_iter(parts.iter().map(|part| job.span(*part).0));
        let Some((&latest, last_part)) = starts.iter().zip(parts).max_by_key(|(start, _)| **start) else { continue };
        let (last, delay) = (last_part.rank as usize, latest.saturating_sub(median(&mut starts)));
        // The last rank only passes a delay on if it was itself held up for longer than the others were.
        let mut held_up = Vec::from_iter(parts.iter().map(|part| histories[part.rank as usize].since(instance.group)));
        let is_passed_on = histories[last].since(instance.group) - median(&mut held_up) > delay / 2;
        // Some of its waits, such as a pipeline's bubble, are those of any rank. So the slowest rank among them is the root.
        let roots = if is_passed_on { histories[last].roots(instance.group) } else { BTreeMap::new() };
        let roots = roots.into_iter().filter(|(_, waited)| *waited >= delay / 10);
        let slowest = roots.max_by(|a, b| excess[a.0].total_cmp(&excess[b.0]).then(a.1.cmp(&b.1)));
        let root = slowest.map(|(root, _)| root).filter(|root| excess[*root] >= excess[last]).unwrap_or(last);

        let (mut waiting, mut moving) = (0_i128, 0_i128);
        for part in parts {
            let (start, end) = job.span(*part);
            let duration = end.saturating_sub(start);
            // A buffered send is done before its own receive starts. While the buffer is full, it waits for an earlier one.
            let earlier = receives.get(&(instance.group, last)).map_or(&[][..], Vec::as_slice);
            let awaited = match job.call(*part).operation.synchronizes() || end >= latest {
                true => latest,
                false => earlier[..earlier.partition_point(|own| *own <= end)].last().copied().unwrap_or(start),
            };
            let waited = awaited.saturating_sub(start).clamp(0, duration);
            (waiting, moving) = (waiting + i128::from(waited), moving + i128::from(duration - waited));
            let longest = &mut waits[part.rank as usize][part.collective as usize];
            let more = waited.min(job.marks(*part).exposed) - (*longest).max(0);
            histories[part.rank as usize].add(instance.group, root, more);
            *longest = waited.max(*longest);
            totals[part.rank as usize].collectives += 1;
        }
        totals[last].times_last += 1;
        if job.call(*last_part).operation == Operation::Receive {
            receives.entry((instance.group, last)).or_default().push(latest);
        }
        // A late receiver delays its sender only while that waits.
        let delay = delay.min(waiting.try_into().unwrap_or(i64::MAX));
        totals[root].delay = totals[root].delay.saturating_add(delay);
        if root != last && step_of(job, *last_part).is_some() {
            let passed_on = totals[root].passed_on.entry(last).or_default();
            *passed_on = passed_on.saturating_add(delay);
        }
        let row = job_collective::Row {
            start: starts.into_iter().fold(latest, i64::min),
            last_rank: job.ranks[last].number,
            root_rank: Some(job.ranks[root].number),
            delay,
            waiting: (waiting / parts.len() as i128) as i64,
            moving: (moving / parts.len() as i128) as i64,
            ..Default::default()
        };
        writer.add(instance, parts, row, tables);
    }
    tables.push_rows(&writer.rows);
    for ((totals, waits), rank) in totals.iter_mut().zip(waits).zip(&job.ranks) {
        for (waited, own) in waits.into_iter().zip(&rank.data.collectives.all).filter(|(waited, _)| *waited >= 0) {
            totals.waiting = totals.waiting.saturating_add(waited);
            totals.moving = totals.moving.saturating_add(own.end.saturating_sub(own.start) - waited);
        }
    }
    totals
}

/// Completes the rows of `job_collective` with what each collective is.
struct RowWriter<'w> {
    job: &'w AlignedJob<'w>,
    kinds: &'w [Option<Parallelism>],
    /// The members and the peak of the links of each group.
    groups: Vec<(String, Option<f64>)>,
    /// The position of each collective of a rank among those of its communicator.
    sequences: Vec<Vec<u32>>,
    rows: Vec<job_collective::Row>,
}

impl<'w> RowWriter<'w> {
    fn new(job: &'w AlignedJob<'w>, kinds: &'w [Option<Parallelism>]) -> Self {
        let groups = job.matches.groups.iter().map(|group| {
            (
                list(&job.numbers(group.ranks.iter().map(|rank| *rank as usize)), MAX_RUNS_IN_CELL),
                links::peak(job, group),
            )
        });
        let sequences = job.ranks.iter().map(|rank| {
            let (own, mut counts) = (&rank.data.collectives, FxHashMap::<_, u32>::default());
            let positions = own.all.iter().map(|collective| {
                let count = counts.entry(&own.calls(collective)[0].communicator).or_default();
                std::mem::replace(count, *count + 1)
            });
            positions.collect()
        });
        Self { job, kinds, groups: groups.collect(), sequences: sequences.collect(), rows: Vec::new() }
    }

    fn add(&mut self, instance: &Instance, parts: &[Part], row: job_collective::Row, tables: &mut MemoryTrace) {
        let job = self.job;
        let (group, (members, link_peak)) =
            (&job.matches.groups[instance.group as usize], &self.groups[instance.group as usize]);
        let (call, size) = (job.call(parts[0]), job.size(group));
        let calls = || parts.iter().map(|part| job.call(*part));
        let bytes =
            calls().filter_map(|call| call.bytes?.checked_mul(if call.is_share { size as i64 } else { 1 })).max();
        // The time of a send that ends before its receive begins is that of a copy into a buffer.
        let is_buffered = group.is_pair && job.span(parts[0]).1 < job.span(parts[parts.len() - 1]).0;
        self.rows.push(job_collective::Row {
            name: call.name.clone(),
            group: group.communicator.clone(),
            ranks: parts.len() as i64,
            operation: Some(call.operation.label().to_owned()),
            members: Some(match parts {
                [from, to] if group.is_pair => {
                    format!("{} -> {}", job.ranks[from.rank as usize].number, job.ranks[to.rank as usize].number)
                }
                _ => members.clone(),
            }),
            sequence: Some(self.sequences[parts[0].rank as usize][parts[0].collective as usize].into()),
            parallelism: self.kinds[instance.group as usize].map(|kind| kind.label().to_owned()),
            dtype: calls().find_map(|call| call.dtype.clone()),
            bytes,
            bus_factor: (!is_buffered).then(|| call.operation.bus_factor(size as f64)),
            link_peak: link_peak.filter(|_| call.is_of_nccl()),
            ..row
        });
        if self.rows.len() == PART_ROWS {
            tables.push_rows(&std::mem::take(&mut self.rows));
        }
    }
}
