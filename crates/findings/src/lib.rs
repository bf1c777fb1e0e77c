//! What the analyses of timelines and of kernels share, so that neither depends on the other: findings, and the reading
//! of the files in which users add rules, sections and kernel families.

mod finding;
mod rotated;
mod user_files;

pub use finding::{Finding, NextRoof, Source};
pub use rotated::Rotated;
pub use user_files::{FileError, files, read_text};
