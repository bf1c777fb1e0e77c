//! Follows the program's command pools, command buffers and render passes.

use std::sync::Arc;

use ash::vk::{self, Handle};

use super::recording::{self, LabelTiming, Position, Recording, RecordingState};
use super::timer::{DeviceTimer, timer_of};
use super::{chained, has_succeeded};
use crate::call::{Call, array, timed};
use crate::{events, lock};

/// Works on the command buffer that is the call's first argument, if its device is timed.
pub fn with_recording(call: &Call, work: impl FnOnce(&mut Recording)) {
    if let Some(timer) = timer_of(call) {
        timer.with_recording(call.words[0], work);
    }
}

/// Records a call, and returns the timer of its device if it has succeeded.
fn timed_success(call: &mut Call) -> Option<Arc<DeviceTimer>> {
    timed(call);
    timer_of(call).filter(|_| has_succeeded(call))
}

pub fn create_pool(call: &mut Call) {
    let Some(timer) = timed_success(call) else { return };
    // SAFETY: these are the second and the fourth argument.
    let (info, pool) = unsafe { (call.pointee::<vk::CommandPoolCreateInfo>(1), *call.pointee::<usize>(3)) };
    let is_protected = info.flags.contains(vk::CommandPoolCreateFlags::PROTECTED);
    timer.buffers_mut().add_pool(pool, !is_protected && timer.device.timestamp_bits(info.queue_family_index) > 0);
}

pub fn destroy_pool(call: &mut Call) {
    timer_of(call).inspect(|timer| timer.buffers_mut().remove_pool(call.words[1]));
    timed(call);
}

pub fn allocate(call: &mut Call) {
    let Some(timer) = timed_success(call) else { return };
    // SAFETY: the second argument is this struct, and the third has as many handles as it says.
    let info = unsafe { call.pointee::<vk::CommandBufferAllocateInfo>(1) };
    // SAFETY: as above.
    let handles = unsafe { array(call.words[2] as *const usize, info.command_buffer_count) };
    let is_secondary = info.level == vk::CommandBufferLevel::SECONDARY;
    timer.buffers_mut().add(info.command_pool.as_raw() as usize, handles, is_secondary);
}

pub fn free(call: &mut Call) {
    // SAFETY: the last two arguments are the handles.
    timer_of(call).inspect(|timer| timer.buffers_mut().remove(call.words[1], unsafe { call.array(2) }));
    timed(call);
}

pub fn begin(call: &mut Call) {
    use vk::CommandBufferUsageFlags as Usage;
    timed(call);
    let Some(timer) = timer_of(call) else { return };
    let Some(buffer) = timer.buffers().get(call.words[0]) else { return };
    // SAFETY: the second argument is this struct.
    let info = unsafe { call.pointee::<vk::CommandBufferBeginInfo>(1) };
    let continues_pass = buffer.is_secondary && info.flags.contains(Usage::RENDER_PASS_CONTINUE);
    if continues_pass {
        let kind = vk::StructureType::COMMAND_BUFFER_INHERITANCE_RENDERING_INFO;
        // SAFETY: a secondary command buffer has this struct, with its chain.
        unsafe {
            let inherited =
                chained::<vk::CommandBufferInheritanceRenderingInfo>((*info.p_inheritance_info).p_next, kind);
            inherited.for_each(|rendering| timer.note_views((*rendering).view_mask));
        }
    }
    let is_simultaneous = info.flags.contains(Usage::SIMULTANEOUS_USE);
    // Any other command buffer may be submitted in a later capture window.
    let is_wanted = events::is_capturing() || !info.flags.contains(Usage::ONE_TIME_SUBMIT);
    let position = if continues_pass { Position::InPass } else { Position::Start };
    let timing = match is_wanted && buffer.allows_timestamps {
        false => LabelTiming::Off,
        true if buffer.is_secondary && is_simultaneous => LabelTiming::Impossible,
        true => LabelTiming::On,
    };
    *lock(&buffer.state) = RecordingState::new(position, timing, is_simultaneous);
}

pub fn end(call: &mut Call) {
    with_recording(call, |recording| recording.finish());
    timed(call);
}

/// Any command that does work and has no function of its own here.
pub fn work(call: &mut Call) {
    if recording::is_any_deferring() {
        with_recording(call, |recording| recording.before_work());
    }
    call.pass_on();
}

pub fn create_pass(call: &mut Call) {
    let Some(timer) = timed_success(call) else { return };
    let kind = vk::StructureType::RENDER_PASS_MULTIVIEW_CREATE_INFO;
    // SAFETY: the second argument is this struct, with its chain and its arrays.
    unsafe {
        for views in
            chained::<vk::RenderPassMultiviewCreateInfo>(call.pointee::<vk::RenderPassCreateInfo>(1).p_next, kind)
        {
            array((*views).p_view_masks, (*views).subpass_count).iter().for_each(|mask| timer.note_views(*mask));
        }
    }
}

pub fn create_pass2(call: &mut Call) {
    let Some(timer) = timed_success(call) else { return };
    // SAFETY: the second argument is this struct, with its array.
    unsafe {
        let info = call.pointee::<vk::RenderPassCreateInfo2>(1);
        array(info.p_subpasses, info.subpass_count).iter().for_each(|subpass| timer.note_views(subpass.view_mask));
    }
}

/// `CONTENTS` is the index of the argument that says what the subpass holds.
pub fn begin_subpass<const CONTENTS: usize>(call: &mut Call) {
    enter_subpass(call, vk::SubpassContents::from_raw(call.int(CONTENTS) as i32));
}

/// `INFO` is the index of the `VkSubpassBeginInfo`.
pub fn begin_subpass2<const INFO: usize>(call: &mut Call) {
    // SAFETY: that argument is this struct.
    enter_subpass(call, unsafe { call.pointee::<vk::SubpassBeginInfo>(INFO) }.contents);
}

fn enter_subpass(call: &mut Call, contents: vk::SubpassContents) {
    with_recording(call, |recording| recording.before_work());
    call.pass_on();
    let allows_commands = contents != vk::SubpassContents::SECONDARY_COMMAND_BUFFERS;
    with_recording(call, |recording| recording.entered_pass(allows_commands, false));
}

pub fn begin_rendering(call: &mut Call) {
    use vk::RenderingFlags as Flags;
    let Some(timer) = timer_of(call) else { return call.pass_on() };
    // SAFETY: the second argument is this struct.
    let vk::RenderingInfo { flags, view_mask, .. } = *unsafe { call.pointee(1) };
    timer.note_views(view_mask);
    let allows_commands =
        !flags.contains(Flags::CONTENTS_SECONDARY_COMMAND_BUFFERS) || flags.contains(Flags::CONTENTS_INLINE_EXT);
    if !flags.contains(Flags::RESUMING) {
        timer.with_recording(call.words[0], |recording| recording.before_work());
    }
    call.pass_on();
    timer.with_recording(call.words[0], |recording| {
        recording.entered_pass(allows_commands, flags.contains(Flags::SUSPENDING));
    });
}

pub fn end_pass(call: &mut Call) {
    with_recording(call, |recording| recording.leave_pass());
    call.pass_on();
}

pub fn execute(call: &mut Call) {
    if let Some(timer) = timer_of(call) {
        // SAFETY: the last two arguments are the handles.
        let secondaries = Vec::from_iter(unsafe { call.array(1) }.iter().map(|handle| timer.recorded(*handle)));
        timer.with_recording(call.words[0], |recording| recording.execute(&secondaries));
    }
    call.pass_on();
}
