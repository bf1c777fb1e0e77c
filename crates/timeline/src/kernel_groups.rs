//! Groups the launches of each kernel and launch configuration by the work that they do.
//!
//! One pass over the ops counts their durations, which decides the groups. A second finds each group's median launch.
//! So memory grows with the number of distinct durations, and not with that of launches.

use std::collections::BTreeSet;
use std::ops::Range;

use gpuscope_model::split_counted_by_work;
use gpuscope_stats::cuda::{GpuWorkKind, LaunchedOp};
use gpuscope_stats::gpu_metrics::MetricMeans;
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::steps::{Loop, Loops};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::context::AnalysisContext;

/// Fewer launches than this are not split by their durations.
const MIN_TO_SPLIT: usize = 20;
/// Launches at two places in a loop do different work if one takes this much longer.
const WORK_FACTOR: f64 = 1.15;
const MAX_BUFFERED: usize = 1 << 19;

/// The launches of one kernel with one launch shape that do the same work.
pub struct KernelGroup<'c> {
    pub count: usize,
    pub time: f64,
    /// Their time in the steady steps of all loops.
    pub steady_time: f64,
    /// The launch in the middle, by duration and then by start.
    pub median: LaunchedOp,
    pub means: MetricMeans,
    pub captured_in: BTreeSet<&'c str>,
}

/// What decides the group of a launch. A shape is the number of a kernel's name and launch configuration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct LaunchKey {
    shape: u32,
    duration: i64,
    previous_shape: u32,
}

/// The launches that have one key.
#[derive(Clone, Copy, Default)]
struct KeyCount {
    all: u32,
    steady: u32,
}

/// Calls `visit` for each kernel launch. `shape_of` has the shape of each kind of op that is a kernel.
#[inline]
fn for_each_launch(
    context: &AnalysisContext,
    shape_of: &[Option<u32>],
    mut visit: impl FnMut(LaunchKey, (usize, usize)),
) {
    for lane in &context.lanes {
        let mut previous_shape = u32::MAX;
        lane.ops.iter().enumerate().for_each(|(index, op)| {
            if let Some(shape) = shape_of[op.kind as usize] {
                visit(LaunchKey { shape, duration: op.duration(), previous_shape }, (lane.index, index));
                previous_shape = shape;
            }
        });
    }
}

/// The counts of one shape. Launches are counted in batches, so that only one shape's table is in the CPU's cache at a time.
#[derive(Default)]
struct ShapeCounts {
    counts: FxHashMap<LaunchKey, KeyCount>,
    /// The launches that are still to be counted, each with whether it is in a steady step.
    buffer: Vec<(LaunchKey, bool)>,
}

impl ShapeCounts {
    fn flush(&mut self) {
        for (key, is_steady) in std::mem::take(&mut self.buffer) {
            let count = self.counts.entry(key).or_default();
            count.all += 1;
            count.steady += u32::from(is_steady);
        }
    }
}

/// Counts the launches of each key. It returns the sorted keys of each shape.
fn count_keys(context: &AnalysisContext, loops: &Loops, shape_of: &[Option<u32>]) -> Vec<Vec<(LaunchKey, KeyCount)>> {
    let steps = loops.loops.iter().flat_map(Loop::steady_steps);
    let mut steady: Vec<Range<_>> = steps.map(|step| (step.lane, step.ops.start)..(step.lane, step.ops.end)).collect();
    steady.sort_by_key(|ops| ops.start);
    let mut steady = steady.into_iter().peekable();
    let shapes = shape_of.iter().flatten().max().map_or(0, |last| *last as usize + 1);
    let mut of_shapes = Vec::from_iter((0..shapes).map(|_| ShapeCounts::default()));
    let mut buffered = 0;
    for_each_launch(context, shape_of, |key, position| {
        while steady.next_if(|ops| ops.end <= position).is_some() {}
        let is_steady = steady.peek().is_some_and(|ops| ops.start <= position);
        of_shapes[key.shape as usize].buffer.push((key, is_steady));
        buffered += 1;
        if buffered % MAX_BUFFERED == 0 {
            of_shapes.par_iter_mut().for_each(ShapeCounts::flush);
        }
    });
    let sorted = of_shapes.into_par_iter().map(|mut own| {
        own.flush();
        let mut counts = Vec::from_iter(own.counts);
        counts.sort_unstable_by_key(|(key, _)| *key);
        counts
    });
    sorted.collect()
}

fn launches_in(entries: &[(LaunchKey, KeyCount)]) -> usize {
    entries.iter().map(|(_, count)| count.all as usize).sum()
}

/// Returns the median duration of sorted entries, and the median launch's rank among those of that duration.
fn median_of(entries: &[(LaunchKey, KeyCount)]) -> (i64, usize) {
    let mut rank = launches_in(entries) / 2;
    for equal in entries.chunk_by(|a, b| a.0.duration == b.0.duration) {
        match rank.checked_sub(launches_in(equal)) {
            Some(rest) => rank = rest,
            None => return (equal[0].0.duration, rank),
        }
    }
    (0, 0)
}

/// Finds the groups, in the order in which the kinds of ops have their shapes.
pub fn find<'c>(context: &'c AnalysisContext, loops: &Loops) -> Vec<KernelGroup<'c>> {
    let mut shapes = Numbering::default();
    let is_kernel = |class| matches!(class, GpuWorkKind::Kernel { .. });
    let shape_of =
        context.kinds.iter().map(|kind| is_kernel(kind.class).then(|| shapes.number((kind.name, kind.class))));
    let shape_of = Vec::from_iter(shape_of);
    let counts = count_keys(context, loops, &shape_of);
    let groups = counts.par_iter().flat_map_iter(|entries| {
        if launches_in(entries) < MIN_TO_SPLIT {
            return vec![entries.to_vec()];
        }
        let describe = |(key, _): &(LaunchKey, KeyCount)| (key.duration, key.previous_shape.into());
        split_counted_by_work(entries, describe, |(_, count)| count.all as usize, WORK_FACTOR)
    });
    let groups: Vec<_> = groups.filter(|entries| !entries.is_empty()).collect();
    let medians = Vec::from_iter(groups.iter().map(|entries| median_of(entries)));

    // Without metrics or captures, only the launches that take as long as a median need their group.
    let needs_all = !context.metrics.0.is_empty() || context.kinds.iter().any(|kind| kind.captured_in.is_some());
    let (mut group_of, mut medians_of_shapes) = (FxHashMap::default(), vec![Vec::new(); counts.len()]);
    for (group, (entries, (median, _))) in groups.iter().zip(&medians).enumerate() {
        medians_of_shapes[entries[0].0.shape as usize].push(*median);
        let needed = entries.iter().filter(|(key, _)| needs_all || key.duration == *median);
        group_of.extend(needed.map(|(key, _)| (*key, group)));
    }
    let mut found = vec![(Vec::new(), MetricMeans::default(), BTreeSet::new()); groups.len()];
    for_each_launch(context, &shape_of, |key, (lane, index)| {
        let is_needed = needs_all || medians_of_shapes[key.shape as usize].contains(&key.duration);
        let Some(&group) = is_needed.then(|| group_of.get(&key)).flatten() else { return };
        let (op, (of_median, means, captured_in)) = (context.lanes[lane].ops.at(index), &mut found[group]);
        of_median.extend((key.duration == medians[group].0).then_some((op.start, lane as u32, index as u32)));
        means.add(context.metrics.of(context.kind(&op).device), op.start, op.end);
        captured_in.extend(context.kind(&op).captured_in);
    });

    let all =
        groups.iter().zip(medians).zip(found).map(|((entries, (_, rank)), (mut of_median, means, captured_in))| {
            let (_, lane, index) = *of_median.select_nth_unstable(rank).1;
            let time = |of: fn(&KeyCount) -> u32| {
                entries.iter().map(|(key, count)| key.duration as f64 * f64::from(of(count))).sum()
            };
            KernelGroup {
                count: launches_in(entries),
                time: time(|count| count.all),
                steady_time: time(|count| count.steady),
                median: context.lanes[lane as usize].ops.at(index as usize),
                means,
                captured_in,
            }
        });
    all.collect()
}
