//! The report `dx12_pix_sum`: DX12 PIX Range Summary.

use gpuscope_model::codes::graphics_api;
use gpuscope_model::tables::marker_call;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "dx12_pix_sum",
    title: "DX12 PIX Range Summary",
    help: "The time that the CPU spent recording or submitting each PIX range of Direct3D 12. dx12_gpu_marker_sum \
           has the time that the GPU took to run it.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "Direct3D 12 debug markers", any_of: &[marker_call::TABLE] }],
    run: |view, _| debug_ranges::cpu_rows(view, graphics_api::DX12),
};
