//! Decides from its name what is done at the calls of a Vulkan function.

use gpuscope_wire::GpuWorkload;

use super::{commands, labels, submit, timer};
use crate::call::{Call, Observer, timed};

/// Returns `None` for a function that the program is to call directly.
///
/// Like nsys, we do not record the commands that fill a command buffer. There can be a hundred thousand in a frame, and
/// each takes less time than reading the clock.
pub fn observer(name: &[u8]) -> Option<Observer> {
    let settings = crate::settings().vulkan?;
    let times_work = settings.workload != GpuWorkload::None;
    let suffixes: [&[u8]; 2] = [b"KHR", b"EXT"];
    let plain = suffixes.iter().find_map(|suffix| name.strip_suffix(*suffix)).unwrap_or(name);
    let of_label: Option<Observer> = match plain {
        b"vkCmdBeginDebugUtilsLabel" | b"vkCmdDebugMarkerBegin" => Some(labels::begin_in_commands),
        b"vkCmdEndDebugUtilsLabel" | b"vkCmdDebugMarkerEnd" => Some(labels::end_in_commands),
        b"vkQueueBeginDebugUtilsLabel" => Some(labels::begin_in_queue),
        b"vkQueueEndDebugUtilsLabel" => Some(labels::end_in_queue),
        _ => None,
    };
    if of_label.is_some() || plain.ends_with(b"InsertDebugUtilsLabel") {
        return of_label.filter(|_| settings.annotations);
    }
    let of_timing = if times_work { for_timing(plain, settings.annotations) } else { None };
    of_timing.or(match plain {
        b"vkQueuePresent" => Some(present),
        b"vkCmdBindPipeline" => Some(timed),
        _ if plain.starts_with(b"vkCmd") || plain.starts_with(b"vk_") => None,
        _ => Some(timed),
    })
}

fn for_timing(plain: &[u8], has_labels: bool) -> Option<Observer> {
    let sets_state = || [&b"vkCmdSet"[..], b"vkCmdBind", b"vkCmdPush"].iter().any(|start| plain.starts_with(start));
    Some(match plain {
        b"vkGetDeviceQueue" => timer::get_queue,
        b"vkGetDeviceQueue2" => timer::get_queue2,
        b"vkQueueSubmit" => submit::submit::<ash::vk::SubmitInfo>,
        b"vkQueueSubmit2" => submit::submit::<ash::vk::SubmitInfo2>,
        b"vkWaitForFences" | b"vkWaitSemaphores" | b"vkQueueWaitIdle" | b"vkDeviceWaitIdle" => timer::wait,
        b"vkGetFenceStatus" => timer::wait,
        b"vkCreateCommandPool" => commands::create_pool,
        b"vkDestroyCommandPool" => commands::destroy_pool,
        b"vkAllocateCommandBuffers" => commands::allocate,
        b"vkFreeCommandBuffers" => commands::free,
        b"vkBeginCommandBuffer" => commands::begin,
        b"vkEndCommandBuffer" => commands::end,
        b"vkCmdBeginRendering" => commands::begin_rendering,
        b"vkCmdEndRendering" | b"vkCmdEndRendering2" => commands::end_pass,
        b"vkCmdExecuteCommands" => commands::execute,
        _ if !has_labels => return None,
        b"vkCreateRenderPass" => commands::create_pass,
        b"vkCreateRenderPass2" => commands::create_pass2,
        b"vkCmdBeginRenderPass" => commands::begin_subpass::<2>,
        b"vkCmdNextSubpass" => commands::begin_subpass::<1>,
        b"vkCmdBeginRenderPass2" => commands::begin_subpass2::<2>,
        b"vkCmdNextSubpass2" => commands::begin_subpass2::<1>,
        b"vkCmdEndRenderPass" | b"vkCmdEndRenderPass2" => commands::end_pass,
        _ if plain.starts_with(b"vkCmd") && !sets_state() => commands::work,
        _ => return None,
    })
}

/// The object of a present is its first swapchain, so that the frames of several windows can be told apart.
fn present(call: &mut Call) {
    // SAFETY: the second argument is this struct, with its array.
    let swapchains = unsafe {
        let info = call.pointee::<ash::vk::PresentInfoKHR>(1);
        crate::call::array(info.p_swapchains.cast::<usize>(), info.swapchain_count)
    };
    call.run();
    call.send(call.record(swapchains.first().copied().unwrap_or(0)));
}
