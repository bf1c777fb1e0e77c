//! Hangs: `detector` tells one from an idle program, `state` takes each process's state into tables, `contents` reads
//! those back, and `diagnosis` and `deadlock` say which rank and line the others wait for.

mod contents;
mod deadlock;
pub mod detector;
mod diagnosis;
pub mod state;

pub use contents::{DumpContents, HungProcess};
pub use deadlock::Suspect;
pub use diagnosis::HangDiagnosis;
