//! Filters and sorts the rows of a statistics report, and matches them with a baseline's rows.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use gpuscope_engine::model::tables::{job_rank, string};
use gpuscope_engine::stats::readable::{self, shorten};
use gpuscope_engine::stats::{Cell, ReportRequest, Rows, Table, View, reports, rules};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHasher};

use crate::page_context::NAME_WIDTH;

/// The length of the longest unit, such as ` GB/s`.
const MAX_UNIT_LENGTH: usize = 5;

/// The sort column and the filter of a report's page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowOrder {
    pub column: Option<usize>,
    pub is_descending: bool,
    /// The text that some cell of a row must contain, ignoring case.
    pub filter: String,
}

/// All rows of a report, and the keys that identify a row across runs.
struct FullTable<'s> {
    table: Table<'s>,
    /// For each row, a hash of its text cells and the number of earlier rows with the same hash.
    keys: OnceLock<Vec<(u64, u32)>>,
}

/// A statistics report with a filter and a sort order applied.
pub struct SortedReport<'s> {
    pub request: ReportRequest,
    pub ordering: RowOrder,
    full: Arc<FullTable<'s>>,
    /// The indices of the rows that pass the filter, in sort order. `None` stands for all rows, unsorted.
    order: Option<Vec<u32>>,
}

/// Lists the reports that apply to a single file and then the rules of `nsys analyze`, or those of jobs for a job's tables.
pub fn known_reports(view: &View) -> Vec<&'static gpuscope_engine::stats::Report> {
    let is_job = view.trace().part_count(job_rank::TABLE.name) > 0 && view.trace().part_count(string::TABLE.name) == 0;
    let all = reports::ALL.iter().copied().chain(rules::ALL.map(|rule| &rule.report));
    all.filter(|report| report.is_for_jobs() == is_job).collect()
}

/// The number in a cell, before any rounding.
pub fn number(cell: &Cell) -> Option<f64> {
    match *cell {
        Cell::Int(value) => Some(value as f64),
        Cell::Real { unrounded, .. } => Some(unrounded),
        Cell::Null | Cell::Text(_) => None,
    }
}

/// Copies the cells of a table, so that it outlives the view that it came from.
pub fn owned_table(table: &Table) -> Table<'static> {
    let owned = |cell: Cell| match cell {
        Cell::Null => Cell::Null,
        Cell::Int(value) => Cell::Int(value),
        Cell::Real { value, unrounded } => Cell::Real { value, unrounded },
        Cell::Text(text) => text.into_owned().into(),
    };
    Table::new(table.columns.clone(), table.rows().map(|row| row.into_iter().map(owned)).collect())
}

/// Calls `read` for each row in parallel, and collects the results that are `Some`.
fn map_rows<'t, T: Send>(
    table: &'t Table,
    rows: impl IndexedParallelIterator<Item = u32>,
    read: impl Fn(u32, &mut Vec<Cell<'t>>) -> Option<T> + Send + Sync,
) -> Vec<T> {
    let results = rows.map_init(Vec::new, |cells, row| {
        table.read_row(row as usize, cells);
        read(row, cells)
    });
    results.flatten_iter().collect()
}

/// Returns the rows in which a cell contains `filter`, as the page shows it or in full. `filter` is in lower case.
fn rows_with_text(table: &Table, filter: &str) -> Vec<u32> {
    let contains = |text: &str| text.to_lowercase().contains(filter);
    // Formatting takes most of the time, and a number's text has nothing but digits and a short unit.
    let may_be_number = filter.len() <= MAX_UNIT_LENGTH || filter.contains(|c: char| c.is_ascii_digit());
    let rows = (0..table.len() as u32).into_par_iter();
    let rows = rows.map_init(<(Vec<Cell>, FxHashMap<Cow<str>, bool>)>::default, |(cells, known), row| {
        table.read_row(row as usize, cells);
        let matches = cells.drain(..).zip(&table.columns).any(|(cell, column)| match cell {
            Cell::Text(text) if text.len() > NAME_WIDTH => {
                *known.entry(text).or_insert_with_key(|text| contains(text) || contains(&shorten(text, NAME_WIDTH)))
            }
            Cell::Text(text) => contains(&text),
            Cell::Int(value) if filter.parse() == Ok(value) => true,
            _ => may_be_number && contains(&readable::cell(&cell, column.unit)),
        });
        matches.then_some(row)
    });
    rows.flatten_iter().collect()
}

impl<'s> SortedReport<'s> {
    pub fn new(request: ReportRequest, table: Table<'s>, ordering: &RowOrder) -> Self {
        let full = Arc::new(FullTable { table, keys: OnceLock::new() });
        Self { request, ordering: RowOrder::default(), full, order: None }.reordered(ordering)
    }

    /// Applies another filter and sort order without running the report again.
    pub fn reordered(&self, ordering: &RowOrder) -> Self {
        let table = self.table();
        let all = || (0..table.len() as u32).into_par_iter();
        let mut order = (!ordering.filter.is_empty()).then(|| rows_with_text(table, &ordering.filter.to_lowercase()));
        if let Some(column) = ordering.column.filter(|column| *column < table.columns.len()) {
            let rows = order.unwrap_or_else(|| all().collect());
            let mut keyed = map_rows(table, rows.into_par_iter(), |row, cells| Some((cells.swap_remove(column), row)));
            keyed.par_sort_by(|(a, _), (b, _)| if ordering.is_descending { compare(b, a) } else { compare(a, b) });
            order = Some(keyed.into_iter().map(|(_, row)| row).collect());
        }
        Self { request: self.request.clone(), ordering: ordering.clone(), full: self.full.clone(), order }
    }

    /// Returns the table with all rows, unfiltered and unsorted.
    pub fn table(&self) -> &Table<'s> {
        &self.full.table
    }

    /// Returns the number of rows that pass the filter.
    pub fn len(&self) -> usize {
        self.order.as_ref().map_or(self.table().len(), Vec::len)
    }

    /// Returns the index in the full table of the row that is shown at a position.
    pub fn row_at(&self, position: usize) -> usize {
        self.order.as_ref().map_or(position, |order| order[position] as usize)
    }

    pub fn cells(&self, row: usize) -> Vec<Cell<'_>> {
        let mut cells = Vec::new();
        self.table().read_row(row, &mut cells);
        cells
    }

    /// Returns the filtered and sorted rows as a table.
    pub fn as_shown(&self) -> Table<'_> {
        let rows = Rows::lazy(self.len(), self, |report, position, cells| {
            report.table().read_row(report.row_at(position), cells)
        });
        Table::new(self.table().columns.clone(), rows)
    }

    fn keys(&self) -> &[(u64, u32)] {
        self.full.keys.get_or_init(|| {
            let hashes = map_rows(self.table(), (0..self.table().len() as u32).into_par_iter(), |_, cells| {
                let mut hasher = FxHasher::default();
                cells.iter().for_each(|cell| {
                    if let Cell::Text(text) = cell {
                        text.hash(&mut hasher)
                    }
                });
                Some(hasher.finish())
            });
            let mut seen = FxHashMap::<u64, u32>::default();
            hashes
                .into_iter()
                .map(|hash| (hash, *seen.entry(hash).and_modify(|count| *count += 1).or_default()))
                .collect()
        })
    }

    /// Finds the baseline's row for each of `rows`. The nth row with some text matches the baseline's nth row with that
    /// text.
    pub fn baseline_rows(&self, rows: &[usize], baseline: &Self) -> Vec<Option<usize>> {
        let mut wanted: FxHashMap<_, _> = rows.iter().map(|row| (self.keys()[*row], None)).collect();
        for (row, key) in baseline.keys().iter().enumerate() {
            wanted.get_mut(key).into_iter().for_each(|matched| *matched = Some(row));
        }
        rows.iter().map(|row| wanted[&self.keys()[*row]]).collect()
    }
}

/// Orders cells: nulls first, then numbers, then text.
fn compare(a: &Cell, b: &Cell) -> std::cmp::Ordering {
    match (a, b) {
        (Cell::Int(a), Cell::Int(b)) => a.cmp(b),
        (Cell::Text(a), Cell::Text(b)) => a.cmp(b),
        _ => {
            let rank = |cell: &Cell| {
                number(cell).unwrap_or(if *cell == Cell::Null { f64::NEG_INFINITY } else { f64::INFINITY })
            };
            rank(a).total_cmp(&rank(b))
        }
    }
}
