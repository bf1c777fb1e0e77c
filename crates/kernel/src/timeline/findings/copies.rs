//! Findings about moving data: copies, migrations and collectives.

use gpuscope_model::codes::copy_kind::{UNIFIED_DEVICE_TO_DEVICE, UNIFIED_HOST_TO_DEVICE};
use gpuscope_stats::cuda::Class;
use gpuscope_stats::readable::{count, percent, size, time};

use super::Stake;
use super::idle::FEWEST_WAITS;
use crate::timeline::tally::Tally;
use crate::timeline::usage::State;
use crate::timeline::work::Kind;

/// Smaller copies take the same time from any memory.
const LARGE_COPY: i64 = 1 << 16;
/// What pinned memory gets from PCIe 4, in bytes a nanosecond.
const USUAL_PINNED_RATE: f64 = 25.0;

/// The bytes and the nanoseconds of the large transfers from one kind of memory.
fn traffic(tally: &Tally, pageable: bool) -> (f64, f64) {
    let copies = tally.kinds().filter(|(kind, _)| kind.state() == State::Transfer && !is_migration(kind));
    copies.fold((0.0, 0.0), |(bytes, time), (kind, amount)| match kind.class {
        Class::Copy { bytes: each @ LARGE_COPY.., is_pageable, .. } if is_pageable == pageable => {
            (bytes + each as f64 * amount.count, time + amount.time)
        }
        _ => (bytes, time),
    })
}

fn is_migration(kind: &Kind) -> bool {
    matches!(kind.class, Class::Copy { copy_kind: UNIFIED_HOST_TO_DEVICE..=UNIFIED_DEVICE_TO_DEVICE, .. })
}

/// The copies run at the rate of the phase's pinned ones. Without any, at a usual rate, or in half the time if less.
pub fn pageable(tally: &Tally) -> Option<Stake> {
    let ((bytes, taken), (pinned_bytes, pinned_time)) = (traffic(tally, true), traffic(tally, false));
    let needed = if pinned_time > 0.0 {
        bytes * pinned_time / pinned_bytes
    } else {
        (bytes / USUAL_PINNED_RATE).max(taken / 2.0)
    };
    (taken > 0.0).then(|| Stake {
        time: (taken - needed).min(tally.times[State::Transfer]),
        message: format!(
            "{} are copied through pageable memory, at {}/s, and the host waits meanwhile.",
            size(tally.each(bytes)),
            size(1e9 * bytes / taken)
        ),
        fix: "Copy from pinned memory: cudaMallocHost, or pin_memory=True with non_blocking=True.",
        evidence: vec![("bytes", tally.each(bytes)), ("copy_ns", tally.each(taken).round())],
    })
}

/// As for needless syncs.
pub fn blocking(tally: &Tally) -> Option<Stake> {
    let drains = tally.copy_drains;
    (tally.each(drains.count) >= FEWEST_WAITS).then(|| Stake {
        time: drains.time.min(tally.times.idle()),
        message: format!("{} copies block the host until the GPU has run dry.", count(tally.each(drains.count))),
        fix: "Use cudaMemcpyAsync with pinned memory, or non_blocking=True, and wait only where the data is needed.",
        evidence: vec![("copies", tally.each(drains.count))],
    })
}

/// Copies hide behind compute, as far as there is compute that hides none yet.
pub fn overlap(tally: &Tally) -> Option<Stake> {
    let (exposed, hidden) = (tally.times[State::Transfer], tally.times[State::ComputeBesideTransfer]);
    let of_copies = exposed - tally.amount(is_migration).time;
    (hidden < exposed).then(|| Stake {
        time: of_copies.min(tally.times[State::Compute]),
        message: format!(
            "Copies take {}, and kernels run beside {} of that.",
            time(tally.each(exposed + hidden)),
            percent(hidden / (exposed + hidden))
        ),
        fix: "Copy the next batch on a second stream, from pinned memory, while this one is computed.",
        evidence: vec![("exposed_ns", tally.each(exposed).round()), ("hidden_ns", tally.each(hidden).round())],
    })
}

/// The migrations leave the critical path.
pub fn page_faults(tally: &Tally) -> Option<Stake> {
    let migrations = tally.amount(is_migration);
    Some(Stake {
        time: migrations.time.min(tally.times.of(&[State::Transfer, State::ComputeBesideTransfer])),
        message: format!("Unified memory migrates {} times.", count(tally.each(migrations.count))),
        fix: "Move the pages ahead of their use with cudaMemPrefetchAsync, or keep the data in device memory.",
        evidence: vec![
            ("migrations", tally.each(migrations.count)),
            ("migration_ns", tally.each(migrations.time).round()),
        ],
    })
}

/// The others no longer wait for the rank that most often kept them waiting.
pub fn late_rank(tally: &Tally) -> Option<Stake> {
    let (last, waited) = tally.late.iter().max_by(|a, b| a.1.time.total_cmp(&b.1.time))?;
    let (lane, others) = (&tally.scene.lanes[*last], tally.lanes.saturating_sub(1).max(1) as f64);
    // Ranks that take turns at being last have no straggler among them.
    let all: f64 = tally.late.values().map(|amount| amount.time).sum();
    (waited.time > 0.6 * all).then(|| Stake {
        time: waited.time.min(tally.times[State::Communication]) * tally.lanes as f64 / others,
        message: format!(
            "GPU {} of process {} comes last to {} collectives, and each other GPU waits {} for it.",
            lane.device,
            lane.process.pid(),
            count(waited.count / others),
            time(waited.time / others)
        ),
        fix: "Find what that rank does more or slower: compare it with another, using --pid or --device.",
        evidence: vec![
            ("pid", lane.process.pid().into()),
            ("device", lane.device.into()),
            ("waited_ns", (waited.time / others).round()),
        ],
    })
}

/// What is left of communication without the waits for late ranks hides behind compute.
pub fn communication_overlap(tally: &Tally) -> Option<Stake> {
    let exposed = tally.times[State::Communication];
    let waited: f64 = tally.late.values().map(|amount| amount.time).sum();
    Some(Stake {
        time: (exposed - waited).min(tally.times.compute()),
        message: format!("Communication runs for {} with no kernel beside it.", time(tally.each(exposed))),
        fix: "Start each collective as soon as its data is ready, on its own stream, and wait for it late. If this rank \
              only waits for a slower one, look at that.",
        evidence: vec![("exposed_ns", tally.each(exposed).round())],
    })
}
