//! The timeline rule `pageable-copies`.

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::readable::size;

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "pageable-copies",
    title: "Large copies go through pageable host memory",
    help: &[
        "The driver stages pageable memory through a pinned buffer, which is slower and blocks the host. The rule \
         counts copies of 64 KiB or more.",
        "Model: the copies run at the rate of the phase's pinned copies. If it has none, they run at 25 GB/s, and \
         save at most half of their time.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    check_phase,
    check_kernel: None,
};

/// Smaller copies take the same time from any memory.
const LARGE_COPY_BYTES: i64 = 1 << 16;
/// The rate of pinned memory over PCIe 4, in bytes a nanosecond.
const USUAL_PINNED_RATE: f64 = 25.0;

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let ((bytes, taken), (pinned_bytes, pinned_time)) = (traffic(totals, true), traffic(totals, false));
    let needed = if pinned_time > 0.0 {
        bytes * pinned_time / pinned_bytes
    } else {
        (bytes / USUAL_PINNED_RATE).max(taken / 2.0)
    };
    (taken > 0.0).then(|| EstimatedSaving {
        time: (taken - needed).min(totals.times[GpuState::Transfer]),
        message: format!(
            "{} are copied through pageable memory, at {}/s, and the host waits meanwhile.",
            size(totals.per_lane(bytes)),
            size(1e9 * bytes / taken)
        ),
        fix: "Copy from pinned memory: cudaMallocHost, or pin_memory=True with non_blocking=True.",
        evidence: vec![("bytes", totals.per_lane(bytes)), ("copy_ns", totals.per_lane(taken).round())],
    })
}

/// Returns the bytes and the nanoseconds of the large transfers from pageable or from pinned memory.
fn traffic(totals: &PhaseTotals, pageable: bool) -> (f64, f64) {
    let copies = totals.kinds().filter(|(kind, _)| kind.state() == GpuState::Transfer && !kind.is_migration());
    copies.fold((0.0, 0.0), |(bytes, time), (kind, amount)| match kind.class {
        GpuWorkKind::Copy { bytes: each @ LARGE_COPY_BYTES.., is_pageable, .. } if is_pageable == pageable => {
            (bytes + each as f64 * amount.count, time + amount.time)
        }
        _ => (bytes, time),
    })
}
