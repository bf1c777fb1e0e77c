//! Which events a report sees.

use std::sync::Arc;

use gpuscope_model::ThreadId;

use crate::steps::SelectedSteps;

/// A span of time in nanoseconds, from `start` up to but not including `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeWindow {
    pub start: i64,
    pub end: i64,
}

impl TimeWindow {
    pub const ALL: Self = Self { start: i64::MIN, end: i64::MAX };

    /// As in nsys, an event that ends just as the window opens is inside, and one that starts as it closes is not.
    pub fn overlaps(self, start: i64, end: i64) -> bool {
        start < self.end && end >= self.start
    }
}

impl Default for TimeWindow {
    fn default() -> Self {
        Self::ALL
    }
}

/// The time window, GPUs, processes, thread and steps whose events a report sees. The default keeps everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ViewFilter {
    pub window: TimeWindow,
    /// The GPUs to keep, or none for all. Events on the host have no device, and always pass.
    pub devices: Vec<u32>,
    /// The processes to keep, or none for all.
    pub pids: Vec<u32>,
    /// The one thread to keep. GPU work has no thread, and always passes.
    pub thread: Option<ThreadId>,
    /// The steps to keep, or `None` for all of the run.
    pub steps: Option<Arc<SelectedSteps>>,
}

impl ViewFilter {
    pub fn keeps_everything(&self) -> bool {
        *self == Self::default()
    }

    pub fn keeps_device(&self, device: u32) -> bool {
        self.devices.is_empty() || self.devices.contains(&device)
    }

    pub fn keeps_pid(&self, pid: u32) -> bool {
        self.pids.is_empty() || self.pids.contains(&pid)
    }
}
