//! Runs the launcher, the collector and the writer end to end, against a stand-in for the driver and CUPTI.

mod backtraces;
mod capture;
mod contents;
mod counters;
mod devices;
mod diagnosis;
mod drop_in;
mod flags;
mod gpu_metrics;
mod harness;
mod inheritance;
mod nvtx;
mod on_demand;
mod os_calls;
mod output_file;
mod parallel;
mod processes;
mod sampling;
mod sharing;
mod survival;
mod unrecorded;
