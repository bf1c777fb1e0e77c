//! The values of one section of a launch and of its baseline, from which the charts are drawn.

use gpuscope_engine::kernel::Launch;
use gpuscope_engine::kernel::section::{MetricEntry, RowValues, SectionLibrary, SectionValues};
use maud::{Markup, html};

use super::bars::{Bar, bars};
use crate::display_value::{ComparedValue, DisplayValue, metric_tooltip};

/// One section of a launch, and the same section of its baseline.
pub struct SectionData<'a> {
    pub library: &'a SectionLibrary,
    pub launch: &'a Launch,
    pub reading: &'a SectionValues<'a>,
    pub base: Option<(&'a Launch, &'a SectionValues<'a>)>,
}

fn cell<'r>(reading: &'r SectionValues, table: usize, row: &str, column: usize) -> Option<&'r MetricEntry> {
    reading.tables.get(table)?.rows.iter().find(|candidate| candidate.label == row)?.cells.get(column)?.as_ref()
}

impl SectionData<'_> {
    /// Returns a metric of the launch and of its baseline.
    pub fn metric(&self, name: &str) -> ComparedValue {
        ComparedValue::of(self.launch, self.base.map(|(launch, _)| launch), |launch| {
            DisplayValue::of(&self.library.metric(name, &launch.metrics))
        })
    }

    /// Returns a table cell by the label of its row, or `None` if it is not a number.
    pub fn cell(&self, table: usize, row: &str, column: usize) -> Option<ComparedValue> {
        let current = cell(self.reading, table, row, column).filter(|entry| entry.value.number().is_some())?;
        Some(ComparedValue::of(
            current,
            self.base.and_then(|(_, base)| cell(base, table, row, column)),
            DisplayValue::of,
        ))
    }

    /// Draws a bar for each value whose label ends in `ending`.
    pub fn value_bars(&self, title: &str, ending: &str, full: Option<f64>) -> Markup {
        let bar = |entry: &MetricEntry| {
            let base = self.base.and_then(|(_, base)| base.values.iter().find(|other| other.label == entry.label));
            Some(Bar {
                label: entry.label.strip_suffix(ending)?.to_owned(),
                help: metric_tooltip(entry),
                value: ComparedValue::of(entry, base, DisplayValue::of),
            })
        };
        bars(title, &Vec::from_iter(self.reading.values.iter().filter_map(bar)), full)
    }

    /// Draws bars for the rows of a table that have the largest values in a column.
    pub fn table_bars(&self, table: usize, column: usize, max_rows: usize, full: Option<f64>) -> Markup {
        let Some(current) = self.reading.tables.get(table) else { return html! {} };
        let bar = |row: &RowValues| {
            let value = self.cell(table, &row.label, column)?;
            Some(Bar { label: row.label.clone(), help: metric_tooltip(row.cells[column].as_ref()?), value })
        };
        let mut rows = Vec::from_iter(current.rows.iter().filter_map(bar).filter(|bar| bar.largest() > 0.0));
        rows.sort_by(|a, b| b.largest().total_cmp(&a.largest()));
        rows.truncate(max_rows);
        let unit = current.headings.get(column + 1).filter(|_| full.is_none()).map(|heading| heading.to_lowercase());
        bars(&unit.map_or(current.title.to_owned(), |unit| format!("{}: {unit}", current.title)), &rows, full)
    }
}
