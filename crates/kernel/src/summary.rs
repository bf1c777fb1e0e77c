//! Launches of one kernel and shape, taken together.

use rustc_hash::FxHashMap;

use crate::Launch;

/// What launches must share besides their process, kernel, grid and block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Kernel,
    Gpu,
    /// The names of the open NVTX ranges.
    Nvtx,
}

/// Groups come in the order of their first launches, by GPU if that divides them.
pub fn group_launches(launches: &[Launch], grouping: Grouping) -> Vec<Vec<&Launch>> {
    let mut places = FxHashMap::default();
    let mut groups: Vec<Vec<&Launch>> = Vec::new();
    for launch in launches {
        let row = &launch.row;
        let device = row.device.filter(|_| grouping == Grouping::Gpu);
        let ranges = launch.ranges.iter().filter(|_| grouping == Grouping::Nvtx);
        let ranges: Vec<_> = ranges.map(|range| (&range.domain, &range.name)).collect();
        let key = (row.thread.process(), &row.mangled_name, launch.grid(), launch.block(), device, ranges);
        let place = *places.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(launch);
    }
    if grouping == Grouping::Gpu {
        groups.sort_by_key(|group| group[0].row.device);
    }
    groups
}

/// Splits launches of one kernel and shape where they do different work. Each part is in order of duration.
pub fn split_by_work(mut launches: Vec<&Launch>) -> Vec<Vec<&Launch>> {
    let instructions = |launch: &Launch| launch.metrics.number("smsp__inst_executed.sum");
    // Times are noisy, so they must differ by more.
    let is_counted = launches.iter().all(|launch| instructions(launch).is_some());
    let step = if is_counted { 1.1 } else { 1.5 };
    let work = |launch: &Launch| if is_counted { instructions(launch) } else { launch.duration() }.unwrap_or(0.0);
    launches.sort_by(|a, b| work(a).total_cmp(&work(b)));
    let mut parts: Vec<Vec<&Launch>> = launches.chunk_by(|a, b| work(b) <= step * work(a)).map(<[_]>::to_vec).collect();
    for part in &mut parts {
        part.sort_by(|a, b| a.duration().unwrap_or(0.0).total_cmp(&b.duration().unwrap_or(0.0)));
    }
    parts
}

/// The range of a metric over the launches that have it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub min: f64,
    pub max: f64,
    sum: f64,
    count: usize,
}

impl Spread {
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
