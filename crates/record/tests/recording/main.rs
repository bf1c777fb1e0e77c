//! Runs the launcher, the collector and the writer end to end, against a stand-in for the driver and CUPTI.

mod backtraces;
mod capture;
mod contents;
mod crashes;
mod devices;
mod diagnosis;
mod gpu_metrics;
mod graphics;
mod in_process_profiler;
mod inheritance;
mod launch_leak;
mod logging;
mod memory;
mod nvtx;
mod on_demand;
mod opengl;
mod operators;
mod os_calls;
mod output_file;
mod parallel;
mod processes;
mod releases;
mod sampling;

mod unrecorded;
mod video;
mod vulkan;
