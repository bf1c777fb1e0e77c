//! Which kernel launches to profile or show, by ncu's flags.
//!
//! A [`Selector`] decides on one launch at a time and knows nothing of files or CUDA, so that it serves a running
//! program as well as a report.

mod kernel_id;
mod nvtx;
mod pattern;
mod selector;

pub use kernel_id::KernelId;
pub use nvtx::{NvtxFilter, OpenRange};
pub use pattern::NamePattern;
pub use selector::{FilterInput, FilterMode, LaunchFilter, NameBase, Selector};

/// Why the value of a flag cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("`{pattern}` is not a regular expression: {cause}")]
    Regex { pattern: String, cause: String },
    #[error("a kernel id is CONTEXT:STREAM:[regex:]NAME:INVOCATION, as in `::gemm:2`; any part may be empty")]
    KernelId,
    #[error("{0}; write `a/b` or `a/` for push/pop ranges and `a,b` for start/end ranges, after an optional `DOMAIN@`")]
    Nvtx(&'static str),
}
