//! Parses and validates a section's TOML file.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::derived::DerivedMetric;
use super::{Error, Formula, Result, RowDefinition, RowSource, Section, TableDefinition, ValueDefinition, ValueSource};
use crate::FileError;
use crate::whole_regex::WholeRegex;

/// A section without an `order` comes after every built-in section.
const DEFAULT_ORDER: i64 = 1000;
const MAX_EXPRESSION_BYTES: usize = 16 << 10;
/// A table has an expression for each row and column, so a short file could hold millions.
const MAX_EXPRESSIONS: usize = 2000;
const MAX_RELATED: usize = 100;

type SpannedString = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SectionFile {
    id: SpannedString,
    title: Option<String>,
    #[serde(default)]
    about: String,
    order: Option<i64>,
    #[serde(default)]
    sets: Vec<String>,
    #[serde(default)]
    related: Vec<SpannedString>,
    #[serde(default)]
    derived: BTreeMap<String, DerivedFile>,
    #[serde(default)]
    value: Vec<ValueFile>,
    #[serde(default)]
    table: Vec<TableFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DerivedFile {
    metric: SpannedString,
    unit: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ValueFile {
    label: SpannedString,
    metric: Option<SpannedString>,
    lowest: Option<BTreeMap<String, SpannedString>>,
    unit: Option<String>,
    #[serde(default)]
    help: String,
    #[serde(default)]
    optional: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TableFile {
    title: SpannedString,
    #[serde(default)]
    heading: String,
    #[serde(default)]
    rank: bool,
    top: Option<usize>,
    #[serde(default)]
    columns: Vec<ColumnFile>,
    #[serde(default)]
    rows: Vec<Spanned<BTreeMap<String, String>>>,
    #[serde(default)]
    optional_rows: Vec<Spanned<BTreeMap<String, String>>>,
    breakdown: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    instances: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ColumnFile {
    label: String,
    metric: SpannedString,
    unit: Option<String>,
}

/// The text of a section file, with the path that error messages show.
pub struct SectionSource<'f> {
    pub path: &'f Path,
    pub text: &'f str,
}

impl SectionSource<'_> {
    /// Returns the section and the derived metrics that the file defines.
    pub fn parse(&self) -> Result<(Section, Vec<(String, DerivedMetric)>)> {
        let file: SectionFile =
            toml::from_str(self.text).map_err(|error| self.error(error.span().unwrap_or(0..0), error.message()))?;
        let id = file.id.get_ref();
        if id.is_empty() || !id.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
            return Err(self.error(file.id.span(), "an id is made of letters, digits, `_`, `-` and `.`"));
        }
        let cells = |table: &TableFile| (table.rows.len() + table.optional_rows.len()) * table.columns.len().max(1);
        if file.value.len() + file.derived.len() + file.table.iter().map(cells).sum::<usize>() > MAX_EXPRESSIONS {
            let message = format!("the file has over {MAX_EXPRESSIONS} values, table cells and derived metrics");
            return Err(self.error(file.id.span(), message));
        }
        if let Some(extra) = file.related.get(MAX_RELATED) {
            return Err(self.error(extra.span(), format!("`related` has over {MAX_RELATED} patterns")));
        }
        let related =
            |text: &SpannedString| WholeRegex::new(text.get_ref()).map_err(|cause| self.error(text.span(), cause));
        let section = Section {
            id: id.clone(),
            title: file.title.unwrap_or_else(|| id.clone()),
            about: file.about,
            sets: file.sets,
            path: None,
            order: file.order.unwrap_or(DEFAULT_ORDER),
            values: file.value.into_iter().map(|value| self.item(value)).collect::<Result<_>>()?,
            tables: file.table.into_iter().map(|table| self.table(table)).collect::<Result<_>>()?,
            related: file.related.iter().map(related).collect::<Result<_>>()?,
        };
        if section.values.is_empty() && section.tables.is_empty() {
            return Err(self.error(file.id.span(), "a section needs a [[value]] or a [[table]]"));
        }
        let derived = file.derived.into_iter().map(|(name, DerivedFile { metric, unit })| {
            let formula = self.formula(metric.get_ref(), metric.span(), unit)?;
            Ok((name, DerivedMetric { formula, path: self.path.to_owned(), line: self.line(metric.span()) }))
        });
        Ok((section, derived.collect::<Result<_>>()?))
    }

    pub fn error(&self, span: Range<usize>, message: impl ToString) -> Error {
        FileError::Invalid { path: self.path.to_owned(), line: self.line(span), message: message.to_string() }.into()
    }

    fn line(&self, span: Range<usize>) -> usize {
        1 + self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count()
    }

    fn formula(&self, text: &str, span: Range<usize>, unit: Option<String>) -> Result<Formula> {
        let expression = text.parse().map_err(|message| self.error(span, message))?;
        Ok(Formula { text: text.split_whitespace().collect::<Vec<_>>().join(" "), expression, unit })
    }

    fn item(&self, ValueFile { label, metric, lowest, unit, help, optional }: ValueFile) -> Result<ValueDefinition> {
        let source = match (metric, lowest) {
            (Some(metric), None) => ValueSource::Formula(self.formula(metric.get_ref(), metric.span(), unit)?),
            (None, Some(choices)) => {
                let choice = |(label, text): (String, SpannedString)| {
                    Ok((label, self.formula(text.get_ref(), text.span(), None)?))
                };
                ValueSource::Lowest(choices.into_iter().map(choice).collect::<Result<_>>()?)
            }
            _ => return Err(self.error(label.span(), "a value needs either `metric` or `lowest`")),
        };
        Ok(ValueDefinition { label: label.into_inner(), help, optional, source })
    }

    fn table(&self, file: TableFile) -> Result<TableDefinition> {
        if let Some(long) = file.columns.iter().find(|column| column.metric.get_ref().len() > MAX_EXPRESSION_BYTES) {
            return Err(self.error(long.metric.span(), "the expression is longer than 16 KiB"));
        }
        let listed = (file.rows.iter().map(|row| (row, false))).chain(file.optional_rows.iter().map(|row| (row, true)));
        let has_columns_and_rows = (!file.columns.is_empty(), listed.clone().next().is_some());
        let (headings, rows) = match (has_columns_and_rows, file.breakdown, file.instances) {
            ((true, true), None, None) => {
                let rows = listed.map(|(row, optional)| self.row(row, optional, &file.columns));
                (
                    file.columns.iter().map(|column| &*column.label).collect(),
                    RowSource::Listed(rows.collect::<Result<_>>()?),
                )
            }
            ((false, false), Some(throughput), None) => {
                (vec!["Of Peak"], RowSource::Breakdown { throughput, labels: file.labels })
            }
            ((false, false), None, Some(metric)) => (vec!["Count", "Share"], RowSource::Instances { metric }),
            _ => {
                return Err(
                    self.error(file.title.span(), "a table needs `columns` and `rows`, or `breakdown`, or `instances`")
                );
            }
        };
        let headings = [file.heading].into_iter().chain(headings.into_iter().map(str::to_owned)).collect();
        Ok(TableDefinition { title: file.title.into_inner(), headings, rank: file.rank, top: file.top, rows })
    }

    fn row(
        &self,
        row: &Spanned<BTreeMap<String, String>>,
        optional: bool,
        columns: &[ColumnFile],
    ) -> Result<RowDefinition> {
        let keys = row.get_ref();
        let fail = |message: String| self.error(row.span(), message);
        let label = keys.get("label").ok_or_else(|| fail("a row needs a `label`".to_owned()))?.clone();
        let placeholders = columns.iter().flat_map(|column| column.metric.get_ref().split('{').skip(1));
        let used = BTreeSet::from_iter(placeholders.filter_map(|piece| Some(piece.split_once('}')?.0)));
        if let Some(key) = keys.keys().find(|key| *key != "label" && !used.contains(key.as_str())) {
            return Err(fail(format!("no column uses `{{{key}}}`")));
        }
        let dummy_keys = keys.keys().map(|key| (key.clone(), "x".to_owned())).collect();
        let cell = |column: &ColumnFile| {
            let filled = fill_template(column.metric.get_ref(), keys)
                .map_err(|message| self.error(column.metric.span(), message))?;
            // A syntax error is reported at the column if it also occurs with dummy values, and at the row otherwise.
            if let Ok(Some(text)) = fill_template(column.metric.get_ref(), &dummy_keys) {
                self.formula(&text, column.metric.span(), None)?;
            }
            filled.map(|text| self.formula(&text, row.span(), column.unit.clone())).transpose()
        };
        Ok(RowDefinition { label, optional, cells: columns.iter().map(cell).collect::<Result<_>>()? })
    }
}

/// Replaces each `{key}` in a column's template with the row's value. It returns `None` if the row lacks a key.
fn fill_template(template: &str, keys: &BTreeMap<String, String>) -> std::result::Result<Option<String>, &'static str> {
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (key, rest) = piece.split_once('}').ok_or("a `{` has no `}`")?;
        let Some(value) = keys.get(key) else { return Ok(None) };
        text.extend([value, rest]);
        if text.len() > MAX_EXPRESSION_BYTES {
            return Err("the expression is longer than 16 KiB");
        }
    }
    Ok(Some(text))
}
