//! The statistics reports.

use std::sync::Arc;

use gpuscope_engine::stats::readable::{self, count};
use gpuscope_engine::stats::{Cell, Column, Unit};
use maud::{Markup, html};

use super::frame::{hidden_fields, prose, row_filter, sortable};
use crate::Result;
use crate::compare::Figure;
use crate::place::{Page, Place};
use crate::report::{Ordering, Report, known, number};
use crate::site::File;
use crate::visit::{Visit, symbol};

const PAGE_ROWS: usize = 200;
const FIRST: &str = "cuda_gpu_kern_sum";

pub fn reports_with_data(file: &File) -> Vec<&'static gpuscope_engine::stats::Report> {
    let mut reports = known();
    reports.retain(|report| report.missing_data(file.view.trace()).is_none());
    reports.sort_by_key(|report| report.name != FIRST);
    reports
}

fn request<'v>(visit: &'v Visit) -> &'v str {
    visit.place.report.as_deref().or_else(|| Some(reports_with_data(visit.file).first()?.name)).unwrap_or(FIRST)
}

/// The place's report, on some file.
pub fn chosen_report<'s>(visit: &Visit, file: &File<'s>) -> Result<Arc<Report<'s>>> {
    let sort = visit.place.sort.unwrap_or(0);
    let ordering = Ordering {
        column: (sort.unsigned_abs() as usize).checked_sub(1),
        is_descending: sort < 0,
        filter: visit.place.q.clone().unwrap_or_default(),
    };
    file.report(request(visit), &ordering)
}

pub fn page(visit: &Visit) -> Result<Markup> {
    let report = chosen_report(visit, visit.file)?;
    let base = visit.base_timeline().map(|file| file.report(request(visit), &Ordering::default())).transpose()?;
    let here = Place { report: Some(report.request.text.clone()), skip: None, ..visit.place.clone() };
    let first = visit.place.skip.unwrap_or(0).min(report.len());
    let beyond = report.len().min(first + PAGE_ROWS);
    let rows = Vec::from_iter((first..beyond).map(|place| report.row_at(place)));
    let partners = base.as_ref().map(|base| report.partners(&rows, base)).unwrap_or_default();
    let (about, columns) = (report.request.report, &report.table().columns);
    Ok(html! {
        (index(visit, about.name))
        div {
            h1 { (about.title) }
            (prose(about.help))
            .toolbar {
                @if visit.is_served() {
                    form action="reports" {
                        (hidden_fields(&Place { q: None, ..here.clone() }))
                        input type="search" name="q" value=[&here.q] placeholder="Filter rows" aria-label="Filter rows";
                    }
                    (options(visit, &report))
                    a.button href={ "report.csv?" (here.query()) } download { "Download CSV" }
                } @else { (row_filter(visit, "Filter rows")) }
                span.muted {
                    @if report.len() > PAGE_ROWS { (count(first as f64 + 1.0)) " to " (count(beyond as f64)) " of " }
                    (count(report.len() as f64))
                    @if report.len() == 1 { " row" } @else { " rows" }
                }
                @for (text, skip) in
                    [
                        (
                            "Previous",
                            first.checked_sub(1).map(|_| first.saturating_sub(PAGE_ROWS)),
                        ),
                        ("Next", Some(beyond)),
                    ]
                {
                    @if visit.is_served() && skip.is_some_and(|skip| skip < report.len()) {
                        (visit.link(&Place { skip, ..here.clone() }, text))
                    }
                }
            }
            @if let Some(data) = about.missing_data(visit.file.view.trace()) {
                p.note { "The trace has no " (data) "." }
            }
            .scroll {
                table {
                    thead {
                        tr {
                            @for (index, column) in columns.iter().enumerate() { (heading(visit, &here, index, column)) }
                        }
                    }
                    tbody {
                        @for (at, row) in rows.iter().enumerate() {
                            @let before = base
                                .as_ref()
                                .zip(partners.get(at).copied().flatten())
                                .map(|(base, row)| base.cells(row));
                            tr {
                                @for (index, (own, column)) in report.cells(*row).iter().zip(columns).enumerate() {
                                    (cell(own, before.as_ref().map(|cells| &cells[index]), column.unit))
                                }
                            }
                        }
                    }
                }
            }
        }
    })
}

fn index(visit: &Visit, current: &str) -> Markup {
    let place = |name: &str| Place { report: Some(name.to_owned()), ..visit.place.on(Page::Reports) };
    let (present, absent): (Vec<_>, Vec<_>) =
        known().into_iter().partition(|report| report.missing_data(visit.file.view.trace()).is_none());
    let list = |reports: &[&gpuscope_engine::stats::Report]| {
        html! {
            @for report in reports {
                a   href=[visit.href(&place(report.name))]
                    title=(report.title)
                    aria-current=[(report.name == current).then_some("page")]
                { (report.name) }
            }
        }
    };
    html! {
        nav.index aria-label="Reports" {
            (list(&present))
            @if visit.is_served() && !absent.is_empty() {
                details open[absent.iter().any(|report| report.name == current)] {
                    summary { (absent.len()) " without data" }
                    (list(&absent))
                }
            }
        }
    }
}

/// Links that switch the report's plain options on and off.
fn options(visit: &Visit, report: &Report) -> Markup {
    let (about, words) = (report.request.report, Vec::from_iter(report.request.text.split(':')));
    html! {
        @for option in about.options.iter().filter(|option| option.usage() == option.name) {
            @let is_set = words.contains(&option.name);
            @let toggled = words
                .iter()
                .copied()
                .filter(|word| *word != option.name)
                .chain((!is_set).then_some(option.name));
            @let place = Place { report: Some(Vec::from_iter(toggled).join(":")), skip: None,..visit.place.clone() };
            a.button href=(place.url()) title=(option.help) aria-current=[is_set.then_some("true")] { (option.name) }
        }
    }
}

fn is_number(unit: Unit) -> bool {
    !matches!(unit, Unit::None | Unit::Symbol)
}

fn heading(visit: &Visit, here: &Place, index: usize, column: &Column) -> Markup {
    let title = if column.unit == Unit::Percent { format!("{} (%)", column.name) } else { column.name.to_string() };
    if !visit.is_served() {
        return sortable(&title, column.help, is_number(column.unit));
    }
    let own = index as i32 + 1;
    let current = here.sort.filter(|sort| sort.unsigned_abs() == own.unsigned_abs());
    let next = current.map_or(if is_number(column.unit) { -own } else { own }, |sort| -sort);
    html! {
        th.number[is_number(column.unit)]
            title=(column.help)
            aria-sort=[current.map(|sort| if sort < 0 { "descending" } else { "ascending" })]
        {
            (visit.link(&Place { sort: Some(next),..here.clone() }, title))
        }
    }
}

fn cell(own: &Cell, base: Option<&Cell>, unit: Unit) -> Markup {
    let figure = |cell: &Cell| Figure { number: number(cell), text: readable::cell(cell, unit) };
    match own {
        Cell::Text(text) => html! {
            td { (symbol(text)) }
        },
        _ if is_number(unit) => figure(own).beside(base.filter(|_| unit != Unit::Address).map(figure)).cell(),
        _ => html! {
            td data-value=[number(own)] { (figure(own).text) }
        },
    }
}
