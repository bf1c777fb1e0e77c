//! The library that `LD_PRELOAD` puts in front of the C library, and that OpenMP and OpenACC runtimes load as a tool.
//!
//! It has no threads, locks, descriptors or thread-local data, and allocates only while it is being loaded.

#![allow(unsafe_code)]

mod openacc;
mod openmp;
mod os_calls;
mod producer;
mod startup;
mod symbols;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    if let Some(threshold) = startup::announce().and_then(|producer| producer.control.settings().os_calls) {
        os_calls::prepare(threshold);
    }
}
