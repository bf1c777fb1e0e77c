//! Builds the rows of the source page for source code, PTX or SASS.

use std::rc::Rc;

use gpuscope_engine::kernel::source::{Counts, Instruction, Listing, SourceLine};

/// Up to this many lines without instructions are shown between two that have some.
const MAX_CONTEXT_LINES: u32 = 8;

/// One row of the source page: a source line, a PTX line or a SASS instruction.
#[derive(Default)]
pub struct SourceRow<'l> {
    pub line: Option<SourceLine>,
    /// The text of the Line column.
    pub label: String,
    pub instruction: Option<&'l Instruction>,
    pub text: String,
    pub counts: Counts,
    /// Whether the row is an instruction listed under its source line, whose counts include this row's.
    pub is_nested: bool,
    /// Whether the row has no instructions, and is shown only as context for other rows.
    pub is_context: bool,
}

fn total(instructions: &[&Instruction]) -> Counts {
    instructions.iter().map(|instruction| &instruction.counts).sum()
}

fn context<'l>(label: String, text: String) -> SourceRow<'l> {
    SourceRow { label, text, is_context: true, ..SourceRow::default() }
}

fn instruction(instruction: &Instruction) -> SourceRow<'_> {
    SourceRow {
        line: instruction.lines.first().cloned(),
        label: Vec::from_iter(instruction.lines.iter().map(ToString::to_string)).join(" in "),
        instruction: Some(instruction),
        text: instruction.sass.as_ref().map(|sass| sass.text.clone()).unwrap_or_default(),
        counts: instruction.counts.clone(),
        ..SourceRow::default()
    }
}

pub fn instructions(listing: &Listing) -> Vec<SourceRow<'_>> {
    let mut rows = Vec::new();
    for function in listing.instructions.chunk_by(|a, b| a.function == b.function) {
        if !rows.is_empty() {
            rows.push(context(String::new(), format!("{}:", function[0].function)));
        }
        rows.extend(function.iter().map(instruction));
    }
    rows
}

pub fn ptx(listing: &Listing) -> Vec<SourceRow<'_>> {
    let groups = listing.group_by(|instruction| Some(instruction.ptx.as_ref().map(|ptx| (ptx.line, &*ptx.text))));
    let rows = groups.into_iter().map(|(ptx, instructions)| SourceRow {
        line: ptx.and(instructions[0].line()).cloned(),
        label: ptx.and(instructions[0].line()).map(ToString::to_string).unwrap_or_default(),
        text: ptx.map_or("(no PTX)".to_owned(), |(_, text)| Vec::from_iter(text.split_whitespace()).join(" ")),
        counts: total(&instructions),
        ..SourceRow::default()
    });
    rows.collect()
}

/// Returns a row for each source line. Code that was inlined from a library is attributed to the line that called it.
pub fn lines<'l>(
    listing: &'l Listing,
    with_sass: bool,
    mut file: impl FnMut(&str) -> Rc<[String]>,
) -> Vec<SourceRow<'l>> {
    let mut rows = Vec::new();
    let mut previous = None::<&SourceLine>;
    for (line, instructions) in listing.group_by(|instruction| Some(instruction.line())) {
        let mut row = SourceRow { text: "(no line)".to_owned(), counts: total(&instructions), ..SourceRow::default() };
        if let Some(line) = line {
            let text = file(&line.path);
            let text_of = |number: u32| text.get((number as usize).wrapping_sub(1)).cloned().unwrap_or_default();
            match previous.replace(line).filter(|previous| previous.path == line.path) {
                None => rows.push(context(String::new(), format!("// {}", line.path))),
                Some(_) if text.is_empty() => {}
                Some(previous) if line.line - previous.line > MAX_CONTEXT_LINES + 1 => {
                    rows.push(context("…".into(), String::new()))
                }
                Some(previous) => rows
                    .extend((previous.line + 1..line.line).map(|number| context(number.to_string(), text_of(number)))),
            }
            row.line = Some(line.clone());
            row.label = line.line.to_string();
            row.text = text_of(line.line);
        }
        rows.push(row);
        let parts = instructions.into_iter().filter(|_| with_sass);
        rows.extend(parts.map(|part| SourceRow { label: String::new(), is_nested: true, ..instruction(part) }));
    }
    rows
}
