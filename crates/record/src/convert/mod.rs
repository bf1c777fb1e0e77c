//! Converts the records of the injected libraries, and the data of the launcher's own sources, to rows of the file.

mod captured;
mod child_graphs;
mod clock;
mod compilations;
mod contexts;
mod cuda;
mod devices;
mod gpu_metrics;
pub mod host;
pub mod in_process;
pub mod launches;
mod memory;
mod names;
mod nvtx;
mod openacc;
mod openmp;
mod operators;
pub mod pending;
pub mod process;
pub mod recent_work;
pub mod recording;
mod samples;
mod segments;
pub mod source_lines;
mod stacks;
mod unified_memory;
mod values;
