//! Helpers for the rules that estimate a saving for each kind of kernel.

use crate::context::AnalysisContext;
use crate::ops::OpKind;
use crate::totals::{CountAndTime, PhaseTotals};

/// The characters of a kernel's name in a message.
pub const NAME_WIDTH: usize = 60;

/// A function that returns the share of its time that a kernel of this mean duration would save.
type SavedShare = fn(&OpKind, f64, &AnalysisContext) -> Option<f64>;

/// Returns the time saved in all, the launches that save it, and the kernel that saves the most.
pub fn kernel_savings<'s>(totals: &PhaseTotals<'s>, saving: SavedShare) -> Option<(f64, CountAndTime, &'s OpKind<'s>)> {
    let savers = totals.kinds().filter_map(|(kind, amount)| {
        Some((amount.time * saving(kind, amount.time / amount.count, totals.context)?, amount, kind))
    });
    let savers = Vec::from_iter(savers);
    let (.., worst) = savers.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    // Kernels that ran side by side save their time only once.
    let alone = (totals.times.compute() / totals.kernels().time.max(1.0)).min(1.0);
    Some((alone * savers.iter().map(|saver| saver.0).sum::<f64>(), savers.iter().map(|saver| saver.1).sum(), worst))
}

/// Returns the count and the time of some kernels, as the evidence of a finding.
pub fn kernel_evidence(totals: &PhaseTotals, kernels: CountAndTime) -> Vec<(&'static str, f64)> {
    vec![("kernels", totals.per_lane(kernels.count)), ("kernel_ns", totals.per_lane(kernels.time).round())]
}
