//! The bottleneck model behind every verdict and speed-up estimate. A roof is the peak rate of one hardware unit, as in
//! a roofline chart. `docs/kernel-advice.md` describes the model.

use std::collections::BTreeMap;

use crate::Metrics;
use crate::profile::DURATION;

/// Well-tuned kernels reach about this fraction of a unit's peak, so at this fraction the unit counts as saturated.
pub const ATTAINABLE_UTILIZATION: f64 = 0.85;
/// A kernel that is below this fraction of every unit's peak is latency bound.
const LATENCY_BOUND_BELOW: f64 = 0.6;
/// The fixed time to start and drain a kernel, which no fix removes.
const OVERHEAD_NS: f64 = 2500.0;
/// A GPU starts about one block in a cycle.
const CYCLES_PER_BLOCK: f64 = 1.0;

/// The metric for the throughput of the SMs, in per cent of peak.
pub const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
/// The metric for the throughput of the memory system, in per cent of peak.
pub const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
/// The metric for L2 throughput. Unlike the sub-metrics of [`MEMORY`], it includes the link between the two L2
/// partitions, which streaming kernels saturate before DRAM.
const L2_THROUGHPUT: &str = "lts__throughput.avg.pct_of_peak_sustained_elapsed";
pub(super) const CYCLES: &str = "gpc__cycles_elapsed.max";
pub(super) const WARP_LATENCY: &str = "smsp__average_warp_latency_per_inst_issued.ratio";

/// The kind of bottleneck that a kernel has.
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

/// A hardware unit whose peak rate can bound a kernel.
#[derive(Debug, PartialEq, Eq)]
pub struct Roof {
    pub id: &'static str,
    pub label: &'static str,
    bound: Bound,
    /// Whether the unit's work grows with the number of warp instructions.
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
    roof("blocks", "the block launch rate", Bound::Latency, false),
];

/// Maps the sub-metrics of a throughput to roof ids. The first substring that a metric's name contains applies. An
/// empty id marks the metrics that only queue or add up the work of other units.
const ROOF_OF_SUBMETRIC: [(&str, &str); 33] = [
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

/// The effect of a fix. Each number is the fraction of some work or time that remains after the fix.
#[derive(Clone, Debug, Default)]
pub(super) struct FixEffect {
    /// The remaining work of each roof, by id. `sm` stands for every roof in the SM that is not listed.
    pub roofs: BTreeMap<String, f64>,
    /// The remaining time that warps spend stalled, by stall reason.
    pub stalls: BTreeMap<String, f64>,
    /// The remaining fraction of the whole duration, if no roof limited the gain.
    pub time: Option<f64>,
}

impl FixEffect {
    fn factor(&self, roof: &Roof) -> f64 {
        let sm_factor = self.roofs.get("sm").filter(|_| roof.is_in_sm);
        self.roofs.get(roof.id).or(sm_factor).copied().unwrap_or(1.0)
    }

    /// Combines two fixes. They may remove the same work, so the smaller factor applies, and not the product.
    pub fn with(&self, other: &Self) -> Self {
        let roofs = ROOFS.iter().map(|roof| (roof.id.to_owned(), self.factor(roof).min(other.factor(roof))));
        let mut stalls = self.stalls.clone();
        for (state, remaining) in &other.stalls {
            stalls.entry(state.clone()).and_modify(|own| *own = own.min(*remaining)).or_insert(*remaining);
        }
        Self { roofs: roofs.collect(), stalls, time: self.time.into_iter().chain(other.time).reduce(f64::min) }
    }
}

/// The estimated gain of a fix.
#[derive(Clone, Copy, Debug)]
pub struct SpeedupEstimate {
    pub speedup: f64,
    /// The roof that the fixed kernel would reach, if that is what limits the gain.
    pub next_roof: Option<&'static Roof>,
}

/// The utilization of each roof as a fraction of its peak, in the order of [`ROOFS`]. The default caps no gain.
#[derive(Clone, Debug, Default)]
pub(super) struct RoofUtilization([f64; ROOFS.len()]);

pub(super) fn roof_index(id: &str) -> Result<usize, String> {
    ROOFS.iter().position(|roof| roof.id == id).ok_or_else(|| {
        format!("there is no roof `{id}`; they are {}", Vec::from_iter(ROOFS.iter().map(|roof| roof.id)).join(", "))
    })
}

pub(super) fn stall_metric(state: &str) -> String {
    format!("smsp__average_warps_issue_stalled_{state}_per_issue_active.ratio")
}

/// Returns the fraction of their time that warps spent stalled for one reason.
pub(super) fn stall_share(metrics: &Metrics, state: &str) -> Option<f64> {
    let share = metrics.number(&stall_metric(state))? / metrics.number(WARP_LATENCY)?;
    share.is_finite().then(|| share.clamp(0.0, 1.0))
}

impl RoofUtilization {
    /// Reads the utilizations. It returns `None` if the throughputs of the SpeedOfLight section were not collected.
    pub fn of(metrics: &Metrics) -> Option<Self> {
        let mut shares = [0.0_f64; ROOFS.len()];
        for throughput in [COMPUTE, MEMORY] {
            metrics.number(throughput)?;
            let mut parts = Vec::from_iter(metrics.breakdown(throughput).filter(|part| metrics.number(part).is_some()));
            if parts.is_empty() {
                parts.push(throughput);
            }
            for part in parts {
                if let Some(Ok(roof)) =
                    ROOF_OF_SUBMETRIC.iter().find(|(name, _)| part.contains(name)).map(|(_, id)| roof_index(id))
                {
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

    /// Returns the kind of bottleneck, the busiest roof, and the utilization of that roof.
    pub fn verdict(&self) -> (Bound, &'static Roof, f64) {
        let (roof, share) = highest(ROOFS.iter().zip(self.0));
        (if share >= LATENCY_BOUND_BELOW { roof.bound } else { Bound::Latency }, roof, share)
    }

    /// Estimates the speed-up of a fix. The fix saves at most the time for which the removed work kept one unit busy or
    /// the warps stalled, and the next roof caps the gain.
    pub fn estimate(&self, effect: &FixEffect, metrics: &Metrics) -> SpeedupEstimate {
        let factor = |roof| effect.factor(roof);
        let busy = || ROOFS.iter().zip(self.0).map(|(roof, share)| (roof, (share / ATTAINABLE_UTILIZATION).min(1.0)));
        let (_, unit_saving) = highest(busy().map(|(roof, busy)| (roof, busy * (1.0 - factor(roof)))));
        let stall_savings = effect
            .stalls
            .iter()
            .map(|(state, remaining)| stall_share(metrics, state).unwrap_or(0.0) * (1.0 - remaining));
        let uncapped = (1.0 - unit_saving.max(stall_savings.sum())).min(effect.time.unwrap_or(1.0));
        let busy_after_fix = || busy().map(|(roof, busy)| (roof, busy * factor(roof)));
        // The link between the L2 partitions is reported as L2 or DRAM, whichever is busier.
        let (name, _) = highest(busy_after_fix().filter(|(roof, _)| [&L2, &DRAM].contains(roof)));
        let whole_l2 = (metrics.number(L2_THROUGHPUT).unwrap_or(0.0) / 100.0 / ATTAINABLE_UTILIZATION).min(1.0);
        let link = (name, whole_l2 * factor(&L2).min(factor(&DRAM)));
        let (roof, floor) = highest(busy_after_fix().chain([link]));

        let overhead = metrics.number(DURATION).map_or(0.0, |duration| OVERHEAD_NS / duration).clamp(f64::EPSILON, 1.0);
        let remaining = overhead + (1.0 - overhead) * uncapped.max(floor);
        let limits_gain = floor > uncapped && factor(roof) == 1.0 && remaining > 2.0 * overhead;
        SpeedupEstimate { speedup: 1.0 / remaining, next_roof: limits_gain.then_some(roof) }
    }
}

/// Returns the roof with the highest value, and the first such roof in a tie.
fn highest(values: impl Iterator<Item = (&'static Roof, f64)>) -> (&'static Roof, f64) {
    values.fold((&ROOFS[0], 0.0), |best, next| if next.1 > best.1 { next } else { best })
}
