//! Encodes the CSV, TSV and JSON formats.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use gpuscope_engine::stats::{Cell, Column, Table, Unit};
use rustc_hash::FxHashMap;

use super::cache::TextCache;
use super::{FormatKind, TableEncoder, TableFormat, TerminalInfo, UnitScale, number};
use crate::message::printable;

/// Returns whether a spreadsheet would evaluate this text as a formula.
pub fn is_formula(text: &str) -> bool {
    // Spreadsheets skip white space and a byte order mark as they import a cell.
    let is_skipped = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    text.trim_start_matches(is_skipped).starts_with(['=', '+', '-', '@'])
}

/// One column, with the unit in which its values are written.
struct RecordField {
    heading: String,
    /// The bytes before each value: the separator, and in JSON the key.
    prefix: Vec<u8>,
    unit: Unit,
    scale: Option<UnitScale>,
}

/// Encodes a table as CSV, TSV or JSON, with one record for each row.
pub struct RecordEncoder {
    format: TableFormat,
    is_terminal: bool,
    fields: Vec<RecordField>,
}

impl RecordEncoder {
    pub fn new(columns: &[Column], format: TableFormat, terminal: TerminalInfo) -> Self {
        let field = |(index, column): (usize, &Column)| {
            let heading = format.heading(column);
            let prefix = match (format.kind, index) {
                (FormatKind::Json, 0) => format!("\n    {}: ", json_string(&heading)),
                (FormatKind::Json, _) => format!(",\n    {}: ", json_string(&heading)),
                (_, 0) => String::new(),
                (FormatKind::Tsv, _) => "\t".to_owned(),
                _ => ",".to_owned(),
            };
            RecordField { heading, prefix: prefix.into_bytes(), unit: column.unit, scale: format.scale(column.unit) }
        };
        Self { format, is_terminal: terminal.is_terminal, fields: columns.iter().enumerate().map(field).collect() }
    }

    fn is_json(&self) -> bool {
        self.format.kind == FormatKind::Json
    }

    fn text(&self, text: &str) -> String {
        if self.is_json() {
            return json_string(text);
        }
        let mut text = if self.is_terminal { printable(text).into_owned() } else { text.to_owned() };
        if self.format.kind == FormatKind::Tsv {
            text = text.replace(['\t', '\n', '\r'], " ");
        }
        if !self.format.raw_text && is_formula(&text) {
            text.insert(0, '\'');
        }
        let needs_quotes = match self.format.kind {
            FormatKind::Tsv => text.starts_with('"'),
            _ => text.contains([',', '"', '\n', '\r']),
        };
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    }

    /// Writes the `cells` from the column `first` on.
    fn cells<'a>(&self, first: usize, cells: &[Cell<'a>], cache: &mut TextCache<'a, String>, out: &mut Vec<u8>) {
        for (field, cell) in self.fields.iter().zip(cells).skip(first) {
            match field.prefix[..] {
                [separator] => out.push(separator),
                ref prefix => out.extend_from_slice(prefix),
            }
            match *cell {
                Cell::Int(bits) if field.unit == Unit::Address => out.extend(self.text(&number::address(bits)).bytes()),
                Cell::Int(value) => number::integer(value, field.scale, out),
                Cell::Real { value, .. } if value.is_finite() || !self.is_json() => {
                    number::real(value, field.scale, out)
                }
                Cell::Null | Cell::Real { .. } if self.is_json() => out.extend_from_slice(b"null"),
                Cell::Null | Cell::Real { .. } => {}
                Cell::Text(Cow::Borrowed(text)) => {
                    out.extend_from_slice(cache.get(0, text, |text| self.text(text)).as_bytes());
                }
                Cell::Text(Cow::Owned(ref text)) => out.extend_from_slice(self.text(text).as_bytes()),
            }
        }
    }
}

impl TableEncoder for RecordEncoder {
    fn header(&self, out: &mut Vec<u8>) {
        if self.is_json() {
            out.push(b'[');
        } else if self.format.header {
            let headings: Vec<Cell> = self.fields.iter().map(|field| field.heading.as_str().into()).collect();
            self.cells(0, &headings, &mut TextCache::default(), out);
            out.push(b'\n');
        }
    }

    fn rows(&self, table: &Table, rows: Range<usize>, previous_rows: usize, out: &mut Vec<u8>) {
        let mut cells = Vec::new();
        let mut cache = TextCache::default();
        let mut tails = FxHashMap::default();
        for index in rows {
            let tail = table.read_head(index, &mut cells);
            let before = out.len();
            if self.is_json() {
                out.extend_from_slice(if previous_rows + index == 0 { b"\n  {" } else { b",\n  {" });
            }
            self.cells(0, &cells, &mut cache, out);
            if let Some(tail) = tail {
                out.extend_from_slice(tails.entry(tail).or_insert_with(|| {
                    let first = cells.len();
                    let mut bytes = Vec::new();
                    table.append_tail(tail, &mut cells);
                    self.cells(first, &cells, &mut cache, &mut bytes);
                    bytes
                }));
            }
            match self.format.kind {
                FormatKind::Json => out.extend_from_slice(b"\n  }"),
                // Readers skip an empty line, and would lose the row.
                FormatKind::Csv if out.len() == before => out.extend_from_slice(b"\"\"\n"),
                _ => out.push(b'\n'),
            }
        }
    }

    fn footer(&self, rows: usize, out: &mut Vec<u8>) {
        if self.is_json() {
            out.extend_from_slice(if rows == 0 { b"]\n" } else { b"\n]\n" });
        }
    }
}

/// Returns a quoted JSON string. It also escapes DEL and the C1 controls, which JSON allows but terminals interpret.
pub fn json_string(text: &str) -> String {
    let mut json = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => json.extend(['\\', c]),
            c if c.is_control() => drop(write!(json, "\\u{:04x}", u32::from(c))),
            c => json.push(c),
        }
    }
    json + "\""
}
