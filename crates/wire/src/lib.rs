//! Shared memory between a profiled program and the launcher: records flow out of it, and commands into it.
//!
//! Both ends come from one build, so nothing here is versioned.

#![allow(unsafe_code)]

mod channel;
mod control;
pub mod counters;
pub mod cubins;
mod handshake;
pub mod host;
mod identity;
mod mapping;
pub mod memory;
pub mod monitor;
pub mod operators;
mod queue;
pub mod records;
mod ring;
pub mod rotation;
mod settings;
pub mod stacks;

pub use channel::{Channel, ChannelListener};
pub use control::{CaptureState, ControlPage, RunStage};
pub use handshake::{AttachedProcess, HANDSHAKE_TIMEOUT, SESSION_VARIABLE, SessionListener, attach};
pub use queue::{QUEUE_VARIABLE, QueueConsumer, QueueEntry, QueueProducer};
pub use ring::{RingConsumer, RingProducer, StepBoundarySlot};
pub use settings::{
    Backtraces, CaptureTrigger, GpuWorkload, GraphicsSettings, OpenGlSettings, Settings, VulkanSettings,
};

/// Nanoseconds on the clock that all records use.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live struct. This clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
