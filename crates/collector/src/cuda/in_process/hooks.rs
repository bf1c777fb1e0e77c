//! The functions that an in-process profiler calls in place of CUPTI's. Its calls that cannot affect the collector are
//! not redirected.

use std::ffi::CStr;
use std::sync::Once;

use gpuscope_cuda::{
    ApiDomain, BufferComplete, BufferRequest, CALLBACK_DOMAINS, Callback, CuptiClient, CuptiSwitch, Error, RawRecord,
    sys,
};
use gpuscope_wire::records::problem;

use super::InProcessProfiler;
use super::clock::{ProfilerClock, ReadClock};
use super::output_buffers::BufferCallbacks;
use crate::cuda::flush::flush_all_so_far;
use crate::cuda::{TraceSession, Tracer};
use crate::got_patching;
use crate::guard::guarded;
use crate::locking::lock;

/// Patches the imports of the functions that all releases of CUPTI may have.
pub fn install() {
    // The newer `cuptiSubscribe_v2` only adds a last argument, with a name for the tool.
    let hooks: [(&CStr, *const ()); 18] = [
        (c"cuptiSubscribe", subscribe as _),
        (c"cuptiSubscribe_v2", subscribe as _),
        (c"cuptiUnsubscribe", unsubscribe as _),
        (c"cuptiEnableCallback", enable_callback as _),
        (c"cuptiEnableDomain", enable_domain as _),
        (c"cuptiEnableAllDomains", enable_all_domains as _),
        (c"cuptiFinalize", finalize as _),
        (c"cuptiActivityRegisterCallbacks", register_buffers as _),
        (c"cuptiActivityRegisterTimestampCallback", register_clock as _),
        (c"cuptiGetTimestamp", read_clock as _),
        (c"cuptiActivityEnable", set_kind::<true> as _),
        (c"cuptiActivityDisable", set_kind::<false> as _),
        (c"cuptiActivityEnableRuntimeApi", set_runtime_function as _),
        (c"cuptiActivityEnableDriverApi", set_driver_function as _),
        (c"cuptiActivityFlushAll", flush as _),
        (c"cuptiActivityGetNumDroppedRecords", take_dropped_count as _),
        (c"cuptiActivitySetAttribute", keep_our_setting as _),
        (c"cuptiSetThreadIdType", keep_our_setting as _),
    ];
    // SAFETY: each takes the first arguments of the function of that name, and this library is never unloaded.
    unsafe { got_patching::patch_imports(&hooks) };
}

/// The error code that a hook returns to its caller.
pub(super) struct CuptiStatus(pub u32);

impl From<Error> for CuptiStatus {
    fn from(error: Error) -> Self {
        Self(if let Error::Cupti { code, .. } = error { code } else { sys::CUPTI_ERROR_UNKNOWN })
    }
}

pub(super) fn required<T>(argument: Option<T>) -> Result<T, CuptiStatus> {
    argument.ok_or(CuptiStatus(sys::CUPTI_ERROR_INVALID_PARAMETER))
}

/// Runs a hook, and returns its status code. A forked child has no tracer, and cannot use CUDA either.
pub(super) fn run_hook(call: impl FnOnce(&Tracer, &InProcessProfiler) -> Result<(), CuptiStatus>) -> u32 {
    match guarded(|| TraceSession::current().map(|session| call(session.tracer, &session.in_process))) {
        Some(Ok(())) => sys::CUPTI_SUCCESS,
        Some(Err(CuptiStatus(code))) => code,
        None => sys::CUPTI_ERROR_NOT_INITIALIZED,
    }
}

extern "C" fn subscribe(handle: Option<&mut usize>, callback: Option<Callback>, data: usize) -> u32 {
    run_hook(|tracer, in_process| {
        let handle = required(handle)?;
        // A profiler that wants only records may give no callback.
        callback.into_iter().for_each(|callback| in_process.attach(tracer, callback as usize));
        let mut subscriber = lock(&in_process.subscriber);
        if subscriber.is_some() {
            return Err(CuptiStatus(sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED));
        }
        // The handle is the real one, in case it is passed to a function that is not redirected.
        (*subscriber, *handle) = (Some((callback, data)), tracer.subscription.handle());
        Ok(())
    })
}

extern "C" fn unsubscribe() -> u32 {
    run_hook(|tracer, in_process| {
        in_process.unsubscribe(tracer);
        Ok(())
    })
}

extern "C" fn enable_callback(on: u32, _handle: usize, domain: u32, id: u32) -> u32 {
    run_hook(|tracer, _| {
        Ok(tracer.subscription.switch(CuptiClient::InProcess, CuptiSwitch::Callback { domain, id }, on != 0)?)
    })
}

extern "C" fn enable_domain(on: u32, _handle: usize, domain: u32) -> u32 {
    run_hook(|tracer, _| {
        required(
            CALLBACK_DOMAINS
                .contains(&domain)
                .then(|| tracer.subscription.switch_domain(CuptiClient::InProcess, domain, on != 0)),
        )
    })
}

extern "C" fn enable_all_domains(on: u32, handle: usize) -> u32 {
    CALLBACK_DOMAINS.map(|domain| enable_domain(on, handle, domain)).max().unwrap_or_default()
}

extern "C" fn finalize() -> u32 {
    run_hook(|tracer, in_process| Ok(in_process.finalize(tracer)?))
}

unsafe extern "C" fn register_buffers(request: Option<BufferRequest>, complete: Option<BufferComplete>) -> u32 {
    // SAFETY: the profiler meant these functions for CUPTI.
    unsafe { use_buffers(request.zip(complete).map(|(request, complete)| BufferCallbacks::V1(request, complete))) }
}

/// # Safety
/// The functions must be as CUPTI wants them.
pub(super) unsafe fn use_buffers(callbacks: Option<BufferCallbacks>) -> u32 {
    run_hook(|tracer, in_process| {
        let callbacks = required(callbacks)?;
        in_process.attach(tracer, callbacks.address());
        // SAFETY: the caller vouches for the functions.
        unsafe { in_process.output_buffers.register(callbacks) };
        // Exit handlers run in reverse, so this one runs before the destructors of all that the profiler has created so
        // far.
        static REGISTERED: Once = Once::new();
        // SAFETY: this library is never unloaded.
        REGISTERED.call_once(|| _ = unsafe { libc::atexit(note_exit) });
        Ok(())
    })
}

extern "C" fn note_exit() {
    guarded(|| TraceSession::current().map(|session| session.in_process.output_buffers.defer_deliveries()));
}

unsafe extern "C" fn register_clock(read: Option<ReadClock>) -> u32 {
    run_hook(|_, in_process| {
        // SAFETY: the profiler meant this function for CUPTI, which calls it on any thread.
        *lock(&in_process.clock) = unsafe { ProfilerClock::new(required(read)?) };
        Ok(())
    })
}

pub(super) extern "C" fn read_clock(time: Option<&mut u64>) -> u32 {
    run_hook(|_, in_process| {
        let clock = *lock(&in_process.clock);
        required(time).map(|time| *time = clock.now())
    })
}

pub(super) extern "C" fn set_kind<const ON: bool>(kind: u32) -> u32 {
    run_hook(|tracer, in_process| {
        if ON && !RawRecord::knows(kind) {
            tracer.connection.report(problem::NOT_SHARED, &format!("records of kind {kind}"));
            return Err(CuptiStatus(sys::CUPTI_ERROR_NOT_SUPPORTED));
        }
        in_process.set_kind(tracer, kind, ON)?;
        ON.then(|| in_process.output_buffers.keep_one_open());
        Ok(())
    })
}

pub(super) extern "C" fn set_runtime_function(id: u32, on: u8) -> u32 {
    set_function(CuptiSwitch::Function(ApiDomain::Runtime, id), on != 0)
}

pub(super) extern "C" fn set_driver_function(id: u32, on: u8) -> u32 {
    set_function(CuptiSwitch::Function(ApiDomain::Driver, id), on != 0)
}

fn set_function(function: CuptiSwitch, on: bool) -> u32 {
    run_hook(|tracer, in_process| Ok(in_process.set_records(tracer, function, on)?))
}

extern "C" fn flush(flags: u32) -> u32 {
    run_hook(|tracer, in_process| {
        let is_forced = flags & sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED != 0;
        let flushed = if is_forced { flush_all_so_far(tracer) } else { tracer.cupti.flush() };
        in_process.output_buffers.deliver();
        in_process.is_recording().then(|| in_process.output_buffers.keep_one_open());
        Ok(flushed?)
    })
}

pub(super) extern "C" fn take_dropped_count(_context: usize, _stream: u32, count: Option<&mut usize>) -> u32 {
    run_hook(|_, in_process| required(count).map(|count| *count = in_process.output_buffers.take_dropped_count()))
}

/// Ignores a change to how CUPTI fills its buffers or numbers threads, as the collector's records rely on both.
extern "C" fn keep_our_setting() -> u32 {
    sys::CUPTI_SUCCESS
}
