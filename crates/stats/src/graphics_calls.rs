//! The calls of Vulkan and OpenGL that submit work, wait for it, or present a frame.

use gpuscope_model::tables::{opengl_call, vulkan_call};
use gpuscope_model::{StringId, ThreadId};
use rustc_hash::FxHashSet;

use crate::summary::concat;
use crate::{Result, View};

/// One call of Vulkan, OpenGL, EGL or GLX.
#[derive(Clone, Copy, Debug)]
pub struct GraphicsCall {
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    pub name: StringId,
    pub correlation: Option<i64>,
    pub context: Option<i64>,
}

/// Whether a function ends a frame.
pub fn is_present(function: &str) -> bool {
    ["vkQueuePresent", "eglSwapBuffers", "glXSwapBuffers"].iter().any(|start| function.starts_with(start))
}

/// Whether a function can wait for the GPU or for the display.
pub fn is_wait(function: &str) -> bool {
    #[rustfmt::skip]
    const STARTS: [&str; 18] = [
        "vkWait", "vkQueueWaitIdle", "vkDeviceWaitIdle", "vkAcquireNextImage", "vkGetQueryPoolResults", "glFinish",
        "glClientWaitSync", "eglClientWaitSync", "eglWait", "glXWait", "glReadPixels", "glReadnPixels", "glGetTex",
        "glGetBufferSubData", "glGetNamedBufferSubData", "glGetQueryObject", "glMapBuffer", "glMapNamedBuffer",
    ];
    is_present(function) || STARTS.iter().any(|start| function.starts_with(start))
}

/// The calls of the functions that `is_wanted` accepts, in no order.
pub fn calls_of(view: &View, is_wanted: fn(&str) -> bool) -> Result<Vec<GraphicsCall>> {
    if [vulkan_call::TABLE, opengl_call::TABLE].iter().all(|table| view.trace().part_count(table.name) == 0) {
        return Ok(Vec::new());
    }
    let names = FxHashSet::from_iter(view.strings()?.iter().filter(|(_, name)| is_wanted(name)).map(|(id, _)| id));
    calls_where(view, |call| names.contains(&call.name))
}

/// The calls that `keeps` accepts, in no order.
pub fn calls_where(view: &View, keeps: impl Fn(&GraphicsCall) -> bool + Sync) -> Result<Vec<GraphicsCall>> {
    // Both tables name these columns alike.
    use vulkan_call::{CONTEXT, CORRELATION, NAME, THREAD};
    let mut parts = Vec::new();
    for table in [vulkan_call::TABLE, opengl_call::TABLE] {
        parts.extend(view.scan(table, &[THREAD.name, NAME.name, CORRELATION.name, CONTEXT.name], |calls| {
            let (threads, names) = (calls.column(THREAD), calls.column(NAME));
            let (correlations, contexts) = (calls.column(CORRELATION), calls.column(CONTEXT));
            let all = calls.iter().map(|call| GraphicsCall {
                start: call.start,
                end: call.end,
                thread: threads.value(call.row),
                name: names.value(call.row),
                correlation: correlations.get(call.row),
                context: contexts.get(call.row),
            });
            all.filter(&keeps).collect()
        })?);
    }
    Ok(concat(parts))
}
