//! The launcher's side of the counter protocol: it selects launches, leases the counters, and receives raw counts.

pub mod launch_selector;
pub mod leases;
pub mod replay_log;
pub mod requests;
