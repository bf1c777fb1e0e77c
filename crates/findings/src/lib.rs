//! Code that timeline analysis and kernel analysis share, so that neither depends on the other: the finding type, and
//! the readers of the files in which users add rules, sections and kernel families.

mod finding;
mod rotated;
mod user_files;

pub use finding::{Finding, NextRoof, Source};
pub use rotated::MultiplexedLaunches;
pub use user_files::{FileError, list_files, read_text};
