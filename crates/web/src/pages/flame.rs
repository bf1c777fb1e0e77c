//! The flame graph of CPU samples, with callers above their callees.

use gpuscope_engine::model::tables::{python_sample, stack_frame};
use gpuscope_engine::stats::readable::{count, shorten};
use gpuscope_engine::stats::stacks::CallTreeNode;
use maud::{Markup, html};

use crate::display_value::{DisplayValue, format_percent};
use crate::file_set::CachedFile;
use crate::page_context::PageContext;
use crate::page_url::{Page, PageUrl};
use crate::{Result, not_found};

const ROW_HEIGHT: usize = 19;
const MAX_DEPTH: usize = 200;
/// Narrower boxes are not drawn. The unit is per cent of the graph's width.
const MIN_WIDTH_PERCENT: f64 = 0.1;

pub fn has_samples(file: &CachedFile) -> bool {
    [stack_frame::TABLE, python_sample::TABLE].iter().any(|table| file.view.trace().part_count(table.name) > 0)
}

/// One box of the flame graph.
struct FlameBox {
    call: usize,
    depth: usize,
    /// The number of samples to the left of the box.
    offset: u64,
}

/// Lays out the boxes of the call `focus` and of its callees.
fn frames(calls: &[CallTreeNode], focus: usize) -> Vec<FlameBox> {
    let mut frames = Vec::new();
    let mut pending = vec![FlameBox { call: focus, depth: 0, offset: 0 }];
    let min_samples = MIN_WIDTH_PERCENT / 100.0 * calls[focus].samples as f64;
    while let Some(frame) = pending.pop() {
        let mut offset = frame.offset;
        for &call in calls[frame.call].callees.iter().filter(|_| frame.depth < MAX_DEPTH) {
            pending.extend((calls[call].samples as f64 >= min_samples).then_some(FlameBox {
                call,
                depth: frame.depth + 1,
                offset,
            }));
            offset += calls[call].samples;
        }
        frames.push(frame);
    }
    frames
}

/// Returns, for each call, the number of the baseline's samples with the same stack. In `calls`, a caller must come
/// before its callees.
fn baseline_samples(base: &[CallTreeNode], calls: &[CallTreeNode]) -> Vec<u64> {
    let mut matches = vec![None; calls.len()];
    matches[0] = Some(0);
    for (caller, node) in calls.iter().enumerate() {
        let Some(others) = matches[caller].map(|matched: usize| &base[matched].callees) else { continue };
        for &callee in &node.callees {
            let found = others.binary_search_by_key(&&calls[callee].function, |other| &base[*other].function);
            matches[callee] = found.ok().map(|at| others[at]);
        }
    }
    matches.into_iter().map(|matched| matched.map_or(0, |matched| base[matched].samples)).collect()
}

pub fn page(context: &PageContext) -> Result<Markup> {
    let calls = context.file.calls()?;
    let focus = context.url.focus.unwrap_or(0);
    let total = calls.get(focus).ok_or_else(|| not_found(format_args!("call {focus}")))?.samples.max(1) as f64;
    let base = context.base_timeline().map(|file| file.calls()).transpose()?.map(|base| baseline_samples(base, calls));
    let frames = frames(calls, focus);
    let height = ROW_HEIGHT * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(1);
    Ok(html! {
        h1 { "CPU samples" }
        p.muted {
            (count(calls[0].samples as f64))
            " samples of all threads. A function is as wide as its samples, and what it called is below it. "
            @if focus != 0 {
                (context.link(&context.url.with_page(Page::Flame), "Show all"))
            } @else if context.is_served() {
                "Select one to zoom."
            }
        }
        svg.flame width="100%" height=(height) role="group" aria-label="Flame graph" {
            @for FlameBox { call, depth, offset } in frames {
                @let CallTreeNode { function, samples, .. } = &calls[call];
                @let share = 100.0 * *samples as f64 / total;
                @let pair = DisplayValue::new(*samples as f64, count)
                    .with_baseline(base.as_ref().map(|base| DisplayValue::new(base[call] as f64, count)));
                @let comparison = pair.baseline_text().map(|text| format!(" · baseline {text}")).unwrap_or_default();
                @let url = PageUrl { focus: Some(call),..context.url.with_page(Page::Flame) };
                @let left = 100.0 * offset as f64 / total;
                svg x={ (left) "%" } y=(depth * ROW_HEIGHT) width={ (share) "%" } height=(ROW_HEIGHT) {
                    a href=[context.is_served().then(|| url.to_relative())] {
                        title { (function) "\n" (pair.current.text) " samples, " (format_percent(share)) (comparison) }
                        rect
                            width="100%"
                            height="100%"
                            class=(if function.starts_with('[') {
                                "unnamed".to_owned()
                            } else {
                                format!("name-{}", function.len() % 6)
                            }) {}
                        @if share > 2.0 {
                            text x="4" y="13" { (shorten(function, (share * 2.0) as usize)) (comparison) }
                        }
                    }
                }
            }
        }
    })
}
