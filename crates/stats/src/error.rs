//! The errors of reports.

/// Why a report could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Trace(#[from] gpuscope_model::Error),
    #[error("unknown name '{name}'{}", suggestion.map(|known| format!("; did you mean '{known}'?")).unwrap_or_default())]
    UnknownReport { name: String, suggestion: Option<&'static str> },
    #[error("{problem}; the form is {usage}")]
    BadOption { problem: String, usage: String },
    #[error("{0}")]
    NoSuchRange(String),
    #[error("{0}")]
    NoSuchSteps(String),
    #[error("NVTX ranges nest more than {limit} deep")]
    NestedTooDeeply { limit: usize },
    #[error("correlation ids repeat too often within a process to match calls with their GPU work")]
    RepeatedCorrelationIds,
}

/// The result of making a report.
pub type Result<T> = std::result::Result<T, Error>;
