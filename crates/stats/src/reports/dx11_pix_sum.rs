//! The report `dx11_pix_sum`: DX11 PIX Range Summary.

use gpuscope_model::codes::graphics_api;
use gpuscope_model::tables::marker_call;

use crate::{Report, RequiredData, debug_ranges};

pub static REPORT: Report = Report {
    name: "dx11_pix_sum",
    title: "DX11 PIX Range Summary",
    help: "The CPU time inside each PIX range of Direct3D 11, from the return of the call that opens it to the \
           start of the call that closes it. A range includes those nested in it.",
    options: &[],
    columns: debug_ranges::COLUMNS,
    needs: &[RequiredData { what: "Direct3D 11 debug markers", any_of: &[marker_call::TABLE] }],
    run: |view, _| debug_ranges::cpu_rows(view, graphics_api::DX11),
};
