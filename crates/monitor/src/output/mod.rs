//! What the monitor hands out: dumps and the summary, their sentences, and the metrics for Prometheus.

pub mod account;
pub mod files;
pub mod prometheus;
