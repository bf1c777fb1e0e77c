//! What the reports `op_sum`, `module_sum` and `line_sum` share.

use gpuscope_model::tables::{nvtx, operator};

use super::{Attribution, ModelTimes, Pass, Totals};
use crate::cuda::{self, GpuLanes};
use crate::nvtx::NvtxRanges;
use crate::{Cell, Column, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

/// The name of the row for the work that has no operator.
pub const NO_OPERATOR: &str = "(no operator)";

pub(crate) const NEEDS: &[RequiredData] = &[
    cuda::GPU_WORK,
    RequiredData { what: "operators (`profile --pytorch` records them)", any_of: &[operator::TABLE, nvtx::TABLE] },
];

pub(crate) const TIME_COLUMNS: [Column; 2] = [
    Column::new("Time", Unit::Percent, "Its share of the time of all kernels, copies and memsets"),
    Column::new("GPU Time", Unit::Duration, "The sum of the durations of its kernels, copies and memsets"),
];

pub(crate) const PASS_COLUMNS: [Column; 2] = [
    Column::new("Forward", Unit::Duration, "Its GPU time in the forward pass").with_detail(1),
    Column::new("Backward", Unit::Duration, "Its GPU time in the backward pass").with_detail(1),
];

pub(crate) const ROOF_COLUMNS: [Column; 2] = [
    Column::new("Roof", Unit::None, "The limit that sets its least time: compute, memory or host link"),
    Column::new("Of Roof", Unit::Percent, "Its least time at the GPU's peaks, as a share of its GPU time"),
];

pub(crate) fn time_cells(totals: &Totals, whole: f64) -> [Cell<'static>; 2] {
    cells![Cell::percent(totals.time(), whole), totals.time() as i64]
}

pub(crate) fn pass_cells(totals: &Totals) -> [Cell<'static>; 2] {
    [Pass::Forward, Pass::Backward].map(|pass| Cell::Int(totals.time_in(pass) as i64))
}

pub(crate) fn roof_cells(totals: &Totals) -> [Cell<'static>; 2] {
    let (roof, share) = totals.roof().unzip();
    cells![roof.map(|roof| roof.label()), share.map(|share| Cell::tenths(100.0 * share))]
}

/// Runs a report. `rows` gets the times of all ops and their sum, and `name_column` is where the row for the work
/// without an operator has its name.
pub(crate) fn run<'v>(
    view: &View,
    options: &ReportOptions,
    name_column: usize,
    rows: impl FnOnce(&ModelTimes, f64) -> Vec<Vec<Cell<'static>>>,
) -> Result<Rows<'v>> {
    let lanes = GpuLanes::load(view)?;
    let attribution = Attribution::load(view, &lanes, &NvtxRanges::load(view)?)?.with_formulas(options.formulas());
    let times = ModelTimes::of_all(view, &lanes, &attribution)?;
    let whole = times.total().time();
    let mut rows = rows(&times, whole);
    if let Some(width) = rows.first().map(Vec::len).filter(|_| times.unattributed.ops > 0) {
        let mut row = time_cells(&times.unattributed, whole).to_vec();
        row.resize(width, Cell::Null);
        row[name_column] = NO_OPERATOR.into();
        rows.push(row);
    }
    Ok(rows.into_iter().collect())
}
