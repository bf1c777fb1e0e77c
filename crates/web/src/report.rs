//! A statistics report, filtered and sorted.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use gpuscope_engine::stats::{Cell, Request, Rows, Table, View, reports, rules};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHasher};

use crate::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ordering {
    pub column: Option<usize>,
    pub is_descending: bool,
    /// Text that a cell of each row must hold, in any case.
    pub filter: String,
}

/// A report's rows, and what tells them apart from run to run.
struct Whole<'s> {
    table: Table<'s>,
    /// For each row, a hash of its text, and how many earlier rows have the same.
    keys: OnceLock<Vec<(u64, u32)>>,
}

pub struct Report<'s> {
    pub request: Request,
    pub ordering: Ordering,
    whole: Arc<Whole<'s>>,
    /// The rows that pass, in order. `None` for all, as they are.
    order: Option<Vec<u32>>,
}

/// The reports on one file, then the rules of nsys.
pub fn known() -> Vec<&'static gpuscope_engine::stats::Report> {
    reports::ALL
        .iter()
        .copied()
        .filter(|report| !report.is_for_jobs())
        .chain(rules::ALL.map(|rule| &rule.report))
        .collect()
}

pub fn number(cell: &Cell) -> Option<f64> {
    match *cell {
        Cell::Int(value) => Some(value as f64),
        Cell::Real(value) => Some(value),
        Cell::Null | Cell::Text(_) => None,
    }
}

/// What `read` gives for each of these rows.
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

impl<'s> Report<'s> {
    pub fn run(view: &'s View<'s>, request: &str, ordering: &Ordering) -> Result<Self> {
        let request = Request::parse(request, &known()).map_err(|cause| Error::NotFound(cause.to_string()))?;
        let whole = Arc::new(Whole { table: request.run(view)?, keys: OnceLock::new() });
        Ok(Self { request, ordering: Ordering::default(), whole, order: None }.reordered(ordering))
    }

    pub fn reordered(&self, ordering: &Ordering) -> Self {
        let (table, filter) = (self.table(), ordering.filter.to_lowercase());
        let all = || (0..table.len() as u32).into_par_iter();
        let holds = |cell: &Cell| match cell {
            Cell::Text(text) => text.to_lowercase().contains(&filter),
            Cell::Int(value) => filter.parse() == Ok(*value),
            Cell::Null | Cell::Real(_) => false,
        };
        let mut order =
            (!filter.is_empty()).then(|| map_rows(table, all(), |row, cells| cells.iter().any(holds).then_some(row)));
        if let Some(column) = ordering.column.filter(|column| *column < table.columns.len()) {
            let rows = order.unwrap_or_else(|| all().collect());
            let mut keyed = map_rows(table, rows.into_par_iter(), |row, cells| Some((cells.swap_remove(column), row)));
            keyed.par_sort_by(|(a, _), (b, _)| if ordering.is_descending { compare(b, a) } else { compare(a, b) });
            order = Some(keyed.into_iter().map(|(_, row)| row).collect());
        }
        Self { request: self.request.clone(), ordering: ordering.clone(), whole: self.whole.clone(), order }
    }

    /// With all its rows.
    pub fn table(&self) -> &Table<'s> {
        &self.whole.table
    }

    /// How many rows pass the filter.
    pub fn len(&self) -> usize {
        self.order.as_ref().map_or(self.table().len(), Vec::len)
    }

    /// The row of the table that is shown at this place.
    pub fn row_at(&self, place: usize) -> usize {
        self.order.as_ref().map_or(place, |order| order[place] as usize)
    }

    pub fn cells(&self, row: usize) -> Vec<Cell<'_>> {
        let mut cells = Vec::new();
        self.table().read_row(row, &mut cells);
        cells
    }

    pub fn as_shown(&self) -> Table<'_> {
        let rows =
            Rows::lazy(self.len(), self, |report, place, cells| report.table().read_row(report.row_at(place), cells));
        Table::new(self.table().columns.clone(), rows)
    }

    fn keys(&self) -> &[(u64, u32)] {
        self.whole.keys.get_or_init(|| {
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

    /// For each of these rows, the baseline's that has the same text as often before it.
    pub fn partners(&self, rows: &[usize], baseline: &Self) -> Vec<Option<usize>> {
        let mut wanted: FxHashMap<_, _> = rows.iter().map(|row| (self.keys()[*row], None)).collect();
        for (row, key) in baseline.keys().iter().enumerate() {
            wanted.get_mut(key).into_iter().for_each(|partner| *partner = Some(row));
        }
        rows.iter().map(|row| wanted[&self.keys()[*row]]).collect()
    }
}

/// Nulls come first, then numbers, then text.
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
