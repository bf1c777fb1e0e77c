//! The JSON documents that the command prints and the Python package returns. Their keys are fixed.

mod analysis;
pub mod comparison;

pub use analysis::AnalysisDocument;
