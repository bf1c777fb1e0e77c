//! What is done at the calls that give a context work, flush it, or mark it.

use std::ffi::{CStr, c_char};
use std::time::Duration;

use gpuscope_wire::host::{GraphicsCall, label_edge};

use super::contexts::{current_handle, with_timer};
use super::timer::{BURST_GAP_NS, ContextTimer};
use crate::call::{Call, array};

/// Sends a call that has run. If it has flushed the context, it submits the work so far, and results may be ready.
fn finish(call: &Call, object: usize, has_flushed: impl FnOnce(&mut ContextTimer) -> bool) {
    let submission = with_timer(|timer| has_flushed(timer).then(|| timer.end_submission())).flatten();
    call.send(GraphicsCall { submission: submission.unwrap_or(0), ..call.record(object) });
    if submission.is_some() {
        with_timer(|timer| timer.collect(Duration::ZERO));
    }
}

pub fn work(call: &mut Call) {
    with_timer(|timer| timer.begin_work(call.function.name));
    call.run();
    finish(call, current_handle(), |timer| {
        timer.after_work(call.end);
        timer.is_full()
    });
}

/// The object of a swap is its surface, so that the frames of several windows can be told apart.
pub fn swap(call: &mut Call) {
    flush_on(call, call.words[1]);
}

pub fn flush(call: &mut Call) {
    flush_on(call, current_handle());
}

fn flush_on(call: &mut Call, object: usize) {
    with_timer(ContextTimer::end_work);
    call.run();
    finish(call, object, |_| true);
}

/// A call that mostly returns at once, but may wait for the GPU or take long.
pub fn may_wait(call: &mut Call) {
    with_timer(ContextTimer::end_work);
    call.run();
    finish(call, current_handle(), |timer| call.end - call.start > BURST_GAP_NS || timer.is_full());
}

/// Primitives are work, but too small to be recorded as calls.
pub fn begin_primitive(call: &mut Call) {
    with_timer(|timer| {
        timer.begin_work(call.function.name);
        timer.is_in_primitive = true;
    });
    call.pass_on();
}

pub fn end_primitive(call: &mut Call) {
    call.pass_on();
    with_timer(|timer| timer.is_in_primitive = false);
}

pub fn in_list<const IS_IN_LIST: bool>(call: &mut Call) {
    with_timer(ContextTimer::end_work);
    call.pass_on();
    with_timer(|timer| timer.is_in_list = IS_IN_LIST);
}

fn has_annotations() -> bool {
    crate::settings().opengl.is_some_and(|opengl| opengl.annotations)
}

pub fn push_group(call: &mut Call) {
    if !has_annotations() {
        return call.pass_on();
    }
    let (id, length, message) = (call.int(1), call.int(2) as i32, call.words[3] as *const c_char);
    // SAFETY: the message has that length, or is a C string if the length is negative.
    let text = unsafe {
        match u32::try_from(length) {
            Err(_) if !message.is_null() => CStr::from_ptr(message).to_bytes(),
            length => array(message.cast::<u8>(), length.unwrap_or(0)),
        }
    };
    // Many programs count the terminator.
    let text = text.split(|byte| *byte == 0).next().unwrap_or_default();
    with_timer(|timer| timer.mark_group(Some((text.into(), id))));
    call.run();
    call.send_label(current_handle(), label_edge::BEGIN, id, text);
}

pub fn pop_group(call: &mut Call) {
    if !has_annotations() {
        return call.pass_on();
    }
    call.run();
    call.send_label(current_handle(), label_edge::END, 0, b"");
    with_timer(|timer| timer.mark_group(None));
}
