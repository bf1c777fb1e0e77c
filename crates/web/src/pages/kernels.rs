//! The kernels page, which lists all profiled launches, and its summary on the overview.

use gpuscope_engine::IndexedLaunch;
use gpuscope_engine::kernel::rules::{COMPUTE, MEMORY};
use gpuscope_engine::stats::readable::{count, factor, time};
use maud::{Markup, html};

use super::common::{hidden_fields, row_filter, sortable};
use super::findings;
use crate::Result;
use crate::display_value::{ComparedValue, DisplayValue, format_percent};
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};

/// The number of rows on one page. A browser is slow with longer tables.
const PAGE_ROWS: usize = 2000;
const MAX_FINDINGS: usize = 5;
const MAX_KERNELS: usize = 8;

/// A column's title, its tooltip, and the function that gives its value for a launch.
type LaunchColumn = (&'static str, &'static str, fn(&IndexedLaunch) -> DisplayValue);

const COLUMNS: [LaunchColumn; 10] = [
    ("Duration", "Measured with no other work on the GPU", |indexed| {
        DisplayValue::new(indexed.launch.duration(), time)
    }),
    ("Speed-up", "Estimated for the launch's top finding", |indexed| DisplayValue::new(indexed.speedup(), factor)),
    ("Saved", "The time that fixing the top finding would save", |indexed| {
        DisplayValue::new(indexed.time_saved(), time)
    }),
    ("Finding", "The finding with the largest estimated speed-up", |indexed| {
        DisplayValue::text(indexed.advice.findings.first().map_or("", |finding| &finding.rule))
    }),
    ("Bound", "What limits the launch, judged by its busiest unit", |indexed| {
        DisplayValue::text(indexed.advice.bound.name())
    }),
    ("Compute", "The utilization of the busiest part of the SMs", |indexed| {
        DisplayValue::new(indexed.launch.metrics.number(COMPUTE), format_percent)
    }),
    ("Memory", "The utilization of the busiest part of L1, L2 and DRAM", |indexed| {
        DisplayValue::new(indexed.launch.metrics.number(MEMORY), format_percent)
    }),
    ("Registers", "Registers per thread", |indexed| {
        DisplayValue::new(indexed.launch.metrics.number("launch__registers_per_thread"), count)
    }),
    ("Grid", "", |indexed| DisplayValue::text(&indexed.shape_texts()[0])),
    ("Block", "", |indexed| DisplayValue::text(&indexed.shape_texts()[1])),
];

fn name(context: &PageContext, indexed: &IndexedLaunch) -> Markup {
    context.link(&context.url.of_launch(Page::Details, indexed.id()), symbol(&indexed.launch.simple_name()))
}

fn table(context: &PageContext, launches: &[&IndexedLaunch]) -> Result<Markup> {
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
                    @for indexed in launches {
                        @let base = context.baseline_of(indexed)?;
                        tr {
                            td.number data-value=(indexed.id()) { (indexed.id()) }
                            td { (name(context, indexed)) }
                            @for (.., value_of) in COLUMNS { (ComparedValue::of(*indexed, base, value_of).cell()) }
                        }
                    }
                }
            }
        }
    })
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let counters = context.file.counters()?;
    let mut launches = counters.ranked();
    let launch_count = counters.launches.len();
    let is_paged = launch_count > PAGE_ROWS && context.is_served();
    if let Some(text) = context.url.q.as_ref().filter(|_| is_paged).map(|text| text.to_lowercase()) {
        launches.retain(|indexed| indexed.launch.row.demangled_name.to_lowercase().contains(&text));
    }
    let first = context.url.skip.unwrap_or(0).min(launches.len());
    let shown = &launches[first..launches.len().min(first + PAGE_ROWS)];
    Ok(html! {
        h1 { "Kernels" }
        @for failure in &counters.rule_failures {
            p.warning { (failure) }
        }
        .toolbar {
            @if is_paged {
                form action="kernels" {
                    (hidden_fields(&context.url.with_page(Page::Kernels)))
                    input
                        type="search"
                        name="q"
                        value=[&context.url.q]
                        placeholder="Filter by name"
                        aria-label="Filter by name";
                }
            } @else { (row_filter(context, "Filter launches")) }
            span.muted {
                @if shown.len() < launch_count { (count(shown.len() as f64)) " of " }
                (count(launch_count as f64))
                " launches, by the time that their first finding would save"
            }
            @if is_paged && first + shown.len() < launches.len() {
                (context.link(&PageUrl { skip: Some(first + PAGE_ROWS),..context.url.clone() }, "Next"))
            }
        }
        (table(context, shown)?)
    })
}

/// Renders the overview's summary of the launches: the top kernels and the top findings.
pub fn highlights(context: &PageContext) -> Result<Markup> {
    let counters = context.file.counters()?;
    let total: f64 = counters.launches.iter().filter_map(|indexed| indexed.launch.duration()).sum();
    let saved = counters.launches.iter().filter_map(IndexedLaunch::time_saved).fold(0.0, |all, saved| all + saved);
    let mut typical = counters.ranked();
    typical.retain(|indexed| indexed.is_typical);
    let with_findings = typical.iter().filter_map(|indexed| Some((*indexed, indexed.advice.findings.first()?)));
    let findings = Vec::from_iter(with_findings.take(MAX_FINDINGS));
    typical.sort_by(|a, b| b.launch.duration().unwrap_or(0.0).total_cmp(&a.launch.duration().unwrap_or(0.0)));
    typical.truncate(MAX_KERNELS);
    Ok(html! {
        section.verdict {
            h1 {
                (count(counters.launches.len() as f64))
                @if counters.launches.len() == 1 { " launch takes " } @else { " launches take " }
                (time(total))
                ". "
                @if saved > 0.0 { "The first finding of each would save about " (time(saved)) "." } @else {
                    "No rule that ran found a gain."
                }
            }
        }
        section {
            h2 { "Top kernels with counters" }
            (table(context, &typical)?)
        }
        @if !findings.is_empty() {
            section {
                h2 { "Findings from counters" }
                @for (indexed, finding) in findings {
                    h3 {
                        (name(context, indexed))
                        span.muted { " · saves " (indexed.time_saved().map(time).unwrap_or_default()) }
                    }
                    (findings::card(context, finding, indexed, context.baseline_of(indexed)?))
                }
            }
        }
    })
}
