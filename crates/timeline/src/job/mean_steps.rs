//! Measures each rank's own work, and its use of each group, in the steps that are steady on all ranks that it meets.

use std::collections::BTreeMap;

use super::aligned::AlignedJob;
use super::progress::Work;
use crate::collectives::{Operation, Part};

/// A smaller reduction is of a loss or a norm, and says nothing about the kind of parallelism.
const MIN_REDUCED_BYTES: i64 = 1024;
/// A difference within this many standard errors is taken for chance.
const MAX_STANDARD_ERRORS: f64 = 2.5;
/// Two ranks whose steps hold this similar a number of collectives have the same steps.
const SAME_STEP_RATIOS: std::ops::Range<f64> = 0.7..1.4;

/// What a rank does in one group. Counts and nanoseconds are for one step.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupUse {
    pub calls: f64,
    pub exposed: f64,
    /// The all-reduces and reduce-scatters that are not tiny, and those of them that block the rank or follow backward work.
    pub reductions: f64,
    pub blocking_reductions: f64,
    pub backward_reductions: f64,
    pub all_gathers: f64,
    pub all_to_alls: f64,
    pub sends: f64,
    /// The sends and receives that have a kernel to themselves.
    pub lone_transfers: f64,
    pub of_gloo: f64,
}

/// One rank's mean step. Times are in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct MeanStep {
    /// Whether each of the rank's steps counts.
    pub is_counted: Vec<bool>,
    /// The number of the job's steps that those make up. A rank's own steps can be parts of the job's, such as microbatches.
    pub steps: f64,
    /// The number of the rank's own steps in one of the job's.
    pub own_steps: f64,
    pub step: f64,
    pub work: Work,
    /// By how much another rank's work can exceed this one's by chance.
    pub noise: f64,
    /// Ranks with the same number here wait for each other, directly or through others.
    pub component: usize,
    pub groups: BTreeMap<u32, GroupUse>,
}

/// The mean step of each rank of a job.
pub struct MeanSteps {
    pub ranks: Vec<MeanStep>,
    /// Without a loop, the whole run counts as one step.
    pub has_loop: bool,
}

impl MeanSteps {
    pub fn new(job: &AlignedJob) -> Self {
        let has_loop = job.ranks.iter().any(|rank| rank.data.step.is_some());
        let mut ranks = Vec::from_iter(counted_steps(job).into_iter().map(|is_counted| MeanStep {
            steps: is_counted.iter().filter(|own| **own).count() as f64,
            is_counted,
            ..MeanStep::default()
        }));
        for (instance, part) in job.instances().flat_map(|(own, parts)| parts.iter().map(move |part| (own, *part))) {
            let pace = &mut ranks[part.rank as usize];
            if step_of(job, part).is_some_and(|step| pace.is_counted[step]) {
                pace.groups.entry(instance.group).or_default().add(job, part);
            }
        }
        join_ranks(job, &mut ranks, has_loop);
        for (pace, rank) in ranks.iter_mut().zip(&job.ranks).filter(|(pace, _)| pace.steps > 0.0) {
            let steps = rank.data.progress.steps.iter().zip(&pace.is_counted).filter(|(_, is_counted)| **is_counted);
            let works = steps.clone().map(|([start, end], _)| Work::between(*start, *end));
            let times = steps.clone().map(|([start, end], _)| end.0 as f64 - start.0 as f64);
            let count = pace.steps / pace.own_steps;
            pace.noise = noise(works.clone().map(Work::total).zip(times.clone()), rank.data.step.is_some()) / count;
            let [busy, idle] = [works.clone().map(|own| own.busy).sum::<f64>(), works.map(|own| own.idle).sum()];
            pace.work = Work { busy: busy / count, idle: idle / count };
            pace.step = times.sum::<f64>() / count;
            pace.steps = count;
            pace.groups.values_mut().for_each(|group| group.divide(count));
        }
        Self { ranks, has_loop }
    }

    /// The words for the time that all figures are of.
    pub fn unit(&self) -> &'static str {
        if self.has_loop { "a step" } else { "the run" }
    }

    /// Returns the mean of a value over the ranks that have steps.
    pub fn mean(&self, value: impl Fn(&MeanStep) -> f64) -> f64 {
        let ranks = self.ranks.iter().filter(|rank| rank.steps > 0.0);
        ranks.clone().map(value).sum::<f64>() / ranks.count().max(1) as f64
    }
}

impl GroupUse {
    fn add(&mut self, job: &AlignedJob, part: Part) {
        let own = &job.ranks[part.rank as usize].data.collectives;
        let collective = &own.all[part.collective as usize];
        let (call, exposed, calls) = (job.call(part), job.marks(part).exposed, own.calls(collective).len());
        let reduces = matches!(call.operation, Operation::AllReduce | Operation::ReduceScatter)
            && call.bytes.is_none_or(|bytes| bytes >= MIN_REDUCED_BYTES);
        self.calls += 1.0;
        self.exposed += exposed as f64 / calls as f64;
        self.reductions += f64::from(reduces);
        self.blocking_reductions += f64::from(reduces && exposed > 0);
        self.backward_reductions += f64::from(reduces && collective.follows_backward);
        self.all_gathers += f64::from(call.operation == Operation::AllGather);
        self.all_to_alls += f64::from(call.operation == Operation::AllToAll);
        self.sends += f64::from(call.operation == Operation::Send);
        self.lone_transfers += f64::from(call.operation.is_transfer() && calls == 1 && !call.is_of_mpi());
        self.of_gloo += f64::from(call.is_of_gloo());
    }

    fn divide(&mut self, steps: f64) {
        let counts =
            [&mut self.calls, &mut self.all_gathers, &mut self.all_to_alls, &mut self.sends, &mut self.of_gloo];
        let reductions = [&mut self.reductions, &mut self.blocking_reductions, &mut self.backward_reductions];
        let others = [&mut self.exposed, &mut self.lone_transfers];
        counts.into_iter().chain(reductions).chain(others).for_each(|value| *value /= steps);
    }
}

/// Returns by how much another rank's total work can exceed a rank's by chance, from the rank's work and time in each step.
///
/// What slows all ranks alike leaves the work's share of a step as it is, and what slows only the other leaves the work
/// itself, so the smaller of those two errors counts. Without a loop, no single wait may make up half of the difference.
fn noise(steps: impl Iterator<Item = (f64, f64)> + Clone, has_loop: bool) -> f64 {
    let (count, work, time) =
        steps.clone().fold((0.0, 0.0, 0.0), |sums, own| (sums.0 + 1.0, sums.1 + own.0, sums.2 + own.1));
    if !has_loop {
        return 2.0 * steps.map(|(work, time)| time - work).fold(0.0, f64::max);
    }
    let of_share: f64 = steps.clone().map(|own| (own.0 - work / f64::max(time, 1.0) * own.1).powi(2)).sum();
    let of_work: f64 = steps.map(|own| 2.0 * (own.0 - work / count).powi(2)).sum();
    MAX_STANDARD_ERRORS * of_share.min(of_work).sqrt()
}

/// Returns the rank's steady step in which a part ends.
pub fn step_of(job: &AlignedJob, part: Part) -> Option<usize> {
    let data = job.ranks[part.rank as usize].data;
    data.progress.step_at(data.collectives.all[part.collective as usize].end)
}

/// Leaves out the steps in which a rank meets one that is not in a steady step, such as one that saves a checkpoint. A
/// rank that would have no step left keeps them all.
fn counted_steps(job: &AlignedJob) -> Vec<Vec<bool>> {
    let mut counted = Vec::from_iter(job.ranks.iter().map(|rank| vec![true; rank.data.progress.steps.len()]));
    for (_, parts) in job.instances().filter(|(_, parts)| parts.iter().any(|part| step_of(job, *part).is_none())) {
        for (part, step) in parts.iter().filter_map(|part| Some((part, step_of(job, *part)?))) {
            counted[part.rank as usize][step] = false;
        }
    }
    counted.iter_mut().filter(|steps| !steps.contains(&true)).for_each(|steps| steps.fill(true));
    counted
}

/// Finds the ranks that wait for each other, and how many of each one's steps make a step of them all. Ranks of a group
/// take part in its collectives equally often in such a step.
fn join_ranks(job: &AlignedJob, ranks: &mut [MeanStep], has_loop: bool) {
    let mut is_followed = vec![false; job.matches.groups.len()];
    for root in 0..ranks.len() {
        if ranks[root].own_steps > 0.0 {
            continue;
        }
        ranks[root].own_steps = 1.0;
        let (mut component, mut next) = (vec![root], 0);
        while let Some(&rank) = component.get(next) {
            next += 1;
            ranks[rank].component = root;
            let MeanStep { steps, own_steps, .. } = ranks[rank];
            for (group, own) in ranks[rank].groups.clone() {
                if std::mem::replace(&mut is_followed[group as usize], true) {
                    continue;
                }
                for other in &job.matches.groups[group as usize].ranks {
                    let pace = &mut ranks[*other as usize];
                    let Some(theirs) = pace.groups.get(&group).filter(|_| pace.own_steps == 0.0) else { continue };
                    let ratio = (own.calls / steps) / (theirs.calls / pace.steps);
                    let is_same = has_loop && SAME_STEP_RATIOS.contains(&ratio);
                    pace.own_steps = own_steps * if is_same { 1.0 } else { ratio };
                    component.push(*other as usize);
                }
            }
        }
        let in_longest_step = component.iter().map(|rank| ranks[*rank].own_steps).fold(f64::INFINITY, f64::min);
        let scale = if has_loop { 1.0 / in_longest_step } else { ranks[root].steps.max(1.0) };
        component.iter().for_each(|rank| ranks[*rank].own_steps *= scale);
    }
}
