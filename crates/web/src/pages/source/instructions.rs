//! The pane of SASS or PTX.

use gpuscope_engine::kernel::source::{Instruction, Listing};
use maud::{Markup, html};

use super::columns::{Columns, total};

/// A browser is slow with longer tables.
pub const MOST_INSTRUCTIONS: usize = 20_000;

fn ptx_of(instruction: &Instruction) -> Option<(u32, &str)> {
    instruction.ptx.as_ref().map(|ptx| (ptx.line, &*ptx.text))
}

/// An instruction is the baseline's only if it has the same place and text.
fn identity(instruction: &Instruction) -> Option<(&str, u64, Option<&str>)> {
    Some((&instruction.function, instruction.offset, instruction.sass.as_ref().map(|sass| &*sass.text)))
}

pub fn ptx(listing: &Listing, base: Option<&Listing>, columns: &Columns) -> Markup {
    let (groups, before) = (listing.group_by(ptx_of), base.map(|base| base.group_by(ptx_of)).unwrap_or_default());
    html! {
        table.code {
            (columns.head_of_lines())
            tbody {
                @for ((number, text), instructions) in groups {
                    tr data-line=[instructions[0].line().map(ToString::to_string)] tabindex="-1" {
                        td.number.muted { (number) }
                        @let before = before.get(&(number, text)).map(|before| total(before));
                        (columns.cells(Some(&total(&instructions)), before.as_ref()))
                        td.text { (Vec::from_iter(text.split_whitespace()).join(" ")) }
                    }
                }
            }
        }
    }
}

pub fn sass(listing: &Listing, base: Option<&Listing>, columns: &Columns) -> Markup {
    let before = base.map(|base| base.group_by(identity)).unwrap_or_default();
    let shown = &listing.instructions[..listing.instructions.len().min(MOST_INSTRUCTIONS)];
    html! {
        table.code {
            thead {
                tr {
                    th.number { "Offset" }
                    (columns.headings())
                    th.number title="The registers that hold a value" { "Live" }
                    th { "Code" }
                }
            }
            @for (index, function) in shown.chunk_by(|a, b| a.function == b.function).enumerate() {
                tbody {
                    @if index > 0 {
                        tr.file {
                            td colspan="99" { (function[0].function) }
                        }
                    }
                    @for instruction in function {
                        @let sass = instruction.sass.as_ref();
                        @let needs = sass
                            .map(|sass| {
                                Vec::from_iter(sass.depends_on.iter().map(u64::to_string))
                                    .join(" ")
                            });
                        tr  data-line=[instruction.line().map(ToString::to_string)]
                            data-offset=(instruction.offset)
                            data-needs=[needs]
                            tabindex="-1"
                        {
                            td.number
                                .muted
                                title=(Vec::from_iter(instruction.lines.iter().map(ToString::to_string)).join(" in "))
                            { (format!("{:04x}", instruction.offset)) }
                            @let before = identity(instruction).and_then(|own| before.get(&own));
                            (columns.cells(Some(&instruction.counts), before.map(|before| &before[0].counts)))
                            td.number.muted {
                                @if let Some(live) = sass.and_then(|sass| sass.live_registers) { (live) }
                            }
                            td.text {
                                @if let Some(sass) = sass { (sass.text) }
                            }
                        }
                    }
                }
            }
        }
    }
}
