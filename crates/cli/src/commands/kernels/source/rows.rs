//! The rows of the source page, in each language.

use std::rc::Rc;

use gpuscope_engine::kernel::source::{Counts, Instruction, Listing, SourceLine};

/// Up to this many lines without instructions are shown between two that have some.
const LONGEST_GAP: u32 = 8;

#[derive(Default)]
pub struct Row<'l> {
    pub line: Option<SourceLine>,
    /// The line, for people.
    pub label: String,
    pub instruction: Option<&'l Instruction>,
    pub text: String,
    pub counts: Counts,
    /// An instruction under its line, which holds its counts too.
    pub is_part: bool,
    /// It is there only to make the others readable.
    pub is_context: bool,
}

fn total(instructions: &[&Instruction]) -> Counts {
    instructions.iter().map(|instruction| &instruction.counts).sum()
}

fn context<'l>(label: String, text: String) -> Row<'l> {
    Row { label, text, is_context: true, ..Row::default() }
}

fn instruction(instruction: &Instruction) -> Row<'_> {
    Row {
        line: instruction.lines.first().cloned(),
        label: Vec::from_iter(instruction.lines.iter().map(ToString::to_string)).join(" in "),
        instruction: Some(instruction),
        text: instruction.sass.as_ref().map(|sass| sass.text.clone()).unwrap_or_default(),
        counts: instruction.counts.clone(),
        ..Row::default()
    }
}

pub fn instructions(listing: &Listing) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    for function in listing.instructions.chunk_by(|a, b| a.function == b.function) {
        if !rows.is_empty() {
            rows.push(context(String::new(), format!("{}:", function[0].function)));
        }
        rows.extend(function.iter().map(instruction));
    }
    rows
}

pub fn ptx(listing: &Listing) -> Vec<Row<'_>> {
    let groups = listing.group_by(|instruction| Some(instruction.ptx.as_ref().map(|ptx| (ptx.line, &*ptx.text))));
    let rows = groups.into_iter().map(|(ptx, instructions)| Row {
        line: ptx.and(instructions[0].line()).cloned(),
        label: ptx.and(instructions[0].line()).map(ToString::to_string).unwrap_or_default(),
        text: ptx.map_or("(no PTX)".to_owned(), |(_, text)| Vec::from_iter(text.split_whitespace()).join(" ")),
        counts: total(&instructions),
        ..Row::default()
    });
    rows.collect()
}

/// Code that was inlined from a library counts for the line that called it.
pub fn lines<'l>(listing: &'l Listing, with_sass: bool, mut file: impl FnMut(&str) -> Rc<[String]>) -> Vec<Row<'l>> {
    let (mut rows, mut previous) = (Vec::new(), None::<&SourceLine>);
    for (line, instructions) in listing.group_by(|instruction| Some(instruction.line())) {
        let mut row = Row { text: "(no line)".to_owned(), counts: total(&instructions), ..Row::default() };
        if let Some(line) = line {
            let text = file(&line.path);
            let text_of = |number: u32| text.get((number as usize).wrapping_sub(1)).cloned().unwrap_or_default();
            match previous.replace(line).filter(|previous| previous.path == line.path) {
                None => rows.push(context(String::new(), format!("// {}", line.path))),
                Some(_) if text.is_empty() => {}
                Some(previous) if line.line - previous.line > LONGEST_GAP + 1 => {
                    rows.push(context("…".into(), String::new()))
                }
                Some(previous) => rows
                    .extend((previous.line + 1..line.line).map(|number| context(number.to_string(), text_of(number)))),
            }
            (row.line, row.label, row.text) = (Some(line.clone()), line.line.to_string(), text_of(line.line));
        }
        rows.push(row);
        let parts = instructions.into_iter().filter(|_| with_sass);
        rows.extend(parts.map(|part| Row { label: String::new(), is_part: true, ..instruction(part) }));
    }
    rows
}
