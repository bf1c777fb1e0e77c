//! CSV, TSV and JSON.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use gpuscope_engine::stats::{Cell, Column, Table, Unit};
use rustc_hash::FxHashMap;

use super::cache::TextCache;
use super::{Encoder, Format, Medium, Scale, Shape, number};
use crate::message::printable;

/// Whether a spreadsheet would run this text.
pub fn is_formula(text: &str) -> bool {
    // Spreadsheets skip white space and a byte order mark as they import a cell.
    let is_skipped = |c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}';
    text.trim_start_matches(is_skipped).starts_with(['=', '+', '-', '@'])
}

struct Field {
    heading: String,
    /// What stands between the value before and this one.
    lead: Vec<u8>,
    unit: Unit,
    scale: Option<Scale>,
}

pub struct Records {
    format: Format,
    is_terminal: bool,
    fields: Vec<Field>,
}

impl Records {
    pub fn new(columns: &[Column], format: Format, medium: Medium) -> Self {
        let field = |(index, column): (usize, &Column)| {
            let heading = format.heading(column);
            let lead = match (format.shape, index) {
                (Shape::Json, 0) => format!("\n    {}: ", json_string(&heading)),
                (Shape::Json, _) => format!(",\n    {}: ", json_string(&heading)),
                (_, 0) => String::new(),
                (Shape::Tsv, _) => "\t".to_owned(),
                _ => ",".to_owned(),
            };
            Field { heading, lead: lead.into_bytes(), unit: column.unit, scale: format.scale(column.unit) }
        };
        Self { format, is_terminal: medium.is_terminal, fields: columns.iter().enumerate().map(field).collect() }
    }

    fn is_json(&self) -> bool {
        self.format.shape == Shape::Json
    }

    fn text(&self, text: &str) -> String {
        if self.is_json() {
            return json_string(text);
        }
        let mut text = if self.is_terminal { printable(text).into_owned() } else { text.to_owned() };
        if self.format.shape == Shape::Tsv {
            text = text.replace(['\t', '\n', '\r'], " ");
        }
        if !self.format.raw_text && is_formula(&text) {
            text.insert(0, '\'');
        }
        let needs_quotes = match self.format.shape {
            Shape::Tsv => text.starts_with('"'),
            _ => text.contains([',', '"', '\n', '\r']),
        };
        if needs_quotes { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
    }

    /// Writes the `cells` from the column `first` on.
    fn cells<'a>(&self, first: usize, cells: &[Cell<'a>], cache: &mut TextCache<'a, String>, out: &mut Vec<u8>) {
        for (field, cell) in self.fields.iter().zip(cells).skip(first) {
            match field.lead[..] {
                [separator] => out.push(separator),
                ref lead => out.extend_from_slice(lead),
            }
            match *cell {
                Cell::Int(bits) if field.unit == Unit::Address => out.extend(self.text(&number::address(bits)).bytes()),
                Cell::Int(value) => number::integer(value, field.scale, out),
                Cell::Real(value) if value.is_finite() || !self.is_json() => number::real(value, field.scale, out),
                Cell::Null | Cell::Real(_) if self.is_json() => out.extend_from_slice(b"null"),
                Cell::Null | Cell::Real(_) => {}
                Cell::Text(Cow::Borrowed(text)) => {
                    out.extend_from_slice(cache.get(0, text, |text| self.text(text)).as_bytes());
                }
                Cell::Text(Cow::Owned(ref text)) => out.extend_from_slice(self.text(text).as_bytes()),
            }
        }
    }
}

impl Encoder for Records {
    fn head(&self, out: &mut Vec<u8>) {
        if self.is_json() {
            out.push(b'[');
        } else if self.format.header {
            let headings: Vec<Cell> = self.fields.iter().map(|field| field.heading.as_str().into()).collect();
            self.cells(0, &headings, &mut TextCache::default(), out);
            out.push(b'\n');
        }
    }

    fn rows(&self, table: &Table, rows: Range<usize>, earlier: usize, out: &mut Vec<u8>) {
        let (mut cells, mut cache, mut tails) = (Vec::new(), TextCache::default(), FxHashMap::default());
        for index in rows {
            let tail = table.read_head(index, &mut cells);
            let before = out.len();
            if self.is_json() {
                out.extend_from_slice(if earlier + index == 0 { b"\n  {" } else { b",\n  {" });
            }
            self.cells(0, &cells, &mut cache, out);
            if let Some(tail) = tail {
                out.extend_from_slice(tails.entry(tail).or_insert_with(|| {
                    let (first, mut bytes) = (cells.len(), Vec::new());
                    table.append_tail(tail, &mut cells);
                    self.cells(first, &cells, &mut cache, &mut bytes);
                    bytes
                }));
            }
            match self.format.shape {
                Shape::Json => out.extend_from_slice(b"\n  }"),
                // Readers skip an empty line, and would lose the row.
                Shape::Csv if out.len() == before => out.extend_from_slice(b"\"\"\n"),
                _ => out.push(b'\n'),
            }
        }
    }

    fn foot(&self, rows: usize, out: &mut Vec<u8>) {
        if self.is_json() {
            out.extend_from_slice(if rows == 0 { b"]\n" } else { b"\n]\n" });
        }
    }
}

/// A JSON string with its quotes. It escapes DEL and the C1 controls too, which JSON allows and terminals obey.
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
