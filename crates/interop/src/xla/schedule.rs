//! Finds the HLO instruction of each kernel of a program.
//!
//! Inside a CUDA graph, XLA names only the command buffer. There a kernel that XLA generated has the name of its instruction,
//! or of an earlier one with the same code. The kernels of libraries lie between those, in the order of the schedule.

use rustc_hash::{FxHashMap, FxHashSet};

use super::hlo::{Instruction, Program};

/// Between two of XLA's own kernels, at most this many instructions are looked at.
const MAX_GAP: usize = 256;

/// What the trace says of a kernel, copy or memset.
#[derive(Clone, Copy, Debug)]
pub(super) struct TracedWork<'t> {
    pub hlo_op: &'t str,
    /// A copy or memset has no name.
    pub kernel: Option<&'t str>,
}

/// The instruction of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Match {
    /// The position in [`Program::instructions`].
    pub position: usize,
    /// False if the kernel may be that of another instruction with the same code and shapes, in another layer.
    pub is_certain: bool,
}

/// Matches all work of one program on one GPU, which is given in the order in which it ran.
pub(super) fn match_work(program: &Program, work: &[TracedWork]) -> Vec<Option<Match>> {
    let schedule = Schedule::new(&program.instructions, work);
    let mut matches = vec![None; work.len()];
    // The index and position of the last work whose instruction is certain. The trace is taken to begin with the program.
    let (mut previous, mut is_lost) = (None::<(usize, usize)>, false);
    for (index, observed) in work.iter().enumerate() {
        let stated =
            schedule.by_name.get(observed.hlo_op).map(|position| Match { position: *position, is_certain: true });
        let after = previous.map(|(_, position)| position);
        let Some(found) = stated.or_else(|| schedule.by_kernel(observed.kernel?, after, is_lost)) else { continue };
        if found.is_certain && !is_lost {
            let from = previous.map_or(0, |(index, _)| index + 1);
            schedule.match_libraries(&work[from..index], after, Some(found.position), &mut matches[from..index]);
        }
        (matches[index], previous, is_lost) = (Some(found), Some((index, found.position)), !found.is_certain);
    }
    if !is_lost {
        let (from, after) = previous.map_or((0, None), |(index, position)| (index + 1, Some(position)));
        schedule.match_libraries(&work[from..], after, None, &mut matches[from..]);
    }
    matches
}

struct Schedule<'p> {
    instructions: &'p [Instruction],
    by_name: FxHashMap<&'p str, usize>,
    by_kernel_name: FxHashMap<String, usize>,
    /// For each instruction that has no kernel of its own name, the number of its code.
    borrows: Vec<Option<usize>>,
    /// The number of each instruction's code, which is equal where two instructions could share a kernel.
    codes: Vec<usize>,
    borrowed_codes: FxHashSet<usize>,
}

impl<'p> Schedule<'p> {
    fn new(instructions: &'p [Instruction], work: &[TracedWork]) -> Self {
        let kernel_name = |instruction: &Instruction| instruction.name.replace(['.', '-'], "_");
        let kernels = FxHashSet::from_iter(work.iter().filter_map(|observed| observed.kernel));
        let mut numbers = FxHashMap::default();
        let (mut codes, mut borrows) = (Vec::new(), Vec::new());
        for (position, own) in instructions.iter().enumerate() {
            let code = *numbers.entry((&own.opcode, &own.inputs, &own.output, &own.fused)).or_insert(position);
            codes.push(code);
            borrows.push((!kernels.contains(kernel_name(own).as_str())).then_some(code));
        }
        Self {
            instructions,
            by_name: instructions.iter().enumerate().map(|(position, own)| (own.name.as_str(), position)).collect(),
            by_kernel_name: instructions
                .iter()
                .enumerate()
                .map(|(position, own)| (kernel_name(own), position))
                .collect(),
            borrowed_codes: borrows.iter().flatten().copied().collect(),
            borrows,
            codes,
        }
    }

    /// The instruction of one of XLA's own kernels, given the position of the work before it.
    fn by_kernel(&self, kernel: &str, after: Option<usize>, is_lost: bool) -> Option<Match> {
        let named = *self.by_kernel_name.get(kernel)?;
        if !self.borrowed_codes.contains(&self.codes[named]) {
            return Some(Match { position: named, is_certain: true });
        }
        let next_fusion = |from: usize| {
            (from..self.instructions.len()).take(MAX_GAP).find(|at| self.instructions[*at].opcode == "fusion")
        };
        // The next instruction runs, or the loop repeats, or a loop ends at its condition, or the program begins again.
        let around = after.and_then(|after| self.instructions[after].in_loop.clone());
        let starts = [
            Some(after.map_or(0, |after| after + 1)),
            around.clone().map(|own| own.start),
            around.map(|own| own.end),
            Some(0),
        ];
        let fits = |at: &usize| *at == named || self.borrows[*at] == Some(self.codes[named]);
        let mut expected = starts.into_iter().skip(if is_lost { 3 } else { 0 }).flatten().filter_map(next_fusion);
        let found = expected.find(fits);
        Some(Match { position: found.unwrap_or(named), is_certain: found.is_some() })
    }

    /// Matches the work between two instructions to the calls of libraries between them, if their numbers agree.
    fn match_libraries(
        &self,
        work: &[TracedWork],
        after: Option<usize>,
        before: Option<usize>,
        matches: &mut [Option<Match>],
    ) {
        if work.is_empty() {
            return;
        }
        let whole = 0..self.instructions.len();
        let gap = match (after, before) {
            (Some(after), Some(before)) if before <= after => {
                let loops = [after, before].map(|at| self.instructions[at].in_loop.clone());
                let repeated = loops
                    .into_iter()
                    .flatten()
                    .find(|own| own.contains(&after) && own.contains(&before))
                    .unwrap_or(whole);
                (after + 1..repeated.end).chain(repeated.start..before)
            }
            _ => (after.map_or(0, |after| after + 1)..before.unwrap_or(whole.end)).chain(0..0),
        };
        // Copies are left unmatched, as XLA drops many of them.
        let is_library =
            |at: &usize| !matches!(self.instructions[*at].opcode.as_str(), "fusion" | "copy" | "copy-start");
        let calls = Vec::from_iter(gap.take(MAX_GAP).filter(is_library));
        // A library can clear memory before its main kernel, and sum partial results after it.
        let is_main = |observed: &TracedWork| observed.kernel.is_some_and(|name| !name.contains("splitKreduce"));
        let kernels = work.iter().filter(|observed| is_main(observed)).count();
        // A program with no kernels of XLA's own repeats its calls.
        let repeats = after.is_none() && before.is_none() && !calls.is_empty() && kernels % calls.len() == 0;
        if kernels == 0 || !(calls.len() == 1 || calls.len() == kernels || repeats) {
            return;
        }
        let mut started = 0;
        for (observed, found) in work.iter().zip(matches) {
            started += usize::from(is_main(observed));
            let call = if observed.kernel.is_some() { started.saturating_sub(1) } else { started.min(kernels - 1) };
            *found = Some(Match { position: calls[call % calls.len()], is_certain: true });
        }
    }
}
