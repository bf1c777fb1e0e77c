//! Keeps the monitor within its budget: `cost` estimates what each level of detail costs a process, `measurement` checks
//! that against the times of steps, `lasting` says when CUPTI may start, and `governor` chooses the level.

pub mod cost;
pub mod governor;
mod lasting;
pub mod measurement;
