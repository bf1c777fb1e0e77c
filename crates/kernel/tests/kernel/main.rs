//! Tests of sections, rules, source pages and occupancy, through the `gpuscope` executable.

mod advice;
mod chips;
mod estimates;
mod limits;
mod ncu;
mod owners;
mod rules;
mod sections;
mod source;
