//! Rotation, or counter multiplexing across the iterations of a loop: each pass is counted on another iteration. No
//! memory is saved, and nothing runs twice.

mod active_plan;
mod checkpoint_trigger;
mod executor;
mod graphs;
mod launches;
mod window_passes;

pub use executor::RotationExecutor;
pub use launches::before;
