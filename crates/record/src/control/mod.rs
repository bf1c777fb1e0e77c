//! Supervises a run: its program, its capture windows, its files, and the requests from other shells.

pub mod remote;
pub mod run;
pub mod schedule;
pub mod session;
pub mod supervisor;
