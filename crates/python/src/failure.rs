//! Which Python exception each of our errors becomes.

use std::fmt::Display;

use gpuscope_engine::diff::DiffError;
use gpuscope_engine::{ConfigError, ErrorCause, QueryError};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

mod class {
    pyo3::import_exception!(gpuscope.errors, FormatError);
    pyo3::import_exception!(gpuscope.errors, InternalError);
    pyo3::import_exception!(gpuscope.errors, NoDataError);
    pyo3::import_exception!(gpuscope.errors, QueryError);
    pyo3::import_exception!(gpuscope.errors, UnknownNameError);
}

/// It can be made without the GIL.
pub struct Failure(PyErr);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn format(cause: impl Display) -> Self {
        Self(class::FormatError::new_err(cause.to_string()))
    }

    pub fn internal(cause: impl Display) -> Self {
        Self(class::InternalError::new_err(format!("a bug in gpuscope: {cause}")))
    }

    pub fn no_data(cause: impl Display) -> Self {
        Self(class::NoDataError::new_err(cause.to_string()))
    }

    pub fn unknown(cause: impl Display) -> Self {
        Self(class::UnknownNameError::new_err(cause.to_string()))
    }

    pub fn value(cause: impl Display) -> Self {
        Self(PyValueError::new_err(cause.to_string()))
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<gpuscope_engine::Error> for Failure {
    fn from(error: gpuscope_engine::Error) -> Self {
        match error.cause {
            ErrorCause::Stats(cause) => cause.into(),
            ErrorCause::Query(cause) => cause.into(),
            // With its number, Python makes it a `FileNotFoundError` or the like.
            ErrorCause::Io(ref cause) if cause.raw_os_error().is_some() => {
                let arguments = (cause.raw_os_error(), cause.kind().to_string(), error.path.into_os_string());
                Self(PyOSError::new_err(arguments))
            }
            ErrorCause::NoCounters | ErrorCause::NoTimeline | ErrorCause::NoTraces | ErrorCause::NothingToCompare => {
                Self::no_data(error)
            }
            _ => Self::format(error),
        }
    }
}

impl From<gpuscope_engine::stats::Error> for Failure {
    fn from(error: gpuscope_engine::stats::Error) -> Self {
        use gpuscope_engine::stats::Error::{BadOption, NoSuchRange, UnknownReport};
        match error {
            UnknownReport { .. } | NoSuchRange(_) => Self::unknown(error),
            BadOption { .. } => Self::value(error),
            _ => Self::format(error),
        }
    }
}

impl From<gpuscope_web::Error> for Failure {
    fn from(error: gpuscope_web::Error) -> Self {
        if matches!(error, gpuscope_web::Error::NotFound(_)) { Self::no_data(error) } else { Self::format(error) }
    }
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        Self(class::QueryError::new_err(error.to_string()))
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::format(error)
    }
}

impl From<DiffError> for Failure {
    fn from(error: DiffError) -> Self {
        match error {
            DiffError::Report(error) => error.into(),
            DiffError::UnknownKernel(error) => Self::unknown(error),
        }
    }
}
