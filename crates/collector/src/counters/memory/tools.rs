//! Our own kernels. The driver compiles them for the GPU at hand.

use std::ffi::CString;
use std::sync::Arc;

use gpuscope_cuda::{Context, Driver, Function, L2Cache};
use rustc_hash::FxHashMap;

use crate::counters::Result;

/// The kernels, in one context.
#[derive(Clone, Copy)]
pub struct Tools {
    pub(super) driver: &'static Driver,
    pub(super) sums: Function,
    pub(super) scan: Function,
    /// GPUs before Ampere have no such instruction.
    pub(super) discard: Option<Function>,
}

pub struct Toolbox {
    driver: &'static Driver,
    loaded: FxHashMap<Context, std::result::Result<Tools, String>>,
    caches: FxHashMap<u32, Option<Arc<L2Cache>>>,
}

impl Toolbox {
    pub fn new(driver: &'static Driver) -> Self {
        Self { driver, loaded: FxHashMap::default(), caches: FxHashMap::default() }
    }

    /// The context must be current.
    pub fn of(&mut self, context: Context) -> Result<Tools> {
        let driver = self.driver;
        let compile = |ptx: &str, name| driver.compile(&CString::new(ptx).unwrap_or_default(), name);
        let load = || {
            let sums = compile(include_str!("sums.ptx"), c"gpuscope_sums").map_err(|cause| cause.to_string())?;
            let scan = compile(include_str!("scan.ptx"), c"gpuscope_scan").map_err(|cause| cause.to_string())?;
            Ok(Tools { driver, sums, scan, discard: compile(include_str!("discard.ptx"), c"gpuscope_discard").ok() })
        };
        Ok(self.loaded.entry(context).or_insert_with(load).clone()?)
    }

    /// `None` where the kernel module does not flush it for us.
    pub(super) fn cache_of(&mut self, device: u32) -> Option<Arc<L2Cache>> {
        let open = || L2Cache::of(self.driver.device_uuid(device).ok()?).ok().map(Arc::new);
        self.caches.entry(device).or_insert_with(open).clone()
    }

    pub fn forget(&mut self, context: Context) {
        self.loaded.remove(&context);
    }
}
