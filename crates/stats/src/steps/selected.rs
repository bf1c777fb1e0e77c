//! The windows of time in which the events of some steps lie.
//!
//! The host can run many steps ahead of the GPU, so each process and each stream has windows of its own.

use std::collections::BTreeMap;

use gpuscope_model::ProcessId;

use super::step::LoopStep;

/// Spans of time with both ends included, in order and without overlap.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Windows(pub Vec<(i64, i64)>);

impl Windows {
    pub fn tidy(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
    }

    /// The first window that lasts until `time`.
    fn reaching(&self, time: i64) -> Option<&(i64, i64)> {
        self.0.get(self.0.partition_point(|window| window.1 < time))
    }

    fn hold(&self, time: i64) -> bool {
        self.reaching(time).is_some_and(|window| window.0 <= time)
    }
}

/// Some steps of a loop, with the windows in which their events lie.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct SelectedSteps {
    pub(super) name: String,
    /// The steps, by process and GPU.
    pub(super) lanes: BTreeMap<(ProcessId, u32), Vec<LoopStep>>,
    /// When the steps' work starts, by process, GPU and stream.
    pub(super) streams: BTreeMap<(ProcessId, u32, u32), Windows>,
    /// When each process launched the steps.
    pub(super) hosts: BTreeMap<ProcessId, Windows>,
    /// When any GPU ran them.
    pub(super) gpus: Windows,
}

impl SelectedSteps {
    /// The spans between the steps in which no GPU ran one of them.
    pub fn gaps(&self) -> impl Iterator<Item = (i64, i64)> {
        self.gpus.0.windows(2).map(|pair| (pair[0].1, pair[1].0))
    }

    /// Whether the steps launched the kernel, copy or memset that starts at this time.
    pub(crate) fn have_work(&self, process: ProcessId, device: u32, stream: u32, start: i64) -> bool {
        self.streams.get(&(process, device, stream)).is_some_and(|windows| windows.hold(start))
    }

    /// Whether an event of the host lies mostly within the steps, or around some of them.
    pub(crate) fn have_host_event(&self, process: ProcessId, start: i64, end: i64) -> bool {
        self.hosts.get(&process).is_some_and(|windows| {
            let next = windows.0.get(windows.0.partition_point(|window| window.0 < start));
            windows.hold(start.midpoint(end)) || next.is_some_and(|window| window.1 <= end)
        })
    }

    /// Whether an event that belongs to no process, such as a sample of GPU metrics, overlaps the steps.
    pub(crate) fn overlap(&self, start: i64, end: i64) -> bool {
        self.gpus.reaching(start).is_some_and(|window| window.0 <= end)
    }
}
