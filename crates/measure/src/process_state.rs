//! The libraries and the state that a process keeps from one measurement to the next.

use std::sync::{Mutex, MutexGuard, TryLockError};

use gpuscope_cuda::{Context, Cupti, CuptiSearch, Driver};
use gpuscope_hardware::counters::CounterHardware;
use gpuscope_hardware::memory::helper_kernels::HelperCache;
use rustc_hash::FxHashMap;

use crate::contexts::Contexts;
use crate::error::{MeasureError, Result};
use crate::selection::Selections;
use crate::tracer::is_other_tool_tracing;

/// The variable through which a profiler has the driver load its library.
const INJECTION_VARIABLE: &str = "CUDA_INJECTION64_PATH";

static CURRENT: Mutex<Option<ProcessState>> = Mutex::new(None);

/// The driver and CUPTI of this process. Between two measurements it traces nothing and holds no counters.
pub struct ProcessState {
    pub driver: &'static Driver,
    pub cupti: &'static Cupti,
    pub hardware: CounterHardware,
    pub helpers: HelperCache,
    pub selections: Selections,
    /// CUPTI's id of each known context. A new context can have the handle of one that has ended, but not its id.
    context_ids: FxHashMap<Context, u32>,
    pid: u32,
}

fn try_lock() -> Result<MutexGuard<'static, Option<ProcessState>>> {
    match CURRENT.try_lock() {
        Ok(guard) => Ok(guard),
        Err(TryLockError::Poisoned(poisoned)) => Ok(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(MeasureError::Busy),
    }
}

impl ProcessState {
    /// Runs `work` with the process state and the contexts, once the GPU is idle. Fails if another tool has CUPTI.
    pub fn with<T>(work: impl FnOnce(&mut Self, Contexts) -> Result<T>) -> Result<T> {
        Self::keeping_counters(|state, contexts| {
            let result = work(state, contexts);
            state.hardware.release();
            result
        })
    }

    /// Like [`with`](Self::with), but the counters that `work` holds stay held until the next use of the process state.
    pub fn keeping_counters<T>(work: impl FnOnce(&mut Self, Contexts) -> Result<T>) -> Result<T> {
        if std::env::var_os(INJECTION_VARIABLE).is_some_and(|library| !library.is_empty()) {
            return Err(MeasureError::Launched);
        }
        let mut guard = try_lock()?;
        let state = match &mut *guard {
            Some(state) => state,
            none => none.insert(Self::new()?),
        };
        state.hardware.release();
        if is_other_tool_tracing(state.cupti) {
            return Err(MeasureError::OtherProfiler);
        }
        let contexts = Contexts::find(state.driver, state.cupti)?;
        contexts.synchronize()?;
        state.forget_ended(&contexts);
        work(state, contexts)
    }

    fn new() -> Result<Self> {
        let driver = Driver::load().map_err(MeasureError::NoDriver)?;
        // The function has run once, so it would have started CUDA.
        driver.current_context().map_err(|_| MeasureError::NoGpuWork)?;
        let version = driver.version()?;
        let candidates = CuptiSearch::for_this_process().candidates(version);
        let load = |path: &std::path::PathBuf| Cupti::load(path).inspect_err(|cause| log::debug!("{cause}")).ok();
        let cupti = candidates.iter().find_map(load).ok_or(MeasureError::NoCupti { major: version.major })?;
        log::debug!("measuring with {}, and a driver for CUDA {version}", cupti.path().display());
        let (driver, cupti): (&Driver, &Cupti) = (Box::leak(Box::new(driver)), Box::leak(Box::new(cupti)));
        Ok(Self {
            driver,
            cupti,
            hardware: CounterHardware::new(driver, cupti),
            helpers: HelperCache::new(driver),
            selections: Selections::new(cupti),
            context_ids: FxHashMap::default(),
            pid: std::process::id(),
        })
    }

    fn forget_ended(&mut self, contexts: &Contexts) {
        for (id, target) in &contexts.list {
            if self.context_ids.insert(target.context, *id).is_some_and(|earlier| earlier != *id) {
                self.helpers.forget(target.context);
                self.hardware.forget(target.context);
            }
        }
    }
}

/// Ends the counting of instructions, which CUPTI cannot start a second time. Call this before the process exits, as
/// CUPTI may crash otherwise.
pub fn end_measuring() {
    if let Ok(mut guard) = try_lock()
        && let Some(state) = guard.as_mut().filter(|state| state.pid == std::process::id())
    {
        state.hardware.end_sass_counters(|_| true);
    }
}
