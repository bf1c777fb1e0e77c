//! A launch's instructions, with their source lines and per-instruction counters. See `docs/source.md`.

mod counts;
mod line_locator;
mod modules;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use counts::{Count, Counts, is_per_instruction};
pub use gpuscope_cubin::{Disassembler, DisassemblyError, PtxLine, Sass, SourceLine, opcode, read_source};
pub use line_locator::LineLocator;
pub use modules::Modules;

/// The hint for a kernel that has no line information.
pub const NO_LINES_HINT: &str = "compile with -lineinfo (nvcc, NVRTC), -gline-tables-only (clang) or lineinfo=True (Numba), \
                            and leave TRITON_DISABLE_LINE_INFO unset";
/// The hint for a report that lacks the kernel's code.
pub const NO_CODE_HINT: &str = "collect with --section SourceCounters or --set full";

/// Substrings of the paths of toolkit headers, the standard library and Python's packages for writing kernels.
const LIBRARY_PATHS: [&str; 10] = [
    "/usr/include/",
    "-linux/include/",
    "/cuda/include/",
    "/nvidia/",
    "/include/crt/",
    "/include/cuda",
    "/include/sm_",
    "-packages/numba",
    "-packages/triton/",
    "/triton/language/",
];

/// One machine instruction of a kernel, with its source lines and counters.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// The mangled name of the kernel, or of a function that it called.
    pub function: Arc<str>,
    pub offset: u64,
    /// The instruction's address on the GPU, if the report has it.
    pub address: Option<u64>,
    /// The instruction's own source line, then the call sites that it was inlined into.
    pub lines: Vec<SourceLine>,
    /// The one of `lines` that the line table lists first, which is what ncu's Python module gives.
    pub first_line: Option<SourceLine>,
    pub ptx: Option<PtxLine>,
    pub sass: Option<Sass>,
    pub counts: Counts,
}

impl Instruction {
    /// Returns the innermost source line that is not in a library, which is the one that the kernel's author can
    /// change.
    pub fn line(&self) -> Option<&SourceLine> {
        let is_user_code = |line: &&SourceLine| !LIBRARY_PATHS.iter().any(|library| line.path.contains(library));
        self.lines.iter().find(is_user_code).or(self.lines.last())
    }

    /// Returns the SASS opcode or, without SASS, the PTX opcode.
    fn opcode(&self) -> Option<&str> {
        self.sass.as_ref().map(|sass| &*sass.text).or(self.ptx.as_ref().map(|ptx| &*ptx.text)).map(opcode)
    }
}

/// The instructions of a kernel and of the functions that it called.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The instructions, with those of the kernel itself first.
    pub instructions: Vec<Instruction>,
}

impl Listing {
    pub fn has_lines(&self) -> bool {
        self.instructions.iter().any(|instruction| !instruction.lines.is_empty())
    }

    pub fn total(&self) -> Counts {
        self.instructions.iter().map(|instruction| &instruction.counts).sum()
    }

    /// Groups the instructions by a key, and leaves out those that have no key.
    pub fn group_by<'l, K: Ord>(
        &'l self,
        key: impl Fn(&'l Instruction) -> Option<K>,
    ) -> BTreeMap<K, Vec<&'l Instruction>> {
        let mut groups = BTreeMap::<K, Vec<_>>::new();
        for instruction in &self.instructions {
            key(instruction).into_iter().for_each(|key| groups.entry(key).or_default().push(instruction));
        }
        groups
    }

    /// Returns each opcode without its modifiers, with its static and its executed count, most executed first.
    pub fn opcodes(&self) -> Vec<(&str, usize, Option<u64>)> {
        let groups = self.group_by(|instruction| opcode(&instruction.sass.as_ref()?.text).split('.').next());
        let mut opcodes = Vec::from_iter(groups.into_iter().map(|(name, instructions)| {
            let counts: Counts = instructions.iter().map(|instruction| &instruction.counts).sum();
            (name, instructions.len(), counts.get(Count::Executed))
        }));
        opcodes.sort_by_key(|(_, static_count, executed)| std::cmp::Reverse((*executed, *static_count)));
        opcodes
    }
}
