//! Collects hardware counters with CUPTI's range profiler.
//!
//! All measuring happens in the callbacks of the program's own driver calls. `docs/collecting.md` describes each
//! method.
//!
//! A launch goes from `callbacks` through `selection` or `rotation`, takes the launch lock of the `Profiler`, and
//! reaches `MeasurementState`, which chooses between `sequence`, `replay` and `batch`. All of them read `SharedState`,
//! which uses none of them. Every other call goes through `deferral`, which may end a sequence.

mod batch;
mod callbacks;
mod cubin_index;
mod deferral;
mod error;
mod first_launches;
mod graph_copies;
mod graph_in_place;
mod graph_nodes;
mod graph_schedule;
mod hazards;
mod idle;
mod kernel_tracer;
mod launch_context;
mod launch_lock;
mod launcher;
mod memory;
mod own_calls;
mod printing;
mod profiler;
mod range_replay;
mod ranges;
mod replay;
mod rotation;
mod selection;
mod sequence;
mod shared;
mod state;
mod steady;
mod tool_threads;
mod tracking;
mod work;
mod worker;

use error::{MeasureError, Result};
use gpuscope_hardware::{counters as hardware, instructions, target, timers};
pub use kernel_tracer::KernelTracer;
pub use own_calls::{is_own_call, is_own_record, watch_traced_functions};
pub use profiler::Profiler;
pub use range_replay::{end_range, pop_range, push_range, start_range};
use shared::SharedState;
pub use tool_threads::ToolThreads;
pub use worker::{close_idle_passes, run as run_worker};
