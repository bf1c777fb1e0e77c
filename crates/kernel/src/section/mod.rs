//! Sections: named groups of values and tables, each defined by a TOML file. See `docs/sections.md`.

mod derived;
mod file;
mod library;
mod needs;
mod reading;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use library::Library;
pub use needs::Needs;
pub use reading::{Entry, Reading, RowReading, TableReading};

use crate::expression::Expression;
use crate::whole_regex::WholeRegex;
use crate::{FileError, Unknown};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there is no section {0}")]
    UnknownSection(Unknown),
    #[error("there is no set {0}")]
    UnknownSet(Unknown),
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Section {
    pub id: String,
    pub title: String,
    pub about: String,
    pub sets: Vec<String>,
    /// `None` for a built-in one.
    pub path: Option<PathBuf>,
    order: i64,
    values: Vec<Item>,
    tables: Vec<Table>,
    /// Metrics that are listed where a report has them, and never collected.
    related: Vec<WholeRegex>,
}

#[derive(Clone, Debug)]
struct Formula {
    text: String,
    expression: Expression,
    unit: Option<String>,
}

#[derive(Clone, Debug)]
struct Item {
    label: String,
    help: String,
    /// Left out where it is unavailable, as only some GPUs or reports have it.
    optional: bool,
    source: Source,
}

#[derive(Clone, Debug)]
enum Source {
    Formula(Formula),
    /// The labels of the formulas with the lowest value.
    Lowest(Vec<(String, Formula)>),
}

#[derive(Clone, Debug)]
struct Table {
    title: String,
    /// The heading of the rows' labels, then those of the values.
    headings: Vec<String>,
    rank: bool,
    top: Option<usize>,
    rows: Rows,
}

#[derive(Clone, Debug)]
enum Rows {
    Listed(Vec<Row>),
    /// One for each part of a throughput, labelled by its name without a suffix.
    Breakdown {
        throughput: String,
        labels: BTreeMap<String, String>,
    },
    Instances {
        metric: String,
    },
}

#[derive(Clone, Debug)]
struct Row {
    label: String,
    optional: bool,
    /// `None` where a column does not apply.
    cells: Vec<Option<Formula>>,
}

impl Section {
    /// The label and the help of each value.
    pub fn glossary(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|item| (&*item.label, &*item.help))
    }

    /// The metrics whose instances it shows.
    pub fn instanced_metrics(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().filter_map(|table| match &table.rows {
            Rows::Instances { metric } => Some(metric.as_str()),
            _ => None,
        })
    }

    pub(crate) fn is_related(&self, metric: &str) -> bool {
        self.related.iter().any(|pattern| pattern.matches(metric))
    }

    /// Each formula, and whether it is optional.
    fn formulas(&self) -> Vec<(&Formula, bool)> {
        let mut formulas = Vec::new();
        for item in &self.values {
            match &item.source {
                Source::Formula(formula) => formulas.push((formula, item.optional)),
                Source::Lowest(choices) => formulas.extend(choices.iter().map(|(_, formula)| (formula, true))),
            }
        }
        for table in &self.tables {
            if let Rows::Listed(rows) = &table.rows {
                formulas
                    .extend(rows.iter().flat_map(|row| row.cells.iter().flatten().map(|cell| (cell, row.optional))));
            }
        }
        formulas
    }
}
