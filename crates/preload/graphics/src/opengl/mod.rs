//! Records OpenGL's calls and debug groups, and times its work on the GPU, through EGL and GLX.
//!
//! Calls that only set state are not wrapped. There can be a hundred thousand in a frame, and each takes less time than
//! reading the clock.

mod calls;
mod contexts;
mod functions;
mod results;
mod timer;

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use gpuscope_wire::host::graphics_api::OPENGL;

use crate::call::{Call, Observer};
use crate::exports::{Wrapping, exports, wrapped};

/// Makes an observer that sees only the program's own calls, and not those that the libraries make inside them.
macro_rules! outermost {
    ($observe:expr) => {
        |call| observe_outermost(call, $observe)
    };
}

exports! {
    eglGetProcAddress glXGetProcAddress glXGetProcAddressARB => fetch_by_name;

    eglCreateContext glXCreateContext glXCreateNewContext glXCreateContextAttribsARB glXCreateContextWithConfigSGIX
    glXImportContextEXT => outermost!(contexts::create);
    eglDestroyContext glXDestroyContext => outermost!(contexts::destroy);
    eglMakeCurrent glXMakeContextCurrent glXMakeCurrentReadSGI => outermost!(contexts::make_current::<3>);
    glXMakeCurrent => outermost!(contexts::make_current::<2>);
    eglReleaseThread => outermost!(contexts::release);
    eglTerminate => outermost!(contexts::terminate);

    eglSwapBuffers eglSwapBuffersWithDamageEXT eglSwapBuffersWithDamageKHR glXSwapBuffers => outermost!(calls::swap);
    glFlush glFinish glClientWaitSync glSignalSemaphoreEXT eglClientWaitSync eglClientWaitSyncKHR eglWaitClient
    eglWaitGL glXWaitGL glReadPixels glReadnPixels glGetTexImage glGetTextureImage glGetTextureSubImage
    glGetCompressedTexImage glGetBufferSubData glGetNamedBufferSubData => outermost!(calls::flush);
    glMapBuffer glMapBufferRange glMapNamedBuffer glMapNamedBufferRange glGetQueryObjectiv glGetQueryObjectuiv
    glGetQueryObjecti64v glGetQueryObjectui64v glFenceSync glWaitSync glWaitSemaphoreEXT eglCreateSync eglCreateSyncKHR
    glCompileShader glLinkProgram glProgramBinary glGetShaderiv glGetProgramiv => outermost!(calls::may_wait);

    glDrawArrays glDrawArraysIndirect glDrawArraysInstanced glDrawArraysInstancedBaseInstance glDrawElements
    glDrawElementsBaseVertex glDrawElementsIndirect glDrawElementsInstanced glDrawElementsInstancedBaseInstance
    glDrawElementsInstancedBaseVertex glDrawElementsInstancedBaseVertexBaseInstance glDrawRangeElements
    glDrawRangeElementsBaseVertex glDrawTransformFeedback glDrawTransformFeedbackInstanced
    glDrawTransformFeedbackStream glDrawTransformFeedbackStreamInstanced glDrawMeshTasksNV glDrawMeshTasksIndirectNV
    glMultiDrawArrays glMultiDrawArraysIndirect glMultiDrawArraysIndirectCount glMultiDrawElements
    glMultiDrawElementsBaseVertex glMultiDrawElementsIndirect glMultiDrawElementsIndirectCount
    glMultiDrawMeshTasksIndirectNV glDrawPixels glCallList glCallLists glDispatchCompute glDispatchComputeIndirect
    glClear glClearBufferfi glClearBufferfv glClearBufferiv glClearBufferuiv glClearBufferData glClearBufferSubData
    glClearNamedBufferData glClearNamedBufferSubData glClearNamedFramebufferfi glClearNamedFramebufferfv
    glClearNamedFramebufferiv glClearNamedFramebufferuiv glClearTexImage glClearTexSubImage
    glBlitFramebuffer glBlitNamedFramebuffer glGenerateMipmap glGenerateTextureMipmap glCopyBufferSubData
    glCopyNamedBufferSubData glCopyImageSubData glCopyPixels glCopyTexImage2D glCopyTexSubImage2D glCopyTexSubImage3D
    glCopyTextureSubImage2D glCopyTextureSubImage3D glBufferData glBufferSubData glBufferStorage glNamedBufferData
    glNamedBufferSubData glNamedBufferStorage glTexImage1D glTexImage2D glTexImage3D glTexSubImage1D glTexSubImage2D
    glTexSubImage3D glTextureSubImage1D glTextureSubImage2D glTextureSubImage3D glCompressedTexImage2D
    glCompressedTexImage3D glCompressedTexSubImage2D glCompressedTexSubImage3D glCompressedTextureSubImage2D
    glCompressedTextureSubImage3D => outermost!(calls::work);

    glBegin => outermost!(calls::begin_primitive);
    glEnd => outermost!(calls::end_primitive);
    glNewList => outermost!(calls::in_list::<true>);
    glEndList => outermost!(calls::in_list::<false>);
    glPushDebugGroup glPushDebugGroupKHR => outermost!(calls::push_group);
    glPopDebugGroup glPopDebugGroupKHR => outermost!(calls::pop_group);
}

/// An extension's form of a function is observed like the function.
fn observer_of_any_form(name: &[u8]) -> Option<Observer> {
    let plain = || ["ARB", "EXT", "KHR", "OES", "NV"].iter().find_map(|suffix| name.strip_suffix(suffix.as_bytes()));
    observer(name).or_else(|| observer(plain()?))
}

pub fn is_known(name: &[u8]) -> bool {
    observer_of_any_form(name).is_some()
}

/// How a function is wrapped. It is `None` unless OpenGL is recorded.
pub fn wrapping(name: &[u8]) -> Option<Wrapping> {
    crate::settings().opengl.and(observer_of_any_form(name)).map(|observe| (OPENGL, observe))
}

thread_local! {
    static IS_IN_CALL: Cell<bool> = const { Cell::new(false) };
}

fn observe_outermost(call: &mut Call, observe: impl FnOnce(&mut Call)) {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_IN_CALL.set(false);
        }
    }
    if IS_IN_CALL.replace(true) {
        return call.pass_on();
    }
    // A debug callback may throw an exception through the call.
    let _leave = Leave;
    observe(call);
}

fn fetch_by_name(call: &mut Call) {
    observe_outermost(call, |call| {
        call.pass_on();
        if call.result != 0 {
            // SAFETY: the argument is a C string, as a function was found for it.
            let name = unsafe { CStr::from_ptr(call.words[0] as *const c_char) };
            call.result = wrapped(name, call.result, wrapping(name.to_bytes()));
        }
    });
}
