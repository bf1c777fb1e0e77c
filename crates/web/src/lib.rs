//! The pages of gpuscope, served or as one file. See `docs/view.md`.

mod assets;
mod charts;
mod compare;
mod export;
mod pages;
mod place;
mod report;
mod server;
mod site;
mod timeline;
mod visit;

pub use export::{excerpt, export};
pub use server::{CsvWriter, Files, Server};
pub use site::Site;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request names something that the files do not have.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unreadable(String),
    /// A file is not what it was when it was opened.
    #[error("{0}")]
    Changed(String),
}

macro_rules! unreadable {
    ($($error:ty),+) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Unreadable(error.to_string())
            }
        }
    )+};
}

unreadable!(gpuscope_engine::model::Error, gpuscope_engine::stats::Error);

impl From<gpuscope_engine::Error> for Error {
    /// Pages get shared, so the file's path is left out.
    fn from(error: gpuscope_engine::Error) -> Self {
        Self::Unreadable(error.cause.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

fn not_found(what: impl std::fmt::Display) -> Error {
    Error::NotFound(format!("there is no {what}"))
}
