//! Chooses the metrics for a launch that cannot be replayed, and so gets a single pass.

use std::collections::BTreeSet;

use gpuscope_cuda::{Chip, Result};

/// The most metrics to try. Each trial takes CUPTI some milliseconds, and a pass is full long before this many.
const MAX_TRIALS: usize = 128;

/// Returns whether a metric depends on how long its range lasted, and not only on what the kernel did.
pub fn depends_on_elapsed_time(metric: &str) -> bool {
    ["elapsed", "per_second", "__time_"].iter().any(|part| metric.contains(part))
}

/// Returns as many of the metrics as fit in one pass. Earlier ones are preferred.
pub fn choose(chip: &Chip, metrics: &[&str]) -> Result<BTreeSet<String>> {
    let fits = |metrics: &[&str]| chip.configure(metrics).map(|configuration| configuration.passes == 1);
    let mut chosen = Vec::new();
    if !metrics.is_empty() && fits(metrics)? {
        chosen.extend(metrics);
    }
    for metric in metrics.iter().take(MAX_TRIALS) {
        if !chosen.contains(metric) {
            chosen.push(metric);
            if !fits(&chosen)? {
                chosen.pop();
            }
        }
    }
    Ok(chosen.into_iter().map(str::to_owned).collect())
}
