//! The report `opengl_khr_gpu_range_sum`: OpenGL KHR_debug GPU Range Summary.

use gpuscope_model::codes::event_class;
use gpuscope_model::tables::khr_debug;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "opengl_khr_gpu_range_sum",
    title: "OpenGL KHR_debug GPU Range Summary",
    help: "The GPU time of the commands inside each OpenGL debug group. A group with no label goes by its id.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "OpenGL debug groups", any_of: &[khr_debug::TABLE] }],
    run: |view, _| debug_ranges::khr_rows(view, event_class::KHR_GPU_RANGE),
};
