//! The page of the model: the GPU's time in one step by module, by line and by operator.

mod lines;
mod modules;
mod operators;
mod scope;

use gpuscope_engine::stats::readable::{count, percent, time};
use maud::{Markup, html};
use scope::Scope;

use super::common::span_note;
use crate::Result;
use crate::page_context::{PageContext, symbol};
use crate::page_url::PageUrl;

pub fn page(context: &PageContext) -> Result<Markup> {
    let (file, url) = (context.file, &context.url);
    let span = url.from.zip(url.to);
    let scope = Scope::load(file, span)?;
    if scope.times.calls.is_empty() {
        return Ok(html! {
            h1 { "None of this work has an operator" }
            (span_note(context))
            p { code { "gpuscope profile --pytorch" } " records operators, with their shapes, modules and lines." }
        });
    }
    // A span of one run means nothing in another.
    let base_file = context.base_timeline().filter(|base| span.is_none() && base.has_operators());
    let base = base_file.map(|base| Scope::load(base, None)).transpose()?;
    let summary = if span.is_none() { file.analysis()?.model.as_ref() } else { None };
    let subject = match (span, scope.steps) {
        (Some(_), _) => "This span",
        (None, None) => "The run",
        (None, Some(_)) => "A steady step",
    };
    let heading = html! {
        h1 { (subject) " has " (time(scope.per_step(scope.whole))) " of GPU time" }
        p.muted {
            @if let Some(steps) = scope.steps { "Times are means of " (count(steps as f64)) " steps. " }
            @if let Some(summary) = summary { (summary.describe()) }
        }
        (span_note(context))
        @if context.base_file.is_some() && base.is_none() {
            p.warning { "Nothing is compared, as " @if span.is_some() { "this is only a span." } @else { "the baseline has no operators." } }
        }
    };
    let tree = modules::tree(context, &scope, base.as_ref());

    let (scope, base) = (scope.in_module(url), base.map(|base| base.in_module(url)));
    let (icicle, lines) = (modules::by_pass(context, &scope), lines::listing(context, &scope, base.as_ref()));
    let (scope, base) = (scope.at_line(url), base.map(|base| base.at_line(url)));
    let chosen = scope.times.total().time();
    Ok(html! {
        (heading)
        @if url.module.is_some() || url.line.is_some() {
            p.note {
                @for part in url.module.iter().chain(&url.line) { (symbol(part)) " · " }
                (time(scope.per_step(chosen))) ", " (percent(chosen / scope.whole)) " of the GPU time. "
                (context.link(&PageUrl { module: None, line: None, ..url.clone() }, "Show the whole model"))
            }
        }
        section { (icicle) }
        .columns {
            .as-wide-as-needed { h2 { "Modules" } .scroll.bounded { (tree) } }
            div { h2 { "Source" } .scroll.bounded { (lines) } }
        }
        section.operators id=[context.is_served().then_some("operators")] {
            h2 { "Operators" }
            (operators::table_and_roofline(context, &scope, base.as_ref())?)
        }
    })
}
