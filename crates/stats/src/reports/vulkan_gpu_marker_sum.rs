//! The report `vulkan_gpu_marker_sum`: Vulkan GPU Range Summary.

use gpuscope_model::codes::graphics_api;
use gpuscope_model::tables::graphics_work;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "vulkan_gpu_marker_sum",
    title: "Vulkan GPU Range Summary",
    help: "The GPU time of each debug label in Vulkan command buffers. A label includes those nested in it.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "Vulkan GPU work", any_of: &[graphics_work::TABLE] }],
    run: |view, _| debug_ranges::gpu_rows(view, graphics_api::VULKAN),
};
