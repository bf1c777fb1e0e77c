//! Puts our stamps between the command buffers of a submission.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ash::vk::{self, Handle};
use gpuscope_wire::host::GraphicsCall;
use gpuscope_wire::{GpuWorkload, now};
use rustc_hash::FxHashSet;

use super::queries::QueryBlock;
use super::recording::Recorded;
use super::results::{Execution, Submission, Workload};
use super::stamps::StampPool;
use super::timed_device::TimedDevice;
use super::timer::timer_of;
use super::{chained, has_succeeded};
use crate::call::{Call, array, timed};
use crate::{events, lock};

/// `VkSubmitInfo` or `VkSubmitInfo2`.
pub trait Batch: Copy + Default {
    /// The way in which the batch lists a command buffer.
    type Entry: Copy;

    fn entries(&self) -> &[Self::Entry];
    fn set_entries(&mut self, entries: &[Self::Entry]);
    fn entry(commands: vk::CommandBuffer) -> Self::Entry;
    fn handle(entry: &Self::Entry) -> vk::CommandBuffer;
    /// Whether no command buffer may be added, so that our stamps need batches of their own.
    fn is_closed(&self) -> bool;
}

impl Batch for vk::SubmitInfo<'static> {
    type Entry = vk::CommandBuffer;

    fn entries(&self) -> &[Self::Entry] {
        // SAFETY: the batch is valid.
        unsafe { array(self.p_command_buffers, self.command_buffer_count) }
    }

    fn set_entries(&mut self, entries: &[Self::Entry]) {
        (self.p_command_buffers, self.command_buffer_count) = (entries.as_ptr(), entries.len() as u32);
    }

    fn entry(commands: vk::CommandBuffer) -> Self::Entry {
        commands
    }

    fn handle(entry: &Self::Entry) -> vk::CommandBuffer {
        *entry
    }

    fn is_closed(&self) -> bool {
        [vk::StructureType::DEVICE_GROUP_SUBMIT_INFO, vk::StructureType::PROTECTED_SUBMIT_INFO]
            .into_iter()
            // SAFETY: the batch is valid.
            .any(|kind| unsafe { chained::<c_void>(self.p_next, kind) }.next().is_some())
    }
}

impl Batch for vk::SubmitInfo2<'static> {
    type Entry = vk::CommandBufferSubmitInfo<'static>;

    fn entries(&self) -> &[Self::Entry] {
        // SAFETY: the batch is valid.
        unsafe { array(self.p_command_buffer_infos, self.command_buffer_info_count) }
    }

    fn set_entries(&mut self, entries: &[Self::Entry]) {
        (self.p_command_buffer_infos, self.command_buffer_info_count) = (entries.as_ptr(), entries.len() as u32);
    }

    fn entry(commands: vk::CommandBuffer) -> Self::Entry {
        Self::Entry::default().command_buffer(commands)
    }

    fn handle(entry: &Self::Entry) -> vk::CommandBuffer {
        entry.command_buffer
    }

    fn is_closed(&self) -> bool {
        self.flags.contains(vk::SubmitFlags::PROTECTED)
    }
}

/// `vkQueueSubmit` or `vkQueueSubmit2`.
pub fn submit<B: Batch>(call: &mut Call) {
    // SAFETY: the second and the third argument are the batches.
    let batches: &[B] = unsafe { call.array(1) };
    let entries = || batches.iter().flat_map(B::entries);
    let Some(timer) = timer_of(call).filter(|_| entries().next().is_some()) else { return timed(call) };
    let Some(queue) = timer.queue(call.words[0]) else {
        if events::is_capturing() {
            events::report_once!("the work of Vulkan queues that can only copy or code video has no GPU time");
        }
        return timed(call);
    };
    let buffers = Vec::from_iter(entries().map(|entry| timer.recorded(B::handle(entry).as_raw() as usize)));
    let (device, mut queue) = (&timer.device, lock(&queue));
    queue.collect_before(device, &buffers);

    let is_capturing = events::is_capturing();
    let has_queries = buffers.iter().any(|buffer| buffer.labels.as_ref().is_some_and(|own| !own.blocks.is_empty()));
    if !is_capturing && !has_queries {
        queue.add_untimed();
        return timed(call);
    }
    let Some(fence) = queue.stamps.take_fence(device) else { return out_of_memory(call, has_queries) };
    let mut submission = Submission {
        number: if is_capturing { events::next_submission() } else { 0 },
        function: call.function.name,
        tid: events::thread_id(),
        called: now(),
        fence,
        stamps: Vec::new(),
        workloads: Vec::new(),
    };
    let mut rewriter = Rewriter {
        device,
        pool: &mut queue.stamps,
        submission: &mut submission,
        batches: Vec::new(),
        lists: Vec::new(),
    };
    let mut rest = &buffers[..];
    let is_whole = batches
        .iter()
        .all(|batch| rest.split_off(..batch.entries().len()).and_then(|own| rewriter.add_batch(*batch, own)).is_some());
    let Rewriter { batches: rewritten, lists: _lists, .. } = rewriter;
    let is_submitted = is_whole && pass_on(call, &rewritten, fence);
    if is_whole {
        let number = if is_submitted { submission.number } else { 0 };
        call.send(GraphicsCall { submission: number, ..call.record(call.words[0]) });
    } else {
        out_of_memory(call, has_queries);
    }
    if is_submitted {
        queue.add(submission);
    } else {
        // SAFETY: nothing was submitted.
        unsafe { queue.stamps.put_back(device, submission.stamps, fence) };
    }
}

/// Submits without timing. But command buffers that have queries would be invalid without their reset, so their
/// submission fails as it would have if it had itself needed the memory.
fn out_of_memory(call: &mut Call, has_queries: bool) {
    events::report_once!("GPU times are missing, as Vulkan has no memory for timing a submission");
    if has_queries { call.result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY.as_raw() as usize } else { timed(call) }
}

/// Submits the batches with our fence, and returns whether that succeeded. The program's fence follows alone, so ours is
/// signalled by the time that the program sees its own.
fn pass_on<B>(call: &mut Call, batches: &[B], fence: vk::Fence) -> bool {
    let own_fence = call.words[3];
    call.words[1..4].copy_from_slice(&[batches.len(), batches.as_ptr() as usize, fence.as_raw() as usize]);
    call.run();
    let is_submitted = has_succeeded(call);
    if is_submitted && own_fence != 0 {
        call.words[1..4].copy_from_slice(&[0, 0, own_fence]);
        call.pass_on();
        call.end = now();
    }
    is_submitted
}

/// Builds the batches that are submitted in place of the program's.
struct Rewriter<'a, B: Batch> {
    device: &'a TimedDevice,
    pool: &'a mut StampPool,
    submission: &'a mut Submission,
    batches: Vec<B>,
    /// The arrays to which the batches point.
    lists: Vec<Vec<B::Entry>>,
}

impl<B: Batch> Rewriter<'_, B> {
    /// `buffers` describes the batch's entries. Returns `None` if Vulkan has no memory for a stamp.
    fn add_batch(&mut self, batch: B, buffers: &[Recorded]) -> Option<()> {
        if buffers.is_empty() {
            self.batches.push(batch);
        } else if batch.is_closed() {
            let before = self.begin_workload(buffers)?;
            self.push(B::default(), vec![before]);
            self.batches.push(batch);
            let after = self.stamp(&[])?;
            self.push(B::default(), vec![after]);
        } else {
            let mut list = Vec::with_capacity(2 * buffers.len() + 1);
            let mut entries = batch.entries().iter();
            for workload in workloads(buffers) {
                list.push(self.begin_workload(workload)?);
                list.extend(entries.by_ref().take(workload.len()));
            }
            list.push(self.stamp(&[])?);
            self.push(batch, list);
        }
        Some(())
    }

    fn push(&mut self, mut batch: B, list: Vec<B::Entry>) {
        batch.set_entries(&list);
        self.batches.push(batch);
        self.lists.push(list);
    }

    /// Returns the stamp that goes before these command buffers. It resets those queries of their labels that the host cannot.
    fn begin_workload(&mut self, buffers: &[Recorded]) -> Option<B::Entry> {
        static LAST_EXECUTION: AtomicU64 = AtomicU64::new(0);
        let (mut executions, mut resets) = (Vec::new(), Vec::new());
        for buffer in buffers {
            let Some(labels) = &buffer.labels else { continue };
            let number = LAST_EXECUTION.fetch_add(1, Ordering::Relaxed) + 1;
            for block in &labels.blocks {
                let was_read = block.unread_execution.swap(number, Ordering::AcqRel) == 0;
                let count = block.used.load(Ordering::Relaxed);
                // SAFETY: only a command buffer for simultaneous use can still be pending, and its results have been read.
                let is_reset = was_read
                    && !buffer.is_simultaneous
                    && unsafe { self.device.reset_on_host(block.pool, block.first, count) };
                resets.extend((!is_reset).then_some(&**block));
            }
            executions.push(Execution { number, labels: labels.clone() });
        }
        let stamp = self.submission.stamps.len();
        let entry = self.stamp(&resets)?;
        self.submission.workloads.push(Workload { stamp, executions });
        Some(entry)
    }

    fn stamp(&mut self, resets: &[&QueryBlock]) -> Option<B::Entry> {
        let stamp = self.pool.take(self.device, resets)?;
        let entry = B::entry(stamp.commands);
        self.submission.stamps.push(stamp);
        Some(entry)
    }
}

/// Divides the command buffers of a batch at the places where a stamp goes.
fn workloads(buffers: &[Recorded]) -> impl Iterator<Item = &[Recorded]> {
    let is_individual = crate::settings().vulkan.is_some_and(|vulkan| vulkan.workload == GpuWorkload::Individual);
    // A command buffer that runs twice needs a reset in between.
    let mut seen = FxHashSet::default();
    let mut repeats = move |earlier: &Recorded, next: &Recorded| {
        seen.extend(earlier.labels.as_ref().map(Arc::as_ptr));
        next.labels.as_ref().is_some_and(|labels| seen.contains(&Arc::as_ptr(labels)))
    };
    buffers.chunk_by(move |earlier, next| {
        let wants_stamp = is_individual || repeats(earlier, next);
        earlier.leaves_pass_suspended || !wants_stamp
    })
}
