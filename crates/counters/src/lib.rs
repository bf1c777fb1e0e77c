//! Plans, collects and evaluates the counters of kernels.

mod chips;
mod launch_facts;
mod meter;
mod one_pass;

pub use chips::{ChipError, ChipMetric, Chips, Plan};
pub use meter::SectionMeter;
