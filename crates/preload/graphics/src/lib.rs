//! The library that records graphics and video. Vulkan's loader takes it as a layer, and `LD_PRELOAD` puts it in front of
//! OpenGL, NVDEC and NVENC.
//!
//! It has no threads: the GPU's times are read inside the program's own calls.

#![allow(unsafe_code)]

mod call;
mod dlsym;
mod events;
mod exports;
mod gpu_clock;
mod label_stack;
mod libraries;
mod opengl;
#[path = "../../src/producer.rs"]
mod producer;
#[path = "../../src/startup.rs"]
mod startup;
mod stubs;
mod video;
mod vulkan;

use std::sync::{Mutex, MutexGuard, PoisonError};

use gpuscope_wire::GraphicsSettings;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    startup::announce();
}

/// What the run records. It is nothing if there is no launcher.
fn settings() -> GraphicsSettings {
    producer::open().map(|producer| producer.control.settings().graphics).unwrap_or_default()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
