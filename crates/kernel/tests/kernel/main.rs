//! Tests of sections, rules, source pages and occupancy, through the `gpuscope` executable.

mod advice;
mod chips;
mod limits;
mod ncu;
mod rules;
mod sections;
mod source;
