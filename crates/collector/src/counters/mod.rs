//! Collects hardware counters with CUPTI's range profiler.
//!
//! All measuring happens in the callbacks of the program's own driver calls. `docs/collecting.md` describes each
//! method.
//!
//! The layers, each of which uses only later ones, are: `callbacks` and `worker`, `selection`, `profiler` (the launch
//! lock), `state`, the methods (`replay`, `batch`, `rotation`), and `shared`.

mod batch;
mod bench;
mod callbacks;
mod code;
mod debuts;
mod error;
mod gate;
mod graph_copies;
mod graph_in_place;
mod graph_nodes;
mod graphs;
mod hardware;
mod hazards;
mod idle;
mod instructions;
mod launch_context;
mod launcher;
mod memory;
mod offers;
mod own_calls;
mod printing;
mod profiler;
mod range_replay;
mod replay;
mod rotation;
mod scope;
mod shared;
mod target;
mod tool_threads;
mod traces;
mod tracking;
mod work;
mod worker;

use error::{MeasureError, Result, SassError};
pub use own_calls::is_own_call;
pub use profiler::Profiler;
pub use range_replay::{end_range, pop_range, push_range, start_range};
use shared::SharedState;
pub use tool_threads::ToolThreads;
pub use traces::Traces;
pub use worker::{run as run_worker, tend};
