//! Encodes the `column` and `table` formats, whose columns are aligned for people to read.

use std::borrow::Cow;
use std::ops::Range;

use gpuscope_engine::stats::{Cell, Table, Unit};
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::cache::TextCache;
use super::layout::{self, ColumnSize};
use super::{FormatKind, TableEncoder, TableFormat, TerminalInfo, UnitScale, readable, shorten, truncate};
use crate::message::{printable, wrap};

/// Function names are cut to this width even when lines have no limit, as some have thousands of characters.
const MAX_SYMBOL_WIDTH: usize = 100;
/// When lines have no limit, text beyond this width overflows its column, so that one cell does not pad every row.
const MAX_COLUMN_WIDTH: usize = 200;

/// The left edge, the divider and the right edge of a line.
type Borders = [&'static str; 3];

/// A column that fits on the line, with the width that it was given.
struct VisibleColumn {
    index: usize,
    heading: String,
    unit: Unit,
    scale: Option<UnitScale>,
    width: usize,
    is_text: bool,
}

/// Encodes a table with aligned columns, and leaves out the columns that do not fit.
pub struct AlignedEncoder {
    format: TableFormat,
    width: Option<usize>,
    columns: Vec<VisibleColumn>,
    /// The headings of the columns that have values but do not fit.
    hidden: Vec<String>,
}

impl AlignedEncoder {
    pub fn new(table: &Table, format: TableFormat, terminal: TerminalInfo) -> Self {
        let headings: Vec<String> =
            table.columns.iter().map(|column| printable(format.heading(column).trim()).into_owned()).collect();
        let mut sizes = measure(table, format);
        for ((size, column), heading) in sizes.iter_mut().zip(&table.columns).zip(&headings) {
            size.heading = heading.width().min(terminal.width.unwrap_or(usize::MAX) / 2);
            size.detail = column.detail;
            if terminal.width.is_none() {
                size.cells =
                    size.cells.min(if column.unit == Unit::Symbol { MAX_SYMBOL_WIDTH } else { MAX_COLUMN_WIDTH });
            }
        }
        let [left, divider, right] = borders(format.kind).map(UnicodeWidthStr::width);
        let available_width =
            terminal.width.map_or(usize::MAX, |width| width.saturating_add(divider).saturating_sub(left + right));

        let mut aligned = Self { format, width: terminal.width, columns: Vec::new(), hidden: Vec::new() };
        for (index, (width, heading)) in
            layout::fit(&sizes, available_width, divider).into_iter().zip(headings).enumerate()
        {
            let unit = table.columns[index].unit;
            let is_text = sizes[index].is_text;
            match width {
                Some(width) => aligned.columns.push(VisibleColumn {
                    index,
                    heading,
                    unit,
                    scale: format.scale(unit),
                    width,
                    is_text,
                }),
                None if sizes[index].cells > 0 => aligned.hidden.push(heading),
                None => {}
            }
        }
        aligned
    }

    fn cell(&self, column: &VisibleColumn, cell: &Cell) -> String {
        let shown = readable::format_cell(cell, column.unit, column.scale);
        let fitted = match cell {
            Cell::Text(_) if column.unit == Unit::Symbol => shorten(&shown, column.width),
            Cell::Text(_) if self.width.is_some() => truncate(shown, column.width),
            _ => shown,
        };
        pad(column, &fitted)
    }

    fn line(
        &self,
        [left, divider, right]: Borders,
        out: &mut Vec<u8>,
        mut cell: impl FnMut(&VisibleColumn, &mut Vec<u8>),
    ) {
        let start = out.len();
        for (position, column) in self.columns.iter().enumerate() {
            out.extend_from_slice(if position == 0 { left } else { divider }.as_bytes());
            cell(column, out);
        }
        out.extend_from_slice(right.as_bytes());
        out.truncate(start + out[start..].trim_ascii_end().len());
        out.push(b'\n');
    }

    fn horizontal_line(&self, boxed: Borders, out: &mut Vec<u8>) {
        let borders = if self.is_boxed() { boxed } else { borders(self.format.kind) };
        self.line(borders, out, |column, out| out.extend("─".repeat(column.width).bytes()));
    }

    fn is_boxed(&self) -> bool {
        self.format.kind == FormatKind::Table
    }
}

impl TableEncoder for AlignedEncoder {
    fn header(&self, out: &mut Vec<u8>) {
        if self.is_boxed() {
            self.horizontal_line(["┌─", "─┬─", "─┐"], out);
        }
        if self.format.header {
            self.line(borders(self.format.kind), out, |column, out| {
                out.extend(pad(column, &truncate(column.heading.clone(), column.width)).bytes());
            });
            self.horizontal_line(["├─", "─┼─", "─┤"], out);
        }
    }

    fn rows(&self, table: &Table, rows: Range<usize>, _: usize, out: &mut Vec<u8>) {
        let mut cells = Vec::new();
        let mut cache = TextCache::default();
        for index in rows {
            table.read_row(index, &mut cells);
            self.line(borders(self.format.kind), out, |column, out| match &cells[column.index] {
                cell @ Cell::Text(Cow::Borrowed(text)) => {
                    out.extend_from_slice(cache.get(column.index, text, |_| self.cell(column, cell)).as_bytes());
                }
                cell => out.extend_from_slice(self.cell(column, cell).as_bytes()),
            });
        }
    }

    fn footer(&self, _: usize, out: &mut Vec<u8>) {
        if self.is_boxed() {
            self.horizontal_line(["└─", "─┴─", "─┘"], out);
        }
        if let Some(width) = self.width.filter(|_| !self.hidden.is_empty()) {
            let note = format!("No room for {}; {} has all columns.", self.hidden.join(", "), self.format.csv_flag);
            out.extend(wrap(&note, "", width).bytes());
        }
    }
}

fn borders(kind: FormatKind) -> Borders {
    if kind == FormatKind::Table { ["│ ", " │ ", " │"] } else { ["", "  ", ""] }
}

fn pad(column: &VisibleColumn, text: &str) -> String {
    let padding = " ".repeat(column.width.saturating_sub(text.width()));
    if column.is_text { format!("{text}{padding}") } else { padding + text }
}

/// Returns the width of each column's widest cell, and whether the column holds text.
fn measure(table: &Table, format: TableFormat) -> Vec<ColumnSize> {
    let empty_sizes = || vec![ColumnSize::default(); table.columns.len()];
    let measure_rows = |rows: Vec<usize>| {
        let mut sizes = empty_sizes();
        let mut cells = Vec::new();
        let mut cache = TextCache::default();
        for row in rows {
            table.read_row(row, &mut cells);
            for ((size, column), cell) in sizes.iter_mut().zip(&table.columns).zip(&cells) {
                let width = || readable::format_cell(cell, column.unit, format.scale(column.unit)).width();
                size.cells = size.cells.max(match cell {
                    Cell::Text(Cow::Borrowed(text)) => *cache.get(0, text, |_| width()),
                    _ => width(),
                });
                // Text in a column of counts is a number that the caller has already formatted.
                size.is_text |= matches!(cell, Cell::Text(_)) && column.unit != Unit::Count;
            }
        }
        sizes
    };
    let wider = |(a, b): (ColumnSize, ColumnSize)| ColumnSize {
        cells: a.cells.max(b.cells),
        is_text: a.is_text || b.is_text,
        ..a
    };
    let chunks = (0..table.len()).into_par_iter().chunks(8192).map(measure_rows);
    chunks.reduce(empty_sizes, |a, b| a.into_iter().zip(b).map(wider).collect())
}
