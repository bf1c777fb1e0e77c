//! The report `module_sum`: Module Summary.

use crate::operators::ModuleSummary;
use crate::operators::reporting::{self, PASS_COLUMNS, TIME_COLUMNS};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "module_sum",
    title: "Module Summary",
    help: "The GPU's time for each nn.Module or scope of JAX, as a tree. A module's time includes that of the modules \
           inside it, and backward work counts for the module of its forward operator. Numbered layers with the same \
           structure and shapes are folded into one row, as in blocks.{0-11}.",
    options: &[],
    columns: &[
        &TIME_COLUMNS,
        &PASS_COLUMNS,
        &[
            Column::new("Self", Unit::Duration, "The GPU time of its own operators alone").with_detail(1),
            Column::new("Of Roof", Unit::Percent, "The least time of its operators, as a share of their GPU time"),
            Column::new("Copies", Unit::Count, "How many modules the row stands for").with_detail(2),
            Column::new("Name", Unit::None, "The last part of its path, indented by its depth"),
            Column::new("Class", Unit::None, "Its class").with_detail(2),
            Column::new("Depth", Unit::Count, "How many rows it is inside").with_detail(3),
            Column::new("Module", Unit::None, "Its whole path").with_detail(3),
        ],
    ],
    needs: reporting::NEEDS,
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    reporting::run(view, options, 7, |times, whole| times.by_module().into_iter().map(|it| row(it, whole)).collect())
}

fn row(module: ModuleSummary, whole: f64) -> Vec<Cell<'static>> {
    let ModuleSummary { path, name, depth, class, copies, totals, own } = module;
    let [_, share] = reporting::roof_cells(&totals);
    let mut row = [reporting::time_cells(&totals, whole), reporting::pass_cells(&totals)].concat();
    row.extend(cells![own.time() as i64, share, copies, "  ".repeat(depth) + name.as_str(), class, depth, path]);
    row
}
