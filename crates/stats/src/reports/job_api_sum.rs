//! The report `job_api_sum`: Job CUDA API Summary.

use gpuscope_model::codes::job_time_kind;

use crate::{Report, job};

pub static REPORT: Report = Report {
    name: "job_api_sum",
    title: "Job CUDA API Summary",
    help: "What cuda_api_sum gives for one file, over all files of a job. All but the median is exact.",
    options: &[],
    columns: &[job::TIME_COLUMNS],
    needs: &[job::RANKS],
    run: |view, _| job::time_rows(view, job_time_kind::CALL),
};
