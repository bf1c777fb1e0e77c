//! Tracing CUDA through CUPTI.

mod api_selection;
mod backtraces;
mod buffers;
mod graph_launches;
mod guest;
mod tracer;
mod translate;
mod waits;
mod worker;

pub use guest::admit as admit_guest;
pub use tracer::Tracer;
pub use worker::{hand_over, run as run_worker};
