//! `gpuscope query` runs SQL on a trace.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpuscope_engine::stats::{Cell, Column, Progress, Rows, Table, Unit};
use gpuscope_engine::{Query, Report, SqlValue};

use crate::reporting::loss;
use crate::table::{TableFormat, TablePrinter, TerminalInfo};

/// Rows are printed in pages, so that a long result needs no more memory than a short one.
const PAGE_ROWS: usize = 16_384;

#[derive(Debug, clap::Args)]
#[command(after_help = "Besides SQLite's functions there are pid(ID) and tid(ID), which unpack a globalPid or \
                        globalTid, and the aggregates median(X) and stdev(X).")]
/// The arguments of `gpuscope query`.
pub struct Args {
    /// A SELECT on nsys's tables, in SQLite's dialect; - reads it from standard input
    #[arg(allow_hyphen_values = true)]
    sql: String,

    /// The trace: .gsrep, an nsys SQLite export, .nsys-rep or a PyTorch profiler trace
    file: PathBuf,

    /// column, table, csv, tsv or json; add :nohdr to leave out the header
    #[arg(short, long, default_value = "column")]
    format: TableFormat,

    /// In CSV and TSV, put no apostrophe before text that starts with =, +, - or @
    #[arg(long)]
    raw_text: bool,

    /// Accepted as in `stats`: a query prints only its result, warnings and errors anyway
    #[arg(short, long, hide = true)]
    quiet: bool,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let sql = if args.sql == "-" { io::read_to_string(io::stdin()).context("standard input")? } else { args.sql };
    let report = Report::open(&args.file)?;
    args.format.raw_text = args.raw_text;
    let printed = report.query(&sql, |query| print(query, args.format, &mut io::stdout()))?;
    printed.with_context(|| args.file.display().to_string())?;
    loss::warn(&report.view())?;
    Ok(ExitCode::SUCCESS)
}

fn print(query: Query, format: TableFormat, out: &mut (dyn Write + Send)) -> Result<()> {
    let column = |name: &str| Column { name: name.to_owned().into(), ..Column::new("", Unit::None, "") };
    let columns: Vec<Column> = query.column_names().into_iter().map(column).collect();
    let width = columns.len();
    let mut printer = TablePrinter::new(out, format, TerminalInfo::stdout());
    let mut print_page = |cells: Vec<Cell<'static>>| {
        let rows = Rows::lazy(cells.len() / width, cells, |all, row, cells| {
            cells.extend_from_slice(&all[row * width..][..width])
        });
        printer.page(&Table::new(columns.clone(), rows), &Progress::default())
    };
    let mut page = Vec::new();
    query.for_each_row(|row| {
        if page.len() == PAGE_ROWS * width {
            print_page(std::mem::take(&mut page))?;
        }
        page.extend(row.map(cell));
        anyhow::Ok(())
    })?;
    print_page(page)?;
    Ok(printer.finish()?)
}

fn cell(value: SqlValue) -> Cell<'static> {
    match value {
        SqlValue::Null => Cell::Null,
        SqlValue::Integer(integer) => Cell::Int(integer),
        SqlValue::Real(real) => Cell::from(real),
        SqlValue::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
        SqlValue::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>().into(),
    }
}
