//! The model behind every verdict and estimate. `docs/advice.md` gives it in words.

use std::collections::BTreeMap;

use crate::Metrics;
use crate::profile::DURATION;

/// Good kernels reach about this share of a unit's peak, so there the unit counts as always busy.
pub const ATTAINABLE: f64 = 0.85;
/// Under this share of every peak, a kernel is waiting and no unit bounds it.
const BOUNDING: f64 = 0.6;
/// What starting and draining a kernel takes, whatever it does.
const OVERHEAD_NS: f64 = 2500.0;
/// A GPU starts about one block in a cycle.
const CYCLES_PER_BLOCK: f64 = 1.0;

pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// Unlike the parts of [`MEMORY`], it counts the link between the halves of L2, which streams fill before DRAM.
const WHOLE_L2: &str = "lts__throughput.avg.pct_of_peak_sustained_elapsed";
pub(super) const CYCLES: &str = "gpc__cycles_elapsed.max";
pub(super) const WARP_LATENCY: &str = "smsp__average_warp_latency_per_inst_issued.ratio";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Memory,
    Compute,
    Latency,
    Unknown,
}

impl Bound {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Compute => "compute",
            Self::Latency => "latency",
            Self::Unknown => "unknown",
        }
    }
}

/// A unit whose peak rate can bound a kernel.
#[derive(Debug, PartialEq, Eq)]
pub struct Roof {
    pub id: &'static str,
    pub label: &'static str,
    bound: Bound,
    /// Its work grows with the number of warp instructions.
    is_in_sm: bool,
}

const fn roof(id: &'static str, label: &'static str, bound: Bound, is_in_sm: bool) -> Roof {
    Roof { id, label, bound, is_in_sm }
}

const L2: Roof = roof("l2", "L2", Bound::Memory, false);
const DRAM: Roof = roof("dram", "DRAM", Bound::Memory, false);

static ROOFS: [Roof; 13] = [
    roof("issue", "instruction issue", Bound::Compute, true),
    roof("alu", "the integer pipe", Bound::Compute, true),
    roof("fma", "the FP32 and FP16 pipes", Bound::Compute, true),
    roof("fp64", "the FP64 pipe", Bound::Compute, true),
    roof("tensor", "the tensor cores", Bound::Compute, true),
    roof("xu", "the pipe for conversions and special functions", Bound::Compute, true),
    roof("control", "the pipes for branches and constants", Bound::Compute, true),
    roof("lsu", "the load and store unit", Bound::Memory, true),
    roof("texture", "the texture unit", Bound::Memory, true),
    roof("l1", "L1 and shared memory", Bound::Memory, false),
    L2,
    DRAM,
    roof("blocks", "the starting of blocks", Bound::Latency, false),
];

/// The roof of each part of a throughput, by the first of these that its name holds. Those with none only queue or add
/// up the work of others.
const PARTS: [(&str, &str); 33] = [
    ("internal_activity", ""),
    ("sm__mio_pq", ""),
    ("sm__pipe_shared", ""),
    ("sm__issue_active", "issue"),
    ("sm__inst_executed.", "issue"),
    ("pipe_alu", "alu"),
    ("pipe_fma", "fma"),
    ("pipe_fp16", "fma"),
    ("pipe_fp64", "fp64"),
    ("tensor", "tensor"),
    ("pipe_tc", "tensor"),
    ("pipe_xu", "xu"),
    ("executed_pipe_lsu", "lsu"),
    ("sm__mio", "lsu"),
    ("lsuin", "lsu"),
    ("lsu_writeback", "lsu"),
    ("pipe_tma", "lsu"),
    ("pipe_tex", "texture"),
    ("l1tex__tex", "texture"),
    ("l1tex__f_", "texture"),
    ("l1tex__m_", "l2"),
    ("l1tex__", "l1"),
    ("fill_device", "dram"),
    ("dram", "dram"),
    ("lts__", "l2"),
    ("ltc__", "l2"),
    ("lrc__", "l2"),
    ("gpu__compute_memory", "dram"),
    ("sm__throughput", "issue"),
    ("sm__memory", "lsu"),
    ("sm__", "control"),
    ("smsp__", "control"),
    ("idc__", "control"),
];

/// What a fix leaves of a kernel's work. Each number is a factor.
#[derive(Clone, Debug, Default)]
pub(super) struct Repair {
    /// On the work of roofs, by id. `sm` stands for each one in the SM that is not named.
    pub roofs: BTreeMap<String, f64>,
    /// On the time that warps spend in a state.
    pub stalls: BTreeMap<String, f64>,
    /// On the whole time, if no roof were in the way.
    pub time: Option<f64>,
}

impl Repair {
    fn factor(&self, roof: &Roof) -> f64 {
        let of_all = self.roofs.get("sm").filter(|_| roof.is_in_sm);
        self.roofs.get(roof.id).or(of_all).copied().unwrap_or(1.0)
    }

    /// Both fixes. They may remove the same work, so the smaller factor counts, and not their product.
    pub fn with(&self, other: &Self) -> Self {
        let roofs = ROOFS.iter().map(|roof| (roof.id.to_owned(), self.factor(roof).min(other.factor(roof))));
        let mut stalls = self.stalls.clone();
        for (state, left) in &other.stalls {
            stalls.entry(state.clone()).and_modify(|own| *own = own.min(*left)).or_insert(*left);
        }
        Self { roofs: roofs.collect(), stalls, time: self.time.into_iter().chain(other.time).reduce(f64::min) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub speedup: f64,
    /// The roof that the repaired kernel would hit, if that is what stops it.
    pub next_roof: Option<&'static Roof>,
}

/// The share of its peak that each roof had.
#[derive(Clone, Debug)]
pub(super) struct Roofs([f64; ROOFS.len()]);

pub(super) fn index_of(id: &str) -> Result<usize, String> {
    ROOFS.iter().position(|roof| roof.id == id).ok_or_else(|| {
        format!("there is no roof `{id}`; they are {}", Vec::from_iter(ROOFS.iter().map(|roof| roof.id)).join(", "))
    })
}

pub(super) fn stall_metric(state: &str) -> String {
    format!("smsp__average_warps_issue_stalled_{state}_per_issue_active.ratio")
}

/// The share of their time that warps spent in a state.
pub(super) fn stall_share(metrics: &Metrics, state: &str) -> Option<f64> {
    let share = metrics.number(&stall_metric(state))? / metrics.number(WARP_LATENCY)?;
    share.is_finite().then(|| share.clamp(0.0, 1.0))
}

impl Roofs {
    /// `None` without the throughputs of the section SpeedOfLight.
    pub fn of(metrics: &Metrics) -> Option<Self> {
        let mut shares = [0.0_f64; ROOFS.len()];
        for throughput in [COMPUTE, MEMORY] {
            metrics.number(throughput)?;
            let mut parts = Vec::from_iter(metrics.breakdown(throughput).filter(|part| metrics.number(part).is_some()));
            if parts.is_empty() {
                parts.push(throughput);
            }
            for part in parts {
                if let Some(Ok(roof)) = PARTS.iter().find(|(name, _)| part.contains(name)).map(|(_, id)| index_of(id)) {
                    shares[roof] = shares[roof].max(metrics.number(part)? / 100.0);
                }
            }
        }
        if let (Some(blocks), Some(cycles @ 1.0..)) = (metrics.number("launch__grid_size"), metrics.number(CYCLES)) {
            shares[ROOFS.len() - 1] = blocks * CYCLES_PER_BLOCK / cycles;
        }
        Some(Self(shares.map(|share| if share.is_finite() { share.clamp(0.0, 1.0) } else { 0.0 })))
    }

    pub fn share(&self, roof: usize) -> f64 {
        self.0[roof]
    }

    /// What bounds the kernel, its busiest roof, and the share of that one's peak.
    pub fn verdict(&self) -> (Bound, &'static Roof, f64) {
        let (roof, share) = highest(ROOFS.iter().zip(self.0));
        (if share >= BOUNDING { roof.bound } else { Bound::Latency }, roof, share)
    }

    /// A fix saves at most the time that the work it removes kept one unit, or the warps, busy. It stops at the next roof.
    pub fn estimate(&self, repair: &Repair, metrics: &Metrics) -> Estimate {
        let factor = |roof| repair.factor(roof);
        let busy = || ROOFS.iter().zip(self.0).map(|(roof, share)| (roof, (share / ATTAINABLE).min(1.0)));
        let (_, unit_time) = highest(busy().map(|(roof, busy)| (roof, busy * (1.0 - factor(roof)))));
        let waits = repair.stalls.iter().map(|(state, left)| stall_share(metrics, state).unwrap_or(0.0) * (1.0 - left));
        let uncapped = (1.0 - unit_time.max(waits.sum())).min(repair.time.unwrap_or(1.0));
        let left_busy = || busy().map(|(roof, busy)| (roof, busy * factor(roof)));
        // The link goes by the name of the busier of the two units that it lies between.
        let (name, _) = highest(left_busy().filter(|(roof, _)| [&L2, &DRAM].contains(roof)));
        let whole_l2 = (metrics.number(WHOLE_L2).unwrap_or(0.0) / 100.0 / ATTAINABLE).min(1.0);
        let link = (name, whole_l2 * factor(&L2).min(factor(&DRAM)));
        let (roof, floor) = highest(left_busy().chain([link]));

        let overhead = (OVERHEAD_NS / metrics.number(DURATION).unwrap_or(0.0)).clamp(f64::EPSILON, 1.0);
        let left = overhead + (1.0 - overhead) * uncapped.max(floor);
        let is_in_the_way = floor > uncapped && factor(roof) == 1.0 && left > 2.0 * overhead;
        Estimate { speedup: 1.0 / left, next_roof: is_in_the_way.then_some(roof) }
    }
}

/// The first, among equals.
fn highest(values: impl Iterator<Item = (&'static Roof, f64)>) -> (&'static Roof, f64) {
    values.fold((&ROOFS[0], 0.0), |best, next| if next.1 > best.1 { next } else { best })
}
