//! Says where an event comes from: its operator, module and line, the ranges around it, and a sample's stack.

use gpuscope_engine::model::ThreadId;
use gpuscope_engine::model::event_sources::EventRole;
use gpuscope_engine::stats::operators::{CodeLine, MODEL};
use maud::{Markup, html};

use super::index::{SliceId, Timeline};
use super::sources::ViewerTrack;
use super::stacking::Slice;
use crate::Result;
use crate::gpu_work::OpKey;
use crate::page_context::{PageContext, symbol};
use crate::page_url::{Page, PageUrl};
use crate::samples::StackKind;

impl Timeline<'_> {
    fn thread_of(&self, event: SliceId) -> Option<ThreadId> {
        if let ViewerTrack::Thread { thread, .. } = self.rows[event.row].track? { Some(thread) } else { None }
    }

    /// Identifies the GPU work that an event is, if it is any.
    pub(super) fn op_key(&self, event: SliceId) -> Option<OpKey> {
        let ViewerTrack::Stream { device, process, stream } = self.rows[event.row].track? else { return None };
        Some(OpKey { process, device, stream, start: self.slice(event).ok()?.start })
    }

    /// Returns the NVTX ranges around an event of a thread, from the outermost.
    fn ranges_around(&self, event: SliceId) -> Result<Vec<(SliceId, Slice)>> {
        let (own, thread) = (self.slice(event)?, self.thread_of(event));
        let lanes = self.lanes().filter(|(first, lane)| {
            self.thread_of(*first) == thread && self.source_of(&lane.last()).role == EventRole::Annotation
        });
        let mut ranges = Vec::new();
        for (first, lane) in lanes {
            ranges.extend(
                lane.slices_at(own.start)?.into_iter().map(|(index, range)| (SliceId { index, ..first }, range)),
            );
        }
        ranges.retain(|(id, range)| *id != event && range.end >= own.end && range.end > range.start);
        Ok(ranges)
    }
}

fn operator(context: &PageContext, key: OpKey) -> Result<Markup> {
    let work = context.file.work()?;
    let Some(call) = work.call_of(key) else { return Ok(html! {}) };
    let (signature, model) = (work.attribution.signature(call), context.url.with_page(Page::Model));
    let line = |line: &CodeLine| {
        html! {
            span title=(line.to_string()) {
                (context.link(&PageUrl { line: Some(line.to_string()), ..model.clone() }, line.brief()))
            }
            " in " (line.function) " " code.muted { (line.text.as_deref().unwrap_or_default()) }
        }
    };
    Ok(html! {
        dt { "operator" }
        dd { (symbol(&signature.name)) " " span.tag { (call.pass.label()) } }
        @if let Some(shapes) = Some(signature.brief_shapes()).filter(|shapes| !shapes.is_empty()) {
            dt { "shapes" }
            dd.symbol { (shapes) }
        }
        @if let Some(path) = call.module.as_deref().map(|path| if path.is_empty() { MODEL } else { path }) {
            dt { "module" }
            dd {
                (context.link(&PageUrl { module: Some(path.to_owned()), ..model.clone() }, path))
                " " span.muted { (call.module_class.as_deref().unwrap_or_default()) }
            }
        }
        @if let Some(source) = &call.source { dt { "line" } dd { (line(source)) } }
        @if let Some(source) = &call.library_source { dt { "library line" } dd { (line(source)) } }
    })
}

/// Renders an event's origin as terms and their descriptions. A launch and its GPU work have the same origin, so
/// `linked` is the other of the two.
pub fn of_event(timeline: &Timeline, context: &PageContext, event: SliceId, linked: Option<SliceId>) -> Result<Markup> {
    let both = || [event].into_iter().chain(linked);
    let key = both().find_map(|event| timeline.op_key(event)).filter(|_| context.file.has_operators());
    let on_host = both().find(|event| timeline.thread_of(*event).is_some());
    let ranges = on_host.map(|event| timeline.ranges_around(event)).transpose()?.unwrap_or_default();
    Ok(html! {
        @if let Some(key) = key { (operator(context, key)?) }
        @if !ranges.is_empty() {
            dt { "inside" }
            dd.ranges {
                @for (id, range) in ranges {
                    button type="button" data-event=(id) { (symbol(&timeline.labels[range.label as usize].name)) }
                }
            }
        }
    })
}

/// Renders the details of a sample.
pub fn of_sample(timeline: &Timeline, context: &PageContext, event: SliceId, kind: StackKind) -> Result<Markup> {
    let stacks = context.file.samples()?.of(kind);
    let sample = &stacks.samples[timeline.slice(event)?.row as usize];
    let name = stacks.name(sample.stack[sample.stack.len() - 1]);
    let flame = PageUrl {
        stacks: Some(kind),
        thread: Some(sample.thread.0),
        q: Some(name.to_owned()),
        ..context.url.with_page(Page::Flame)
    };
    Ok(html! {
        h2.whole { (name) }
        p.actions {
            span.tag { (kind.title()) }
            (format!("Sampled at {:.6} s", sample.time as f64 / 1e9))
            (context.link(&flame, "Open it in the flame graph"))
        }
        dl.about {
            (of_event(timeline, context, event, None)?)
            dt { "called from" }
            dd { @for function in sample.stack.iter().rev().skip(1) { div { (symbol(stacks.name(*function))) } } }
        }
    })
}
