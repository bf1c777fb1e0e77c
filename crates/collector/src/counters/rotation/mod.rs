//! Rotation, or counter multiplexing across the iterations of a loop: each pass is counted on another iteration. No
//! memory is saved, and nothing runs twice.

mod executor;
mod graphs;
mod launches;
mod repeats;
mod round;
mod turn;

pub use executor::Rotor;
pub use launches::before;
