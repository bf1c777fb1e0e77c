//! The submissions of one queue whose times have not been read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use ash::vk;

use super::recording::Recorded;
use super::results::{QueueResults, Submission};
use super::stamps::StampPool;
use super::timed_device::TimedDevice;
use crate::label_stack::LabelText;

/// The longest that a fence is signalled after the last semaphore of its submission.
const FENCE_DELAY: Duration = Duration::from_millis(1);
/// How long a device that can be read only when it is idle is waited for, before results would be lost or pile up.
const IDLE_TIMEOUT: Duration = Duration::from_millis(200);
const ENTRIES_BETWEEN_WAITS: usize = 64;

enum PendingEntry {
    Submission(Submission),
    /// The begin of a label of the queue, or with `None` its end.
    Mark(Option<LabelText>),
    /// Work that was submitted without timing. It may have begun or ended labels.
    Untimed,
}

/// The timing of one queue.
pub struct QueueTimer {
    pub stamps: StampPool,
    pending: VecDeque<PendingEntry>,
    results: QueueResults,
}

impl QueueTimer {
    pub fn new(device: &TimedDevice, handle: usize, family: u32) -> Self {
        let results = QueueResults::new(device, handle, family);
        Self { stamps: StampPool::new(family), pending: VecDeque::new(), results }
    }

    pub fn mark(&mut self, text: Option<LabelText>) {
        if self.pending.is_empty() {
            self.results.mark_queue(text)
        } else {
            self.pending.push_back(PendingEntry::Mark(text))
        }
    }

    pub fn add(&mut self, submission: Submission) {
        self.pending.push_back(PendingEntry::Submission(submission));
    }

    pub fn add_untimed(&mut self) {
        if !matches!(self.pending.back(), Some(PendingEntry::Untimed)) {
            self.pending.push_back(PendingEntry::Untimed);
        }
    }

    fn submissions(&self) -> impl DoubleEndedIterator<Item = &Submission> {
        self.pending.iter().filter_map(|entry| if let PendingEntry::Submission(own) = entry { Some(own) } else { None })
    }

    /// Reads what can be read before these command buffers are submitted, which resets the queries of their last run.
    pub fn collect_before(&mut self, device: &TimedDevice, buffers: &[Recorded]) {
        let mut unread =
            buffers.iter().filter(|buffer| buffer.labels.as_ref().is_some_and(|labels| labels.is_unread()));
        if device.reads_only_when_idle() {
            let is_due = unread.next().is_some() || (self.pending.len() + 1).is_multiple_of(ENTRIES_BETWEEN_WAITS);
            return self.collect(device, if is_due { IDLE_TIMEOUT } else { Duration::ZERO });
        }
        // The last run has ended, but a semaphore can tell the program so shortly before our fence does.
        for labels in unread.filter(|buffer| !buffer.is_simultaneous).filter_map(|buffer| buffer.labels.as_ref()) {
            let ran = |earlier: &&Submission| earlier.executions().any(|run| Arc::ptr_eq(&run.labels, labels));
            self.submissions().rfind(ran).inspect(|earlier| _ = has_finished(device, earlier.fence, FENCE_DELAY));
        }
        self.collect(device, Duration::ZERO);
    }

    /// Waits this long for the last submission, and sends the times of all that have finished.
    pub fn collect(&mut self, device: &TimedDevice, timeout: Duration) {
        let must_ask = device.reads_only_when_idle() || !timeout.is_zero();
        let last = self.submissions().next_back().filter(|_| must_ask);
        if last.is_some_and(|last| !has_finished(device, last.fence, timeout)) && device.reads_only_when_idle() {
            return;
        }
        while let Some(entry) = self.pending.pop_front() {
            match entry {
                PendingEntry::Mark(text) => self.results.mark_queue(text),
                PendingEntry::Untimed => self.results.forget_labels(),
                PendingEntry::Submission(submission) if has_finished(device, submission.fence, Duration::ZERO) => {
                    // SAFETY: the submission has finished.
                    unsafe {
                        self.results.send(device, &submission);
                        self.stamps.put_back(device, submission.stamps, submission.fence);
                    }
                }
                running => return self.pending.push_front(running),
            }
        }
    }

    /// Destroys our objects. Submissions are still pending only if the device is lost.
    pub fn destroy(&mut self, device: &TimedDevice) {
        // SAFETY: the program is destroying the device, so none of its work is running.
        unsafe {
            self.submissions().for_each(|submission| device.next.destroy_fence(submission.fence, None));
            self.stamps.destroy(device);
        }
        self.pending.clear();
    }
}

fn has_finished(device: &TimedDevice, fence: vk::Fence, timeout: Duration) -> bool {
    // SAFETY: the fence is ours, and has been submitted.
    unsafe {
        match timeout.as_nanos() as u64 {
            0 => device.next.get_fence_status(fence) == Ok(true),
            timeout => device.next.wait_for_fences(&[fence], true, timeout).is_ok(),
        }
    }
}
