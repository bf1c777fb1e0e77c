//! Every section of one launch, with its charts and findings.

use gpuscope_engine::Finding;
use gpuscope_engine::kernel::section::{Entry, Library, Reading, RowReading, TableReading};
use gpuscope_engine::kernel::{Content, Part};
use maud::{Markup, html};

use super::{findings, frame};
use crate::Result;
use crate::charts::{self, Subject};
use crate::compare::{Figure, Pair, help};
use crate::visit::Visit;

/// The calculator alone, as its form asks for it.
pub fn occupancy(visit: &Visit) -> Result<Markup> {
    let advised = visit.launch()?;
    Ok(charts::occupancy::outcome(&visit.place, &advised.launch, visit.baseline_of(advised)?.map(|base| &base.launch)))
}

/// The part that has most of a finding's evidence.
fn home_of(finding: &Finding, parts: &[Part], library: &Library) -> Option<usize> {
    let held = parts.iter().map(|part| {
        let metrics = part.section.map(|section| library.all_metrics(&[section])).unwrap_or_default();
        finding.evidence.iter().filter(|(metric, _)| metrics.contains(metric.as_str())).count()
    });
    held.enumerate().rev().max_by_key(|(_, held)| *held).filter(|(_, held)| *held > 0).map(|(index, _)| index)
}

pub fn page(visit: &Visit) -> Result<Markup> {
    let (advised, library) = (visit.launch()?, visit.site.config.sections());
    let base = visit.baseline_of(advised)?;
    let parts = Content { library, sections: Vec::new(), metrics: Vec::new() }.details(&advised.launch);
    let homes =
        Vec::from_iter(advised.advice.findings.iter().map(|finding| (home_of(finding, &parts, library), finding)));
    let anchor = |index: usize| format!("section-{}-{index}", advised.id());
    Ok(html! {
        (frame::launch_heading(visit, advised, base)?)
        .beside {
            nav.index aria-label="Sections" {
                @for (index, part) in parts.iter().enumerate() {
                    a href={ "#" (anchor(index)) } { (part.title()) }
                }
            }
            div {
                (findings::all(visit, advised, base))
                @for (index, part) in parts.iter().enumerate() {
                    @let before = base.map(|base| reading_of(part, library, &base.launch.metrics));
                    @let subject = Subject {
                        library,
                        launch: &advised.launch,
                        reading: &part.reading,
                        base: base.map(|base| &base.launch).zip(before.as_ref()),
                    };
                    @let own = homes.iter().filter(|(home, _)| *home == Some(index)).map(|(_, finding)| *finding);
                    section id=(anchor(index)) { (section(part, &subject, own, visit)) }
                }
            }
        }
    })
}

pub fn rooflines(visit: &Visit) -> Result<Markup> {
    let (launch, library) = (&visit.launch()?.launch, visit.site.config.sections());
    let parts = Content { library, sections: Vec::new(), metrics: Vec::new() }.details(launch);
    let charts = Vec::from_iter(parts.iter().filter_map(|part| {
        let section = part.section.filter(|section| section.id.contains("Roofline"))?;
        let subject = Subject { library, launch, reading: &part.reading, base: None };
        Some((part.title(), charts::of_section(&section.id, &subject, visit)?))
    }));
    if charts.is_empty() {
        return Err(crate::not_found(
            "roofline for this launch: it did no arithmetic, or lacks --set roofline or full",
        ));
    }
    Ok(html! {
        @for (title, chart) in charts {
            h2 { (title) }
            .charts { (chart) }
        }
    })
}

/// Nothing of its kind happened, as in a roofline of a type that the kernel never used.
fn is_idle(reading: &Reading) -> bool {
    let mut rows = reading.tables.iter().flat_map(|table| &table.rows).peekable();
    let starts_at_zero = reading.values.first().is_none_or(|first| first.value.number() == Some(0.0));
    starts_at_zero && rows.peek().is_some() && rows.all(RowReading::is_idle)
}

fn section<'f>(part: &Part, subject: &Subject, own: impl Iterator<Item = &'f Finding>, visit: &Visit) -> Markup {
    let before = subject.base.map(|(_, reading)| reading);
    let chart = part.section.and_then(|section| charts::of_section(&section.id, subject, visit));
    let is_closed = chart.is_none() && is_idle(&part.reading) && before.is_none_or(is_idle);
    html! {
        details open[!is_closed] {
            summary {
                h2 { (part.title()) }
                @if is_closed {
                    span.muted { " · none in this kernel" }
                }
            }
            @if let Some(section) = part.section { (frame::prose(&section.about)) }
            @for finding in own { (findings::remark(finding)) }
            (values(&part.reading.values, before))
            @if let Some(chart) = &chart {
                .charts { (chart) }
            }
            @for (at, own) in {
                part.reading
                    .tables
                    .iter()
                    .enumerate()
                    .filter(|(_, own)| !own.rows.is_empty())
            } { (table(own, before.map(|before| &before.tables[at]), chart.is_some())) }
        }
    }
}

/// The same part of another launch.
fn reading_of<'l>(part: &Part<'l>, library: &Library, metrics: &gpuscope_engine::kernel::Metrics) -> Reading<'l> {
    match part.section {
        Some(section) => library.read(section, metrics),
        None => {
            let values = part.reading.values.iter().map(|entry| library.metric(&entry.metric, metrics));
            Reading { values: values.collect(), tables: Vec::new() }
        }
    }
}

fn values(entries: &[Entry], base: Option<&Reading>) -> Markup {
    html! {
        @if !entries.is_empty() {
            dl.facts {
                @for entry in entries {
                    @let before = base.and_then(|base| { base.values.iter().find(|other| other.label == entry.label) });
                    div title=(help(entry)) {
                        dt { (entry.label) }
                        dd { (Pair::of(entry, before, Figure::of)) }
                    }
                }
            }
        }
    }
}

/// It starts closed if a chart shows its gist.
fn table(own: &TableReading, base: Option<&TableReading>, has_chart: bool) -> Markup {
    let partner = |row: &RowReading| base?.rows.iter().find(|other| other.label == row.label);
    let (idle, busy): (Vec<_>, Vec<_>) =
        own.rows.iter().partition(|row| row.is_idle() && partner(row).is_none_or(RowReading::is_idle));
    html! {
        details open[!busy.is_empty() && !has_chart] {
            summary {
                @if has_chart {
                    span.muted { "Table: " }
                }
                (own.title)
                @if busy.is_empty() {
                    span.muted { " · all zero" }
                }
            }
            @if !busy.is_empty() {
                .scroll {
                    table {
                        thead {
                            tr {
                                @for (index, heading) in own.headings.iter().enumerate() {
                                    th.number[index > 0] { (heading) }
                                }
                            }
                        }
                        tbody {
                            @for row in &busy {
                                tr {
                                    td { (row.label) }
                                    @for (index, cell) in row.cells.iter().enumerate() {
                                        @let before = partner(row).and_then(|other| other.cells[index].as_ref());
                                        td.number title=[cell.as_ref().map(help)] {
                                            @if let Some(entry) = cell { (Pair::of(entry, before, Figure::of)) }
                                        }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            @if !idle.is_empty() {
                p.muted.prose {
                    "Zero: " (Vec::from_iter(idle.iter().map(|row| row.label.as_str())).join(" · "))
                }
            }
        }
    }
}
