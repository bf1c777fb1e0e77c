//! The one simulation behind every estimate. `docs/estimates.md` describes it.
//!
//! A [`Schedule`] holds a step, or samples of a phase, as host calls and GPU ops with the cost of tracing taken out. A
//! rule describes its fix as an [`Edit`], and the gain is the change in the simulated time.

mod builder;
mod edit;
mod run;
mod sampling;
mod schedule;
mod tracing_cost;

pub use edit::Edit;
pub use schedule::{HostAction, HostCall, Schedule, SimulatedOp, Wait, WaitReason};
pub use tracing_cost::TracingCost;
