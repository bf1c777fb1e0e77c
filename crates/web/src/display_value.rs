//! Formats the values of tables and charts, and compares each with its baseline.

use gpuscope_engine::kernel::section::MetricEntry;
use gpuscope_engine::kernel::{ScaledUnit, Value, explain};
use gpuscope_engine::stats::readable::with_separators;
use maud::{Markup, Render, html};

/// These units are not printed, because the value's label already names them.
const IMPLIED_UNITS: [&str; 12] = [
    "",
    "inst",
    "request",
    "sector",
    "sectors",
    "cycle",
    "warp",
    "thread",
    "block",
    "cluster",
    "SM",
    "register/thread",
];

/// A value as a page shows it: its text and, if it is numeric, the number for sorting and comparing.
#[derive(Clone, Debug, Default)]
pub struct DisplayValue {
    pub number: Option<f64>,
    pub text: String,
}

impl DisplayValue {
    pub fn new(number: impl Into<Option<f64>>, show: impl Fn(f64) -> String) -> Self {
        let number = number.into();
        Self { number, text: number.map(show).unwrap_or_default() }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self { number: None, text: text.into() }
    }

    pub fn of(entry: &MetricEntry) -> Self {
        Self::of_value(&entry.value, &entry.unit)
    }

    pub fn of_value(value: &Value, unit: &str) -> Self {
        match value {
            Value::Text(text) | Value::Missing(text) => Self::text(&**text),
            Value::Real(number) if !number.is_finite() => Self::text("undefined"),
            value => Self::new(value.number(), |number| format_quantity(number, unit)),
        }
    }

    pub fn with_baseline(self, base: Option<Self>) -> ComparedValue {
        ComparedValue { current: self, base }
    }
}

/// Formats a number with the multiple of its base unit that suits its size, such as `1.50 GB/s`.
pub fn format_quantity(number: f64, unit: &str) -> String {
    let scaled = ScaledUnit::fitting(unit, number);
    let value = number / scaled.size;
    let decimals = if value.fract() == 0.0 || value.abs() >= 999.5 { 0 } else { 1 + usize::from(value.abs() < 9.995) };
    let digits = with_separators(&format!("{value:.decimals$}"));
    let name = match scaled.name.as_str() {
        unit if IMPLIED_UNITS.contains(&unit) => return digits,
        "%" => return digits + "%",
        "us" => "µs".to_owned(),
        name => name
            .replace("Kbyte", "kB")
            .replace("byte", "B")
            .replace("hz", "Hz")
            .replace("flop", "FLOP")
            .replace("op/", "OP/"),
    };
    format!("{digits} {name}")
}

pub fn format_percent(value: f64) -> String {
    format!("{value:.1}%")
}

/// A value and, if a baseline is selected, the baseline's value.
#[derive(Clone, Debug, Default)]
pub struct ComparedValue {
    pub current: DisplayValue,
    pub base: Option<DisplayValue>,
}

impl ComparedValue {
    /// Takes the same value from an item and from its baseline.
    pub fn of<T>(current: &T, base: Option<&T>, value_of: impl Fn(&T) -> DisplayValue) -> Self {
        value_of(current).with_baseline(base.map(&value_of))
    }

    /// Formats the change from the baseline in per cent. The text is empty if there is no ratio.
    pub fn change(&self) -> String {
        let numbers = self.current.number.zip(self.base.as_ref().and_then(|base| base.number));
        let Some((current, base)) = numbers else { return String::new() };
        if base == 0.0 && current != base {
            return String::new();
        }
        if current == base {
            return "±0%".to_owned();
        }
        let change = 100.0 * (current - base) / base.abs();
        let digits = with_separators(&format!("{:.*}", usize::from(change.abs() < 99.95), change.abs()));
        format!("{}{digits}%", if change < 0.0 { '−' } else { '+' })
    }

    /// Formats the baseline's value and the change. Returns `None` without a baseline, or if both are the same text.
    pub fn baseline_text(&self) -> Option<String> {
        let base = self.base.as_ref().filter(|base| base.number.is_some() || base.text != self.current.text)?;
        let text = if base.text.is_empty() { "none" } else { &base.text };
        Some(format!("{text}  {}", self.change()).trim_end().to_owned())
    }

    /// Renders the value as a table cell that the browser can sort.
    pub fn cell(&self) -> Markup {
        html! {
            td.number data-value=[self.current.number] { (self) }
        }
    }
}

impl Render for ComparedValue {
    fn render(&self) -> Markup {
        html! {
            (self.current.text)
            @if let Some(comparison) = self.baseline_text() {
                small.base { (comparison) }
            }
        }
    }
}

/// Returns the tooltip of a metric: its description and its name.
pub fn metric_tooltip(entry: &MetricEntry) -> String {
    let meaning = Some(entry.help.clone()).filter(|help| !help.is_empty()).or_else(|| explain(&entry.metric));
    meaning.into_iter().chain([entry.metric.clone()]).collect::<Vec<_>>().join("\n")
}
