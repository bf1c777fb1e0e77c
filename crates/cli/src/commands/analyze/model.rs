//! Prints the operators, modules and lines that take the most GPU time.

use std::io;

use gpuscope_engine::stats::operators::brief_path;
use gpuscope_engine::stats::{Cell, Column, Table, Unit, cells};
use gpuscope_engine::timeline::{Analysis, GpuTime, LineLocation};

use crate::page::PageWriter;
use crate::table::TableFormat;

const MAX_ROWS: usize = 5;

const TIME_COLUMNS: [Column; 3] = [
    Column::new("Time", Unit::Percent, ""),
    Column::new("GPU Time", Unit::Duration, ""),
    Column::new("Of Roof", Unit::None, "").with_detail(1),
];

pub fn print(analysis: &Analysis, format: TableFormat, page: &mut PageWriter) -> io::Result<()> {
    let Some(model) = &analysis.model else { return Ok(()) };
    page.blank()?;
    page.title(
        0,
        if analysis.steady.is_some() { "The model, in a steady step" } else { "The model, in the whole run" },
    )?;
    Some(model.describe()).filter(|text| !text.is_empty()).iter().try_for_each(|text| page.paragraph(1, text))?;
    let operators =
        model.operators.iter().map(|operator| (&operator.time, [Some(operator.name.clone()), operator.shapes.clone()]));
    print_table(["Operator", "Shapes"], operators.collect(), format, page)?;
    let modules =
        model.modules.iter().map(|module| (&module.time, [Some(brief_path(&module.path)), module.class.clone()]));
    print_table(["Module", "Class"], modules.collect(), format, page)?;
    let lines = model.lines.iter().map(|line| {
        // Where one line runs a library's whole model, only the library's line tells the rows apart.
        let code = line.library_source.as_ref().map(place).or_else(|| line.source.as_ref()?.text.clone());
        (&line.time, [line.source.as_ref().map(place), code])
    });
    print_table(["Line", "Runs"], lines.collect(), format, page)
}

fn place(line: &LineLocation) -> String {
    format!("{}:{} in {}", line.file.rsplit('/').next().unwrap_or_default(), line.line, line.function)
}

/// Prints the first rows, with those of the two text columns that are not empty.
fn print_table(
    headings: [&'static str; 2],
    mut rows: Vec<(&GpuTime, [Option<String>; 2])>,
    format: TableFormat,
    page: &mut PageWriter,
) -> io::Result<()> {
    rows.truncate(MAX_ROWS);
    if rows.is_empty() {
        return Ok(());
    }
    let shown = Vec::from_iter((0..2).filter(|at| rows.iter().any(|(_, texts)| texts[*at].is_some())));
    let columns = TIME_COLUMNS.into_iter().chain(shown.iter().map(|at| Column::new(headings[*at], Unit::None, "")));
    let rows = rows.iter().map(|(time, texts)| {
        let roof = time.roof.zip(time.of_roof).map(|(roof, share)| format!("{:3.0}% {roof}", 100.0 * share));
        let roof = roof.unwrap_or_else(|| "no model".to_owned());
        let texts = shown.iter().map(|at| Cell::from(texts[*at].clone()));
        cells![Cell::tenths(100.0 * time.share), time.time_ns, roof].into_iter().chain(texts)
    });
    page.blank()?;
    page.typed_table(1, &Table::new(columns.collect(), rows.collect()), format, &[])
}
