//! A kernel's source beside its SASS or PTX.

mod columns;
mod instructions;
mod lines;

use columns::Columns;
use gpuscope_engine::kernel::source::{Counts, Instruction, NO_CODE, NO_LINES};
use instructions::{MOST_INSTRUCTIONS, ptx, sass};
use lines::lines;
use maud::{Markup, html};

use super::frame;
use crate::Result;
use crate::place::{Page, Place};
use crate::visit::Visit;

pub fn page(visit: &Visit) -> Result<Markup> {
    let (advised, config) = (visit.launch()?, visit.site.config);
    let base = visit.baseline_of(advised)?;
    let code = visit.file.counters()?.code(advised, config)?;
    let base_code = visit
        .base_file
        .zip(base)
        .map(|(file, base)| -> Result<_> { Ok(file.counters()?.code(base, config)?) })
        .transpose()?;
    let (listing, before) = (&code.listing, base_code.as_ref().map(|code| &code.listing));
    let columns = Columns::new(listing, before);

    let has = |part: fn(&Instruction) -> bool| listing.instructions.iter().any(part);
    let (has_sass, has_ptx) = (has(|own| own.sass.is_some()), has(|own| own.ptx.is_some()));
    let shows_ptx = has_ptx && visit.place.code.as_deref().map_or(!has_sass, |code| code == "ptx");
    let switch =
        |name: &str| Place { code: Some(name.to_lowercase()), ..visit.place.of_launch(Page::Source, advised.id()) };
    Ok(html! {
        (frame::launch_heading(visit, advised, base)?)
        @if listing.instructions.is_empty() {
            p.note { "The report lacks this kernel's code; " (NO_CODE) "." }
        } @else {
            @if !listing.has_lines() {
                p.note { "The kernel has no line information; " (NO_LINES) "." }
            }
            @if listing.total() == Counts::default() {
                p.note { "The report has no counts for each instruction, which SourceCounters gives under kernel replay." }
            }
            @if let Some(failure) = code.failure.as_ref().filter(|_| !shows_ptx) {
                p.note { "The instructions have no text, as " (failure) "." }
            }
            .panes data-chosen=[&visit.place.line] {
                @if listing.has_lines() {
                    .pane.lines {
                        .caption { "Source" }
                        .scroll { (lines(&code, advised, before, &columns)) }
                    }
                }
                .pane.instructions {
                    .caption {
                        @for (name, is_shown) in [("SASS", !shows_ptx), ("PTX", shows_ptx)] {
                            @if is_shown {
                                strong { (name) }
                            } @else if visit.is_served() && has_ptx { (visit.link(&switch(name), name)) }
                        }
                        @if has_sass && !shows_ptx {
                            span.legend {
                                span.key.feeds {}
                                "writes what the selected one reads"
                                span.key.uses {}
                                "reads what it writes"
                            }
                        }
                        @if listing.instructions.len() > MOST_INSTRUCTIONS && !shows_ptx {
                            span.muted { "The first " (MOST_INSTRUCTIONS) }
                        }
                    }
                    .scroll {
                        @if shows_ptx { (ptx(listing, before, &columns)) } @else { (sass(listing, before, &columns)) }
                    }
                }
            }
        }
    })
}
