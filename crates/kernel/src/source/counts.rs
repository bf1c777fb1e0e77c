//! What was counted for an instruction, or for several.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::sync::Arc;

use gpuscope_model::tables::stall_of;

use crate::Metrics;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Samples,
    Executed,
    Threads,
    /// Those that no predicate switched off.
    WorkingThreads,
    Sectors,
    IdealSectors,
    Wavefronts,
    IdealWavefronts,
    LocalSectors,
}

/// ncu's names, with those of 2020.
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

/// Whether a listing reads this metric's instances.
pub fn is_per_instruction(metric: &str) -> bool {
    count_of(metric).is_some() || stall_of(metric).is_some()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    values: [Option<u64>; Count::LocalSectors as usize + 1],
    /// The samples, by what the warp was waiting for.
    stalls: BTreeMap<Arc<str>, u64>,
}

impl Counts {
    /// By the address of each instruction on the GPU.
    pub(super) fn by_address(metrics: &Metrics) -> BTreeMap<u64, Self> {
        let mut all = BTreeMap::<u64, Self>::new();
        for (metric, instances) in &metrics.instances {
            let stall: Option<Arc<str>> = stall_of(metric).map(Arc::from);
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

    /// `None` where it does not apply, or was not collected.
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
