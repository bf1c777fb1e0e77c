//! Records the program's NVTX calls.

mod clocks;
mod deferred;
mod events;
mod handles;
mod hooks;
mod message;
mod payload_hooks;
mod payloads;
mod registry;
mod schemas;
mod sync;

pub use hooks::{GetExportTable, install};
pub use payload_hooks::install as install_payloads;
