//! Plans the metrics that sections need on a chip, and computes their values for each launch.

pub mod chips;
pub mod evaluator;
mod launch_metrics;
mod one_pass;
pub mod target;
