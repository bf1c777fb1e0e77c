//! Tests of the statistics reports and of nsys's rules, through the `gpuscope` executable.

mod nsys;
mod nvtx_ranges;
mod odd_traces;
mod operators;
mod other_reports;
mod rules;
mod steps;
mod unnamed_kernels;
