//! Reads the text that the [`Disassembler`](crate::Disassembler) gave for one function.

use std::collections::HashMap;
use std::fmt::{self, Display};

use crate::dependencies;

/// The headings of the columns of marks, and how the registers in them are written.
const KINDS: [(&str, &str); 4] = [("GPR", "R"), ("PRED", "P"), ("UGPR", "UR"), ("UPRED", "UP")];

/// A general, uniform or predicate register, such as `R4` or `UP0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    kind: &'static str,
    number: usize,
}

impl Display for Register {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.kind, self.number)
    }
}

/// One SASS instruction, with the registers that it reads and writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sass {
    pub offset: u64,
    /// The instruction's text, in which a branch target is an offset.
    pub text: String,
    /// The general registers that hold a value. `None`, with no reads or writes, if nvdisasm could not follow them.
    pub live_registers: Option<u32>,
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    /// The offsets of the instructions that may have written what it reads.
    pub depends_on: Vec<u64>,
    /// The offsets that its operands name.
    pub(crate) targets: Vec<u64>,
}

/// The opcode of a SASS or PTX instruction, with its modifiers and without its predicate.
pub fn opcode(instruction: &str) -> &str {
    instruction.split_whitespace().find(|word| !word.starts_with(['@', '{'])).unwrap_or_default().trim_end_matches(';')
}

impl Sass {
    pub fn parse(text: &str) -> Vec<Self> {
        let mut instructions = Vec::new();
        let mut labels = HashMap::new();
        // For each column of marks, its kind of register and the place of the first.
        let mut columns: Vec<(&str, usize)> = Vec::new();
        for line in text.lines() {
            let (code, marks) = line.split_once("// |").unwrap_or((line, ""));
            if let Some(label) = code.strip_suffix(':') {
                labels.insert(label, instructions.len());
            } else if let Some(mut instruction) = Self::from_code(code) {
                columns.iter().zip(marks.split('|')).for_each(|(column, marks)| instruction.mark(*column, marks));
                instructions.push(instruction);
            } else if marks.contains('#') {
                let firsts = marks.split('|').map(|heading| heading.find('#').map_or(usize::MAX, |count| count + 2));
                columns.iter_mut().zip(firsts).for_each(|(column, first)| column.1 = first);
            } else if marks.contains("GPR") || marks.contains("PRED") {
                let kind =
                    |heading: &str| KINDS.iter().find(|kind| kind.0 == heading.trim()).map_or("?", |kind| kind.1);
                columns = marks.split('|').map(|heading| (kind(heading), usize::MAX)).collect();
            }
        }
        let offset_of = |(label, index): (_, usize)| Some((label, instructions.get(index)?.offset));
        let labels: HashMap<&str, u64> = labels.into_iter().filter_map(offset_of).collect();
        instructions.iter_mut().for_each(|instruction| instruction.resolve(&labels));
        dependencies::add(&mut instructions);
        instructions
    }

    fn from_code(code: &str) -> Option<Self> {
        let (offset, text) = code.strip_prefix("/*")?.split_once("*/")?;
        let text = text.trim_end().trim_end_matches(';').split_whitespace().collect::<Vec<_>>().join(" ");
        Some(Self { offset: u64::from_str_radix(offset, 16).ok()?, text, ..Self::default() })
    }

    fn mark(&mut self, (kind, first): (&'static str, usize), marks: &str) {
        let Some((count, marks)) = marks.split_at_checked(first) else { return };
        if kind == "R" {
            self.live_registers = Some(count.trim().parse().unwrap_or(0));
        }
        for (number, mark) in marks.bytes().enumerate() {
            self.reads.extend(matches!(mark, b'v' | b'x').then_some(Register { kind, number }));
            self.writes.extend(matches!(mark, b'^' | b'x').then_some(Register { kind, number }));
        }
    }

    fn resolve(&mut self, labels: &HashMap<&str, u64>) {
        // An indirect branch lists its targets in a note.
        if let Some((_, listed)) = self.text.split_once("BRANCH_TARGETS") {
            self.targets.extend(listed.split([' ', ',', '"']).filter_map(|label| labels.get(label)));
        } else if let Some((before, rest)) = self.text.split_once("`(")
            && let Some((label, after)) = rest.split_once(')')
            && let Some(target) = labels.get(label)
        {
            self.targets.push(*target);
            self.text = format!("{before}{target:#06x}{after}");
        }
    }
}
