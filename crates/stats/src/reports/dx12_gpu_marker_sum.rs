//! The report `dx12_gpu_marker_sum`: DX12 GPU Command List PIX Ranges Summary.

use gpuscope_model::codes::graphics_api;
use gpuscope_model::tables::graphics_work;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "dx12_gpu_marker_sum",
    title: "DX12 GPU Command List PIX Ranges Summary",
    help: "The GPU time of each PIX range in Direct3D 12 command lists. A range includes those nested in it.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "Direct3D 12 GPU work", any_of: &[graphics_work::TABLE] }],
    run: |view, _| debug_ranges::gpu_rows(view, graphics_api::DX12),
};
