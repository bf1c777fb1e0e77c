//! Tests of the flags, messages and terminal output of the `gpuscope` executable.

mod analyze;
mod architecture;
mod escaping;
mod kernels;
mod stats;
