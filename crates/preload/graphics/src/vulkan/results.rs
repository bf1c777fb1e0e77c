//! Turns the timestamps of a finished submission into records.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ash::vk;
use gpuscope_wire::host::{GraphicsWork, SubmissionRead, graphics_api};

use super::queries::{self, BLOCK_QUERIES, RecordedLabels};
use super::stamps::Stamp;
use super::timed_device::TimedDevice;
use crate::events;
use crate::gpu_clock::GpuClock;
use crate::label_stack::{LabelStack, LabelText};

/// One run of a command buffer that has labels.
pub struct Execution {
    /// A number that no other execution has.
    pub number: u64,
    pub labels: Arc<RecordedLabels>,
}

/// The command buffers of the program that run between two stamps.
pub struct Workload {
    /// The index of the stamp before them. The next stamp comes after them.
    pub stamp: usize,
    pub executions: Vec<Execution>,
}

/// One call that submitted work, with our stamps and our fence.
pub struct Submission {
    /// It is zero outside capture windows, where the stamps only reset the queries of labels.
    pub number: u32,
    pub function: &'static CStr,
    pub tid: u32,
    pub called: u64,
    pub fence: vk::Fence,
    pub stamps: Vec<Stamp>,
    pub workloads: Vec<Workload>,
}

impl Submission {
    pub fn executions(&self) -> impl Iterator<Item = &Execution> {
        self.workloads.iter().flat_map(|workload| &workload.executions)
    }
}

/// The clock of a queue, and its labels that have begun on the GPU. A label may end in a later command buffer.
pub struct QueueResults {
    queue: u64,
    clock: GpuClock,
    in_commands: LabelStack,
    in_queue: LabelStack,
    last_end: u64,
}

impl QueueResults {
    pub fn new(device: &TimedDevice, queue: usize, family: u32) -> Self {
        let clock = GpuClock::new(device.gpu.properties.limits.timestamp_period.into(), device.timestamp_bits(family));
        Self {
            queue: queue as u64,
            clock,
            in_commands: LabelStack::default(),
            in_queue: LabelStack::default(),
            last_end: 0,
        }
    }

    /// Begins or ends a label of the queue. It lasts from the start of its first work to the end of its last.
    pub fn mark_queue(&mut self, text: Option<LabelText>) {
        match text {
            Some(text) => self.in_queue.begin(text, None),
            None => self.in_queue.end(Some(self.last_end)),
        }
    }

    pub fn forget_labels(&mut self) {
        self.in_commands.clear();
        self.in_queue.clear();
    }

    /// # Safety
    /// The submission must have finished.
    pub unsafe fn send(&mut self, device: &TimedDevice, submission: &Submission) {
        if submission.number == 0 {
            submission.executions().for_each(|execution| _ = release(execution));
            return self.forget_labels();
        }
        // SAFETY: the caller vouches for it.
        let ticks = submission.stamps.iter().map(|stamp| unsafe { stamp.read(device) }).collect::<Option<Vec<_>>>();
        let Some(ticks @ [first, .., last]) = ticks.as_deref() else { return self.forget_labels() };
        self.clock.calibrate(|| device.current_ticks());
        self.clock.fit(*first, *last, submission.called);
        for workload in &submission.workloads {
            let work = GraphicsWork {
                start: self.clock.time(ticks[workload.stamp]),
                end: self.clock.time(ticks[workload.stamp + 1]),
                uuid: device.gpu.uuid,
                queue: self.queue,
                tid: submission.tid,
                submission: submission.number,
                api: graphics_api::VULKAN,
                ..GraphicsWork::default()
            };
            events::send(&work, submission.function.to_bytes());
            self.in_queue.start_with(work);
            self.last_end = work.end;
            // SAFETY: as above.
            workload.executions.iter().for_each(|execution| unsafe { self.send_labels(device, execution, work) });
        }
        events::send(&SubmissionRead {}, b"");
    }

    unsafe fn send_labels(&mut self, device: &TimedDevice, execution: &Execution, work: GraphicsWork) {
        const COUNT: usize = BLOCK_QUERIES as usize;
        let blocks = execution.labels.blocks.iter();
        let is_current = blocks.clone().all(|block| block.unread_execution.load(Ordering::Acquire) == execution.number);
        // SAFETY: the submission has reset the blocks, and has finished.
        let read = blocks.filter(|_| is_current).map(|block| unsafe {
            queries::read::<COUNT>(&device.next, block.pool, block.first, block.used.load(Ordering::Relaxed))
        });
        let mut ticks = Vec::from_iter(read.flatten());
        if !release(execution) {
            events::report_once!(
                "some runs of Vulkan labels have no GPU time, as their command buffer was submitted again while it was \
                 still pending"
            );
            ticks.clear();
        }
        for mark in &execution.labels.marks {
            let time = mark.query.and_then(|query| *ticks.get(query as usize)?).map(|ticks| self.clock.time(ticks));
            // A run on another queue at the same time can have written a query too.
            let time = time.filter(|time| (work.start..=work.end).contains(time));
            match &mark.text {
                Some(text) => self.in_commands.begin(text.clone(), time.map(|start| GraphicsWork { start, ..work })),
                None => self.in_commands.end(time),
            }
        }
    }
}

/// Marks the blocks of an execution as read, and returns whether no later one has taken any of them.
fn release(execution: &Execution) -> bool {
    let taken = execution.labels.blocks.iter().filter(|block| {
        block.unread_execution.compare_exchange(execution.number, 0, Ordering::AcqRel, Ordering::Acquire).is_err()
    });
    taken.count() == 0
}
