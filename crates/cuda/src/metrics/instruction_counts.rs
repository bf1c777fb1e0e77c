//! The per-instruction results of PC sampling and of SASS metrics.

use std::collections::BTreeMap;

use crate::library::c_text;

/// Counts by metric, by the mangled name of the function, and by the instruction's offset in it.
pub type InstructionCounts = BTreeMap<String, BTreeMap<String, BTreeMap<u64, u64>>>;

/// # Safety
/// `function` must be null or a C string.
pub(super) unsafe fn add(
    instruction_counts: &mut InstructionCounts,
    metric: &str,
    function: usize,
    offset: u64,
    value: u64,
) {
    // SAFETY: the caller vouches for the name.
    let (Some(functions), Some(function)) = (instruction_counts.get_mut(metric), unsafe { c_text(function as _) })
    else {
        return;
    };
    *functions.entry(function).or_default().entry(offset).or_default() += value;
}
