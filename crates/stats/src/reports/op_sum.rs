//! The report `op_sum`: Operator Summary.

use crate::operators::OperatorSummary;
use crate::operators::reporting::{self, ROOF_COLUMNS, TIME_COLUMNS};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "op_sum",
    title: "Operator Summary",
    help: "The GPU's time for each operator of PyTorch or XLA and each set of shapes, with its roofline. Work counts \
           for the innermost operator around its launch. FLOPs and the least bytes follow from the shapes, so no \
           counters are needed. An operator whose data stay in the L2 cache can pass 100% of the memory roof.",
    options: &[],
    columns: &[
        &TIME_COLUMNS,
        &[
            Column::new("Instances", Unit::Count, "Its calls that launched GPU work"),
            Column::new("Name", Unit::None, "The operator"),
            Column::new("Shapes", Unit::None, "The shape of each input; empty where they are unknown"),
            Column::new("Dtypes", Unit::None, "The types of its tensors").with_detail(2),
            Column::new("FLOPs", Unit::Count, "The floating-point operations of one call").with_detail(3),
            Column::new("Bytes", Unit::Count, "The least bytes that one call reads and writes").with_detail(3),
            Column::new("Measured Bytes", Unit::Count, "The bytes of one call to and from DRAM, by counters")
                .with_detail(3),
            Column::new("TFLOP/s", Unit::None, "Its FLOPs over its GPU time").with_detail(1),
            Column::new("Bandwidth", Unit::BytesPerSecond, "Its least bytes over its GPU time").with_detail(1),
        ],
        &ROOF_COLUMNS,
        &[
            Column::new("Model", Unit::None, "The kind of formula for its cost, or why there is none").with_detail(2),
            Column::new("Fused", Unit::None, "The operators that a compiled kernel fuses").with_detail(3),
            Column::new("Kernel", Unit::Symbol, "The kernel that took most of its time").with_detail(3),
        ],
    ],
    needs: reporting::NEEDS,
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    reporting::run(view, options, 3, |times, whole| times.by_operator().into_iter().map(|it| row(it, whole)).collect())
}

fn row(OperatorSummary { signature, totals, model, fused, kernel }: OperatorSummary, whole: f64) -> Vec<Cell<'static>> {
    let calls = Some(totals.modelled_instances as f64).filter(|calls| *calls > 0.0);
    let [flops, bytes] = [totals.flops, totals.bytes].map(|sum| calls.map(|calls| (sum / calls).round() as i64));
    let mut row = reporting::time_cells(&totals, whole).to_vec();
    row.extend(cells![totals.instances as i64, signature.name.clone(), signature.shapes(), signature.dtypes()]);
    row.extend(cells![flops, bytes, totals.measured_bytes().map(|bytes| bytes as i64)]);
    let flop_rate = totals.flop_rate().map(|rate| Cell::tenths(rate / 1e12));
    row.extend(cells![flop_rate, totals.byte_rate().map(|rate| rate as i64)]);
    let [roof, share] = reporting::roof_cells(&totals);
    let roof = if calls.is_none() { "no model".into() } else { roof };
    row.extend(cells![roof, share, model, (!fused.is_empty()).then(|| fused.join(", ")), kernel.to_owned()]);
    row
}
