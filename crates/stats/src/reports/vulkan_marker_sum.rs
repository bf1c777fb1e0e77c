//! The report `vulkan_marker_sum`: Vulkan Range Summary.

use gpuscope_model::codes::graphics_api;
use gpuscope_model::tables::marker_call;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "vulkan_marker_sum",
    title: "Vulkan Range Summary",
    help: "The time that the CPU spent between the calls that open and close each Vulkan debug label. \
           vulkan_gpu_marker_sum has the time that the GPU took to run it.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "Vulkan debug labels", any_of: &[marker_call::TABLE] }],
    run: |view, _| debug_ranges::cpu_rows(view, graphics_api::VULKAN),
};
