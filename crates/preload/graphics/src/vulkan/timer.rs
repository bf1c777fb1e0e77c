//! The timing of one device: its queues, its command buffers, and the moments at which results are read.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use ash::vk::{self, Handle};
use gpuscope_wire::host::GraphicsDevice;

use super::buffer_table::BufferTable;
use super::device::DEVICES;
use super::queue::QueueTimer;
use super::recording::{Recorded, Recording};
use super::timed_device::TimedDevice;
use crate::call::{Call, timed};
use crate::{events, lock};

/// How long a process that exits waits for the work in each queue.
const EXIT_TIMEOUT: Duration = Duration::from_millis(500);

/// The state of a device whose work is timed.
pub struct DeviceTimer {
    pub device: TimedDevice,
    /// A forked child must leave the device alone.
    pid: u32,
    buffers: RwLock<BufferTable>,
    queues: Mutex<Vec<(usize, Arc<Mutex<QueueTimer>>)>>,
    max_views: AtomicU32,
}

/// The timer of the device that the call's first argument is or belongs to.
pub fn timer_of(call: &Call) -> Option<Arc<DeviceTimer>> {
    DEVICES.get(call.words[0])?.timer.clone()
}

impl DeviceTimer {
    pub fn new(device: TimedDevice) -> Self {
        let name = device.gpu.properties.device_name_as_c_str().map_or(&[][..], CStr::to_bytes);
        events::send(&GraphicsDevice { uuid: device.gpu.uuid }, name);
        let pid = std::process::id();
        Self { device, pid, buffers: RwLock::default(), queues: Mutex::default(), max_views: AtomicU32::new(1) }
    }

    pub fn buffers(&self) -> RwLockReadGuard<'_, BufferTable> {
        self.buffers.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn buffers_mut(&self) -> RwLockWriteGuard<'_, BufferTable> {
        self.buffers.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the views of a render pass, as a timestamp in it takes a query for each.
    pub fn note_views(&self, view_mask: u32) {
        self.max_views.fetch_max(view_mask.count_ones(), Ordering::Relaxed);
    }

    pub fn with_recording(&self, handle: usize, work: impl FnOnce(&mut Recording)) {
        let Some(buffer) = self.buffers().get(handle) else { return };
        work(&mut Recording {
            state: &mut lock(&buffer.state),
            commands: vk::CommandBuffer::from_raw(handle as u64),
            device: &self.device,
            max_views: self.max_views.load(Ordering::Relaxed),
        });
    }

    pub fn recorded(&self, handle: usize) -> Recorded {
        self.buffers().get(handle).map(|buffer| lock(&buffer.state).recorded.clone()).unwrap_or_default()
    }

    /// The timer of a queue, unless the queue has no timestamps.
    pub fn queue(&self, handle: usize) -> Option<Arc<Mutex<QueueTimer>>> {
        lock(&self.queues).iter().find(|(own, _)| *own == handle).map(|(_, queue)| queue.clone())
    }

    fn add_queue(&self, handle: usize, family: u32) {
        let mut queues = lock(&self.queues);
        if handle != 0 && self.device.timestamp_bits(family) > 0 && queues.iter().all(|(own, _)| *own != handle) {
            queues.push((handle, Arc::new(Mutex::new(QueueTimer::new(&self.device, handle, family)))));
        }
    }

    fn all_queues(&self) -> Vec<Arc<Mutex<QueueTimer>>> {
        lock(&self.queues).iter().map(|(_, queue)| queue.clone()).collect()
    }

    /// Sends the times of the work that finishes within `timeout`. A queue that another thread is using is left to it.
    pub fn collect(&self, timeout: Duration) {
        for queue in self.all_queues() {
            _ = queue.try_lock().map(|mut queue| queue.collect(&self.device, timeout));
        }
    }

    /// Sends the last times and destroys our objects. The program has waited for the device, as it is destroying it.
    pub fn destroy(&self) {
        for queue in self.all_queues() {
            let mut queue = lock(&queue);
            queue.collect(&self.device, EXIT_TIMEOUT);
            queue.destroy(&self.device);
        }
        // SAFETY: the device has finished its work.
        unsafe { self.device.queries.destroy(&self.device.next) };
    }
}

pub fn get_queue(call: &mut Call) {
    timed(call);
    // SAFETY: the fourth argument has the queue.
    timer_of(call).inspect(|timer| timer.add_queue(unsafe { *call.pointee(3) }, call.int(1)));
}

pub fn get_queue2(call: &mut Call) {
    timed(call);
    // SAFETY: these are the second and the third argument.
    let (info, queue) = unsafe { (call.pointee::<vk::DeviceQueueInfo2>(1), *call.pointee(2)) };
    timer_of(call).inspect(|timer| timer.add_queue(queue, info.queue_family_index));
}

/// A call through which the program learns that work has finished.
pub fn wait(call: &mut Call) {
    timed(call);
    timer_of(call).filter(|_| super::has_succeeded(call)).inspect(|timer| timer.collect(Duration::ZERO));
}

/// Has the last times sent if the program exits with its devices alive. Call this for each new device: exit handlers
/// run in reverse order, and ours must run before those of the driver.
pub fn collect_at_exit() {
    extern "C" fn handler() {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            let timers = DEVICES.all_unless_locked().into_iter().filter_map(|device| device.timer.clone());
            timers.filter(|timer| timer.pid == std::process::id()).for_each(|timer| timer.collect(EXIT_TIMEOUT));
        });
    }
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(handler) };
}
