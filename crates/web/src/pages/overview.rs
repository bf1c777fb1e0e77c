//! The overview page: the verdict, the breakdown of time, the findings and the top kernels.

use gpuscope_engine::EventFilter;
use gpuscope_engine::dumps::DumpContents;
use gpuscope_engine::kernel::Value;
use gpuscope_engine::model::tables::{gpu, notice, property};
use gpuscope_engine::stats::TimeWindow;
use gpuscope_engine::stats::readable::describe_gaps;
use gpuscope_engine::timeline::Analysis;
use maud::{Markup, html};

use super::common::span_note;
use super::{flame, kernels, phases, reports_with_data};
use crate::Result;
use crate::page_context::PageContext;
use crate::page_url::Page;

/// The properties of the recording that the page lists.
const PROPERTIES: [&str; 3] = ["command", "host", "recorder"];
/// The maximum number of the recorder's warnings that the page lists.
const MAX_NOTICES: usize = 5;

pub fn page(context: &PageContext) -> Result<Markup> {
    let file = context.file;
    let span = context.url.from.zip(context.url.to);
    let timeline = match span {
        _ if !file.has_timeline() => None,
        None => Some(diagnosis(context, file.analysis()?)?),
        Some((start, end)) => {
            let filter = EventFilter { window: TimeWindow { start, end }, ..EventFilter::default() };
            Some(phases::diagnosis(context, &file.analyze(&filter)?)?)
        }
    };
    Ok(html! {
        @for gap in describe_gaps(file.view)? {
            p.warning { "Missing or unreliable data: " (gap) "." }
        }
        (span_note(context))
        (dump_account(context)?)
        @if file.is_job() && span.is_none() && file.ranks()?.job.ranks.len() > 1 {
            p.note {
                (file.ranks()?.job.headline()) " "
                (context.link(&context.url.with_page(Page::Job), "Compare the ranks"))
            }
        }
        @if let Some(timeline) = timeline { (timeline) }
        @if file.has_counters() { (kernels::highlights(context)?) }
        (recording(context)?)
    })
}

/// Renders what the monitor said when it wrote the file.
fn dump_account(context: &PageContext) -> Result<Markup> {
    let dump = DumpContents::read(context.file.view.trace(), context.file.name.to_owned())?;
    Ok(html! {
        @if let Some(dump) = dump {
            section {
                h2 { "From the monitor · " code { (dump.reason) } }
                @for line in &dump.account { p { (line) } }
            }
        }
    })
}

/// Renders the diagnosis of the GPUs' work or, for a run without any, what the CPU did.
fn diagnosis(context: &PageContext, analysis: &Analysis) -> Result<Markup> {
    if !analysis.gpus.is_empty() {
        return phases::diagnosis(context, analysis);
    }
    let headline = flame::headline(context.file)?;
    Ok(html! {
        section.verdict {
            h1 { (headline.as_deref().unwrap_or("The recording has only the CPU's side of the run.")) }
            @if headline.is_some() { (flame::graph(context)?) }
        }
        section {
            h2 { "Reports" }
            @for with_data in reports_with_data(context.file) {
                p { (context.link(&context.url.of_report(with_data.name), with_data.title)) }
            }
        }
    })
}

fn recording(context: &PageContext) -> Result<Markup> {
    let file = context.file;
    let trace = file.view.trace();
    let properties = trace.rows::<property::Row>()?;
    let mut gpus = Vec::from_iter(trace.rows::<gpu::Row>()?.into_iter().filter_map(|gpu| {
        Some(format!(
            "{}: {}{}",
            gpu.device,
            gpu.name?,
            gpu.sm_count.map(|sms| format!(", {sms} SMs")).unwrap_or_default()
        ))
    }));
    if gpus.is_empty() && file.has_counters() {
        let launches = &file.counters()?.launches;
        let name = launches.first().and_then(|indexed| indexed.launch.metrics.get("device__attribute_display_name"));
        gpus.extend(name.and_then(|name| if let Value::Text(name) = name { Some(name.to_string()) } else { None }));
    }
    let notices = trace.rows::<notice::Row>()?;
    let warnings = notices.iter().filter(|notice| notice.severity >= gpuscope_engine::model::codes::severity::WARNING);
    Ok(html! {
        section {
            h2 { "The recording" }
            dl.about {
                dt { "file" }
                dd { (file.name) }
                @for name in PROPERTIES {
                    @if let Some(property) = properties.iter().find(|property| property.name == name) {
                        dt { (name) }
                        dd { (property.value) }
                    }
                }
                @for gpu in gpus {
                    dt { "GPU" }
                    dd { (gpu) }
                }
                dt { "lost" }
                dd {
                    @if file.view.loss()?.is_complete() { "Nothing" } @else { "See the top of this page" }
                }
                @for notice in warnings.take(MAX_NOTICES) {
                    dt { "warning" }
                    dd { (notice.text) }
                }
            }
        }
    })
}
