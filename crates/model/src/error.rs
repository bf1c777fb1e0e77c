//! The error that every reader of a trace returns.

/// Why a table could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("column {column} of table {table} holds {found}, not {expected}")]
    ColumnType { table: &'static str, column: &'static str, found: String, expected: String },
    /// The file that holds the trace could not be read.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn source_of(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Source(cause.into())
    }
}

/// The result of reading a trace.
pub type Result<T> = std::result::Result<T, Error>;
