//! The `column` and `table` formats.

use std::borrow::Cow;
use std::ops::Range;

use gpuscope_engine::stats::{Cell, Table, Unit};
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use super::cache::TextCache;
use super::layout::{self, Demand};
use super::{Encoder, Format, Medium, Scale, Shape, readable, shorten, truncate};
use crate::message::{printable, wrap};

/// With no width to fit, a signature still stops here, as some run to thousands of characters.
const LONGEST_SYMBOL: usize = 100;
/// With no width to fit, longer text sticks out of its column, so that one cell does not pad every row.
const WIDEST_COLUMN: usize = 200;

/// The left edge, the divider and the right edge of a line.
type Borders = [&'static str; 3];

struct Slot {
    index: usize,
    heading: String,
    unit: Unit,
    scale: Option<Scale>,
    width: usize,
    is_text: bool,
}

pub struct Aligned {
    format: Format,
    width: Option<usize>,
    slots: Vec<Slot>,
    /// The headings of the columns that have values and no room.
    hidden: Vec<String>,
}

impl Aligned {
    pub fn new(table: &Table, format: Format, medium: Medium) -> Self {
        let headings: Vec<String> =
            table.columns.iter().map(|column| printable(format.heading(column).trim()).into_owned()).collect();
        let mut demands = measure(table, format);
        for ((demand, column), heading) in demands.iter_mut().zip(&table.columns).zip(&headings) {
            (demand.heading, demand.detail) =
                (heading.width().min(medium.width.unwrap_or(usize::MAX) / 2), column.detail);
            if medium.width.is_none() {
                demand.cells =
                    demand.cells.min(if column.unit == Unit::Symbol { LONGEST_SYMBOL } else { WIDEST_COLUMN });
            }
        }
        let [left, divider, right] = borders(format.shape).map(UnicodeWidthStr::width);
        let room = medium.width.map_or(usize::MAX, |width| width.saturating_add(divider).saturating_sub(left + right));

        let mut aligned = Self { format, width: medium.width, slots: Vec::new(), hidden: Vec::new() };
        for (index, (width, heading)) in layout::fit(&demands, room, divider).into_iter().zip(headings).enumerate() {
            let (unit, is_text) = (table.columns[index].unit, demands[index].is_text);
            match width {
                Some(width) => {
                    aligned.slots.push(Slot { index, heading, unit, scale: format.scale(unit), width, is_text })
                }
                None if demands[index].cells > 0 => aligned.hidden.push(heading),
                None => {}
            }
        }
        aligned
    }

    fn cell(&self, slot: &Slot, cell: &Cell) -> String {
        let shown = readable::show(cell, slot.unit, slot.scale);
        let fitted = match cell {
            Cell::Text(_) if slot.unit == Unit::Symbol => shorten(&shown, slot.width),
            Cell::Text(_) if self.width.is_some() => truncate(shown, slot.width),
            _ => shown,
        };
        pad(slot, &fitted)
    }

    fn line(&self, [left, divider, right]: Borders, out: &mut Vec<u8>, mut cell: impl FnMut(&Slot, &mut Vec<u8>)) {
        let start = out.len();
        for (position, slot) in self.slots.iter().enumerate() {
            out.extend_from_slice(if position == 0 { left } else { divider }.as_bytes());
            cell(slot, out);
        }
        out.extend_from_slice(right.as_bytes());
        out.truncate(start + out[start..].trim_ascii_end().len());
        out.push(b'\n');
    }

    fn rule(&self, boxed: Borders, out: &mut Vec<u8>) {
        let borders = if self.is_boxed() { boxed } else { borders(self.format.shape) };
        self.line(borders, out, |slot, out| out.extend("─".repeat(slot.width).bytes()));
    }

    fn is_boxed(&self) -> bool {
        self.format.shape == Shape::Table
    }
}

impl Encoder for Aligned {
    fn head(&self, out: &mut Vec<u8>) {
        if self.is_boxed() {
            self.rule(["┌─", "─┬─", "─┐"], out);
        }
        if self.format.header {
            self.line(borders(self.format.shape), out, |slot, out| {
                out.extend(pad(slot, &truncate(slot.heading.clone(), slot.width)).bytes());
            });
            self.rule(["├─", "─┼─", "─┤"], out);
        }
    }

    fn rows(&self, table: &Table, rows: Range<usize>, _: usize, out: &mut Vec<u8>) {
        let (mut cells, mut cache) = (Vec::new(), TextCache::default());
        for index in rows {
            table.read_row(index, &mut cells);
            self.line(borders(self.format.shape), out, |slot, out| match &cells[slot.index] {
                cell @ Cell::Text(Cow::Borrowed(text)) => {
                    out.extend_from_slice(cache.get(slot.index, text, |_| self.cell(slot, cell)).as_bytes());
                }
                cell => out.extend_from_slice(self.cell(slot, cell).as_bytes()),
            });
        }
    }

    fn foot(&self, _: usize, out: &mut Vec<u8>) {
        if self.is_boxed() {
            self.rule(["└─", "─┴─", "─┘"], out);
        }
        if let Some(width) = self.width.filter(|_| !self.hidden.is_empty()) {
            let note = format!("No room for {}; {} has all columns.", self.hidden.join(", "), self.format.csv_flag);
            out.extend(wrap(&note, "", width).bytes());
        }
    }
}

fn borders(shape: Shape) -> Borders {
    if shape == Shape::Table { ["│ ", " │ ", " │"] } else { ["", "  ", ""] }
}

fn pad(slot: &Slot, text: &str) -> String {
    let padding = " ".repeat(slot.width.saturating_sub(text.width()));
    if slot.is_text { format!("{text}{padding}") } else { padding + text }
}

/// The widest cell of each column, and whether any is text.
fn measure(table: &Table, format: Format) -> Vec<Demand> {
    let nothing = || vec![Demand::default(); table.columns.len()];
    let measure_rows = |rows: Vec<usize>| {
        let (mut demands, mut cells, mut cache) = (nothing(), Vec::new(), TextCache::default());
        for row in rows {
            table.read_row(row, &mut cells);
            for ((demand, column), cell) in demands.iter_mut().zip(&table.columns).zip(&cells) {
                let width = || readable::show(cell, column.unit, format.scale(column.unit)).width();
                demand.cells = demand.cells.max(match cell {
                    Cell::Text(Cow::Borrowed(text)) => *cache.get(0, text, |_| width()),
                    _ => width(),
                });
                // Text in a column of counts is a number that came formatted.
                demand.is_text |= matches!(cell, Cell::Text(_)) && column.unit != Unit::Count;
            }
        }
        demands
    };
    let wider = |(a, b): (Demand, Demand)| Demand { cells: a.cells.max(b.cells), is_text: a.is_text || b.is_text, ..a };
    let chunks = (0..table.len()).into_par_iter().chunks(8192).map(measure_rows);
    chunks.reduce(nothing, |a, b| a.into_iter().zip(b).map(wider).collect())
}
