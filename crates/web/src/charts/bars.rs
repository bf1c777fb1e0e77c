//! Horizontal bars.

use gpuscope_engine::stats::readable::{percent, time};
use gpuscope_engine::timeline::TimeBreakdown;
use maud::{Markup, html};

use crate::compare::Pair;

pub struct Bar {
    pub label: String,
    pub help: String,
    pub value: Pair,
}

impl Bar {
    fn numbers(&self) -> [Option<f64>; 2] {
        [self.value.own.number, self.value.base.as_ref().and_then(|base| base.number)]
    }

    /// Of its value and its baseline's.
    pub fn largest(&self) -> f64 {
        self.numbers().into_iter().flatten().fold(0.0, f64::max)
    }
}

/// `full` is the value of a bar that fills the width; by default the largest.
pub fn bars(title: &str, rows: &[Bar], full: Option<f64>) -> Markup {
    let full = full.unwrap_or_else(|| rows.iter().map(Bar::largest).fold(f64::MIN_POSITIVE, f64::max));
    let width = |value: f64| format!("{:.2}%", (100.0 * value / full).clamp(0.0, 100.0));
    html! {
        @if !rows.is_empty() {
            figure.bars {
                figcaption { (title) }
                @for bar in rows {
                    @let [own, base] = bar.numbers();
                    .bar title=(bar.help) {
                        span.label { (bar.label) }
                        svg width="100%" height=(if base.is_some() { 20 } else { 12 }) aria-hidden="true" {
                            rect.track width="100%" height="12" {}
                            rect.own width=(width(own.unwrap_or(0.0))) height="12" {}
                            @if let Some(base) = base {
                                rect.baseline y="14" width=(width(base)) height="6" {}
                            }
                        }
                        span.number { (bar.value) }
                    }
                }
            }
        }
    }
}

/// The parts of a wall time, side by side.
pub fn stacked(parts: &TimeBreakdown) -> Markup {
    let values = parts.values().map(|part| part as f64);
    let whole = values.iter().sum::<f64>().max(1.0);
    html! {
        svg width="100%" height="14" role="img" aria-label="The shares of the times in this row" {
            @for (index, (value, label)) in values.iter().zip(TimeBreakdown::LABELS).enumerate() {
                @let before: f64 = values[..index].iter().sum();
                rect
                    class={ "part-" (index) }
                    x={ (100.0 * before / whole) "%" }
                    width={ (100.0 * value / whole) "%" }
                    height="14"
                {
                    title { (label) ": " (time(*value)) ", " (percent(value / whole)) }
                }
            }
        }
    }
}
