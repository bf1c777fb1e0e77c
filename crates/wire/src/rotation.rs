//! Measuring a loop without replay: each pass is counted on another of its rounds.
//!
//! At a [`Checkpoint`] the launcher has all launches so far, and answers with a [`Plan`] or with none. The collector
//! follows the plan with [`Report`]s.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::counters::{CounterConfig, CounterError, GpuInfo, LaunchCandidate, LaunchMeasurement};

/// The most launches that a [`Cue`] looks back.
pub const MAX_TRIGGER_LENGTH: usize = 2048;
/// The most launches in one pass. Each takes about 90 kB of counts.
pub const MAX_LAUNCHES_PER_PASS: usize = 64;

/// A hash of a kernel's symbol.
pub type NameHash = u64;

pub fn hash_name(symbol: &[u8]) -> NameHash {
    FxBuildHasher.hash_one(symbol)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchSignature {
    pub name: NameHash,
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

/// Where in its step a launch is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    /// Right after these kernels, whatever their shapes.
    After(Vec<NameHash>),
    /// By its number among the launches of its signature since the checkpoint.
    Every { period: u32, offset: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowLaunch {
    pub signature: LaunchSignature,
    /// The others only lie between those that are.
    pub is_wanted: bool,
}

/// Launches that follow each other in every step, and so can share their passes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RotationWindow {
    /// Of the first.
    pub trigger: Trigger,
    pub launches: Vec<WindowLaunch>,
    /// If it has not come again after this long, its loop is over.
    pub timeout: Duration,
}

/// Follows a process's launches.
#[derive(Debug, Default)]
pub struct TriggerMatcher {
    history: VecDeque<NameHash>,
    counts: FxHashMap<LaunchSignature, u32>,
}

impl TriggerMatcher {
    /// Whether the window begins with this launch, which has not been [noted](Self::note) yet.
    pub fn opens(&self, window: &RotationWindow, next: LaunchSignature) -> bool {
        window.launches.first().is_some_and(|first| first.signature == next)
            && match &window.trigger {
                Trigger::After(names) => self.history.iter().rev().take(names.len()).eq(names.iter().rev()),
                Trigger::Every { period, offset } => {
                    self.counts.get(&next).unwrap_or(&0).checked_rem(*period) == Some(*offset)
                }
            }
    }

    pub fn observe(&mut self, launch: LaunchSignature) {
        if self.history.len() == MAX_TRIGGER_LENGTH {
            self.history.pop_front();
        }
        self.history.push_back(launch.name);
        *self.counts.entry(launch).or_default() += 1;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// When the program was held up.
    pub time: u64,
    /// The CUDA ordinal.
    pub device: u32,
    pub gpu: GpuInfo,
    /// The correlation ids of launches that the filters on ranges leave out, since the last checkpoint.
    pub out_of_scope: Vec<RangeInclusive<u32>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RotationPlan {
    pub config: Result<CounterConfig, CounterError>,
    /// One after the other.
    pub windows: Vec<RotationWindow>,
}

/// Each is about the first window that is left.
#[derive(Debug, Serialize, Deserialize)]
pub enum RotationUpdate {
    Pass(u32),
    /// With an entry for each slot that is wanted.
    Measured {
        counts: Result<Vec<u8>, CounterError>,
        launches: Vec<MergedLaunches>,
    },
    /// Other work came between its launches, or it did not come again.
    Failed,
    /// The counters are free. It is answered with `()` once the timeline runs again.
    Done,
}

/// The launches that one slot has had.
#[derive(Debug, Serialize, Deserialize)]
pub struct MergedLaunches {
    /// Those of the first.
    pub candidate: LaunchCandidate,
    pub measurement: LaunchMeasurement,
    pub launches: u32,
    pub nanoseconds: Vec<u64>,
    pub has_changed_shape: bool,
}
