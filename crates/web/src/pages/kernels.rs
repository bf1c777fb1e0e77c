//! The summary of all profiled launches.

use gpuscope_engine::IndexedLaunch;
use gpuscope_engine::kernel::rules::{COMPUTE, MEMORY};
use gpuscope_engine::stats::readable::{count, factor, time};
use maud::{Markup, html};

use super::findings;
use super::frame::{hidden_fields, row_filter, sortable};
use crate::Result;
use crate::compare::{Figure, Pair, per_cent};
use crate::place::{Page, Place};
use crate::visit::{Visit, symbol};

/// A browser is slow with longer tables.
const PAGE_ROWS: usize = 2000;
const MOST_FINDINGS: usize = 5;
const MOST_KERNELS: usize = 8;

type Column = (&'static str, &'static str, fn(&IndexedLaunch) -> Figure);

const COLUMNS: [Column; 10] = [
    ("Duration", "Alone on the GPU", |own| Figure::new(own.launch.duration(), time)),
    ("Speed-up", "The estimate of its first finding", |own| Figure::new(own.speedup(), factor)),
    ("Saved", "The time that this would save", |own| Figure::new(own.time_saved(), time)),
    ("Finding", "The first", |own| Figure::text(own.advice.findings.first().map_or("", |finding| &finding.rule))),
    ("Bound", "By its busiest unit", |own| Figure::text(own.advice.bound.name())),
    ("Compute", "The load on the busiest part of the SMs", |own| {
        Figure::new(own.launch.metrics.number(COMPUTE), per_cent)
    }),
    ("Memory", "The load on the busiest part of L1, L2 and DRAM", |own| {
        Figure::new(own.launch.metrics.number(MEMORY), per_cent)
    }),
    ("Registers", "Of each thread", |own| {
        Figure::new(own.launch.metrics.number("launch__registers_per_thread"), count)
    }),
    ("Grid", "", |own| Figure::text(&own.shape_texts()[0])),
    ("Block", "", |own| Figure::text(&own.shape_texts()[1])),
];

fn name(visit: &Visit, advised: &IndexedLaunch) -> Markup {
    visit.link(&visit.place.of_launch(Page::Details, advised.id()), symbol(&advised.launch.simple_name()))
}

fn table(visit: &Visit, launches: &[&IndexedLaunch]) -> Result<Markup> {
    Ok(html! {
        .scroll {
            table {
                thead {
                    tr {
                        (sortable("ID", "", true))
                        (sortable("Kernel", "", false))
                        @for (title, help, _) in COLUMNS { (sortable(title, help, true)) }
                    }
                }
                tbody {
                    @for advised in launches {
                        @let base = visit.baseline_of(advised)?;
                        tr {
                            td.number data-value=(advised.id()) { (advised.id()) }
                            td { (name(visit, advised)) }
                            @for (.., figure) in COLUMNS { (Pair::of(*advised, base, figure).cell()) }
                        }
                    }
                }
            }
        }
    })
}

pub fn page(visit: &Visit) -> Result<Markup> {
    let counters = visit.file.counters()?;
    let (mut launches, all) = (counters.ranked(), counters.launches.len());
    let is_paged = all > PAGE_ROWS && visit.is_served();
    if let Some(text) = visit.place.q.as_ref().filter(|_| is_paged).map(|text| text.to_lowercase()) {
        launches.retain(|advised| advised.launch.row.demangled_name.to_lowercase().contains(&text));
    }
    let first = visit.place.skip.unwrap_or(0).min(launches.len());
    let shown = &launches[first..launches.len().min(first + PAGE_ROWS)];
    Ok(html! {
        h1 { "Kernels" }
        @for failure in &counters.rule_failures {
            p.warning { (failure) }
        }
        .toolbar {
            @if is_paged {
                form action="kernels" {
                    (hidden_fields(&visit.place.on(Page::Kernels)))
                    input
                        type="search"
                        name="q"
                        value=[&visit.place.q]
                        placeholder="Filter by name"
                        aria-label="Filter by name";
                }
            } @else { (row_filter(visit, "Filter launches")) }
            span.muted {
                @if shown.len() < all { (count(shown.len() as f64)) " of " }
                (count(all as f64))
                " launches, by the time that their first finding would save"
            }
            @if is_paged && first + shown.len() < launches.len() {
                (visit.link(&Place { skip: Some(first + PAGE_ROWS),..visit.place.clone() }, "Next"))
            }
        }
        (table(visit, shown)?)
    })
}

/// For the overview.
pub fn highlights(visit: &Visit) -> Result<Markup> {
    let counters = visit.file.counters()?;
    let whole: f64 = counters.launches.iter().filter_map(|advised| advised.launch.duration()).sum();
    let saved = counters.launches.iter().filter_map(IndexedLaunch::time_saved).fold(0.0, |all, saved| all + saved);
    let mut typical = counters.ranked();
    typical.retain(|advised| advised.is_typical);
    let with_findings = typical.iter().filter_map(|advised| Some((*advised, advised.advice.findings.first()?)));
    let findings = Vec::from_iter(with_findings.take(MOST_FINDINGS));
    typical.sort_by(|a, b| b.launch.duration().unwrap_or(0.0).total_cmp(&a.launch.duration().unwrap_or(0.0)));
    typical.truncate(MOST_KERNELS);
    Ok(html! {
        section.verdict {
            h1 {
                (count(counters.launches.len() as f64))
                @if counters.launches.len() == 1 { " launch takes " } @else { " launches take " }
                (time(whole))
                ". "
                @if saved > 0.0 { "The first finding of each would save about " (time(saved)) "." } @else {
                    "No rule that ran found a gain."
                }
            }
        }
        section {
            h2 { "Top kernels" }
            (table(visit, &typical)?)
        }
        @if !findings.is_empty() {
            section {
                h2 { "Findings" }
                @for (advised, finding) in findings {
                    h3 {
                        (name(visit, advised))
                        span.muted { " · saves " (advised.time_saved().map(time).unwrap_or_default()) }
                    }
                    (findings::card(visit, finding, advised, visit.baseline_of(advised)?))
                }
            }
        }
    })
}
