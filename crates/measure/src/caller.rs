//! Makes one call of a function at a time, from an idle GPU to an idle GPU.
//!
//! The setup, the flush and the function each run alone, and the records are drained in between. So a record belongs
//! to the function because of when it was made, whatever its kernel is named and whichever thread launched it.

use gpuscope_cuda::{Context, Driver};
use gpuscope_hardware::memory::CacheFlusher;
use gpuscope_hardware::memory::helper_kernels::HelperCache;
use gpuscope_hardware::target::LaunchTarget;

use crate::contexts::Contexts;
use crate::error::{MeasureError, Result};
use crate::options::Cache;
use crate::tracer::{TracedWork, Tracer};

/// The error of a function that is measured. It is passed on as [`MeasureError::Call`].
pub type CallError = Box<dyn std::error::Error + Send + Sync>;

/// A function that launches GPU work, and can be called many times.
pub trait Callable {
    /// Launches the work that is measured. It need not wait for it.
    fn call(&self) -> std::result::Result<(), CallError>;

    /// Prepares the next call. Returns whether there was anything to do, whose GPU work is then left out.
    fn set_up(&self) -> std::result::Result<bool, CallError>;
}

/// Calls functions with the caches in a known state.
pub struct Caller {
    pub driver: &'static Driver,
    pub contexts: Contexts,
    pub cache: Cache,
    flushers: Vec<(Context, CacheFlusher)>,
}

impl Caller {
    pub fn new(driver: &'static Driver, contexts: Contexts, cache: Cache) -> Self {
        Self { driver, contexts, cache, flushers: Vec::new() }
    }

    /// Has the caches of this GPU flushed before each later call, if they are to be cold.
    pub fn control_caches_of(&mut self, target: LaunchTarget, helpers: &mut HelperCache) -> Result<()> {
        if self.cache == Cache::Cold && self.flusher_of(target.context).is_none() {
            let flusher =
                self.driver.in_context(target.context, || CacheFlusher::new(self.driver, helpers, target))??;
            self.flushers.push((target.context, flusher));
        }
        Ok(())
    }

    fn flusher_of(&self, context: Context) -> Option<&CacheFlusher> {
        self.flushers.iter().find(|(own, _)| *own == context).map(|(_, flusher)| flusher)
    }

    /// Runs the function's setup, and waits for its work. Returns whether it has one.
    pub fn set_up(&self, function: &dyn Callable) -> Result<bool> {
        let has_setup = function.set_up().map_err(MeasureError::Call)?;
        has_setup.then(|| self.contexts.synchronize()).transpose()?;
        Ok(has_setup)
    }

    /// Flushes all caches of one GPU, as `gpuscope kernels` does before a pass.
    pub fn flush_for_pass(&self, context: Context) -> Result<()> {
        self.flusher_of(context).map_or(Ok(()), |flusher| Ok(self.driver.in_context(context, || flusher.flush())??))
    }

    /// The number of kernels that [`flush_for_pass`](Self::flush_for_pass) launches.
    pub fn flush_kernels(&self, context: Context) -> usize {
        self.flusher_of(context).map_or(0, |flusher| flusher.kernels() as usize)
    }

    /// Calls the function, and waits for its work.
    pub fn call(&self, function: &dyn Callable) -> Result<()> {
        function.call().map_err(MeasureError::Call)?;
        Ok(self.contexts.synchronize()?)
    }

    /// Sets a call up, flushes L2 if it is to be cold, and returns the work of the call alone.
    pub fn trace(&self, function: &dyn Callable, tracer: &mut Tracer) -> Result<TracedWork> {
        let mut has_other_work = self.set_up(function)?;
        for (context, flusher) in &self.flushers {
            self.driver.in_context(*context, || flusher.flush_l2())??;
            has_other_work |= flusher.kernels() > 0;
        }
        has_other_work.then(|| tracer.drain()).transpose()?;
        self.call(function)?;
        Ok(tracer.drain()?)
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        for (context, flusher) in self.flushers.drain(..) {
            let _ = self.driver.in_context(context, || drop(flusher));
        }
    }
}
