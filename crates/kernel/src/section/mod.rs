//! Sections, which are named groups of values and tables, each defined by a TOML file. See `docs/sections.md`.

mod derived;
mod evaluate;
mod file;
mod library;
mod required;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use evaluate::{MetricEntry, RowValues, SectionValues, TableValues};
pub use library::SectionLibrary;
pub use required::RequiredMetrics;

use crate::expression::Expression;
use crate::whole_regex::WholeRegex;
use crate::{FileError, UnknownName};

/// The reason why sections could not be loaded or selected.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there is no section {0}")]
    UnknownSection(UnknownName),
    #[error("there is no set {0}")]
    UnknownSet(UnknownName),
}

/// The result of loading or selecting sections.
pub type Result<T> = std::result::Result<T, Error>;

/// The definition of one section, as read from its TOML file.
#[derive(Clone, Debug)]
pub struct Section {
    pub id: String,
    pub title: String,
    pub about: String,
    pub sets: Vec<String>,
    /// The section's file, or `None` for a built-in section.
    pub path: Option<PathBuf>,
    order: i64,
    values: Vec<ValueDefinition>,
    tables: Vec<TableDefinition>,
    /// Patterns of metrics that are listed if a report has them, but are never collected for this section.
    related: Vec<WholeRegex>,
}

/// A parsed expression, with its text and its unit.
#[derive(Clone, Debug)]
struct Formula {
    text: String,
    expression: Expression,
    unit: Option<String>,
}

/// The definition of one `[[value]]` of a section.
#[derive(Clone, Debug)]
struct ValueDefinition {
    label: String,
    help: String,
    /// Whether the value is left out when it is unavailable, because only some GPUs or reports have it.
    optional: bool,
    source: ValueSource,
}

/// How a `[[value]]` is computed.
#[derive(Clone, Debug)]
enum ValueSource {
    Formula(Formula),
    /// The value is the labels of the formulas with the lowest result.
    Lowest(Vec<(String, Formula)>),
}

/// The definition of one `[[table]]` of a section.
#[derive(Clone, Debug)]
struct TableDefinition {
    title: String,
    /// The heading of the rows' labels, then those of the values.
    headings: Vec<String>,
    rank: bool,
    top: Option<usize>,
    rows: RowSource,
}

/// Where the rows of a table come from.
#[derive(Clone, Debug)]
enum RowSource {
    /// The file lists the rows.
    Listed(Vec<RowDefinition>),
    /// There is one row for each sub-metric of a throughput. `labels` is keyed by metric name without its suffix.
    Breakdown { throughput: String, labels: BTreeMap<String, String> },
    /// There is one row for each instance of a metric.
    Instances { metric: String },
}

#[derive(Clone, Debug)]
struct RowDefinition {
    label: String,
    optional: bool,
    /// One formula for each column, or `None` where the column does not apply to this row.
    cells: Vec<Option<Formula>>,
}

impl Section {
    /// Returns the label and the help text of each value.
    pub fn glossary(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|item| (&*item.label, &*item.help))
    }

    /// Returns the metrics whose instances the section shows.
    pub fn instanced_metrics(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().filter_map(|table| match &table.rows {
            RowSource::Instances { metric } => Some(metric.as_str()),
            _ => None,
        })
    }

    pub(crate) fn is_related(&self, metric: &str) -> bool {
        self.related.iter().any(|pattern| pattern.matches(metric))
    }

    /// Returns each formula of the section, and whether it is optional.
    fn formulas(&self) -> Vec<(&Formula, bool)> {
        let mut formulas = Vec::new();
        for item in &self.values {
            match &item.source {
                ValueSource::Formula(formula) => formulas.push((formula, item.optional)),
                ValueSource::Lowest(choices) => formulas.extend(choices.iter().map(|(_, formula)| (formula, true))),
            }
        }
        for table in &self.tables {
            if let RowSource::Listed(rows) = &table.rows {
                formulas
                    .extend(rows.iter().flat_map(|row| row.cells.iter().flatten().map(|cell| (cell, row.optional))));
            }
        }
        formulas
    }
}
