//! The diagnosis of a timeline, as part of the overview.

use gpuscope_engine::Finding;
use gpuscope_engine::rules::related_report;
use gpuscope_engine::stats::readable::{count, factor, percent, shape, time};
use gpuscope_engine::timeline::{Analysis, KernelShare, KernelSummary, Phase, TimeBreakdown};
use maud::{Markup, html};

use crate::Result;
use crate::charts::{Bar, bars, stacked};
use crate::compare::{Figure, Pair};
use crate::place::{Page, Place};
use crate::visit::{Visit, symbol};

const MOST_KERNELS: usize = 12;
const MOST_SHARES: usize = 8;

fn partner<'a>(base: Option<&'a Analysis>, phase: &Phase) -> Option<&'a Phase> {
    let base = base?;
    if phase.ranges == 0 { Some(&base.run) } else { base.phases.iter().find(|other| other.name == phase.name) }
}

fn duration(nanoseconds: i64) -> Figure {
    Figure::new(nanoseconds as f64, |nanoseconds| if nanoseconds == 0.0 { "–".to_owned() } else { time(nanoseconds) })
}

pub fn diagnosis(visit: &Visit, analysis: &Analysis) -> Result<Markup> {
    let base = visit.base_timeline().map(|file| file.analysis()).transpose()?;
    Ok(html! {
        section.verdict {
            h1 { (analysis.run.verdict) }
            @for gpu in &analysis.gpus {
                p.muted {
                    "GPU "
                    (gpu.device)
                    @if let Some(name) = &gpu.name { " (" (name) ")" }
                    " is busy for "
                    (time(gpu.busy_ns as f64))
                    " of "
                    (time(gpu.span_ns as f64))
                    "."
                }
            }
        }
        @if !analysis.gpus.is_empty() {
            section {
                h2 { "Where the time went" }
                (time_table(visit, analysis, base))
            }
            @for phase in analysis.highlights() { (details(visit, phase, partner(base, phase))) }
            section {
                h2 { "Top kernels" }
                (top_kernels(visit, analysis, base))
            }
        }
    })
}

fn time_table(visit: &Visit, analysis: &Analysis, base: Option<&Analysis>) -> Markup {
    html! {
        .scroll {
            table.phases {
                thead {
                    tr {
                        th { "Phase" }
                        th { "Bound" }
                        th.number { "Wall" }
                        th { "Shares" }
                        @for (index, label) in TimeBreakdown::LABELS.iter().enumerate() {
                            th.number {
                                span class={ "key part-" (index) } {}
                                (label)
                            }
                        }
                    }
                }
                tbody {
                    @for phase in [&analysis.run].into_iter().chain(analysis.main_phases()) {
                        @let other = partner(base, phase);
                        tr {
                            td {
                                (visit.link(&visit.place.during(phase.start_ns, phase.end_ns), symbol(&phase.name)))
                                @if phase.ranges > 1 {
                                    span.muted { " ×" (count(phase.ranges as f64)) }
                                }
                            }
                            td {
                                (Pair::of(phase, other, |phase| Figure::text(<&str>::from(phase.bound))))
                            }
                            (Pair::of(phase, other, |phase| duration(phase.wall_ns)).cell())
                            td.shares {
                                @for own in [phase].into_iter().chain(other) { (stacked(&own.time)) }
                            }
                            @for part in 0..TimeBreakdown::LABELS.len() {
                                (Pair::of(phase, other, |phase| duration(phase.time.values()[part])).cell())
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Where a finding can be seen.
fn evidence(visit: &Visit, phase: &Phase, finding: &Finding) -> Place {
    let report = |name: &str| Place { report: Some(name.to_owned()), ..visit.place.on(Page::Reports) };
    let number = |key| finding.evidence.iter().find(|(name, _)| name == key).map(|(_, value)| *value as i64);
    match (related_report(&finding.rule), number("longest_gap_start_ns").zip(number("longest_gap_ns"))) {
        (_, Some((start, length))) => visit.place.during(start, start.saturating_add(length)),
        (Some(name), _) => report(name),
        _ => visit.place.during(phase.start_ns, phase.end_ns),
    }
}

fn shares(title: &str, own: &[KernelShare], base: Option<&[KernelShare]>) -> Markup {
    let whole: f64 = own.iter().map(|share| share.time_ns).sum();
    let bar = |share: &KernelShare| {
        let before = base.map(|base| {
            Figure::new(base.iter().find(|other| other.name == share.name).map(|other| other.time_ns), time)
        });
        let figure =
            Figure::new(share.time_ns, |taken| format!("{} · {}", time(taken), percent(taken / whole.max(1.0))));
        Bar {
            label: share.name.clone(),
            help: format!("{} launches", count(share.count)),
            value: figure.beside(before),
        }
    };
    html! {
        @if !own.is_empty() { (bars(title, &Vec::from_iter(own.iter().take(MOST_SHARES).map(bar)), None)) }
    }
}

fn details(visit: &Visit, phase: &Phase, base: Option<&Phase>) -> Markup {
    html! {
        section {
            h2 { "Findings · " (symbol(&phase.name)) }
            @if phase.ranges > 0 {
                p { (phase.verdict) }
            }
            @if let Some(steps) = &phase.steps {
                p.muted {
                    (steps.describe())
                    @if let Some(worst) = steps.outliers.first().filter(|_| visit.is_served()) {
                        " "
                        @let end = worst.start_ns.saturating_add(worst.duration_ns);
                        (visit.link(&visit.place.during(worst.start_ns, end), "Show it"))
                    }
                }
            }
            .columns {
                .findings {
                    @for finding in &phase.findings {
                        article.finding {
                            h3 {
                                (visit.link(&evidence(visit, phase, finding), &*finding.rule))
                                span.gain { "up to " (factor(finding.speedup)) " faster" }
                                span.muted { (time(finding.at_stake_ns)) " at stake" }
                            }
                            p { (finding.message) }
                            p.fix { (finding.fix) }
                        }
                    }
                    @if phase.findings.is_empty() {
                        p.muted { "The timeline shows nothing that would gain 3% or more." }
                    }
                }
                div {
                    (shares("Kernel time by family", &phase.families, base.map(|base| &*base.families)))
                    @let before = base.map(|base| &*base.captured_ranges);
                    (shares("In graphs, by captured range", &phase.captured_ranges, before))
                }
            }
        }
    }
}

fn top_kernels(visit: &Visit, analysis: &Analysis, base: Option<&Analysis>) -> Markup {
    let partner = |kernel: &KernelSummary| {
        let named = base?.kernels.iter().filter(|other| other.name == kernel.name);
        named.min_by_key(|other| {
            ((other.grid, other.block) != (kernel.grid, kernel.block), other.count.abs_diff(kernel.count))
        })
    };
    html! {
        .scroll {
            table {
                thead {
                    tr {
                        th { "Kernel" }
                        th { "Family" }
                        th.number { "Share" }
                        th.number { "Total" }
                        th.number { "Launches" }
                        th.number { "Median" }
                        th.number { "Grid" }
                        th.number { "Block" }
                        th { "Findings" }
                    }
                }
                tbody {
                    @for kernel in analysis.kernels.iter().take(MOST_KERNELS) {
                        @let other = partner(kernel);
                        @let typical = visit
                            .place
                            .during(
                                kernel.start_ns,
                                kernel.start_ns.saturating_add(kernel.duration_ns),
                            );
                        tr {
                            td { (visit.link(&typical, symbol(&kernel.name))) }
                            td { (kernel.family) }
                            td.number { (percent(kernel.share)) }
                            (Pair::of(kernel, other, |kernel| Figure::new(kernel.total_ns, time)).cell())
                            (Pair::of(kernel, other, |kernel| Figure::new(kernel.count as f64, count)).cell())
                            (Pair::of(kernel, other, |kernel| duration(kernel.duration_ns)).cell())
                            (Pair::of(kernel, other, |kernel| Figure::text(shape(kernel.grid))).cell())
                            (Pair::of(kernel, other, |kernel| Figure::text(shape(kernel.block))).cell())
                            td {
                                @for finding in &kernel.findings {
                                    span.tag title=(finding.message) { (finding.rule) }
                                    " "
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
