//! Arithmetic against the bytes that fed it, on logarithmic axes.

use gpuscope_engine::kernel::Launch;
use gpuscope_engine::stats::readable::with_separators;
use maud::{Markup, html};

use super::Subject;
use crate::compare::{Figure, quantity};

const TENSOR: &str = "SpeedOfLight_HierarchicalTensorRooflineChart";
const LEVELS: [(&str, &str); 3] = [("DRAM", "dram"), ("L2", "l2"), ("L1", "l1")];
const TYPES: [(&str, &str, &str); 3] = [
    ("FP64", "fp64", "SpeedOfLight_HierarchicalDoubleRooflineChart"),
    ("FP32", "fp32", "SpeedOfLight_HierarchicalSingleRooflineChart"),
    ("FP16", "fp16", "SpeedOfLight_HierarchicalHalfRooflineChart"),
];
/// The left, top, right and bottom of the plot.
const FRAME: [f64; 4] = [78.0, 10.0, 690.0, 300.0];

/// A kind of arithmetic or a level of memory, in its unit a second.
struct Rate {
    name: String,
    achieved: f64,
    peak: f64,
}

struct Point {
    name: String,
    level: usize,
    intensity: f64,
    achieved: f64,
    /// The lower of the two that are above it.
    roof: f64,
}

fn is_plottable(value: &f64) -> bool {
    (1e-9..1e24).contains(value)
}

impl Subject<'_> {
    fn rate(&self, launch: &Launch, name: &str, stem: &str, measured: &str) -> Option<Rate> {
        let derived =
            |ending| self.library.metric(&format!("derived__{stem}_{ending}"), &launch.metrics).value.number();
        Some(Rate { name: name.to_owned(), achieved: derived(measured)?, peak: derived("peak").filter(is_plottable)? })
    }

    fn tensor_rates(&self, launch: &Launch) -> Vec<Rate> {
        let section = self.library.sections().iter().find(|section| section.id == TENSOR);
        let tables = section.map(|section| self.library.read(section, &launch.metrics).tables).unwrap_or_default();
        let rates = tables.into_iter().flat_map(|table| table.rows).filter_map(|row| {
            let number = |column: usize| row.cells.get(column)?.as_ref()?.value.number().filter(is_plottable);
            Some(Rate { name: format!("Tensor {}", row.label), achieved: number(0)?, peak: number(1)? })
        });
        rates.collect()
    }

    /// The kinds of arithmetic and the levels of a section's chart.
    fn rates(&self, id: &str, launch: &Launch) -> Option<(Vec<Rate>, Vec<Rate>)> {
        let plain = |(name, stem, _): &(&str, &str, &str)| self.rate(launch, name, stem, "achieved");
        let (work, levels) = match id {
            "SpeedOfLight_RooflineChart" => {
                let shown = TYPES.iter().filter_map(plain).filter(|rate| rate.achieved > 0.0 || rate.name == "FP32");
                (shown.chain(self.tensor_rates(launch)).collect(), &LEVELS[..1])
            }
            TENSOR => (self.tensor_rates(launch), &LEVELS[..]),
            _ => (Vec::from_iter(plain(TYPES.iter().find(|(.., own)| *own == id)?)), &LEVELS[..]),
        };
        Some((work, levels.iter().filter_map(|(name, stem)| self.rate(launch, name, stem, "traffic")).collect()))
    }
}

fn points((work, levels): &(Vec<Rate>, Vec<Rate>)) -> Vec<Point> {
    let pairs = work.iter().flat_map(|own| levels.iter().enumerate().map(move |level| (own, level)));
    let points = pairs.map(|(own, (level, memory))| {
        let (intensity, name) = (own.achieved / memory.achieved, format!("{} against {}", own.name, memory.name));
        Point { name, level, intensity, achieved: own.achieved, roof: own.peak.min(intensity * memory.peak) }
    });
    points.filter(|point| is_plottable(&point.intensity) && is_plottable(&point.achieved)).collect()
}

/// From one power of ten to another.
struct Axis {
    powers: (i32, i32),
    pixels: (f64, f64),
}

impl Axis {
    fn around(values: impl Iterator<Item = f64>, pixels: (f64, f64)) -> Self {
        let (least, most) =
            values.fold((f64::MAX, f64::MIN_POSITIVE), |(least, most), value| (least.min(value), most.max(value)));
        Self { powers: ((least / 2.0).log10().floor() as i32, (most * 2.0).log10().ceil() as i32), pixels }
    }

    fn at(&self, value: f64) -> f64 {
        let share = (value.log10() - f64::from(self.powers.0)) / f64::from(self.powers.1 - self.powers.0);
        (10.0 * (self.pixels.0 + share * (self.pixels.1 - self.pixels.0))).round() / 10.0
    }

    fn least(&self) -> f64 {
        10_f64.powi(self.powers.0)
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        (self.powers.0..=self.powers.1)
            .step_by(1 + (self.powers.1 - self.powers.0) as usize / 10)
            .map(|power| 10_f64.powi(power))
    }
}

fn rate(value: f64) -> String {
    quantity(value, "op/s").replace("op/s", "OP/s")
}

/// A circle, a square and a diamond, so that colour is not all that tells the levels apart.
fn marker(level: usize) -> &'static str {
    ["m-5,0a5,5 0 1 0 10,0a5,5 0 1 0 -10,0", "m-4.5,-4.5h9v9h-9z", "m0,-6l6,6l-6,6l-6,-6z"][level]
}

/// `None` if the kernel and its baseline did no such arithmetic.
pub fn of_section(id: &str, subject: &Subject) -> Option<Markup> {
    let rates = subject.rates(id, subject.launch)?;
    let own = points(&rates);
    let base =
        subject.base.and_then(|(launch, _)| subject.rates(id, launch)).map(|rates| points(&rates)).unwrap_or_default();
    let (work, levels) = &rates;
    if own.is_empty() && base.is_empty() || work.is_empty() || levels.is_empty() {
        return None;
    }
    let [left, top, right, bottom] = FRAME;
    let ridges =
        work.iter().flat_map(|own| levels.iter().flat_map(|level| [0.1, 10.0].map(|by| by * own.peak / level.peak)));
    let x = Axis::around(own.iter().chain(&base).map(|point| point.intensity).chain(ridges), (left, right));
    let heights = own
        .iter()
        .chain(&base)
        .map(|point| point.achieved)
        .chain(work.iter().flat_map(|own| [own.peak, own.peak / 10.0]));
    let y = Axis::around(heights, (bottom, top));
    let [highest, fastest] = [work, levels].map(|rates| rates.iter().map(|rate| rate.peak).fold(0.0, f64::max));

    let remark = |point: &Point| {
        let before = base.iter().find(|other| other.name == point.name).map(|other| Figure::new(other.achieved, rate));
        Figure::new(point.achieved, rate).beside(before)
    };
    Some(html! {
        figure.roofline {
            svg viewBox="0 0 704 338" role="img" aria-label="Roofline" {
                @for tick in x.ticks() {
                    path.grid d={ "M" (x.at(tick)) "," (top) "V" (bottom) } {}
                    text.tick x=(x.at(tick)) y=(bottom + 15.0) text-anchor="middle" {
                        (with_separators(&(tick as f32).to_string()))
                    }
                }
                @for tick in y.ticks() {
                    path.grid d={ "M" (left) "," (y.at(tick)) "H" (right) } {}
                    text.tick x=(left - 6.0) y=(y.at(tick) + 4.0) text-anchor="end" { (rate(tick)) }
                }
                text.tick x=(left.midpoint(right)) y="334" text-anchor="middle" { "Operations for each byte" }
                @for (index, level) in levels.iter().enumerate() {
                    @let from = x.least().max(y.least() / level.peak);
                    path
                        class={ "roof level-" (index) }
                        d={
                            "M"
                            (x.at(from))
                            ","
                            (y.at(from * level.peak))
                            "L"
                            (x.at(highest / level.peak))
                            ","
                            (y.at(highest))
                        } {}
                }
                @for (index, own) in work.iter().enumerate() {
                    path.roof d={ "M" (x.at(own.peak / fastest)) "," (y.at(own.peak)) "H" (right) } {}
                    // Of kinds with one peak, the first is named.
                    @if work[..index].iter().all(|other| { (y.at(other.peak) - y.at(own.peak)).abs() > 10.0 }) {
                        text x=(right - 4.0) y=(y.at(own.peak) - 4.0) text-anchor="end" {
                            (own.name)
                            " · "
                            (rate(own.peak))
                        }
                    }
                }
                @for (points, class) in [(&base, "point before"), (&own, "point")] {
                    @for point in points {
                        path
                            class={ (class) " level-" (point.level) }
                            d={ "M" (x.at(point.intensity)) "," (y.at(point.achieved)) (marker(point.level)) }
                        {
                            title {
                                (point.name)
                                ": "
                                (rate(point.achieved))
                                " at "
                                (quantity(point.intensity, ""))
                                " for each byte"
                            }
                        }
                    }
                }
            }
            figcaption {
                @for (index, level) in levels.iter().enumerate() {
                    p {
                        svg width="26" height="12" {
                            path class={ "roof level-" (index) } d="M0,6H22" {}
                        }
                        (level.name)
                        " roof · "
                        (quantity(level.peak, "byte/s"))
                    }
                }
                @for point in &own {
                    p {
                        svg width="26" height="12" {
                            path class={ "point level-" (point.level) } d={ "M11,6" (marker(point.level)) } {}
                        }
                        (point.name)
                        br;
                        span.muted {
                            (format!("{:.0}% of its roof · ", 100.0 * point.achieved / point.roof))
                            (remark(point))
                        }
                    }
                }
                @for point in &base {
                    p.base {
                        svg width="26" height="12" {
                            path.point.before d={ "M11,6" (marker(point.level)) } {}
                        }
                        (point.name)
                        " · "
                        (rate(point.achieved))
                    }
                }
            }
        }
    })
}
