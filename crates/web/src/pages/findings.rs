//! The findings on one launch.

use gpuscope_engine::Finding;
use gpuscope_engine::IndexedLaunch;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::stats::readable::factor;
use maud::{Markup, html};

use crate::compare::{Figure, Pair, help};
use crate::place::{Page, Place};
use crate::visit::Visit;

fn gain(finding: &Finding) -> Markup {
    html! {
        span.gain { "about " (factor(finding.speedup)) " faster" }
    }
}

/// One line, for the section or the line of source that it is about.
pub fn remark(finding: &Finding) -> Markup {
    html! {
        p.warning {
            strong { (finding.rule) }
            (gain(finding))
            (finding.message)
        }
    }
}

fn evidence(library: &Library, finding: &Finding, advised: &IndexedLaunch, base: Option<&IndexedLaunch>) -> Markup {
    html! {
        details {
            summary { "Evidence" }
            table {
                tbody {
                    @for (metric, _) in &finding.evidence {
                        @let entry = |advised: &IndexedLaunch| { library.metric(metric, &advised.launch.metrics) };
                        tr {
                            td.symbol title=(help(&entry(advised))) { (metric) }
                            (Pair::of(advised, base, |own| Figure::of(&entry(own))).cell())
                        }
                    }
                }
            }
        }
    }
}

pub fn card(visit: &Visit, finding: &Finding, advised: &IndexedLaunch, base: Option<&IndexedLaunch>) -> Markup {
    let is_new = base.is_some_and(|base| base.advice.findings.iter().all(|other| other.rule != finding.rule));
    html! {
        article.finding {
            h3 {
                (finding.rule)
                (gain(finding))
                @if let Some(other) = &finding.together_with {
                    span.muted { "together with " (other) }
                }
                @if let Some(roof) = finding.next_roof {
                    span.muted { "then bound by " (roof.label) }
                }
                @if let Some(cause) = &finding.cause {
                    span.tag { "fix " (cause) " first" }
                }
                @if is_new {
                    span.tag.base { "not in the baseline" }
                }
            }
            @if let Some(source) = &finding.source {
                @let place = Place {
                    line: Some(source.line.to_string()),
                    ..visit.place.of_launch(Page::Source, advised.id())
                };
                p.code { (visit.link(&place, source.line.to_string())) "  " (source.text.as_deref().unwrap_or_default()) }
            }
            p { (finding.message) }
            @if !finding.fix.is_empty() {
                p.fix { (finding.fix) }
            }
            @if !finding.evidence.is_empty() { (evidence(visit.site.config.sections(), finding, advised, base)) }
        }
    }
}

/// The verdict, each finding, and what could not be checked.
pub fn all(visit: &Visit, advised: &IndexedLaunch, base: Option<&IndexedLaunch>) -> Markup {
    let advice = &advised.advice;
    let is_gone = |rule: &&String| {
        advice.findings.iter().all(|own| own.rule != **rule)
            && !advice.unchecked.values().flatten().any(|own| own == *rule)
    };
    let fixed = Vec::from_iter(
        base.iter().flat_map(|base| &base.advice.findings).map(|finding| &finding.rule).filter(is_gone).cloned(),
    );
    html! {
        section.verdict {
            h2 { (advice.verdict()) }
            @if !fixed.is_empty() {
                p.base { "Fixed since the baseline: " (fixed.join(", ")) }
            }
            .findings {
                @for finding in &advice.findings { (card(visit, finding, advised, base)) }
            }
            @for (flag, rules) in &advice.unchecked {
                p.muted {
                    "Collect with "
                    code { (flag) }
                    " to check for "
                    (rules.join(", "))
                    "."
                }
            }
        }
    }
}
