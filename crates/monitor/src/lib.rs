//! Watches a running program within a budget, and writes a dump when a step is slow or the program hangs or dies.
//!
//! - `process` follows one process through its records: its calls, steps, streams and collectives.
//! - `steps` finds a loop, cuts it into steps, and says why one is slow.
//! - `overhead` estimates and measures the cost of each level of detail, and chooses the level.
//! - `hang` tells a hang from an idle program, and diagnoses it from the tables of dumps.
//! - `output` writes dumps and the summary, and serves Prometheus.
//!
//! [`monitor`] runs all of that on the thread that supervises the program. See `docs/monitor.md`.

mod budget;
mod hang;
mod options;
mod output;
mod overhead;
mod process;
mod program;
mod steps;
mod supervisor;
mod time;
mod triggers;
mod watch;

pub use hang::{DumpContents, HangDiagnosis, HungProcess, Suspect};
pub use options::{MonitorError, MonitorOptions, MonitorUpdate, Reason};
pub use supervisor::monitor;
