//! Charts in SVG, and which section has which.

mod bars;
mod memory;
pub mod occupancy;
mod roofline;

pub use bars::{Bar, bars, stacked};
use gpuscope_engine::kernel::Launch;
use gpuscope_engine::kernel::section::{Entry, Library, Reading, RowReading};
use maud::{Markup, html};

use crate::compare::{Figure, Pair, help};
use crate::visit::Visit;

/// One section of a launch, and the same of its baseline.
pub struct Subject<'a> {
    pub library: &'a Library,
    pub launch: &'a Launch,
    pub reading: &'a Reading<'a>,
    pub base: Option<(&'a Launch, &'a Reading<'a>)>,
}

fn cell<'r>(reading: &'r Reading, table: usize, row: &str, column: usize) -> Option<&'r Entry> {
    reading.tables.get(table)?.rows.iter().find(|own| own.label == row)?.cells.get(column)?.as_ref()
}

impl Subject<'_> {
    fn metric(&self, name: &str) -> Pair {
        Pair::of(self.launch, self.base.map(|(launch, _)| launch), |launch| {
            Figure::of(&self.library.metric(name, &launch.metrics))
        })
    }

    /// Of a table, by the label of its row. `None` unless it is a number.
    fn cell(&self, table: usize, row: &str, column: usize) -> Option<Pair> {
        let own = cell(self.reading, table, row, column).filter(|entry| entry.value.number().is_some())?;
        Some(Pair::of(own, self.base.and_then(|(_, base)| cell(base, table, row, column)), Figure::of))
    }

    /// The values whose labels have this ending.
    fn value_bars(&self, title: &str, ending: &str, full: Option<f64>) -> Markup {
        let bar = |entry: &Entry| {
            let base = self.base.and_then(|(_, base)| base.values.iter().find(|other| other.label == entry.label));
            Some(Bar {
                label: entry.label.strip_suffix(ending)?.to_owned(),
                help: help(entry),
                value: Pair::of(entry, base, Figure::of),
            })
        };
        bars(title, &Vec::from_iter(self.reading.values.iter().filter_map(bar)), full)
    }

    /// The largest rows of a table, by one of its columns.
    fn table_bars(&self, table: usize, column: usize, most: usize, full: Option<f64>) -> Markup {
        let Some(own) = self.reading.tables.get(table) else { return html! {} };
        let bar = |row: &RowReading| {
            let value = self.cell(table, &row.label, column)?;
            Some(Bar { label: row.label.clone(), help: help(row.cells[column].as_ref()?), value })
        };
        let mut rows = Vec::from_iter(own.rows.iter().filter_map(bar).filter(|bar| bar.largest() > 0.0));
        rows.sort_by(|a, b| b.largest().total_cmp(&a.largest()));
        rows.truncate(most);
        let unit = own.headings.get(column + 1).filter(|_| full.is_none()).map(|heading| heading.to_lowercase());
        bars(&unit.map_or(own.title.to_owned(), |unit| format!("{}: {unit}", own.title)), &rows, full)
    }
}

/// `None` for a section that has no chart, or lacks its values.
pub fn of_section(id: &str, subject: &Subject, visit: &Visit) -> Option<Markup> {
    const PERCENT: Option<f64> = Some(100.0);
    let chart = match id {
        "SpeedOfLight" => html! {
            (subject.value_bars("Share of the peak", " Throughput", PERCENT))
            (subject.table_bars(0, 0, 5, PERCENT))
            (subject.table_bars(1, 0, 5, PERCENT))
        },
        "ComputeWorkloadAnalysis" => subject.table_bars(0, 0, 12, PERCENT),
        "MemoryWorkloadAnalysis_Chart" => memory::diagram(subject)?,
        "SchedulerStats" => subject.value_bars("Warps of each scheduler", " Warps Per Scheduler", None),
        "WarpStateStats" => subject.table_bars(0, 0, 10, None),
        "InstructionStats" => subject.table_bars(0, 0, 14, None),
        "Occupancy" => occupancy::calculator(visit, subject),
        _ => roofline::of_section(id, subject)?,
    };
    Some(chart).filter(|chart| !chart.0.is_empty())
}
