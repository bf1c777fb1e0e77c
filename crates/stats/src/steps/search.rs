//! Finds all loops of one lane from the repetition of its launches.

use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::content::{Role, RoleCounts};
use super::cut;
use super::period::{self, MAX_LAYERS};
use super::sequence::Sequence;
use super::serving::ServingBatch;
use super::step::median;
use crate::cuda::GpuLanes;

/// The search goes over a lane's launches at most this many times, however many loops it has.
const MAX_PASSES: usize = 4;
/// A short lane may be searched for this many launches in all.
const MIN_BUDGET: usize = 1 << 18;
const MAX_LOOPS: usize = 64;
/// Pauses must mark off this many equal steps, as any two stalls of the host mark off one.
const MIN_PAUSED_STEPS: usize = 3;

/// A loop of one lane. Its steps are spans of launches, in order.
pub(super) struct LaneLoop {
    pub name: Option<String>,
    pub steps: Vec<Range<usize>>,
    /// One for each step, or none if the loop is not that of an inference server.
    pub batches: Vec<ServingBatch>,
    pub typical: Range<usize>,
    pub content: RoleCounts,
}

impl LaneLoop {
    /// Makes a loop of steps that are already known, of which there is at least one.
    pub fn of_steps(sequence: &Sequence, name: Option<String>, steps: Vec<Range<usize>>) -> Self {
        let length = median(steps.iter().map(|step| step.len() as i64)) as usize;
        let typical = steps.iter().rev().find(|step| step.len() == length).cloned().unwrap_or_default();
        Self { name, content: sequence.content(&typical), steps, batches: Vec::new(), typical }
    }

    pub fn weight(&self, sequence: &Sequence) -> f64 {
        self.steps.iter().map(|step| sequence.weight(step)).sum()
    }

    pub fn span(&self) -> Range<usize> {
        self.steps.first().zip(self.steps.last()).map_or(0..0, |(first, last)| first.start..last.end)
    }

    /// The less a step holds, the more often it must repeat to be no chance.
    fn fewest_steps(&self) -> usize {
        match self.typical.len() {
            _ if self.content.is_model() => 2,
            _ if self.content[Role::Kernel] > self.typical.len() as u32 => 3,
            ..3 => 8,
            3..16 => 3,
            _ => 2,
        }
    }

    /// Whether the repetitions are the layers of one pass of a model.
    pub fn is_layers(&self, sequence: &Sequence) -> bool {
        let (content, span, length) = (&self.content, self.span(), self.typical.len());
        let is_graph = length == 1;
        if self.steps.len() > MAX_LAYERS || is_graph || content.is_training() {
            return false;
        }
        let reach = 2 * length + 16;
        // What is left of a repetition that the recording cut off is no stem or head of a small network. A transformer's
        // layers can fill a whole recording, so there it is taken for the rest of the model.
        let content_unless_cut_off = |rest: Range<usize>, period: isize| {
            let repeats = |at: usize| sequence.at(at).class == sequence.at(at.wrapping_add_signed(period)).class;
            let is_cut_off = rest.len() < length && length <= span.len() && rest.clone().all(repeats);
            if is_cut_off && !content.has(Role::Attention) { RoleCounts::default() } else { sequence.content(&rest) }
        };
        let before = content_unless_cut_off(span.start.saturating_sub(reach)..span.start, length as isize);
        let after = content_unless_cut_off(span.end..sequence.len().min(span.end + reach), -(length as isize));
        let is_fed = content.has(Role::Readback) && (content.has(Role::Input) || content.has(Role::Embedding));
        if !content.is_like_layer() {
            let is_group = content.has(Role::Attention) && content[Role::Matrix] < 64 && !content.has(Role::Readback);
            return is_group && !content.has_model_ends() && before.has(Role::Embedding);
        }
        let has_stem = before.has(Role::Embedding) || before.has(Role::Matrix);
        let has_head = after.has(Role::Matrix) || after.has(Role::Norm) || after.has_model_ends();
        let is_whole_model = content.has(Role::Embedding) && !before.has(Role::Embedding);
        content.has(Role::Norm) && !is_fed && !is_whole_model && (has_stem || has_head)
    }

    /// Joins repetitions of the same few kernels into steps, where their grids or the host's pauses have a longer period.
    fn join_repetitions(&mut self, sequence: &Sequence, lanes: &GpuLanes) {
        let Some(cuts) = self.cuts_at_pauses(sequence).or_else(|| self.cuts_by_shapes(sequence, lanes)) else { return };
        let groups = cuts.windows(2).map(|pair| &self.steps[pair[0]..pair[1]]);
        let steps = groups.map(|group| group[0].start..group[group.len() - 1].end).collect();
        *self = Self::of_steps(sequence, None, steps);
    }

    fn cuts_at_pauses(&self, sequence: &Sequence) -> Option<Vec<usize>> {
        let pause = |pair: &[Range<usize>]| {
            let idle = sequence.first_op(pair[1].start).start.saturating_sub(sequence.last_op(pair[1].start - 1).end);
            idle.min(sequence.host_gap(pair[1].start))
        };
        let start = |step: &Range<usize>| sequence.first_op(step.start).start;
        let usual = median(self.steps.windows(2).map(|pair| start(&pair[1]).saturating_sub(start(&pair[0]))));
        let pauses = self.steps.windows(2).map(pause).zip(1..).filter(|(pause, _)| *pause / 3 > usual);
        let (pauses, cuts): (Vec<i64>, Vec<usize>) = pauses.unzip();
        let size = median(cuts.windows(2).map(|pair| (pair[1] - pair[0]) as i64)) as usize;
        let ends =
            [cuts.first()?, &(self.steps.len() - cuts.last()?)].into_iter().filter(|rest| **rest == size).count();
        let is_regular = (2..=MAX_LAYERS).contains(&size)
            && cuts.len() - 1 + ends >= MIN_PAUSED_STEPS
            && cuts.windows(2).all(|pair| pair[1] - pair[0] == size)
            && (cuts.len() + 2) * size >= self.steps.len();
        let matters = median(pauses.into_iter()) as f64 >= 0.25 * size as f64 * usual as f64;
        (is_regular && matters).then(|| Vec::from_iter((cuts[0] % size..=self.steps.len()).step_by(size)))
    }

    fn cuts_by_shapes(&self, sequence: &Sequence, lanes: &GpuLanes) -> Option<Vec<usize>> {
        let shapes = Vec::from_iter(self.steps.iter().map(|step| {
            let ops = sequence.lane.ops.range(sequence.op_range(step));
            ops.fold(0, |hash, op| FxBuildHasher.hash_one((hash, lanes.kind(&op).detail.class)))
        }));
        let size =
            (1..=MAX_LAYERS.min(shapes.len() / 3)).find(|size| shapes[*size..] == shapes[..shapes.len() - size])?;
        (size > 1).then(|| Vec::from_iter((0..=shapes.len()).step_by(size)))
    }
}

/// Finds the loops in some spans of a lane. Each is searched where the ones before it left off.
pub(super) fn find(sequence: &Sequence, lanes: &GpuLanes, spans: Vec<Range<usize>>) -> Vec<LaneLoop> {
    let total: f64 = spans.iter().map(|span| sequence.weight(span)).sum();
    let last_start = spans.last().map_or(0, |span| span.start);
    let mut pending = BinaryHeap::from_iter(spans.into_iter().map(|span| (span.len(), span.start)));
    let mut budget = MIN_BUDGET.max(MAX_PASSES * sequence.len());
    let mut loops = Vec::<LaneLoop>::new();
    let mut has_layers = false;
    while let Some((length, start)) = pending.pop().filter(|(length, _)| (3..=budget).contains(length)) {
        budget -= length;
        let span = start..start + length;
        let Some(period) = period::find(sequence, &span) else { continue };
        let (steps, typical) = cut::steps(sequence, &span, &period);
        if steps.is_empty() {
            continue;
        }
        let starts = [span.start].into_iter().chain(steps.iter().map(|step| step.end));
        let between = starts.zip(steps.iter().map(|step| step.start).chain([span.end]));
        pending.extend(between.filter(|(start, end)| start < end).map(|(start, end)| (end - start, start)));

        let mut found = LaneLoop { name: None, steps, batches: Vec::new(), typical, content: period.content };
        if !found.content.is_model() && !found.content.has(Role::Readback) && !found.content.has(Role::Input) {
            found.join_repetitions(sequence, lanes);
        }
        let is_same = |other: &&mut LaneLoop| {
            let longer = other.typical.len().max(found.typical.len());
            10 * sequence.common_symbols(&other.typical, &found.typical) >= 9 * longer
        };
        if found.is_layers(sequence) {
            has_layers = true;
        } else if let Some(same) = loops.iter_mut().find(is_same) {
            same.steps.append(&mut found.steps);
        } else if loops.len() < MAX_LOOPS {
            loops.push(found);
        }
    }
    loops.iter_mut().for_each(|found| found.steps.sort_by_key(|step| step.start));

    // A few kernels also repeat while weights are loaded or initialized, and for each parameter in an optimizer.
    loops.retain(|found| found.steps.len() >= found.fewest_steps());
    let first_model = loops.iter().filter(|found| found.content.is_model()).map(|found| found.span().start).min();
    let has_kernels = |found: &LaneLoop| found.content.has(Role::Kernel) || found.content.has(Role::WholeGraph);
    // What is left out of the spans is an autotuner, and a loop after it need not compete with it.
    let share = |found: &LaneLoop| found.weight(sequence) / if found.span().end > last_start { total } else { 1.0 };
    loops.retain(|found| match first_model {
        _ if found.content.is_model() => share(found) >= 0.005,
        _ if !has_kernels(found) => first_model.is_none() && share(found) >= 0.9,
        Some(first) if found.span().start < first => share(found) >= 0.75,
        Some(_) => share(found) >= 0.1,
        None => share(found) >= if has_layers { 0.6 } else { 0.02 },
    });
    if first_model.is_none() && loops.iter().map(share).sum::<f64>() < 0.4 {
        loops.clear();
    }
    loops
}
