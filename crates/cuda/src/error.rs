//! The errors of the driver and of CUPTI.

use std::path::PathBuf;

use crate::sys;

/// A failure to load or call the CUDA driver or CUPTI.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load {}: {cause}", library.display())]
    Load { library: PathBuf, cause: String },
    #[error("this version of {library} has no {0}", library = library_of(.0))]
    Missing(&'static str),
    #[error("{call} failed with {name}")]
    Cupti { call: &'static str, code: u32, name: String },
    #[error("{call} failed with {name}")]
    Driver { call: &'static str, code: u32, name: String },
    #[error("CUPTI has shut down, as it does when another tool takes the counters from its PC sampler")]
    ShutDown,
    #[error("{} is already subscribed to CUPTI", .0.as_deref().unwrap_or("another tool"))]
    OtherSubscriber(Option<String>),
}

fn library_of(function: &str) -> &'static str {
    if function.starts_with("cu") && !function.starts_with("cupti") { "the NVIDIA driver" } else { "CUPTI" }
}

impl Error {
    pub(crate) fn load(library: impl Into<PathBuf>, error: &libloading::Error) -> Self {
        let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
        let library: PathBuf = library.into();
        // The loader's message often begins with the library too.
        let cause = cause.trim_start_matches(&format!("{}: ", library.display())).to_owned();
        Self::Load { library, cause }
    }

    /// Whether the call failed because another process has the GPU's counters.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Cupti { code: sys::CUPTI_ERROR_HARDWARE_BUSY, .. })
    }

    /// Whether the call failed because this user may not read the GPU's counters.
    pub fn is_forbidden(&self) -> bool {
        const CODES: [u32; 2] =
            [sys::CUPTI_ERROR_INSUFFICIENT_PRIVILEGES, sys::CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES];
        matches!(self, Self::Cupti { code, .. } if CODES.contains(code))
    }

    pub(crate) fn is_other_subscriber(&self) -> bool {
        matches!(self, Self::Cupti { code: sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, .. })
    }
}

/// The result of a call to the driver or CUPTI.
pub type Result<T> = std::result::Result<T, Error>;
