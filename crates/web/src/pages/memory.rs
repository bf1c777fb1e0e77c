//! The page of the GPU's memory: its use over time, and who holds it at any moment.

use gpuscope_engine::stats::memory::MemoryAccount;
use gpuscope_engine::stats::readable::{binary_size, count, percent};
use gpuscope_engine::timeline::memory::{AllocationSite, MemoryBreakdown, MemorySummary};
use maud::{Markup, html};

use super::common::span_note;
use crate::charts::columns::{ChartColumn, ValueAxis, column_chart, legend};
use crate::charts::{Bar, bars};
use crate::display_value::DisplayValue;
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};
use crate::{Result, not_found};

const COLUMNS: usize = 300;
/// Zooming in shows this share of the time that was shown.
const ZOOM_SHARE: f64 = 0.125;

/// Draws equal spans of time, each with its moment of the most allocated memory.
fn chart(context: &PageContext, account: &MemoryAccount, (from, to): (i64, i64), chosen: usize) -> Markup {
    let edge = |column: usize| from.saturating_add(((to as f64 - from as f64) * column as f64 / COLUMNS as f64) as i64);
    let levels = &account.levels;
    let columns = Vec::from_iter((0..COLUMNS).map(|column| {
        let [first, end] = [column, column + 1].map(|at| levels.partition_point(|level| level.time < edge(at)));
        // A span without a change has the memory of the last change before it.
        let position = (first..end).max_by_key(|at| levels[*at].allocated).unwrap_or(first.saturating_sub(1));
        let now = account.use_at(position);
        let sizes = [("in-use", now.in_use.unwrap_or(0)), ("idle", now.reserved), ("busy", now.allocated)];
        let label = format!("{:.3} s", edge(column) as f64 / 1e9);
        let url = PageUrl { moment: Some(position), ..context.url.clone() };
        ChartColumn {
            bars: sizes.map(|(class, bytes)| (class, bytes as f64)).to_vec(),
            tooltip: format!(
                "{label}: {} allocated, {} reserved",
                binary_size(now.allocated),
                binary_size(now.reserved)
            ),
            href: context.is_served().then(|| url.to_relative()),
            label,
            is_selected: (first..end).contains(&chosen),
        }
    }));
    let top = columns.iter().flat_map(|column| &column.bars).map(|(_, bytes)| *bytes).fold(1.0, f64::max);
    let unit = 1024_f64.powf((top / 4.0).log(1024.0).floor().max(0.0));
    column_chart("Memory over time", &ValueAxis { top, unit, format: |bytes| binary_size(bytes as i64) }, &columns)
}

fn code(place: &AllocationSite) -> Markup {
    html! {
        (place.brief().unwrap_or_default()) "  "
        span.muted { (place.source.as_ref().and_then(|source| source.text.as_deref()).unwrap_or_default()) }
    }
}

fn holders(moment: &MemoryBreakdown) -> Markup {
    let whole = moment.parts.iter().map(|part| part.bytes).sum::<i64>().max(1) as f64;
    let size = |bytes: f64| format!("{} · {}", binary_size(bytes as i64), percent(bytes / whole));
    let parts = moment.parts.iter().filter(|part| part.bytes > 0).map(|part| Bar {
        label: part.name.to_owned(),
        help: part.max_bytes.map(|most| format!("At most {} in the run", binary_size(most))).unwrap_or_default(),
        value: DisplayValue::new(part.bytes as f64, size).with_baseline(None),
    });
    html! {
        (bars("By part", &Vec::from_iter(parts), None))
        h3 { "The largest holders" }
        .scroll {
            table {
                thead { tr { th.number { "Size" } th.number { "Blocks" } th { "Part" } th { "Module" } th { "Operator" } th { "Line" } } }
                tbody {
                    @for holder in &moment.holders {
                        tr {
                            td.number { (binary_size(holder.bytes)) }
                            td.number { (count(holder.blocks as f64)) }
                            td { (holder.name) }
                            @for name in [&holder.place.module, &holder.place.operator] {
                                td { (symbol(name.as_deref().unwrap_or_default())) }
                            }
                            td.code { (code(&holder.place)) }
                        }
                    }
                }
            }
        }
    }
}

fn diagnosis(summary: &MemorySummary) -> Markup {
    html! {
        h1 { "At most " (summary.describe_peaks()) }
        @if let Some(failure) = &summary.out_of_memory {
            p.warning {
                "The program ran out of memory " (failure.moment.when()) @if failure.recovered { ", and went on" } ". "
                (failure.describe())
            }
        }
        @for finding in &summary.findings {
            article.finding {
                h3 { (finding.rule) span.gain { "saves up to " (binary_size(finding.saved_bytes)) } }
                p.code { (code(&finding.place)) }
                p { (finding.message) }
                p.fix { (finding.fix) }
            }
        }
    }
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let (file, url) = (context.file, &context.url);
    let analysis = file.analysis()?.memory.as_ref().ok_or_else(|| not_found("record of memory in this file"))?;
    let summaries = Vec::from_iter([&analysis.main].into_iter().chain(&analysis.others));
    let index = url.account.unwrap_or(0);
    let summary = summaries.get(index).ok_or_else(|| not_found(format_args!("account {index}")))?;
    let mut accounts = file.memory()?.iter();
    let account = accounts.find(|account| (account.process.pid(), account.device) == (summary.pid, summary.device));
    let account = account.ok_or_else(|| not_found(format_args!("account {index}")))?;
    let fatal = account.fatal_failure().map(|failure| failure.request.made);
    let position = url.moment.or(fatal).unwrap_or_else(|| account.peak());
    let now = account.levels.get(position).ok_or_else(|| not_found(format_args!("moment {position}")))?.time;
    let whole = (account.levels[0].time, account.levels[account.levels.len() - 1].time.saturating_add(1));
    let (from, to) = url.from.zip(url.to).unwrap_or(whole);
    let reach = ((ZOOM_SHARE * (to as f64 - from as f64) / 2.0) as i64).max(COLUMNS as i64);
    let (start, end) = (now.saturating_sub(reach), now.saturating_add(reach));
    let zoomed = PageUrl { from: Some(start), to: Some(end), moment: Some(position), ..url.clone() };
    let moment = MemoryBreakdown::at(account, position);
    Ok(html! {
        @if summaries.len() > 1 {
            .toolbar {
                @for (at, other) in summaries.iter().enumerate().filter(|(at, _)| context.is_served() || *at == index) {
                    a.button
                        href=[context.href(&PageUrl { account: Some(at), ..url.with_page(Page::Memory) })]
                        aria-current=[(at == index).then_some("true")]
                    { "GPU " (other.device) ", process " (other.pid) }
                }
            }
        }
        (diagnosis(summary))
        (span_note(context))
        section {
            (legend(&[("busy", "Allocated"), ("idle", "Reserved"), ("in-use", "In use, as nvidia-smi shows it")]))
            (chart(context, account, (from, to), position))
        }
        h2 { (binary_size(moment.allocated_bytes)) " allocated " (moment.when()) }
        @if context.is_served() {
            p.actions {
                span.muted { "Select any moment in the chart." }
                (context.link(&zoomed, "Zoom in"))
                (context.link(&url.timeline_at(start, end), "Open it on the timeline"))
                (context.link(&url.of_report(&format!("memory_sum:at={now}")), "All holders"))
            }
        }
        (holders(&moment))
    })
}
