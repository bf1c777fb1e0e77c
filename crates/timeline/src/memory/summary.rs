//! The diagnosis of the memory of each process and GPU. Its fields are the keys of `memory` in `analyze -f json`.

use std::cmp::Reverse;

use gpuscope_stats::memory::MemoryAccount;
use gpuscope_stats::readable::binary_size;
use rayon::prelude::*;
use serde::Serialize;

use super::finding::MemoryFinding;
use super::growth::{self, Growth};
use super::moment::{MemoryBreakdown, OutOfMemory};
use super::{fragmentation, retries, temporary};

/// The number of equal spans of time into which the use of memory is summarized.
const SPANS: i64 = 100;

/// The memory of a run.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryAnalysis {
    /// The process and GPU that ran out of memory first, or else the one with the highest peak.
    #[serde(flatten)]
    pub main: MemorySummary,
    pub others: Vec<MemorySummary>,
}

/// The memory of one process on one GPU.
#[derive(Clone, Debug, Serialize)]
pub struct MemorySummary {
    pub pid: u32,
    pub device: u32,
    /// The most that was allocated. For PyTorch it is `max_memory_allocated`.
    pub peak_bytes: i64,
    pub peak_reserved_bytes: i64,
    pub peak_in_use_bytes: Option<i64>,
    pub out_of_memory: Option<OutOfMemory>,
    /// The moment of `peak_bytes`.
    pub peak: MemoryBreakdown,
    /// The lines whose memory grows with each step, the fastest first.
    pub growth: Vec<Growth>,
    pub findings: Vec<MemoryFinding>,
    pub over_time: Vec<UseOverTime>,
}

/// The most memory in one span of time. A span in which nothing changes is left out.
#[derive(Clone, Debug, Serialize)]
pub struct UseOverTime {
    /// The first change in the span.
    pub time_ns: i64,
    pub allocated_bytes: i64,
    pub reserved_bytes: i64,
    pub in_use_bytes: Option<i64>,
}

impl MemoryAnalysis {
    /// Returns `None` if there is no account.
    pub fn of(accounts: &[MemoryAccount]) -> Option<Self> {
        let mut others: Vec<MemorySummary> = accounts.par_iter().map(MemorySummary::of).collect();
        others.sort_by_key(|summary| {
            (summary.fatal().map_or(i64::MAX, |fatal| fatal.moment.time_ns), Reverse(summary.peak_bytes))
        });
        (!others.is_empty()).then(|| Self { main: others.remove(0), others })
    }
}

impl MemorySummary {
    pub(crate) fn of(account: &MemoryAccount) -> Self {
        let (highest, over_time) = (account.highest_of_parts(), over_time(account));
        let (peak, (growth, gathered)) =
            (MemoryBreakdown::new(account, account.peak(), &highest), growth::find(account));
        let others = [temporary::check(account, &gathered), fragmentation::check(account), retries::check(account)];
        Self {
            pid: account.process.pid(),
            device: account.device,
            peak_bytes: peak.allocated_bytes,
            peak_reserved_bytes: over_time.iter().map(|span| span.reserved_bytes).max().unwrap_or(0),
            peak_in_use_bytes: over_time.iter().filter_map(|span| span.in_use_bytes).max(),
            out_of_memory: account.out_of_memory().map(|failure| OutOfMemory::new(account, failure, &highest)),
            findings: growth::findings(&growth).chain(others.into_iter().flatten()).collect(),
            peak,
            growth,
            over_time,
        }
    }

    /// The failure that ended the program, if one did.
    pub fn fatal(&self) -> Option<&OutOfMemory> {
        self.out_of_memory.as_ref().filter(|failure| !failure.recovered)
    }

    /// Returns the peaks, as in `27.4 GiB allocated, 30.9 GiB reserved, 31.6 GiB in use`.
    pub fn describe_peaks(&self) -> String {
        let peaks = [Some(self.peak_bytes), Some(self.peak_reserved_bytes), self.peak_in_use_bytes];
        let named = peaks.into_iter().zip(["allocated", "reserved", "in use"]);
        Vec::from_iter(named.filter_map(|(bytes, name)| Some(format!("{} {name}", binary_size(bytes?))))).join(", ")
    }
}

fn over_time(account: &MemoryAccount) -> Vec<UseOverTime> {
    let positions = || account.selected.iter().cloned().flatten();
    let time = |position: Option<usize>| position.map_or(0, |position| account.levels[position].time);
    let length = time(positions().next_back()).saturating_sub(time(positions().next())) / SPANS + 1;
    let mut spans = Vec::<UseOverTime>::new();
    for now in positions().map(|position| account.use_at(position)) {
        match spans.last_mut().filter(|span| now.time.saturating_sub(span.time_ns) < length) {
            Some(span) => {
                span.allocated_bytes = span.allocated_bytes.max(now.allocated);
                span.reserved_bytes = span.reserved_bytes.max(now.reserved);
                span.in_use_bytes = span.in_use_bytes.max(now.in_use);
            }
            None => spans.push(UseOverTime {
                time_ns: now.time,
                allocated_bytes: now.allocated,
                reserved_bytes: now.reserved,
                in_use_bytes: now.in_use,
            }),
        }
    }
    spans
}
