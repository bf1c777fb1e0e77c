//! The page of the statistics reports.

use std::sync::Arc;

use gpuscope_engine::stats::readable::{self, count};
use gpuscope_engine::stats::{Cell, Column, Unit};
use maud::{Markup, html};

use super::common::{hidden_fields, prose, row_filter, sortable};
use super::report_links::{name_column, timeline_url};
use crate::Result;
use crate::display_value::DisplayValue;
use crate::file_set::CachedFile;
use crate::page_context::{PageContext, symbol};
use crate::page_url::PageUrl;
use crate::sorted_report::{RowOrder, SortedReport, number};

const PAGE_ROWS: usize = 200;
/// An export holds all rows of a report up to this length, and one page of a longer one.
const MAX_EXPORTED_ROWS: usize = 1000;
/// The report that is shown first, if the file has data for it.
const DEFAULT_REPORT: &str = "cuda_gpu_kern_sum";
const DEFAULT_JOB_REPORT: &str = "job_rank_sum";

/// Lists the reports for which a file has data, with the default one first.
pub fn reports_with_data(file: &CachedFile) -> Vec<&'static gpuscope_engine::stats::Report> {
    let mut reports = file.known_reports();
    reports.retain(|report| file.missing_data(report).is_none());
    reports.sort_by_key(|report| ![DEFAULT_REPORT, DEFAULT_JOB_REPORT].contains(&report.name));
    reports
}

fn request<'v>(context: &'v PageContext) -> &'v str {
    context
        .url
        .report
        .as_deref()
        .or_else(|| Some(reports_with_data(context.file).first()?.name))
        .unwrap_or(DEFAULT_REPORT)
}

/// Runs the report that the URL names on a file, with the URL's filter and sort order.
pub fn chosen_report<'s>(context: &PageContext, file: &CachedFile<'s>) -> Result<Arc<SortedReport<'s>>> {
    let sort = context.url.sort.unwrap_or(0);
    let ordering = RowOrder {
        column: (sort.unsigned_abs() as usize).checked_sub(1),
        is_descending: sort < 0,
        filter: context.url.q.clone().unwrap_or_default(),
    };
    file.report(request(context), &ordering)
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let report = chosen_report(context, context.file)?;
    let base = context.base_timeline().map(|file| file.report(request(context), &RowOrder::default())).transpose()?;
    let here = PageUrl { report: Some(report.request.text.clone()), skip: None, ..context.url.clone() };
    let first = context.url.skip.unwrap_or(0).min(report.len());
    let is_whole_export = !context.is_served() && report.len() <= MAX_EXPORTED_ROWS;
    let end = if is_whole_export { report.len() } else { report.len().min(first + PAGE_ROWS) };
    let rows = Vec::from_iter((first..end).map(|position| report.row_at(position)));
    let baseline_rows = base.as_ref().map(|base| report.baseline_rows(&rows, base)).unwrap_or_default();
    let definition = report.request.report;
    let columns = &report.table().columns;
    let name = name_column(columns);
    let timeline = context.is_served().then(|| context.file.timeline()).transpose()?;
    let order = Vec::from_iter(name.into_iter().chain((0..columns.len()).filter(|index| Some(*index) != name)));
    Ok(html! {
        (index(context, definition.name))
        div {
            h1 { (definition.title) }
            (prose(definition.help))
            .toolbar {
                @if context.is_served() {
                    form action="reports" {
                        (hidden_fields(&PageUrl { q: None, ..here.clone() }))
                        input type="search" name="q" value=[&here.q] placeholder="Filter rows" aria-label="Filter rows";
                    }
                    (options(context, &report))
                    a.button href={ "report.csv?" (here.query()) } download { "Download CSV" }
                } @else if is_whole_export { (row_filter(context, "Filter rows")) }
                span.muted {
                    @if rows.len() < report.len() { (count(first as f64 + 1.0)) " to " (count(end as f64)) " of " }
                    (count(report.len() as f64))
                    @if report.len() == 1 { " row" } @else { " rows" }
                    @if !context.is_served() && !is_whole_export { ". To sort and filter all of them, use gpuscope view." }
                }
                @for (text, skip) in
                    [
                        (
                            "Previous",
                            first.checked_sub(1).map(|_| first.saturating_sub(PAGE_ROWS)),
                        ),
                        ("Next", Some(end)),
                    ]
                {
                    @if context.is_served() && skip.is_some_and(|skip| skip < report.len()) {
                        (context.link(&PageUrl { skip, ..here.clone() }, text))
                    }
                }
            }
            @if let Some(data) = context.file.missing_data(definition) {
                p.note { "The trace has no " (data) "." }
            }
            .scroll {
                table.named[name.is_some()] {
                    thead {
                        tr {
                            @for index in &order {
                                (heading(context, &here, *index, &columns[*index], is_whole_export))
                            }
                        }
                    }
                    tbody {
                        @for (at, row) in rows.iter().enumerate() {
                            @let baseline = base
                                .as_ref()
                                .zip(baseline_rows.get(at).copied().flatten())
                                .map(|(base, row)| base.cells(row));
                            @let cells = report.cells(*row);
                            tr {
                                @for &index in &order {
                                    @let url = timeline.and_then(|timeline| timeline_url(timeline, &here, columns, &cells, index));
                                    (cell(&cells[index], baseline.as_ref().map(|cells| &cells[index]), columns[index].unit, url))
                                }
                            }
                        }
                    }
                }
            }
        }
    })
}

/// Renders the list of reports at the side of the page.
fn index(context: &PageContext, current: &str) -> Markup {
    let url = |name: &str| context.url.of_report(name);
    let (present, absent): (Vec<_>, Vec<_>) =
        context.file.known_reports().into_iter().partition(|report| context.file.missing_data(report).is_none());
    let list = |reports: &[&gpuscope_engine::stats::Report]| {
        html! {
            @for report in reports {
                a   href=[context.href(&url(report.name))]
                    title=(report.title)
                    aria-current=[(report.name == current).then_some("page")]
                { (report.name) }
            }
        }
    };
    html! {
        nav.index aria-label="Reports" {
            (list(&present))
            @if context.is_served() && !absent.is_empty() {
                details open[absent.iter().any(|report| report.name == current)] {
                    summary { (absent.len()) " without data" }
                    (list(&absent))
                }
            }
        }
    }
}

/// Renders links that switch those of the report's options that take no value.
fn options(context: &PageContext, report: &SortedReport) -> Markup {
    let definition = report.request.report;
    let words = Vec::from_iter(report.request.text.split(':'));
    html! {
        @for option in definition.options.iter().filter(|option| option.usage() == option.name) {
            @let is_set = words.contains(&option.name);
            @let toggled = words
                .iter()
                .copied()
                .filter(|word| *word != option.name)
                .chain((!is_set).then_some(option.name));
            @let url = PageUrl { report: Some(Vec::from_iter(toggled).join(":")), skip: None,..context.url.clone() };
            a.button href=(url.to_relative()) title=(option.help) aria-current=[is_set.then_some("true")] {
                (option.name)
            }
        }
    }
}

fn is_number(unit: Unit) -> bool {
    !matches!(unit, Unit::None | Unit::SystemId | Unit::Symbol)
}

/// Renders a column's heading, which sorts only where that covers all rows.
fn heading(context: &PageContext, here: &PageUrl, index: usize, column: &Column, sorts_in_browser: bool) -> Markup {
    let title = if column.unit == Unit::Percent { format!("{} (%)", column.name) } else { column.name.to_string() };
    if sorts_in_browser {
        return sortable(&title, column.help, is_number(column.unit));
    }
    let ascending = index as i32 + 1;
    let current = here.sort.filter(|sort| sort.unsigned_abs() == ascending.unsigned_abs());
    let next = current.map_or(if is_number(column.unit) { -ascending } else { ascending }, |sort| -sort);
    html! {
        th.number[is_number(column.unit)]
            title=(column.help)
            aria-sort=[current.map(|sort| if sort < 0 { "descending" } else { "ascending" })]
        {
            @if context.is_served() { (context.link(&PageUrl { sort: Some(next),..here.clone() }, title)) } @else { (title) }
        }
    }
}

fn cell(shown: &Cell, base: Option<&Cell>, unit: Unit, url: Option<PageUrl>) -> Markup {
    let display = |cell: &Cell| DisplayValue { number: number(cell), text: readable::cell(cell, unit) };
    match (shown, url) {
        (_, Some(url)) => html! {
            td.number[is_number(unit)] {
                a href=(url.to_relative()) { @if let Cell::Text(text) = shown { (symbol(text)) } @else { (display(shown).text) } }
            }
        },
        (Cell::Text(text), None) => html! {
            td { (symbol(text)) }
        },
        _ if is_number(unit) => {
            display(shown).with_baseline(base.filter(|_| unit != Unit::Address).map(display)).cell()
        }
        _ => html! {
            td data-value=[number(shown)] { (display(shown).text) }
        },
    }
}
