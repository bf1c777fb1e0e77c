//! Formats metric values and their units as text.

use gpuscope_engine::kernel::section::MetricEntry;
use gpuscope_engine::kernel::{ScaledUnit, Value};

use super::flags::MetricNaming;
use super::output::KernelPageWriter;
use crate::table::with_separators;

/// Formats a number as ncu does: as an integer if it is whole and unscaled, and otherwise with `decimals` decimals.
pub fn number(value: f64, unit: &ScaledUnit, decimals: usize) -> String {
    match value {
        _ if value.is_nan() => "nan".to_owned(),
        _ if unit.size == 1.0 && value.fract() == 0.0 => format!("{value:.0}"),
        _ => format!("{:.decimals$}", value / unit.size),
    }
}

/// Formats a value. For a missing value it returns the reason why it is missing.
pub fn text(value: &Value, unit: &ScaledUnit, decimals: usize) -> String {
    match value {
        Value::Integer(value) if unit.size == 1.0 => value.to_string(),
        Value::Integer(value) => number(*value as f64, unit, decimals),
        Value::Real(value) => number(*value, unit, decimals),
        Value::Text(text) | Value::Missing(text) => text.to_string(),
    }
}

impl KernelPageWriter {
    /// Returns the unit in which to print values up to `largest`.
    pub fn unit(&self, base: &str, largest: Option<f64>) -> ScaledUnit {
        largest
            .filter(|_| self.scales_units())
            .map_or_else(|| ScaledUnit::base(base), |value| ScaledUnit::fitting(base, value))
    }

    /// Adds thousands separators, except in CSV.
    pub fn grouped(&self, number: String) -> String {
        if self.flags.csv { number } else { with_separators(&number) }
    }

    /// Returns an entry's formatted value and the name of its unit.
    pub fn show(&self, entry: &MetricEntry) -> (String, String) {
        let unit = self.unit(&entry.unit, entry.value.number());
        match &entry.value {
            Value::Missing(_) if self.flags.csv => ("n/a".to_owned(), unit.name),
            Value::Missing(reason) => (reason.to_string(), String::new()),
            Value::Text(text) => (text.to_string(), unit.name),
            number => (self.grouped(text(number, &unit, 2)), unit.name),
        }
    }

    /// Returns a metric's label, its name or both, as `--print-metric-name` says.
    pub fn name(&self, label: &str, metric: &str) -> String {
        match self.flags.print_metric_name {
            MetricNaming::LabelName if label != metric => format!("{label} ({metric})"),
            MetricNaming::Name => metric.to_owned(),
            _ => label.to_owned(),
        }
    }
}
