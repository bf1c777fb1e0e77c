//! Turns the raw results of measured launches into rows of the report.

pub mod code;
mod instructions;
mod single_pass;
pub mod worker;
