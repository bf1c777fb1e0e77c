//! The report `line_sum`: Source Line Summary.

use crate::operators::reporting::{self, PASS_COLUMNS, TIME_COLUMNS};
use crate::operators::{CodeLine, LineSummary};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "line_sum",
    title: "Source Line Summary",
    help: "The GPU's time for each line of your Python code: the innermost line outside installed packages that led to \
           an operator. Where a library's model ran, such as one of transformers, its line is given too. Backward work \
           counts for the line of its forward operator. The traces of torch.profiler have only the first line of each \
           function.",
    options: &[],
    columns: &[
        &TIME_COLUMNS,
        &PASS_COLUMNS,
        &[
            Column::new("Of Roof", Unit::Percent, "The least time of its operators, as a share of their GPU time")
                .with_detail(2),
            Column::new("Line", Unit::None, "Your file and line"),
            Column::new("Function", Unit::None, "The function there").with_detail(1),
            Column::new("Library Line", Unit::None, "The file and line in a library's model"),
            Column::new("Library Function", Unit::None, "The function there").with_detail(1),
            Column::new("Operator", Unit::None, "The operator that took most of its time").with_detail(2),
            Column::new("Code", Unit::None, "The text of your line, if the recording has it"),
            Column::new("File", Unit::None, "The whole path of your file").with_detail(3),
            Column::new("Library File", Unit::None, "The whole path of the library's file").with_detail(3),
        ],
    ],
    needs: reporting::NEEDS,
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    reporting::run(view, options, 5, |times, whole| times.by_line().into_iter().map(|it| row(it, whole)).collect())
}

fn row(LineSummary { source, library_source, totals, operator }: LineSummary, whole: f64) -> Vec<Cell<'static>> {
    let [_, share] = reporting::roof_cells(&totals);
    let line = source.map(CodeLine::brief).or_else(|| library_source.is_none().then(|| "(no line)".to_owned()));
    let [function, library_function] = [source, library_source].map(|line| Some(line?.function.to_string()));
    let [file, library_file] = [source, library_source].map(|line| Some(line?.path.to_string()));
    let code = source.and_then(|line| line.text.as_deref()).map(str::to_owned);
    let mut row = [reporting::time_cells(&totals, whole), reporting::pass_cells(&totals)].concat();
    row.extend(cells![share, line, function, library_source.map(CodeLine::brief), library_function]);
    row.extend(cells![operator.to_owned(), code, file, library_file]);
    row
}
