//! The report `job_nvtx_sum`: Job NVTX Range Summary.

use gpuscope_model::codes::job_time_kind;

use crate::{Report, job};

pub static REPORT: Report = Report {
    name: "job_nvtx_sum",
    title: "Job NVTX Range Summary",
    help: "What nvtx_sum gives for one file, over all files of a job. All but the median is exact.",
    options: &[],
    columns: &[job::TIME_COLUMNS],
    needs: &[job::RANKS],
    run: |view, _| job::time_rows(view, job_time_kind::RANGE),
};
