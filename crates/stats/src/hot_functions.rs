//! The table of hot functions, which the reports on native and Python samples share.

use std::cmp::Reverse;

use crate::stacks::Stacks;
use crate::{Cell, Column, Rows, Unit, cells};

pub const COLUMNS: &[Column] = &[
    Column::new("Self", Unit::Percent, "The share of all samples in which the function was running"),
    Column::new("Self Samples", Unit::Count, "The samples in which it was running").with_detail(2),
    Column::new("Total", Unit::Percent, "The share of all samples in which it was anywhere on the stack"),
    Column::new("Total Samples", Unit::Count, "The samples in which it was on the stack").with_detail(2),
    Column::new("Module", Unit::None, "Its program, library or Python file").with_detail(1),
    Column::new("Function", Unit::Symbol, "The function"),
];

/// The numbers of samples in which one function appears.
#[derive(Clone, Copy, Default)]
struct SampleCounts {
    running: usize,
    on_stack: usize,
    /// The last sample that was counted, so that a recursive function counts once in a sample.
    last_sample: Option<usize>,
}

pub fn rows(Stacks { functions, samples }: Stacks) -> Rows {
    let mut counts_by_function = vec![SampleCounts::default(); functions.len()];
    for (index, sample) in samples.iter().enumerate() {
        for (depth, function) in sample.stack.iter().rev().enumerate() {
            let counts = &mut counts_by_function[*function as usize];
            counts.running += usize::from(depth == 0);
            counts.on_stack += usize::from(counts.last_sample.replace(index) != Some(index));
        }
    }
    let mut rows = Vec::from_iter(functions.into_iter().zip(counts_by_function));
    rows.sort_by_key(|(_, counts)| Reverse((counts.running, counts.on_stack)));
    let share = |count: usize| Cell::percent(count as f64, samples.len() as f64);
    let rows = rows.into_iter().map(|(function, SampleCounts { running, on_stack, .. })| {
        cells![share(running), running, share(on_stack), on_stack, function.module.rsplit('/').next(), function.name]
    });
    rows.collect()
}
