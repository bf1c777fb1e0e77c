//! Tests of the diagnosis of timelines and of jobs with many ranks, through the `gpuscope` executable.

mod diagnosis;
mod findings;
mod jobs;
mod steps;
mod training;
mod verdicts;
