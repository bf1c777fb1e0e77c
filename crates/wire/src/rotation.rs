//! The messages for rotation, which multiplexes counters across a loop: each pass is counted on another iteration, with
//! no replay.
//!
//! At a [`Checkpoint`] the launcher has all launches so far, and may answer with a [`RotationPlan`]. The collector runs
//! the plan, and reports with [`RotationUpdate`]s.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use crate::counters::{CounterConfig, CounterError, GpuInfo, LaunchCandidate, LaunchMeasurement, SkipReason};

/// The most launches that a [`Trigger`] looks back.
pub const MAX_TRIGGER_LENGTH: usize = 2048;
/// The most launches in one pass. Each takes about 90 kB of counts.
pub const MAX_LAUNCHES_PER_PASS: usize = 64;
/// The most launches in one window, which is more, as a second window would take as many steps again.
pub const MAX_LAUNCHES_PER_WINDOW: usize = 128;

/// A hash of a kernel's symbol.
pub type NameHash = u64;

pub fn hash_name(symbol: &[u8]) -> NameHash {
    FxBuildHasher.hash_one(symbol)
}

/// A kernel with its launch shape, which identifies the launches that count as repetitions of each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LaunchSignature {
    pub name: NameHash,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// It tells apart the configurations of a Triton kernel that differ in their stages.
    pub dynamic_shared_memory: u32,
}

/// The condition by which the collector recognizes a launch's position in its loop before the launch runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    /// The launch comes right after these kernels, whatever their grids and blocks.
    After(Vec<NameHash>),
    /// The launch is number `offset`, modulo `period`, among those of its signature since the checkpoint.
    Every { period: u32, offset: u32 },
}

/// One launch to measure in a [`RotationWindow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowLaunch {
    pub signature: LaunchSignature,
    /// How many kernels after the window's first one it is launched.
    pub offset: usize,
}

/// Launches that are equally far apart in every iteration, and so can share their passes. Those between them are not
/// counted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RotationWindow {
    /// The trigger of the window's first launch.
    pub trigger: Trigger,
    pub launches: Vec<WindowLaunch>,
    /// If the window has not recurred after this long, or after this many launches, its loop is taken to be over.
    pub timeout: Duration,
    pub max_gap: usize,
}

/// Follows the launches of a process, to tell when a [`Trigger`] fires.
#[derive(Debug, Default)]
pub struct TriggerMatcher {
    history: VecDeque<NameHash>,
    counts: FxHashMap<LaunchSignature, u32>,
}

impl TriggerMatcher {
    /// Starts after these kernels, of which there may be up to [`MAX_TRIGGER_LENGTH`].
    pub fn after(history: Vec<NameHash>) -> Self {
        Self { history: history.into(), counts: FxHashMap::default() }
    }

    /// Whether the window begins with the launch `next`, which has not been [observed](Self::observe) yet.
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

/// The collector's request for a plan. It has flushed all its records, and blocks the program until the answer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// When the collector began to block the program.
    pub time: u64,
    /// The CUDA ordinal.
    pub device: u32,
    pub gpu: GpuInfo,
    /// The correlation id at which the steady loop began, or zero.
    pub since: u32,
    /// The correlation ids of launches that the filters on ranges leave out, since the last checkpoint.
    pub out_of_scope: Vec<RangeInclusive<u32>>,
}

/// The launcher's instructions for measuring a loop.
#[derive(Debug, Serialize, Deserialize)]
pub struct RotationPlan {
    pub config: Result<CounterConfig, CounterError>,
    /// The windows, in the order in which they are measured.
    pub windows: Vec<RotationWindow>,
    /// The last kernels before the checkpoint, if those were recorded, so that a trigger can fire at once.
    pub history: Vec<NameHash>,
}

/// The collector's progress on the first window of a plan that is not finished yet.
#[derive(Debug, Serialize, Deserialize)]
pub enum RotationUpdate {
    Pass(u32),
    /// The window is finished. `launches` has an entry for each of its launches.
    Measured {
        #[serde(with = "crate::counters::counts_as_bytes")]
        counts: Result<Vec<u8>, CounterError>,
        launches: Vec<MergedLaunches>,
    },
    /// The window was given up.
    Failed(WindowFailure),
    /// The counters are released. The launcher answers with `()` once the timeline runs again.
    Done,
}

/// The reason why a window was given up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WindowFailure {
    /// The program launched other work than was planned, or the window did not recur.
    LoopChanged,
    /// The launches with these indices in the window can never be measured by rotation.
    Unmeasurable(Range<usize>, Unmeasurable),
}

/// The reason why rotation cannot measure a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Unmeasurable {
    Skipped(SkipReason),
    GraphHasEvents,
    /// The driver does not let a launch of a graph be replaced by launches of its nodes.
    GraphCannotBeReplaced,
}

/// The launches at one position of a window, one for each pass, merged into one result.
#[derive(Debug, Serialize, Deserialize)]
pub struct MergedLaunches {
    /// The description of the first of the launches.
    pub candidate: LaunchCandidate,
    pub measurement: LaunchMeasurement,
    pub launches: u32,
    pub nanoseconds: Vec<u64>,
    pub has_changed_shape: bool,
}
