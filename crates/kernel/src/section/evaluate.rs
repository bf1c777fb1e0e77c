//! Evaluates a section's values and tables for one launch.

use super::{
    Formula, RowDefinition, RowSource, Section, SectionLibrary, TableDefinition, ValueDefinition, ValueSource,
};
use crate::expression::Expression;
use crate::{Metrics, Value, unit_of};

/// One evaluated value with its label, in its base unit.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricEntry {
    pub label: String,
    /// The name of the metric that gave the value, or else the text of its expression.
    pub metric: String,
    pub unit: String,
    pub value: Value,
    pub help: String,
}

impl MetricEntry {
    fn raw(metric: &str, metrics: &Metrics) -> Self {
        let value = metrics.get(metric).cloned().unwrap_or_else(unavailable);
        Self { label: metric.to_owned(), metric: metric.to_owned(), unit: unit_of(metric), value, help: String::new() }
    }
}

fn unavailable() -> Value {
    Value::Missing("unavailable".into())
}

/// Marks the result of a division by zero as undefined, such as the hit rate of a cache that had no requests.
fn finite_or_undefined(value: Value) -> Value {
    if value.number().is_some_and(|number| !number.is_finite()) { Value::Missing("undefined".into()) } else { value }
}

/// One evaluated row of a section's table.
#[derive(Clone, Debug, PartialEq)]
pub struct RowValues {
    pub label: String,
    /// One value for each column, or `None` where the column does not apply to this row.
    pub cells: Vec<Option<MetricEntry>>,
}

impl RowValues {
    fn rank(&self) -> f64 {
        self.cells.first().and_then(|cell| cell.as_ref()?.value.number()).unwrap_or(f64::NEG_INFINITY)
    }

    /// Returns whether the row's first value is zero, which means that the kernel did no work of this kind.
    pub fn is_idle(&self) -> bool {
        self.cells.iter().flatten().next().is_some_and(|cell| cell.value.number() == Some(0.0))
    }
}

/// One evaluated table of a section.
#[derive(Clone, Debug, PartialEq)]
pub struct TableValues<'l> {
    pub title: &'l str,
    /// The heading of the label column, then those of the value columns.
    pub headings: &'l [String],
    /// How many rows a short view shows.
    pub top: Option<usize>,
    /// The rows. There are none if the report has no data for this table.
    pub rows: Vec<RowValues>,
}

/// The evaluated values and tables of one section for one launch.
#[derive(Clone, Debug, PartialEq)]
pub struct SectionValues<'l> {
    pub values: Vec<MetricEntry>,
    pub tables: Vec<TableValues<'l>>,
}

impl SectionValues<'_> {
    /// Iterates over all values, then over all table cells.
    pub fn entries(&self) -> impl Iterator<Item = &MetricEntry> {
        let rows = self.tables.iter().flat_map(|table| &table.rows);
        self.values.iter().chain(rows.flat_map(|row| row.cells.iter().flatten()))
    }
}

impl SectionLibrary {
    /// Evaluates a section with the metrics of one launch.
    pub fn read<'l>(&self, section: &'l Section, metrics: &Metrics) -> SectionValues<'l> {
        SectionValues {
            values: section.values.iter().filter_map(|item| self.item(item, metrics)).collect(),
            tables: section.tables.iter().map(|table| self.table(table, metrics)).collect(),
        }
    }

    /// Returns a measured or derived metric, labelled with its name.
    pub fn metric(&self, name: &str, metrics: &Metrics) -> MetricEntry {
        if metrics.get(name).is_some() {
            return MetricEntry::raw(name, metrics);
        }
        let formula = Formula { text: name.to_owned(), expression: Expression::Metric(name.to_owned()), unit: None };
        self.entry(name, &formula, metrics)
    }

    fn item(&self, item: &ValueDefinition, metrics: &Metrics) -> Option<MetricEntry> {
        let entry = match &item.source {
            ValueSource::Formula(formula) => self.entry(&item.label, formula, metrics),
            ValueSource::Lowest(choices) => self.lowest(&item.label, choices, metrics),
        };
        (!item.optional || entry.value != unavailable()).then(|| MetricEntry { help: item.help.clone(), ..entry })
    }

    fn lowest(&self, label: &str, choices: &[(String, Formula)], metrics: &Metrics) -> MetricEntry {
        let value = |formula: &Formula| self.derived.evaluate(&formula.expression, metrics)?.number();
        let values: Vec<_> = choices.iter().filter_map(|(name, formula)| Some((&**name, value(formula)?))).collect();
        let value = values.iter().map(|(_, value)| *value).reduce(f64::min).map_or_else(unavailable, |lowest| {
            let names: Vec<&str> = values.iter().filter(|(_, value)| *value == lowest).map(|(name, _)| *name).collect();
            Value::Text(names.join(", ").into())
        });
        MetricEntry {
            label: label.to_owned(),
            metric: label.to_owned(),
            unit: String::new(),
            value,
            help: String::new(),
        }
    }

    fn entry(&self, label: &str, formula: &Formula, metrics: &Metrics) -> MetricEntry {
        let name = self.sole_metric(&formula.expression, metrics);
        let own_unit = |name: &str| match self.derived.0.get(name) {
            Some(derived) => derived.formula.unit.clone().unwrap_or_default(),
            None => unit_of(name),
        };
        MetricEntry {
            label: label.to_owned(),
            metric: name.unwrap_or(&formula.text).to_owned(),
            unit: formula.unit.clone().or_else(|| name.map(own_unit)).unwrap_or_default(),
            value: self.derived.evaluate(&formula.expression, metrics).map_or_else(unavailable, finite_or_undefined),
            help: String::new(),
        }
    }

    /// Returns the metric whose value an expression takes, or `None` if the expression does arithmetic.
    fn sole_metric<'e>(&self, expression: &'e Expression, metrics: &Metrics) -> Option<&'e str> {
        match expression {
            Expression::Metric(name) => Some(name),
            Expression::Either(choices) => {
                let chosen = choices.iter().find(|choice| self.derived.evaluate(choice, metrics).is_some());
                self.sole_metric(chosen.unwrap_or(&choices[0]), metrics)
            }
            Expression::Number(_) | Expression::Apply(..) => None,
        }
    }

    fn table<'l>(&self, table: &'l TableDefinition, metrics: &Metrics) -> TableValues<'l> {
        let mut rows: Vec<RowValues> = match &table.rows {
            RowSource::Listed(rows) => {
                rows.iter().filter_map(|row| self.row(row, &table.headings[1..], metrics)).collect()
            }
            RowSource::Breakdown { throughput, labels } => {
                let row = |part: &str| {
                    let counter = part.split('.').next().unwrap_or(part);
                    let label = labels.get(counter).map_or(counter, String::as_str).to_owned();
                    let entry = MetricEntry { label: table.headings[1].clone(), ..MetricEntry::raw(part, metrics) };
                    RowValues { label, cells: vec![Some(entry)] }
                };
                metrics.breakdown(throughput).map(row).collect()
            }
            RowSource::Instances { metric } => instance_rows(metric, &table.headings[1..], metrics),
        };
        if table.rank {
            rows.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        }
        TableValues { title: &table.title, headings: &table.headings, top: table.top, rows }
    }

    fn row(&self, row: &RowDefinition, headings: &[String], metrics: &Metrics) -> Option<RowValues> {
        let cell = |(cell, heading): (&Option<Formula>, &String)| Some(self.entry(heading, cell.as_ref()?, metrics));
        let cells: Vec<_> = row.cells.iter().zip(headings).map(cell).collect();
        let is_available = cells.iter().flatten().any(|cell| cell.value != unavailable());
        (is_available || !row.optional).then(|| RowValues { label: row.label.clone(), cells })
    }
}

fn instance_rows(metric: &str, headings: &[String], metrics: &Metrics) -> Vec<RowValues> {
    let instances = metrics.instances(metric);
    let total: f64 = instances.iter().filter_map(|instance| instance.value.number()).sum();
    let rows = instances.iter().map(|instance| {
        let label = match &instance.key {
            Value::Text(text) | Value::Missing(text) => text.to_string(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
        };
        let cell = |label_at: usize, metric: String, unit: String, value| {
            Some(MetricEntry { label: headings[label_at].clone(), metric, unit, value, help: String::new() })
        };
        let share = instance
            .value
            .number()
            .map_or_else(unavailable, |count| finite_or_undefined(Value::Real(100.0 * count / total)));
        let cells = vec![
            cell(0, format!("{metric}[{label}]"), unit_of(metric), instance.value.clone()),
            cell(1, format!("100 * {metric}[{label}] / {metric}"), "%".to_owned(), share),
        ];
        RowValues { label, cells }
    });
    rows.collect()
}
