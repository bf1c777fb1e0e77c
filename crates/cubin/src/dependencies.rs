//! Finds the instructions that may have written the registers that an instruction reads (reaching definitions).

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::{Register, Sass, opcode};

/// A basic block: instructions that are entered only at the first and left only at the last.
#[derive(Default)]
struct Block {
    start: usize,
    before: Vec<usize>,
    /// What the block leaves in each register.
    writers: HashMap<Register, Writers>,
}

#[derive(Clone, Default)]
struct Writers {
    offsets: Vec<u64>,
    /// A write under a predicate may not happen, so an earlier value can survive it.
    is_certain: bool,
}

pub(crate) fn add(instructions: &mut [Sass]) {
    let mut blocks = blocks(instructions);
    // The reads that a block's own writes do not settle.
    let mut open = Vec::new();
    for block in 0..blocks.len() {
        let end = blocks.get(block + 1).map_or(instructions.len(), |next| next.start);
        let Block { start, writers, .. } = &mut blocks[block];
        for (index, instruction) in instructions.iter_mut().enumerate().take(end).skip(*start) {
            for register in &instruction.reads {
                let known = writers.get(register).cloned().unwrap_or_default();
                instruction.depends_on.extend(known.offsets);
                open.extend((!known.is_certain).then_some((index, block, *register)));
            }
            for register in &instruction.writes {
                let known = writers.entry(*register).or_default();
                if !instruction.text.starts_with('@') {
                    *known = Writers { offsets: Vec::new(), is_certain: true };
                }
                known.offsets.push(instruction.offset);
            }
        }
    }
    let mut incoming = HashMap::new();
    for (index, block, register) in open {
        let offsets = incoming.entry((block, register)).or_insert_with(|| reaching(&blocks, block, register));
        instructions[index].depends_on.extend(&*offsets);
    }
    for instruction in instructions {
        instruction.depends_on.sort_unstable();
        instruction.depends_on.dedup();
    }
}

/// The writes of a register that can reach the start of a block.
fn reaching(blocks: &[Block], block: usize, register: Register) -> Vec<u64> {
    let mut offsets = Vec::new();
    let mut seen = HashSet::new();
    let mut left = blocks[block].before.clone();
    while let Some(earlier) = left.pop() {
        if seen.insert(earlier) {
            let writers = blocks[earlier].writers.get(&register);
            offsets.extend(writers.iter().flat_map(|writers| &writers.offsets));
            if writers.is_none_or(|writers| !writers.is_certain) {
                left.extend(&blocks[earlier].before);
            }
        }
    }
    offsets
}

/// The instructions that can run after one. A call may come back, and nvdisasm marks what it reads and writes.
fn successors(instructions: &[Sass], index: usize) -> Vec<usize> {
    let Sass { text, targets, .. } = &instructions[index];
    let operation = opcode(text).split('.').next().unwrap_or_default();
    let jumps = matches!(operation, "BRA" | "BRX" | "BRXU" | "JMP" | "JMX" | "CALL");
    // A condition is a predicate before the opcode, or an operand before the target.
    let is_certain = !text.starts_with('@') && (operation != "BRA" || !text.contains(','));
    let leaves = is_certain && operation != "CALL" && (jumps || matches!(operation, "EXIT" | "RET"));
    let index_of = |target: &u64| instructions.binary_search_by_key(target, |other| other.offset).ok();
    let next = Some(index + 1).filter(|next| !leaves && *next < instructions.len());
    targets.iter().filter(|_| jumps).filter_map(index_of).chain(next).collect()
}

fn blocks(instructions: &[Sass]) -> Vec<Block> {
    let mut starts = BTreeSet::from([0]);
    for index in 0..instructions.len() {
        let next = successors(instructions, index);
        if next != [index + 1] {
            starts.extend(next.into_iter().chain([index + 1]));
        }
    }
    let starts: Vec<usize> = starts.into_iter().filter(|start| *start < instructions.len()).collect();
    let mut blocks: Vec<Block> = starts.iter().map(|start| Block { start: *start, ..Block::default() }).collect();
    for block in 0..blocks.len() {
        let last = starts.get(block + 1).unwrap_or(&instructions.len()) - 1;
        for next in successors(instructions, last) {
            blocks[starts.partition_point(|start| *start < next)].before.push(block);
        }
    }
    blocks
}
