//! The Vulkan layer: it records calls and debug labels, and times submissions and labels on the GPU.

mod buffer_table;
mod commands;
mod device;
mod functions;
mod instance;
mod labels;
mod layer;
mod queries;
mod queue;
mod recording;
mod results;
mod stamps;
mod submit;
mod timed_device;
mod timer;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, PoisonError, RwLock};

use ash::vk;

use crate::call::{Call, array};

/// Our state for each instance or each device.
struct Registry<T>(RwLock<BTreeMap<usize, Arc<T>>>);

impl<T> Registry<T> {
    const fn new() -> Self {
        Self(RwLock::new(BTreeMap::new()))
    }

    /// The loader stores the address of a table at the start of each dispatchable object. An instance shares it with
    /// its physical devices, and a device with its queues and command buffers.
    fn key(handle: usize) -> usize {
        // SAFETY: the loader has read the same word on its way to us.
        unsafe { (handle as *const usize).as_ref() }.copied().unwrap_or(0)
    }

    fn insert(&self, handle: usize, state: T) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(Self::key(handle), Arc::new(state));
    }

    fn remove(&self, handle: usize) -> Option<Arc<T>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner).remove(&Self::key(handle))
    }

    fn get(&self, handle: usize) -> Option<Arc<T>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&Self::key(handle)).cloned()
    }

    /// In a forked child, the lock may be held by a thread that does not exist.
    fn all_unless_locked(&self) -> Vec<Arc<T>> {
        self.0.try_read().map(|all| all.values().cloned().collect()).unwrap_or_default()
    }
}

/// The structs of a `pNext` chain that have this type.
///
/// # Safety
/// `first` must be null or the start of a chain.
unsafe fn chained<T>(first: *const c_void, wanted: vk::StructureType) -> impl Iterator<Item = *mut T> {
    // SAFETY: the caller vouches for the chain, each of whose structs starts like this one.
    let link = |next: *const vk::BaseInStructure<'static>| unsafe { next.as_ref() };
    let all = std::iter::successors(link(first.cast()), move |found| link(found.p_next));
    all.filter(move |found| found.s_type == wanted).map(|found| std::ptr::from_ref(found).cast_mut().cast())
}

/// # Safety
/// The arguments must describe an array of C strings.
unsafe fn names_contain(names: *const *const c_char, count: u32, wanted: &CStr) -> bool {
    // SAFETY: the caller vouches for it.
    unsafe { array(names, count).iter().any(|name| CStr::from_ptr(*name) == wanted) }
}

fn has_succeeded(call: &Call) -> bool {
    call.result as i32 == vk::Result::SUCCESS.as_raw()
}
