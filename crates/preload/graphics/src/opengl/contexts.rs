//! Follows the program's contexts, and which of them is current in each thread.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::transmute;
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use gpuscope_wire::host::GraphicsCall;
use gpuscope_wire::now;

use super::functions::{Lookup, TimerFunctions};
use super::timer::ContextTimer;
use crate::call::Call;
use crate::{events, libraries, lock};

/// How long the last results of a context are waited for. They can be read only while it is current.
const FINAL_TIMEOUT: Duration = Duration::from_millis(500);
/// A program that gives up a context more often than this does so in every frame, and must not be made to wait.
const MIN_NS_BETWEEN_WAITS: u64 = 250_000_000;

static CONTEXTS: Mutex<BTreeMap<usize, Arc<Context>>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// A count of the current context, or null. It has no destructor, as those run before exit handlers do.
    static CURRENT: Cell<*const Context> = const { Cell::new(std::ptr::null()) };
}

/// A context that has been current.
struct Context {
    handle: usize,
    display: usize,
    /// A forked child must leave the context alone.
    pid: u32,
    /// `eglGetCurrentContext` or `glXGetCurrentContext`.
    current: Option<extern "C" fn() -> usize>,
    state: Mutex<ContextState>,
}

struct ContextState {
    /// It is `None` if the context's work is not timed, or no more.
    timer: Option<ContextTimer>,
    last_release: Option<u64>,
}

fn with_context<T>(work: impl FnOnce(&Context) -> Option<T>) -> Option<T> {
    // SAFETY: the thread holds a count of the context, which only `set_current` gives up.
    unsafe { CURRENT.get().as_ref() }.and_then(work)
}

fn set_current(context: Option<Arc<Context>>) {
    let earlier = CURRENT.replace(context.map_or(std::ptr::null(), Arc::into_raw));
    if !earlier.is_null() {
        // SAFETY: the pointer came from `into_raw`.
        drop(unsafe { Arc::from_raw(earlier) });
    }
}

/// Works on the timer of the calling thread's context, if it has one.
pub fn with_timer<T>(work: impl FnOnce(&mut ContextTimer) -> T) -> Option<T> {
    with_context(|context| lock(&context.state).timer.as_mut().map(work))
}

/// The handle of the calling thread's context, or zero.
pub fn current_handle() -> usize {
    with_context(|context| Some(context.handle)).unwrap_or(0)
}

pub fn create(call: &mut Call) {
    call.run();
    call.send(call.record(call.result));
    // Closing a display frees its contexts without a call for each.
    lock(&CONTEXTS).remove(&call.result);
    if call.result == current_handle() {
        set_current(None);
    }
}

pub fn destroy(call: &mut Call) {
    let handle = call.words[1];
    end_contexts(call, |context| context.handle == handle);
}

pub fn terminate(call: &mut Call) {
    let display = call.words[0];
    end_contexts(call, |context| context.display == display);
}

fn end_contexts(call: &mut Call, is_ended: impl Fn(&Context) -> bool) {
    let ends_current = with_context(|context| Some(is_ended(context))) == Some(true);
    let submission = if ends_current { leave(FINAL_TIMEOUT) } else { 0 };
    lock(&CONTEXTS).retain(|_, context| {
        if is_ended(context) && lock(&context.state).timer.take().is_some_and(|timer| timer.has_pending()) {
            events::report_once!(
                "the last work of an OpenGL context has no GPU time, as the context was destroyed first"
            );
        }
        !is_ended(context)
    });
    call.run();
    call.send(GraphicsCall { submission, ..call.record(0) });
}

/// Ends the submission of the current context and reads what can be read. Returns the number of that submission.
fn leave(timeout: Duration) -> u32 {
    let submission = with_timer(|timer| {
        let submission = timer.end_submission();
        timer.collect(timeout);
        submission
    });
    submission.unwrap_or(0)
}

/// `CONTEXT` is the index of the argument with the new context.
pub fn make_current<const CONTEXT: usize>(call: &mut Call) {
    switch(call, call.words[CONTEXT]);
}

pub fn release(call: &mut Call) {
    switch(call, 0);
}

fn switch(call: &mut Call, handle: usize) {
    let may_be_last = with_context(|context| {
        let earlier = (handle != context.handle).then(|| lock(&context.state).last_release.replace(now()))?;
        Some(earlier.is_none_or(|earlier| now() - earlier > MIN_NS_BETWEEN_WAITS))
    });
    let submission = leave(if may_be_last == Some(true) { FINAL_TIMEOUT } else { Duration::ZERO });
    call.run();
    call.send(GraphicsCall { submission, ..call.record(handle) });
    if call.result as u32 != 0 && handle != current_handle() {
        let known = lock(&CONTEXTS).get(&handle).cloned();
        set_current(known.or_else(|| (handle != 0).then(|| add_context(call, handle))));
    }
}

/// Sets up a context that the call has made current for the first time.
fn add_context(call: &Call, handle: usize) -> Arc<Context> {
    let [lookup, current] = match call.function.name.to_bytes().starts_with(b"egl") {
        true => [c"eglGetProcAddress", c"eglGetCurrentContext"],
        false => [c"glXGetProcAddressARB", c"glXGetCurrentContext"],
    }
    .map(|name| libraries::symbol_beside(call.function.real, name));
    let mut timer = None;
    if crate::settings().opengl.is_some_and(|opengl| opengl.times_work) {
        // SAFETY: this is the type of both lookups, and the context is current.
        let functions = lookup.and_then(|lookup| unsafe { TimerFunctions::load(transmute::<usize, Lookup>(lookup)) });
        timer = functions.map(|functions| ContextTimer::new(handle, functions));
        if timer.is_none() {
            events::report_once!("the work of an OpenGL context has no GPU time, as the context has no timer queries");
        }
        // SAFETY: this library is never unloaded. Handlers run in reverse order, so ours runs before the driver's.
        unsafe { libc::atexit(collect_at_exit) };
    }
    let context = Arc::new(Context {
        handle,
        display: call.words[0],
        pid: std::process::id(),
        // SAFETY: this is the type of both functions.
        current: current.map(|current| unsafe { transmute::<usize, extern "C" fn() -> usize>(current) }),
        state: Mutex::new(ContextState { timer, last_release: None }),
    });
    lock(&CONTEXTS).insert(handle, context.clone());
    context
}

/// Sends the last times if the program exits with a context current. Closing its display may have ended that unseen.
extern "C" fn collect_at_exit() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        with_context(|context| {
            (context.pid == std::process::id() && context.current?() == context.handle).then_some(())?;
            context.state.try_lock().ok()?.timer.as_mut().map(|timer| timer.collect(FINAL_TIMEOUT))
        });
    });
}
