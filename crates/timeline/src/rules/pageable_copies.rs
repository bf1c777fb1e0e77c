//! The timeline rule `pageable-copies`.

use gpuscope_stats::cuda::GpuWorkKind;
use gpuscope_stats::readable::{size, time};

use super::rule::{Proposal, Rule};
use super::site::{Site, worst};
use crate::ops::{GpuState, OpKind};
use crate::phase_model::PhaseModel;
use crate::program::Framework;
use crate::simulation::Edit;

pub static RULE: Rule = Rule {
    id: "pageable-copies",
    title: "Large copies go through pageable host memory",
    help: &[
        "The driver stages pageable memory through a pinned buffer, which is slower and blocks the host. The rule counts \
         copies of 64 KiB or more.",
        "Model: the copies run at the rate of the phase's large pinned copies, or else at that of the GPU's link to the \
         host, and the host does not wait for those to the GPU. On an unknown GPU they save at most half of their time.",
    ],
    related_report: Some("cuda_gpu_mem_time_sum"),
    propose,
    check_kernel: None,
};

/// Smaller copies take the same time from any memory.
const LARGE_COPY_BYTES: i64 = 1 << 16;
/// Smaller copies do not reach the rate of the link.
const RATE_COPY_BYTES: i64 = 1 << 22;
/// The rate of pinned memory over PCIe 4, in bytes a nanosecond.
const USUAL_PINNED_RATE: f64 = 25.0;

/// Returns the bytes of a copy to or from the host, and whether its memory is pageable.
fn transfer(kind: &OpKind) -> Option<(i64, bool)> {
    let GpuWorkKind::Copy { bytes, is_pageable, .. } = kind.class else { return None };
    (kind.state() == GpuState::Transfer && !kind.is_migration()).then_some((bytes, is_pageable))
}

pub fn is_large_and_pageable(kind: &OpKind) -> bool {
    matches!(transfer(kind), Some((LARGE_COPY_BYTES.., true)))
}

/// Returns the bytes a nanosecond of the phase's large pinned copies.
fn pinned_rate(model: &PhaseModel) -> Option<f64> {
    let pinned = model.totals.kinds().filter_map(|(kind, amount)| match transfer(kind) {
        Some((bytes @ RATE_COPY_BYTES.., false)) => Some((bytes as f64 * amount.count, amount.time)),
        _ => None,
    });
    pinned.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(bytes, time)| bytes / time.max(1.0))
}

fn propose(model: &PhaseModel) -> Option<Proposal> {
    let copies = model.ops_where(is_large_and_pageable);
    let (example, _) = worst(copies.iter().map(|op| (model.run_of(*op), model.amount([*op]).time)))?;
    let rate = pinned_rate(model).or(example.device.map(|device| device.host_link_bandwidth / 1e9));
    let mut edit = Edit::default();
    let mut bytes = 0.0;
    for at in copies.iter().copied() {
        let (op, own) = (&model.schedule.ops[at], transfer(model.kind(at))?.0 as f64);
        bytes += op.weight * own;
        edit.shorten_op(at, rate.map_or((own / USUAL_PINNED_RATE).max(op.duration / 2.0), |rate| own / rate));
        if model.kind(at).is_upload() {
            model.schedule.waits_after(at).for_each(|call| edit.remove_wait(call));
        }
    }
    let taken = model.amount(copies).time;
    let of_link =
        rate.map(|rate| format!(" From pinned memory, the link carries {}/s.", size(1e9 * rate))).unwrap_or_default();
    let fix = match model.program.framework {
        Framework::PyTorch if example.kind.is_upload() => {
            "Pin the tensor, with .pin_memory() once or a DataLoader's pin_memory=True, and copy it with non_blocking=True."
        }
        Framework::PyTorch => {
            "Copy into a pinned tensor that you allocate once, with torch.empty(..., pin_memory=True)."
        }
        _ => "Copy from or to pinned memory, which cudaMallocHost allocates, with cudaMemcpyAsync.",
    };
    Some(Proposal {
        edit,
        site: Site::of(example),
        message: format!(
            "{} go through pageable memory in {}, at {}/s, and the host waits meanwhile.{of_link}",
            size(bytes),
            time(taken),
            size(1e9 * bytes / taken.max(1.0))
        ),
        fix: fix.to_owned(),
        evidence: vec![("bytes", bytes.round()), ("copy_ns", taken.round())],
        ..Proposal::default()
    })
}
