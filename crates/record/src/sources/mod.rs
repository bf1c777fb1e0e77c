//! The sources of data that run in the launcher and observe the program from outside.

pub mod coverage;
pub mod cpu_sampling;
pub mod data;
pub mod gpu_memory;
pub mod gpu_metrics;
pub mod perf_ring;
pub mod python_sampling;
pub mod sampler_thread;
pub mod system_calls;
pub mod thread_stacks;
