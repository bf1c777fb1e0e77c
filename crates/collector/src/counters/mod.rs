//! Measuring kernels with CUPTI's range profiler.
//!
//! All of it happens in the callbacks of the program's own calls. `docs/collecting.md` describes each way to measure.

mod batch;
mod bench;
mod code;
mod debuts;
mod gate;
mod graphs;
mod hardware;
mod instructions;
mod launcher;
mod memory;
mod offers;
mod printing;
mod profiler;
mod replay;
mod rotation;
mod scope;
mod traces;
mod work;
mod worker;

pub use profiler::Profiler;
pub use scope::{Scope, end_range, pop_range, push_range, start_range};
pub use worker::{run as run_worker, tend};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
