//! The per-instruction counters of the source page, and their sums.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::Arc;

use gpuscope_model::tables::stall_reason;

use crate::Metrics;

/// A counter that is collected for each instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// The PC samples.
    Samples,
    /// The executions by warps.
    Executed,
    /// The executions by active threads.
    Threads,
    /// The executions by active threads that were not predicated off.
    WorkingThreads,
    Sectors,
    IdealSectors,
    Wavefronts,
    IdealWavefronts,
    LocalSectors,
}

/// ncu's metric names for the counters, including the names that its 2020 versions use.
const METRICS: [(&str, Count); 13] = [
    ("inst_executed", Count::Executed),
    ("thread_inst_executed", Count::Threads),
    ("thread_inst_executed_true", Count::WorkingThreads),
    ("memory_l2_theoretical_sectors_global", Count::Sectors),
    ("memory_l2_sectors_global", Count::Sectors),
    ("memory_l2_theoretical_sectors_global_ideal", Count::IdealSectors),
    ("memory_l2_sectors_global_ideal", Count::IdealSectors),
    ("memory_l1_wavefronts_shared", Count::Wavefronts),
    ("memory_l1_sectors_shared", Count::Wavefronts),
    ("memory_l1_wavefronts_shared_ideal", Count::IdealWavefronts),
    ("memory_l1_sectors_shared_ideal", Count::IdealWavefronts),
    ("memory_l2_theoretical_sectors_local", Count::LocalSectors),
    ("memory_l2_sectors_local", Count::LocalSectors),
];

fn count_of(metric: &str) -> Option<Count> {
    METRICS.iter().find(|(name, _)| *name == metric).map(|(_, count)| *count)
}

/// Returns whether a source listing reads the instances of this metric.
pub fn is_per_instruction(metric: &str) -> bool {
    count_of(metric).is_some() || stall_reason(metric).is_some()
}

/// The counter values of one instruction, or their sums over several instructions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    values: [Option<u64>; Count::LocalSectors as usize + 1],
    /// The PC samples, by stall reason.
    stalls: BTreeMap<Arc<str>, u64>,
}

impl Counts {
    /// Returns the counts of a launch's instructions, keyed by their addresses on the GPU.
    pub(super) fn by_address(metrics: &Metrics) -> BTreeMap<u64, Self> {
        let mut all = BTreeMap::<u64, Self>::new();
        for (metric, instances) in &metrics.instances {
            let stall: Option<Arc<str>> = stall_reason(metric).map(Arc::from);
            let Some(count) = count_of(metric).or(stall.as_ref().map(|_| Count::Samples)) else { continue };
            for instance in instances {
                let (crate::Value::Integer(address), Some(value)) = (&instance.key, instance.value.number()) else {
                    continue;
                };
                let counts = all.entry(*address as u64).or_default();
                counts.add(count as usize, value as u64);
                stall.iter().filter(|_| value > 0.0).for_each(|stall| counts.add_stall(stall, value as u64));
            }
        }
        all
    }

    fn add(&mut self, count: usize, value: u64) {
        self.values[count] = Some(value.saturating_add(self.values[count].unwrap_or(0)));
    }

    fn add_stall(&mut self, reason: &Arc<str>, samples: u64) {
        let known = self.stalls.entry(reason.clone()).or_default();
        *known = known.saturating_add(samples);
    }

    /// Returns a counter's value, or `None` if it does not apply or was not collected.
    pub fn get(&self, count: Count) -> Option<u64> {
        self.values[count as usize]
    }

    pub fn stall(&self, reason: &str) -> u64 {
        self.stalls.get(reason).copied().unwrap_or(0)
    }

    pub fn stalls(&self) -> impl Iterator<Item = (&str, u64)> {
        self.stalls.iter().map(|(reason, samples)| (&**reason, *samples))
    }
}

impl<'c> Sum<&'c Counts> for Counts {
    fn sum<I: Iterator<Item = &'c Self>>(parts: I) -> Self {
        let mut total = Self::default();
        for part in parts {
            for (count, value) in part.values.iter().enumerate() {
                value.iter().for_each(|value| total.add(count, *value));
            }
            part.stalls.iter().for_each(|(reason, samples)| total.add_stall(reason, *samples));
        }
        total
    }
}
