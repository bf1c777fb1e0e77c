//! Horizontal bar charts.

use gpuscope_engine::stats::readable::{percent, time};
use gpuscope_engine::timeline::TimeBreakdown;
use maud::{Markup, html};

use crate::display_value::ComparedValue;

/// One bar of a chart, with its label, its tooltip and its value.
pub struct Bar {
    pub label: String,
    pub help: String,
    pub value: ComparedValue,
}

impl Bar {
    fn numbers(&self) -> [Option<f64>; 2] {
        [self.value.current.number, self.value.base.as_ref().and_then(|base| base.number)]
    }

    /// Returns the larger of the bar's value and its baseline's.
    pub fn largest(&self) -> f64 {
        self.numbers().into_iter().flatten().fold(0.0, f64::max)
    }
}

/// Draws a bar chart. `full` is the value of a bar that fills the width, by default the largest value.
pub fn bars(title: &str, rows: &[Bar], full: Option<f64>) -> Markup {
    let full = full.unwrap_or_else(|| rows.iter().map(Bar::largest).fold(f64::MIN_POSITIVE, f64::max));
    let width = |value: f64| format!("{:.2}%", (100.0 * value / full).clamp(0.0, 100.0));
    html! {
        @if !rows.is_empty() {
            figure.bars {
                figcaption { (title) }
                @for bar in rows {
                    @let [current, base] = bar.numbers();
                    .bar title=(bar.help) {
                        span.label { (bar.label) }
                        svg width="100%" height=(if base.is_some() { 20 } else { 12 }) aria-hidden="true" {
                            rect.track width="100%" height="12" {}
                            rect.own width=(width(current.unwrap_or(0.0))) height="12" {}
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

/// Draws the parts of a wall time as one stacked bar.
pub fn stacked(parts: &TimeBreakdown) -> Markup {
    let values = parts.values().map(|part| part as f64);
    let total = values.iter().sum::<f64>().max(1.0);
    html! {
        svg width="100%" height="14" role="img" aria-label="The shares of the times in this row" {
            @for (index, (value, label)) in values.iter().zip(TimeBreakdown::LABELS).enumerate() {
                @let offset: f64 = values[..index].iter().sum();
                rect
                    class={ "part-" (index) }
                    x={ (100.0 * offset / total) "%" }
                    width={ (100.0 * value / total) "%" }
                    height="14"
                {
                    title { (label) ": " (time(*value)) ", " (percent(value / total)) }
                }
            }
        }
    }
}
