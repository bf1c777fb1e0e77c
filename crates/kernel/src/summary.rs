//! Groups launches of the same kernel and launch configuration, and summarizes their metrics.

use rustc_hash::FxHashMap;

use crate::Launch;

/// What the launches of a group must share besides their process, kernel, grid and block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// The launches need share nothing more.
    Kernel,
    /// The launches must run on the same GPU.
    Gpu,
    /// The launches must have the same NVTX ranges open.
    Nvtx,
}

/// Groups launches. The groups are in order of their first launch, and sorted by device for [`Grouping::Gpu`].
pub fn group_launches(launches: &[Launch], grouping: Grouping) -> Vec<Vec<&Launch>> {
    let mut group_indices = FxHashMap::default();
    let mut groups: Vec<Vec<&Launch>> = Vec::new();
    for launch in launches {
        let row = &launch.row;
        let device = row.device.filter(|_| grouping == Grouping::Gpu);
        let ranges = launch.ranges.iter().filter(|_| grouping == Grouping::Nvtx);
        let ranges: Vec<_> = ranges.map(|range| (&range.domain, &range.name)).collect();
        let key = (row.thread.process(), &row.mangled_name, launch.grid(), launch.block(), device, ranges);
        let index = *group_indices.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[index].push(launch);
    }
    if grouping == Grouping::Gpu {
        groups.sort_by_key(|group| group[0].row.device);
    }
    groups
}

/// Splits the launches of one group by the amount of work that they do. Each part is sorted by duration.
pub fn split_by_work(mut launches: Vec<&Launch>) -> Vec<Vec<&Launch>> {
    let instructions = |launch: &Launch| launch.metrics.number("smsp__inst_executed.sum");
    // Durations are noisier than instruction counts, so they must differ by a larger ratio to split a group.
    let has_instruction_counts = launches.iter().all(|launch| instructions(launch).is_some());
    let max_ratio = if has_instruction_counts { 1.1 } else { 1.5 };
    let work =
        |launch: &Launch| if has_instruction_counts { instructions(launch) } else { launch.duration() }.unwrap_or(0.0);
    launches.sort_by(|a, b| work(a).total_cmp(&work(b)));
    let mut parts: Vec<Vec<&Launch>> =
        launches.chunk_by(|a, b| work(b) <= max_ratio * work(a)).map(<[_]>::to_vec).collect();
    for part in &mut parts {
        part.sort_by(|a, b| a.duration().unwrap_or(0.0).total_cmp(&b.duration().unwrap_or(0.0)));
    }
    parts
}

/// The minimum, maximum and mean of a metric over the launches that have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueSummary {
    pub min: f64,
    pub max: f64,
    sum: f64,
    count: usize,
}

impl ValueSummary {
    pub fn of(value: f64) -> Self {
        Self { min: value, max: value, sum: value, count: 1 }
    }

    pub fn with(self, value: f64) -> Self {
        Self { min: self.min.min(value), max: self.max.max(value), sum: self.sum + value, count: self.count + 1 }
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.count as f64
    }
}
