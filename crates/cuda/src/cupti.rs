//! The CUPTI library and its activity API.

use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::library::{Library, c_text, call, functions};
use crate::switches::ID_LIMIT;
use crate::{Context, CudaVersion, Error, Result, Stream, sys};

/// CUPTI's callback that asks for an empty activity buffer.
pub type BufferRequest = unsafe extern "C" fn(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize);
/// CUPTI's callback that delivers a filled activity buffer.
pub type BufferComplete = unsafe extern "C" fn(context: usize, stream: u32, buffer: *mut u8, size: usize, used: usize);
/// The form of [`BufferRequest`] for `cuptiActivityRegisterCallbacks_v2`.
pub type BufferRequestV2 = unsafe extern "C" fn(
    buffer: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
    info: &mut sys::BufferRequestInfo,
);
/// The form of [`BufferComplete`] for `cuptiActivityRegisterCallbacks_v2`.
pub type BufferCompleteV2 =
    unsafe extern "C" fn(buffer: *mut u8, size: usize, used: usize, info: &mut sys::BufferCompleteInfo);
/// The function that a subscriber gives to `cuptiSubscribe`.
pub type Callback = unsafe extern "C" fn(user: *mut c_void, domain: u32, id: u32, data: *const c_void);

functions! {
    Functions {
        cuptiGetVersion(*mut u32);
        cuptiGetResultString(u32, *mut *const c_char);
        cuptiGetCallbackName(u32, u32, *mut *const c_char);
        cuptiGetGraphNodeId(usize, *mut u64);
        cuptiGetContextId(usize, *mut u32);
        cuptiGetStreamIdEx(usize, usize, u8, *mut u32);
        cuptiSetThreadIdType(u32);
        cuptiSubscribe(*mut usize, Callback, *mut c_void);
        cuptiSubscribe_v2(*mut usize, Callback, *mut c_void, *mut sys::SubscriberParams);
        cuptiUnsubscribe(usize);
        cuptiGetTimestamp(*mut u64);
        cuptiEnableCallback(u32, usize, u32, u32);
        cuptiActivityRegisterCallbacks(BufferRequest, BufferComplete);
        cuptiActivityRegisterTimestampCallback(extern "C" fn() -> u64);
        cuptiActivitySetAttribute(u32, *mut usize, *mut c_void);
        cuptiActivityConfigureUnifiedMemoryCounter(*mut sys::UnifiedMemoryConfig, u32);
        cuptiActivityEnable(u32);
        cuptiActivityDisable(u32);
        cuptiActivityEnableDriverApi(u32, u8);
        cuptiActivityEnableRuntimeApi(u32, u8);
        cuptiActivityEnableHWTrace(u8);
        cuptiActivityFlushAll(u32);
        cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8);
        cuptiActivityEnable_v2(usize, u32, usize);
        cuptiActivityPushExternalCorrelationId(u32, u64);
        cuptiActivityPopExternalCorrelationId(u32, *mut u64);
        cuptiActivityGetNumDroppedRecords(usize, u32, *mut usize);
    }
}

/// One of CUDA's two APIs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ApiDomain {
    Runtime,
    Driver,
}

impl ApiDomain {
    pub const ALL: [Self; 2] = [Self::Runtime, Self::Driver];

    pub fn of_kind(kind: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|domain| domain.activity_kind() == kind)
    }

    pub(crate) fn callback_domain(self) -> u32 {
        match self {
            Self::Runtime => sys::CUPTI_CB_DOMAIN_RUNTIME_API,
            Self::Driver => sys::CUPTI_CB_DOMAIN_DRIVER_API,
        }
    }

    pub fn activity_kind(self) -> u32 {
        match self {
            Self::Runtime => sys::CUPTI_ACTIVITY_KIND_RUNTIME,
            Self::Driver => sys::CUPTI_ACTIVITY_KIND_DRIVER,
        }
    }
}

/// A loaded CUPTI. It is never unloaded or finalized: both crash programs that still use CUDA.
#[derive(Debug)]
pub struct Cupti {
    pub(crate) functions: Functions,
    path: PathBuf,
    is_shut_down: AtomicBool,
}

impl Cupti {
    pub fn load(path: &Path) -> Result<Self> {
        let functions = Functions::find(&Library::open(path)?);
        let cupti = Self { functions, path: path.to_owned(), is_shut_down: AtomicBool::new(false) };
        cupti.version().map_err(|cause| Error::Load { library: path.to_owned(), cause: cause.to_string() })?;
        Ok(cupti)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The CUDA release that this CUPTI came with.
    pub fn version(&self) -> Result<CudaVersion> {
        self.api_version().map(release_of)
    }

    /// CUPTI's own number. From CUDA 13 on, each update of a release has another.
    pub(crate) fn api_version(&self) -> Result<u32> {
        let mut api = 0;
        // SAFETY: the argument points to a live integer.
        unsafe { call!(self, cuptiGetVersion(&mut api)) }.map(|()| api)
    }

    /// Whether CUPTI has shut itself down, after which some of its functions crash.
    pub fn is_shut_down(&self) -> bool {
        self.is_shut_down.load(Ordering::Acquire)
    }

    pub(crate) fn note_shutdown(&self) -> Error {
        self.is_shut_down.store(true, Ordering::Release);
        Error::ShutDown
    }

    pub(crate) fn check(&self, call: &'static str, code: u32) -> Result<()> {
        if code == sys::CUPTI_SUCCESS {
            return Ok(());
        }
        let mut name = std::ptr::null();
        // SAFETY: CUPTI leaves `name` null or points it to a static string.
        let name = unsafe { self.functions.cuptiGetResultString.map(|get| get(code, &mut name)).and(c_text(name)) };
        Err(Error::Cupti { call, code, name: name.unwrap_or_else(|| format!("error {code}")) })
    }

    /// The id and name of every function of an API that this CUPTI knows.
    pub fn api_functions(&self, domain: ApiDomain) -> Vec<(u32, &'static str)> {
        (1..ID_LIMIT).filter_map(|id| Some((id, self.function_name(domain, id)?))).collect()
    }

    fn function_name(&self, domain: ApiDomain, id: u32) -> Option<&'static str> {
        let mut name = std::ptr::null();
        // SAFETY: on success `name` is null or a static string of a library that stays loaded.
        let name = unsafe {
            call!(self, cuptiGetCallbackName(domain.callback_domain(), id, &mut name)).ok()?;
            (!name.is_null()).then(|| CStr::from_ptr(name))?
        };
        name.to_str().ok().filter(|name| name.contains("cu"))
    }

    /// The id that activity records use for a context.
    pub fn context_id(&self, context: Context) -> Result<u32> {
        let mut id = 0;
        // SAFETY: CUPTI checks the handle, and the last argument points to a live integer.
        unsafe { call!(self, cuptiGetContextId(context.0, &mut id)) }.map(|()| id)
    }

    /// The id that activity records use for a stream. Fails for a stream of another context.
    pub fn stream_id(&self, context: Context, stream: Stream) -> Result<u32> {
        let mut id = 0;
        // SAFETY: as above.
        unsafe { call!(self, cuptiGetStreamIdEx(context.0, stream.0, 0, &mut id)) }.map(|()| id)
    }

    /// Makes records carry Linux thread ids, and times from `clock`. Call this before enabling anything.
    pub fn use_system_threads_and(&self, clock: extern "C" fn() -> u64) -> Result<()> {
        // SAFETY: the arguments are a plain value and a function that lives for ever.
        unsafe {
            call!(self, cuptiSetThreadIdType(sys::CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM))?;
            call!(self, cuptiActivityRegisterTimestampCallback(clock))
        }
    }

    /// Gives each thread a buffer of its own. Fails on releases that cannot.
    pub fn use_per_thread_buffers(&self) -> Result<()> {
        self.set_flag(sys::CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER)
    }

    /// # Safety
    /// `request` must hand out zeroed, 8-byte aligned memory that stays valid until `complete` gets it back.
    pub unsafe fn register_zeroed_buffers(&self, request: BufferRequest, complete: BufferComplete) -> Result<()> {
        self.set_flag(sys::CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER)?;
        // SAFETY: the caller vouches for the callbacks.
        unsafe { self.register_buffers(request, complete) }
    }

    /// Registers the callbacks and changes no setting, which would outlast them and apply to a later tool's buffers.
    ///
    /// # Safety
    /// As for [`register_zeroed_buffers`](Self::register_zeroed_buffers).
    pub unsafe fn register_buffers(&self, request: BufferRequest, complete: BufferComplete) -> Result<()> {
        // SAFETY: the caller vouches for the callbacks.
        unsafe { call!(self, cuptiActivityRegisterCallbacks(request, complete)) }
    }

    /// The current time on the clock of the records. Another tool may have set one that does not count nanoseconds.
    pub fn timestamp(&self) -> Result<u64> {
        let mut time = 0;
        // SAFETY: the argument points to a live integer.
        unsafe { call!(self, cuptiGetTimestamp(&mut time)) }.map(|()| time)
    }

    fn set_flag(&self, attribute: u32) -> Result<()> {
        let mut size = 1;
        let mut value = 1_u8;
        // SAFETY: `value` is as large as `size` says.
        unsafe { call!(self, cuptiActivitySetAttribute(attribute, &mut size, (&raw mut value).cast())) }
    }

    pub fn set_kind(&self, kind: u32, enabled: bool) -> Result<()> {
        if self.is_shut_down() {
            return Err(Error::ShutDown);
        }
        // SAFETY: the arguments are plain values.
        unsafe {
            if enabled { call!(self, cuptiActivityEnable(kind)) } else { call!(self, cuptiActivityDisable(kind)) }
        }
    }

    /// Whether a [`CuptiSwitch::Function`](crate::CuptiSwitch::Function) works. Older releases trace a whole API or
    /// none of it.
    pub fn selects_api_functions(&self) -> bool {
        self.functions.cuptiActivityEnableDriverApi.is_some() && self.functions.cuptiActivityEnableRuntimeApi.is_some()
    }

    /// Whether this release has the `_v2` activity functions, which take a subscriber.
    pub fn has_v2_activity_functions(&self) -> bool {
        self.functions.cuptiActivityEnable_v2.is_some()
    }

    pub fn push_external_correlation(&self, kind: u32, id: u64) -> Result<()> {
        // SAFETY: the arguments are plain values.
        unsafe { call!(self, cuptiActivityPushExternalCorrelationId(kind, id)) }
    }

    pub fn pop_external_correlation(&self, kind: u32) -> Result<u64> {
        let mut id = 0;
        // SAFETY: the last argument points to a live integer.
        unsafe { call!(self, cuptiActivityPopExternalCorrelationId(kind, &mut id)) }.map(|()| id)
    }

    /// Moves `record` to the next one of a buffer, for another tool.
    ///
    /// # Safety
    /// The arguments must be as `cuptiActivityGetNextRecord` wants them.
    pub unsafe fn next_record(&self, buffer: *mut u8, used: usize, record: *mut *mut u8) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { call!(self, cuptiActivityGetNextRecord(buffer, used, record)) }
    }

    pub(crate) fn set_api_function(&self, domain: ApiDomain, id: u32, enabled: bool) -> Result<()> {
        // SAFETY: the arguments are plain values.
        unsafe {
            match domain {
                ApiDomain::Runtime => call!(self, cuptiActivityEnableRuntimeApi(id, enabled.into())),
                ApiDomain::Driver => call!(self, cuptiActivityEnableDriverApi(id, enabled.into())),
            }
        }
    }

    /// Chooses the unified-memory counters. Works only after `cuInit` and before the first context.
    pub fn configure_unified_memory(&self, counters: &[u32]) -> Result<()> {
        let scope = sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
        let config = |kind: &u32| sys::UnifiedMemoryConfig { scope, kind: *kind, deviceId: 0, enable: 1 };
        let mut configs: Vec<_> = counters.iter().map(config).collect();
        // SAFETY: the pointer and the count describe `configs`.
        unsafe { call!(self, cuptiActivityConfigureUnifiedMemoryCounter(configs.as_mut_ptr(), configs.len() as u32)) }
    }

    /// Has the GPU's hardware event system time the kernels, which GPUs have from Blackwell on. Works only after `cuInit`
    /// and before the first context, and cannot be undone.
    pub fn enable_hardware_trace(&self) -> Result<()> {
        // SAFETY: the argument is a plain value.
        unsafe { call!(self, cuptiActivityEnableHWTrace(1)) }
    }

    /// Delivers every buffer whose records are all finished.
    pub fn flush(&self) -> Result<()> {
        // SAFETY: the argument is a plain value.
        unsafe { call!(self, cuptiActivityFlushAll(0)) }
    }

    /// Delivers every buffer. Work that is still on the GPU loses its times for good.
    pub fn flush_forced(&self) -> Result<()> {
        // SAFETY: the argument is a plain value.
        unsafe { call!(self, cuptiActivityFlushAll(sys::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)) }
    }

    /// The records that CUPTI dropped since the last call.
    pub fn take_dropped_count(&self) -> Result<usize> {
        let mut dropped = 0;
        // SAFETY: a null context means all of them, and the last argument points to a live integer.
        unsafe { call!(self, cuptiActivityGetNumDroppedRecords(0, 0, &mut dropped)) }?;
        Ok(dropped)
    }
}

/// Before CUDA 13 the API's version was a counter.
fn release_of(api_version: u32) -> CudaVersion {
    let (major, minor) = match api_version {
        ..=17 => (11, 0),
        18 | 19 => (12, 0),
        20..=26 => (12, api_version - 18),
        27..100_000 => (12, 9),
        _ => (api_version / 10_000, api_version / 100 % 100),
    };
    CudaVersion { major, minor }
}
