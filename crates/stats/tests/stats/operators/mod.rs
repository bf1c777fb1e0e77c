//! Tests of the attribution of GPU work to operators, on synthetic programs whose truth is known.

mod attribution;
mod inheritance;
mod program;
mod reports;
