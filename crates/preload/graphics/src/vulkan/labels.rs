//! Records debug labels on the CPU, and hands them to the timing of their command buffer or queue.

use std::ffi::CStr;

use ash::vk;
use gpuscope_wire::host::label_edge;

use super::commands::with_recording;
use super::timer::timer_of;
use crate::call::Call;
use crate::label_stack::LabelText;
use crate::lock;

pub fn begin_in_commands(call: &mut Call) {
    let text = record_begin(call);
    with_recording(call, |recording| recording.mark(Some(text.into())));
}

pub fn end_in_commands(call: &mut Call) {
    with_recording(call, |recording| recording.mark(None));
    record_end(call);
}

pub fn begin_in_queue(call: &mut Call) {
    let text = record_begin(call);
    mark_queue(call, Some(text.into()));
}

pub fn end_in_queue(call: &mut Call) {
    record_end(call);
    mark_queue(call, None);
}

fn mark_queue(call: &Call, text: Option<LabelText>) {
    if let Some(timer) = timer_of(call)
        && let Some(queue) = timer.queue(call.words[0])
    {
        lock(&queue).mark(text);
    }
}

fn record_begin<'a>(call: &mut Call) -> &'a [u8] {
    // SAFETY: the second argument is this struct, or `VkDebugMarkerMarkerInfoEXT`, which has the same layout.
    let text = unsafe { call.pointee::<vk::DebugUtilsLabelEXT>(1).label_name_as_c_str() };
    let text = text.map_or(&[][..], CStr::to_bytes);
    record(call, label_edge::BEGIN, text);
    text
}

fn record_end(call: &mut Call) {
    record(call, label_edge::END, b"");
}

fn record(call: &mut Call, edge: u8, text: &[u8]) {
    call.run();
    call.send_label(call.words[0], edge, 0, text);
}
