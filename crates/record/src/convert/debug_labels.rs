//! Pairs the calls that begin and end the debug labels of Vulkan and OpenGL on the CPU.

use gpuscope_model::codes::{event_class, graphics_api as table_api};
use gpuscope_model::tables::{debug_range, khr_debug, marker_call};
use gpuscope_model::{StringId, ThreadId};
use gpuscope_wire::host::{DebugLabel, graphics_api, label_edge};
use rustc_hash::FxHashMap;

use super::recording::Recording;

/// A thread that never ends its labels loses the outer ones beyond this depth.
const MAX_DEPTH: usize = 1024;

/// Each kind of label has stacks of its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LabelKind {
    CommandBuffer,
    Queue,
    OpenGl,
}

struct OpenLabel {
    /// The command buffer, queue or context.
    object: u64,
    start: i64,
    text: StringId,
    /// OpenGL's id of the group, or the correlation id of Vulkan's two calls.
    id: i64,
}

/// The labels of all threads that have begun and not ended.
#[derive(Default)]
pub struct LabelConverter {
    open: FxHashMap<(ThreadId, LabelKind), Vec<OpenLabel>>,
    last_correlation: i64,
}

impl LabelConverter {
    pub fn convert(
        &mut self,
        label: DebugLabel,
        function: StringId,
        text: &[u8],
        thread: ThreadId,
        recording: &mut Recording,
    ) {
        let (start, duration) = recording.clock.clamped_span(label.call.start, label.call.end);
        let object = label.call.object;
        let kind = match label.call.api {
            graphics_api::OPENGL => LabelKind::OpenGl,
            _ if label.is_in_queue != 0 => LabelKind::Queue,
            _ => LabelKind::CommandBuffer,
        };
        let stack = self.open.entry((thread, kind)).or_default();
        let mut marker =
            marker_call::Row { start, duration, thread, name: function, api: table_api::VULKAN, ..Default::default() };
        if label.edge == label_edge::BEGIN {
            self.last_correlation += 1;
            let id = if kind == LabelKind::OpenGl { label.id.into() } else { self.last_correlation };
            let text = recording.strings.intern(&String::from_utf8_lossy(text));
            stack.drain(..stack.len().saturating_sub(MAX_DEPTH));
            stack.push(OpenLabel { object, start: start + duration, text, id });
            (marker.correlation, marker.text) = (Some(id), Some(text));
        } else {
            let own = stack.iter().rposition(|open| open.object == object);
            // A label may end in a later command buffer than the one in which it began.
            let found = own.or_else(|| stack.len().checked_sub(1).filter(|_| kind == LabelKind::CommandBuffer));
            if let Some(open) = found.map(|index| stack.remove(index)) {
                marker.correlation = Some(open.id);
                let duration = (start - open.start).max(0);
                recording.pending.debug_range.push(debug_range::Row {
                    start: open.start,
                    duration,
                    thread,
                    text: open.text,
                });
                if kind == LabelKind::OpenGl {
                    add_group(&open, Some(duration), thread, recording);
                }
            }
        }
        if kind != LabelKind::OpenGl {
            recording.pending.marker_call.push(marker);
        }
    }

    /// Writes OpenGL's groups that are still open, as their ends will not be in this file.
    pub fn close(&mut self, recording: &mut Recording) {
        for ((thread, _), stack) in self.open.drain().filter(|((_, kind), _)| *kind == LabelKind::OpenGl) {
            stack.iter().for_each(|open| add_group(open, None, thread, recording));
        }
    }
}

fn add_group(open: &OpenLabel, duration: Option<i64>, thread: ThreadId, recording: &mut Recording) {
    let text = Some(open.text).filter(|text| *text != recording.strings.intern(""));
    let event_class = event_class::KHR_CPU_RANGE;
    recording.pending.khr_debug.push(khr_debug::Row {
        start: open.start,
        duration,
        thread,
        event_class,
        text,
        id: Some(open.id),
    });
}
