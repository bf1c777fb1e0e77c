//! The library that the CUDA driver and NVTX load into a profiled program.
//!
//! It sends records and counts to the launcher and does nothing else with them. It prints nothing unless `GPUSCOPE_LOG`
//! is set, and never unwinds into the program. While it records a timeline, every wait has a timeout.

#![allow(unsafe_code)]

mod capture;
mod code_location;
mod connection;
mod counters;
mod cuda;
mod devices;
mod exit;
mod fork_local;
mod got_patching;
mod guard;
mod leak_workaround;
mod locking;
mod logging;
mod memory;
mod memory_events;
mod monitor;
mod nvtx;
mod operators;
mod python;
mod startup;
mod subscriber_conflict;
mod threads;

use std::ffi::c_int;

use crate::connection::Connection;
use crate::guard::guarded;

/// The driver calls this from `cuInit`, having found us through `CUDA_INJECTION64_PATH`.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    guarded(|| Connection::get().map(startup::start));
    1
}

/// Each copy of NVTX in the program calls this on its first use, having found us through `NVTX_INJECTION64_PATH`.
///
/// # Safety
/// `export_table` must be NVTX's function of that purpose.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(export_table: nvtx::GetExportTable) -> c_int {
    // SAFETY: the caller vouches for the argument.
    guarded(|| records_nvtx() && unsafe { nvtx::install(export_table) }).into()
}

/// NVTX calls this on the first use of each of its extensions.
///
/// # Safety
/// `module` must be NVTX's description of that extension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &gpuscope_cuda::sys::NvtxModule) -> c_int {
    // SAFETY: the caller vouches for the argument.
    guarded(|| records_nvtx() && unsafe { nvtx::install_payloads(module) }).into()
}

fn records_nvtx() -> bool {
    Connection::get().is_some_and(|connection| connection.settings().nvtx)
}
