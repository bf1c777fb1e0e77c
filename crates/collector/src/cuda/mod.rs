//! Traces CUDA through CUPTI's activity API.
//!
//! `tracer` decides what CUPTI records, and `session` passes the records and callbacks to those who use them.

mod api_selection;
mod backtraces;
mod buffers;
mod flush;
mod graph_launches;
mod hardware_trace;
mod in_process;
mod session;
mod tracer;
mod translate;
mod waits;
mod worker;

pub use api_selection::is_traced_by_default;
pub use backtraces::Caller;
pub use flush::flush_to_launcher;
pub use in_process::install_hooks as install_in_process_hooks;
pub use session::TraceSession;
pub use tracer::Tracer;
pub use worker::run as run_worker;
