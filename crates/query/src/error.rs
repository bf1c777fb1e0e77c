//! The errors of SQL queries.

/// Why a trace could not be opened as a database, or a query could not be answered.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// A table of the trace could not be read.
    #[error(transparent)]
    Trace(gpuscope_model::Error),
    /// SQLite refused a statement or failed to run it.
    #[error("{0}")]
    Sql(String),
    #[error("a query cannot change the trace; it is one SELECT, after any CREATE VIEW or CREATE TABLE statements")]
    NotReadOnly,
    #[error("there is no SELECT in the query")]
    NoResult,
    #[error("only one statement may give rows, and it must be the last")]
    SeveralResults,
}

impl From<gpuscope_interop::Error> for QueryError {
    fn from(error: gpuscope_interop::Error) -> Self {
        Self::Trace(error.into())
    }
}

impl From<rusqlite::Error> for QueryError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error.to_string())
    }
}

/// The result of opening a database or running a query.
pub(crate) type Result<T, E = QueryError> = std::result::Result<T, E>;
