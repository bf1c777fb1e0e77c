//! The errors that keep a collection from starting.

/// The reason why a collection did not start, or why the GPU's clocks could not be changed.
#[derive(Debug, thiserror::Error)]
pub enum CollectError {
    #[error(transparent)]
    Run(#[from] gpuscope_record::Error),
    #[error("cannot change the GPU's clocks: {0}. That needs root; use --clock-control none")]
    Clocks(String),
}
