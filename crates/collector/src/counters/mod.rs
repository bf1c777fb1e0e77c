//! Measuring kernels with CUPTI's range profiler.
//!
//! All of it happens in the callbacks of the program's own calls. `docs/collecting.md` describes each way to measure.

mod batch;
mod bench;
mod code;
mod debuts;
mod gate;
mod graph_in_place;
mod graph_nodes;
mod graphs;
mod hardware;
mod hazards;
mod idle;
mod instructions;
mod launcher;
mod memory;
mod offers;
mod printing;
mod profiler;
mod replay;
mod rotation;
mod scope;
mod tool_threads;
mod traces;
mod work;
mod worker;

pub use profiler::Profiler;
pub use scope::{Scope, end_range, pop_range, push_range, start_range};
pub use tool_threads::ToolThreads;
pub use worker::{run as run_worker, tend};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
