//! CPU samples as a flame graph, with callers above their callees.

use gpuscope_engine::model::tables::{python_sample, stack_frame};
use gpuscope_engine::stats::readable::{count, shorten};
use gpuscope_engine::stats::stacks::Call;
use maud::{Markup, html};

use crate::compare::{Figure, per_cent};
use crate::place::{Page, Place};
use crate::site::File;
use crate::visit::Visit;
use crate::{Result, not_found};

const ROW_HEIGHT: usize = 19;
const MOST_DEPTH: usize = 200;
/// In per cent of the width.
const NARROWEST: f64 = 0.1;

pub fn has_samples(file: &File) -> bool {
    [stack_frame::TABLE, python_sample::TABLE].iter().any(|table| file.view.trace().part_count(table.name) > 0)
}

struct Frame {
    call: usize,
    depth: usize,
    /// The samples to its left.
    offset: u64,
}

fn frames(calls: &[Call], focus: usize) -> Vec<Frame> {
    let (mut frames, mut left) = (Vec::new(), vec![Frame { call: focus, depth: 0, offset: 0 }]);
    let least = NARROWEST / 100.0 * calls[focus].samples as f64;
    while let Some(frame) = left.pop() {
        let mut offset = frame.offset;
        for &call in calls[frame.call].callees.iter().filter(|_| frame.depth < MOST_DEPTH) {
            left.extend((calls[call].samples as f64 >= least).then_some(Frame {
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

/// For each call, the baseline's samples with the same stack. A caller comes before its callees.
fn samples_in(base: &[Call], calls: &[Call]) -> Vec<u64> {
    let mut partners = vec![None; calls.len()];
    partners[0] = Some(0);
    for (caller, own) in calls.iter().enumerate() {
        let Some(others) = partners[caller].map(|partner: usize| &base[partner].callees) else { continue };
        for &callee in &own.callees {
            let found = others.binary_search_by_key(&&calls[callee].function, |other| &base[*other].function);
            partners[callee] = found.ok().map(|at| others[at]);
        }
    }
    partners.into_iter().map(|partner| partner.map_or(0, |partner| base[partner].samples)).collect()
}

pub fn page(visit: &Visit) -> Result<Markup> {
    let (calls, focus) = (visit.file.calls()?, visit.place.focus.unwrap_or(0));
    let whole = calls.get(focus).ok_or_else(|| not_found(format_args!("call {focus}")))?.samples.max(1) as f64;
    let base = visit.base_timeline().map(|file| file.calls()).transpose()?.map(|base| samples_in(base, calls));
    let frames = frames(calls, focus);
    let height = ROW_HEIGHT * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(1);
    Ok(html! {
        h1 { "CPU samples" }
        p.muted {
            (count(calls[0].samples as f64))
            " samples of all threads. A function is as wide as its samples, and what it called is below it. "
            @if focus != 0 { (visit.link(&visit.place.on(Page::Flame), "Show all")) } @else if visit.is_served() {
                "Select one to zoom."
            }
        }
        svg.flame width="100%" height=(height) role="group" aria-label="Flame graph" {
            @for Frame { call, depth, offset } in frames {
                @let Call { function, samples, .. } = &calls[call];
                @let share = 100.0 * *samples as f64 / whole;
                @let pair = Figure::new(*samples as f64, count)
                    .beside(base.as_ref().map(|base| Figure::new(base[call] as f64, count)));
                @let remark = pair.remark().map(|remark| format!(" · baseline {remark}")).unwrap_or_default();
                @let place = Place { focus: Some(call),..visit.place.on(Page::Flame) };
                @let left = 100.0 * offset as f64 / whole;
                svg x={ (left) "%" } y=(depth * ROW_HEIGHT) width={ (share) "%" } height=(ROW_HEIGHT) {
                    a href=[visit.is_served().then(|| place.url())] {
                        title { (function) "\n" (pair.own.text) " samples, " (per_cent(share)) (remark) }
                        rect
                            width="100%"
                            height="100%"
                            class=(if function.starts_with('[') {
                                "unnamed".to_owned()
                            } else {
                                format!("name-{}", function.len() % 6)
                            }) {}
                        @if share > 2.0 {
                            text x="4" y="13" { (shorten(function, (share * 2.0) as usize)) (remark) }
                        }
                    }
                }
            }
        }
    })
}
