//! Writes the timestamps of labels into a command buffer of the program, where Vulkan allows them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ash::vk;

use super::queries::{BLOCK_QUERIES, LabelMark, RecordedLabels, STAGE};
use super::timed_device::TimedDevice;
use crate::events;
use crate::label_stack::LabelText;

/// The number of command buffers that have deferred timestamps. While it is zero, a command needs no lookup.
static DEFERRING: AtomicUsize = AtomicUsize::new(0);

pub fn is_any_deferring() -> bool {
    DEFERRING.load(Ordering::Relaxed) > 0
}

/// The place in a command buffer that recording has reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Position {
    /// No work has been recorded. The first may resume a render pass, and no timestamp may come before that.
    #[default]
    Start,
    OutsidePass,
    InPass,
    /// In a render pass that may hold only secondary command buffers.
    AmongSecondaries,
    /// Between a suspended render pass and the one that resumes it.
    Suspended,
}

/// Whether the labels of a command buffer get timestamps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LabelTiming {
    #[default]
    Off,
    On,
    /// One primary command buffer may execute this one twice, with no place for a reset of its queries in between.
    Impossible,
}

/// What a submission needs to know of a command buffer.
#[derive(Clone, Default)]
pub struct Recorded {
    pub labels: Option<Arc<RecordedLabels>>,
    pub resumes_pass: bool,
    pub leaves_pass_suspended: bool,
    pub is_simultaneous: bool,
}

/// The marks from an index on, which wait for their timestamp until the next work. That shows whether one is allowed,
/// and lets the end of one label share it with the begin of the next.
struct Deferred(usize);

impl Deferred {
    fn from(first: usize) -> Self {
        DEFERRING.fetch_add(1, Ordering::Relaxed);
        Self(first)
    }
}

impl Drop for Deferred {
    fn drop(&mut self) {
        DEFERRING.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The state of a command buffer from its `vkBeginCommandBuffer` on.
#[derive(Default)]
pub struct RecordingState {
    pub recorded: Recorded,
    position: Position,
    /// Whether the present render pass will be suspended and not ended.
    suspends: bool,
    timing: LabelTiming,
    labels: RecordedLabels,
    /// The free queries of the command buffer's latest own block.
    free_queries: std::ops::Range<u32>,
    deferred: Option<Deferred>,
}

impl RecordingState {
    pub fn new(position: Position, timing: LabelTiming, is_simultaneous: bool) -> Self {
        let recorded = Recorded { is_simultaneous, ..Recorded::default() };
        Self { recorded, position, timing, ..Self::default() }
    }
}

/// A command buffer that the calling thread is recording.
pub struct Recording<'a> {
    pub state: &'a mut RecordingState,
    pub commands: vk::CommandBuffer,
    pub device: &'a TimedDevice,
    /// The most views that a render pass of the device has.
    pub max_views: u32,
}

impl Recording<'_> {
    /// Notes the begin of a label, or with `None` its end.
    pub fn mark(&mut self, text: Option<LabelText>) {
        let index = self.state.labels.marks.len();
        self.state.labels.marks.push(LabelMark { text, query: None });
        match self.state.timing {
            LabelTiming::Off => {}
            LabelTiming::Impossible => events::report_once!(
                "the Vulkan labels in secondary command buffers with VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT have \
                 no GPU time"
            ),
            LabelTiming::On => _ = self.state.deferred.get_or_insert_with(|| Deferred::from(index)),
        }
    }

    /// Call this before a command that does work and resumes no render pass.
    pub fn before_work(&mut self) {
        if self.state.position == Position::Start {
            self.state.position = Position::OutsidePass;
        }
        self.write_deferred();
    }

    /// Call this after the begin of a subpass or of dynamic rendering.
    pub fn entered_pass(&mut self, allows_commands: bool, suspends: bool) {
        self.state.recorded.resumes_pass |= self.state.position == Position::Start;
        self.state.position = if allows_commands { Position::InPass } else { Position::AmongSecondaries };
        self.state.suspends = suspends;
        self.write_deferred();
    }

    /// Call this before the end of a render pass or of dynamic rendering.
    pub fn leave_pass(&mut self) {
        self.write_deferred();
        self.state.position = if self.state.suspends { Position::Suspended } else { Position::OutsidePass };
    }

    /// Call this before the command that executes secondary command buffers.
    pub fn execute(&mut self, secondaries: &[Recorded]) {
        let (Some(first), Some(last)) = (secondaries.first(), secondaries.last()) else { return };
        if first.resumes_pass {
            self.state.recorded.resumes_pass |= self.state.position == Position::Start;
            self.state.position = Position::Suspended;
            self.write_deferred();
        }
        self.before_work();
        for labels in secondaries.iter().filter_map(|secondary| secondary.labels.as_ref()) {
            let own = &mut self.state.labels;
            let earlier = own.blocks.len() as u32 * BLOCK_QUERIES;
            let moved = |mark: &LabelMark| LabelMark { query: mark.query.map(|query| earlier + query), ..mark.clone() };
            own.marks.extend(labels.marks.iter().map(moved));
            own.blocks.extend(labels.blocks.iter().cloned());
        }
        if matches!(self.state.position, Position::OutsidePass | Position::Suspended) {
            self.state.position = if last.leaves_pass_suspended { Position::Suspended } else { Position::OutsidePass };
        }
    }

    /// Call this before `vkEndCommandBuffer`.
    pub fn finish(&mut self) {
        self.before_work();
        let labels = std::mem::take(&mut self.state.labels);
        self.state.recorded.labels = (!labels.marks.is_empty()).then(|| Arc::new(labels));
        self.state.recorded.leaves_pass_suspended = self.state.position == Position::Suspended;
    }

    fn write_deferred(&mut self) {
        if let Some(deferred) = self.state.deferred.take() {
            self.write_timestamp(deferred.0);
        }
    }

    /// Writes one timestamp for the marks from this index on.
    fn write_timestamp(&mut self, first_mark: usize) {
        let needed = match self.state.position {
            Position::OutsidePass => 1,
            Position::InPass => self.max_views,
            Position::Start | Position::AmongSecondaries | Position::Suspended => {
                return events::report_once!(
                    "some Vulkan labels have no GPU time, as no timestamp is allowed where they begin or end: between \
                     secondary command buffers in a render pass, or in a suspended one"
                );
            }
        };
        let RecordingState { labels, free_queries, .. } = self.state;
        if free_queries.len() < needed as usize {
            let Some(block) = self.device.queries.take_block(&self.device.next) else { return };
            let first = labels.blocks.len() as u32 * BLOCK_QUERIES;
            labels.blocks.push(Arc::new(block));
            *free_queries = first..first + BLOCK_QUERIES;
        }
        let query = free_queries.start;
        free_queries.start += needed;
        let block = &labels.blocks[(query / BLOCK_QUERIES) as usize];
        block.used.fetch_add(needed, Ordering::Relaxed);
        // SAFETY: the command buffer is recording, a timestamp is allowed here, and each submission resets the block.
        unsafe {
            self.device.next.cmd_write_timestamp(self.commands, STAGE, block.pool, block.first + query % BLOCK_QUERIES)
        };
        labels.marks[first_mark..].iter_mut().for_each(|mark| mark.query = Some(query));
    }
}
