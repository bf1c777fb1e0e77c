//! The report `job_kern_sum`: Job Kernel Summary.

use gpuscope_model::codes::job_time_kind;

use crate::{Report, job};

pub static REPORT: Report = Report {
    name: "job_kern_sum",
    title: "Job Kernel Summary",
    help: "What cuda_gpu_kern_sum gives for one file, over all files of a job. All but the median is exact.",
    options: &[],
    columns: &[job::TIME_COLUMNS],
    needs: &[job::RANKS],
    run: |view, _| job::time_rows(view, job_time_kind::KERNEL),
};
