//! Values in tables and charts, each beside its baseline.

use gpuscope_engine::kernel::section::Entry;
use gpuscope_engine::kernel::{ScaledUnit, Value, explain};
use gpuscope_engine::stats::readable::with_separators;
use maud::{Markup, Render, html};

/// A value's label says what these count.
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

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub number: Option<f64>,
    pub text: String,
}

impl Figure {
    pub fn new(number: impl Into<Option<f64>>, show: impl Fn(f64) -> String) -> Self {
        let number = number.into();
        Self { number, text: number.map(show).unwrap_or_default() }
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self { number: None, text: text.into() }
    }

    pub fn of(entry: &Entry) -> Self {
        match &entry.value {
            Value::Text(text) | Value::Missing(text) => Self::text(&**text),
            Value::Real(number) if !number.is_finite() => Self::text("undefined"),
            value => Self::new(value.number(), |number| quantity(number, &entry.unit)),
        }
    }

    pub fn beside(self, base: Option<Self>) -> Pair {
        Pair { own: self, base }
    }
}

/// In the multiple of a base unit that fits.
pub fn quantity(number: f64, unit: &str) -> String {
    let scaled = ScaledUnit::fitting(unit, number);
    let value = number / scaled.size;
    let decimals = if value.fract() == 0.0 || value.abs() >= 999.5 { 0 } else { 1 + usize::from(value.abs() < 9.995) };
    let digits = with_separators(&format!("{value:.decimals$}"));
    let name = match scaled.name.as_str() {
        unit if IMPLIED_UNITS.contains(&unit) => return digits,
        "%" => return digits + "%",
        "us" => "µs".to_owned(),
        name => name.replace("Kbyte", "kB").replace("byte", "B").replace("hz", "Hz").replace("flop", "FLOP"),
    };
    format!("{digits} {name}")
}

pub fn per_cent(value: f64) -> String {
    format!("{value:.1}%")
}

#[derive(Clone, Debug, Default)]
pub struct Pair {
    pub own: Figure,
    pub base: Option<Figure>,
}

impl Pair {
    /// The same figure of a thing and of its baseline.
    pub fn of<T>(own: &T, base: Option<&T>, figure: impl Fn(&T) -> Figure) -> Self {
        figure(own).beside(base.map(&figure))
    }

    /// From the baseline. Empty where there is no ratio.
    pub fn change(&self) -> String {
        match (self.own.number, self.base.as_ref().and_then(|base| base.number)) {
            (Some(own), Some(base)) if own == base => "±0%".to_owned(),
            (Some(own), Some(base)) if base != 0.0 => {
                let change = 100.0 * (own - base) / base.abs();
                let digits = with_separators(&format!("{:.*}", usize::from(change.abs() < 99.95), change.abs()));
                format!("{}{digits}%", if change < 0.0 { '−' } else { '+' })
            }
            _ => String::new(),
        }
    }

    /// The baseline's value and the change, unless they say nothing.
    pub fn remark(&self) -> Option<String> {
        let base = self.base.as_ref().filter(|base| base.number.is_some() || base.text != self.own.text)?;
        let text = if base.text.is_empty() { "none" } else { &base.text };
        Some(format!("{text}  {}", self.change()).trim_end().to_owned())
    }

    pub fn cell(&self) -> Markup {
        html! {
            td.number data-value=[self.own.number] { (self) }
        }
    }
}

impl Render for Pair {
    fn render(&self) -> Markup {
        html! {
            (self.own.text)
            @if let Some(remark) = self.remark() {
                small.base { (remark) }
            }
        }
    }
}

/// What a metric says of itself on hover.
pub fn help(entry: &Entry) -> String {
    let meaning = Some(entry.help.clone()).filter(|help| !help.is_empty()).or_else(|| explain(&entry.metric));
    meaning.into_iter().chain([entry.metric.clone()]).collect::<Vec<_>>().join("\n")
}
