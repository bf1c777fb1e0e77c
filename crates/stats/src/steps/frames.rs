//! Makes a step of each frame that a process presents.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use gpuscope_model::ProcessId;

use super::search::LaneLoop;
use super::sequence::Sequence;
use crate::graphics_calls::{calls_of, is_present};
use crate::{Result, View};

/// The name of the loop of frames.
const FRAME: &str = "frame";
/// A process with more windows than this has its frames taken from those with the most.
const MAX_WINDOWS: usize = 1024;
/// Frames with less than this share of a lane's work are not its steps.
const MIN_SHARE: f64 = 0.5;

/// The times at which each process presented a frame, in order.
pub(super) struct Frames(BTreeMap<ProcessId, Vec<i64>>);

impl Frames {
    pub fn load(view: &View) -> Result<Self> {
        let mut windows = BTreeMap::<ProcessId, BTreeMap<Option<i64>, Vec<i64>>>::new();
        for call in calls_of(view, is_present)? {
            windows.entry(call.thread.process()).or_default().entry(call.context).or_default().push(call.start);
        }
        Ok(Self(
            windows.into_iter().map(|(process, own)| (process, main_presents(own.into_values().collect()))).collect(),
        ))
    }

    /// The loop of a lane's frames. A frame holds the launches up to its present, and one without any is no step.
    pub fn to_loop(&self, sequence: &Sequence) -> Option<LaneLoop> {
        let ends = self.0.get(&sequence.lane.process)?.iter().map(|time| sequence.position_at(time.saturating_add(1)));
        let bounds = Vec::from_iter([0].into_iter().chain(ends));
        let steps = Vec::from_iter(bounds.windows(2).map(|pair| pair[0]..pair[1]).filter(|step| !step.is_empty()));
        (steps.len() > 1)
            .then(|| LaneLoop::of_steps(sequence, Some(FRAME.to_owned()), steps))
            .filter(|found| found.weight(sequence) >= MIN_SHARE)
    }
}

/// The presents of the window that has the most, and of those that lie wholly before or after it. A window that is resized
/// gets a new swapchain, and so counts as another.
fn main_presents(mut windows: Vec<Vec<i64>>) -> Vec<i64> {
    windows.iter_mut().for_each(|times| times.sort_unstable());
    windows.sort_by_key(|times| (Reverse(times.len()), Reverse(times.last().copied())));
    let (mut spans, mut presents) = (Vec::<(i64, i64)>::new(), Vec::new());
    for times in windows.into_iter().take(MAX_WINDOWS) {
        let (first, last) = (times[0], times[times.len() - 1]);
        if spans.iter().all(|(start, end)| last < *start || *end < first) {
            spans.push((first, last));
            presents.extend(times);
        }
    }
    presents.sort_unstable();
    presents
}
