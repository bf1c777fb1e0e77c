//! Tests of the flags of the commands that launch a program, and of the shims, against the stand-in driver and CUPTI.

mod drop_in;
mod flags;
