//! The library that `LD_PRELOAD` puts in front of the C library, and that OpenMP and OpenACC runtimes load as a tool.
//!
//! It has no threads, locks, descriptors or thread-local data, and allocates only while it is being loaded.

#![allow(unsafe_code)]

mod openacc;
mod openmp;
mod os_calls;
mod producer;
mod symbols;

use gpuscope_wire::host::Loaded;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    let Some(producer) = producer::open() else { return };
    let mut name = [0_u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    producer.send(&Loaded {}, name.split(|byte| *byte == 0).next().unwrap_or_default());
    if let Some(threshold) = producer.control.settings().os_calls {
        os_calls::prepare(threshold);
    }
}
