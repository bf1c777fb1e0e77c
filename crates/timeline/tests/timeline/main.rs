//! Tests of the diagnosis of timelines and of jobs with many ranks, through the `gpuscope` executable.

mod diagnosis;
mod jobs;
mod steps;
