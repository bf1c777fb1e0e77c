//! The analysis of a timeline on the overview page: its phases, their findings and the top kernels.

use gpuscope_engine::rules::related_report;
use gpuscope_engine::stats::readable::{count, percent, shape, time};
use gpuscope_engine::timeline::{Analysis, KernelShare, KernelSummary, Phase, TimeBreakdown, describe_gain};
use gpuscope_engine::{Finding, Source};
use maud::{Markup, html};

use crate::Result;
use crate::charts::{Bar, bars, stacked};
use crate::display_value::{ComparedValue, DisplayValue};
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};

const MAX_KERNELS: usize = 12;
const MAX_SHARES: usize = 8;

/// Returns the baseline's phase of the same name, or its steady step or whole run if `phase` is that.
fn baseline_phase<'a>(base: Option<&'a Analysis>, phase: &Phase) -> Option<&'a Phase> {
    let base = base?;
    let is_same = |other: &&Phase| other.name == phase.name && (other.ranges == 0) == (phase.ranges == 0);
    base.steady.iter().chain([&base.run]).chain(&base.phases).find(is_same)
}

fn duration(nanoseconds: i64) -> DisplayValue {
    DisplayValue::new(
        nanoseconds as f64,
        |nanoseconds| if nanoseconds == 0.0 { "–".to_owned() } else { time(nanoseconds) },
    )
}

/// Renders the analysis of a timeline, compared with that of the baseline file.
pub fn diagnosis(context: &PageContext, analysis: &Analysis) -> Result<Markup> {
    let base = context.base_timeline().map(|file| file.analysis()).transpose()?;
    Ok(html! {
        section.verdict {
            h1 { (analysis.main_phase().verdict) }
            @if let Some(headline) = analysis.headline() {
                p { (headline) }
            }
            @for gpu in &analysis.gpus {
                p.muted {
                    @if analysis.steady.is_some() { "Over the whole run, " }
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
            @for sentence in analysis.describe_run().iter().chain(&analysis.repairs) {
                p.muted { (sentence) }
            }
        }
        @if !analysis.gpus.is_empty() {
            section {
                h2 { "Where the time went" }
                (time_table(context, analysis, base))
            }
            @for phase in analysis.highlights() {
                (details(context, analysis, phase, baseline_phase(base, phase)))
            }
            section {
                h2 { "Top kernels" }
                (top_kernels(context, analysis, base))
            }
        }
    })
}

fn time_table(context: &PageContext, analysis: &Analysis, base: Option<&Analysis>) -> Markup {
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
                    @for phase in analysis.steady.iter().chain([&analysis.run]).chain(analysis.main_phases()) {
                        @let other = baseline_phase(base, phase);
                        tr {
                            td {
                                @let url = context.url.timeline_at(phase.start_ns, phase.end_ns);
                                (context.link(&url, symbol(&phase.name)))
                                @if phase.ranges > 1 {
                                    span.muted { " ×" (count(phase.ranges as f64)) }
                                }
                            }
                            td {
                                (ComparedValue::of(phase, other, |phase| DisplayValue::text(<&str>::from(phase.bound))))
                            }
                            (ComparedValue::of(phase, other, |phase| duration(phase.wall_ns)).cell())
                            td.shares {
                                @for shown in [phase].into_iter().chain(other) { (stacked(&shown.time)) }
                            }
                            @for part in 0..TimeBreakdown::LABELS.len() {
                                (ComparedValue::of(phase, other, |phase| duration(phase.time.values()[part])).cell())
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Returns the URL of the time span or the report that shows a finding's evidence.
fn evidence_url(context: &PageContext, phase: &Phase, finding: &Finding) -> PageUrl {
    let number = |key| finding.evidence.iter().find(|(name, _)| name == key).map(|(_, value)| *value as i64);
    match (related_report(&finding.rule), number("longest_gap_start_ns").zip(number("longest_gap_ns"))) {
        (_, Some((start, length))) => context.url.timeline_at(start, start.saturating_add(length)),
        (Some(name), _) => context.url.of_report(name),
        _ => context.url.timeline_at(phase.start_ns, phase.end_ns),
    }
}

fn share_bars(title: &str, current: &[KernelShare], base: Option<&[KernelShare]>) -> Markup {
    let total: f64 = current.iter().map(|share| share.time_ns).sum();
    let bar = |share: &KernelShare| {
        let baseline = base.map(|base| {
            DisplayValue::new(base.iter().find(|other| other.name == share.name).map(|other| other.time_ns), time)
        });
        let figure =
            DisplayValue::new(share.time_ns, |taken| format!("{} · {}", time(taken), percent(taken / total.max(1.0))));
        Bar {
            label: share.name.clone(),
            help: format!("{} launches", count(share.count)),
            value: figure.with_baseline(baseline),
        }
    };
    html! {
        @if !current.is_empty() { (bars(title, &Vec::from_iter(current.iter().take(MAX_SHARES).map(bar)), None)) }
    }
}

/// The page of the operators of a line, if that is among the model's main lines.
fn line_url(context: &PageContext, analysis: &Analysis, source: &Source) -> Option<PageUrl> {
    let lines = analysis.model.as_ref().filter(|_| context.is_served())?.lines.iter();
    let mut places = lines.flat_map(|line| line.source.iter().chain(&line.library_source));
    let place = places.find(|place| *place.file == *source.line.path && place.line == source.line.line)?;
    let PageUrl { from, to, .. } = context.url;
    Some(PageUrl {
        line: Some(format!("{}:{}", place.file, place.line)),
        from,
        to,
        ..context.url.with_page(Page::Model)
    })
}

fn finding_card(
    context: &PageContext,
    analysis: &Analysis,
    phase: &Phase,
    finding: &Finding,
    is_first: bool,
) -> Markup {
    html! {
        article.finding {
            h3 {
                (context.link(&evidence_url(context, phase, finding), &*finding.rule))
                span.gain { (describe_gain(finding, is_first)) }
            }
            @for source in finding.source.iter().chain(&finding.library_source) {
                p.code {
                    @if let Some(url) = line_url(context, analysis, source) { (context.link(&url, source.place())) } @else { (source.place()) }
                    "  " (source.text.as_deref().unwrap_or_default().trim())
                }
            }
            p { (finding.message) }
            p.fix { (finding.fix) }
        }
    }
}

fn details(context: &PageContext, analysis: &Analysis, phase: &Phase, base: Option<&Phase>) -> Markup {
    let is_main = phase.ranges == 0 && phase.name == analysis.main_phase().name;
    html! {
        section {
            h2 { "Findings · " (symbol(&phase.name)) }
            @if !is_main {
                p { (phase.verdict) }
            }
            @if let Some(steps) = &phase.steps {
                p.muted {
                    (steps.describe())
                    @if let Some(worst) = steps.outliers.first().filter(|_| context.is_served()) {
                        " "
                        @let end = worst.start_ns.saturating_add(worst.duration_ns);
                        (context.link(&context.url.timeline_at(worst.start_ns, end), "Show it"))
                    }
                }
            }
            .columns {
                .findings {
                    @for (index, finding) in phase.findings.iter().enumerate() {
                        (finding_card(context, analysis, phase, finding, index == 0))
                    }
                    @if phase.findings.is_empty() {
                        p.muted { "The timeline shows nothing that would gain 3% or more." }
                    }
                    @if let Some(conclusion) = analysis.conclusion().filter(|_| is_main) {
                        p { (conclusion) }
                    }
                }
                div {
                    (share_bars("Kernel time by family", &phase.families, base.map(|base| &*base.families)))
                    @let baseline = base.map(|base| &*base.captured_ranges);
                    (share_bars("In graphs, by captured range", &phase.captured_ranges, baseline))
                }
            }
        }
    }
}

fn top_kernels(context: &PageContext, analysis: &Analysis, base: Option<&Analysis>) -> Markup {
    let baseline_kernel = |kernel: &KernelSummary| {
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
                    @for kernel in analysis.kernels.iter().take(MAX_KERNELS) {
                        @let other = baseline_kernel(kernel);
                        @let typical = context.url.timeline_event(&kernel.name, kernel.start_ns);
                        tr {
                            td { (context.link(&typical, symbol(&kernel.name))) }
                            td { (kernel.family) }
                            td.number { (percent(kernel.share)) }
                            (ComparedValue::of(kernel, other, |kernel| DisplayValue::new(kernel.total_ns, time)).cell())
                            @let launches = |kernel: &KernelSummary| DisplayValue::new(kernel.count as f64, count);
                            (ComparedValue::of(kernel, other, launches).cell())
                            (ComparedValue::of(kernel, other, |kernel| duration(kernel.duration_ns)).cell())
                            (ComparedValue::of(kernel, other, |kernel| DisplayValue::text(shape(kernel.grid))).cell())
                            (ComparedValue::of(kernel, other, |kernel| DisplayValue::text(shape(kernel.block))).cell())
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
