//! Sums the GPU time of a chosen set of ops by call, and holds each call against the roofline of its GPU.

use std::ops::{AddAssign, Range};

use gpuscope_model::codes::copy_kind;
use gpuscope_model::tables::{gpu, model_module};
use gpuscope_roofline::{Cost, Device, OperatorClass, Roof};
use rustc_hash::FxHashMap;

use super::measured_bytes::MeasuredBytes;
use super::{Attribution, OperatorCall, Pass};
use crate::cuda::{GpuLanes, GpuWorkKind};
use crate::{Result, View};

const ROOFS: [Roof; 3] = [Roof::Compute, Roof::Memory, Roof::HostLink];
/// Measured bytes are given where kernels with this share of the time have counters.
const MIN_MEASURED_SHARE: f64 = 0.9;

/// A run of ops: the index of a lane, and indices in that lane.
pub type OpRange = (usize, Range<usize>);

/// The sums over some GPU work. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// The time of each pass, in the order of [`Pass`].
    by_pass: [f64; 3],
    /// The executions of operators.
    pub instances: u64,
    /// The kernels, copies and memsets.
    pub ops: u64,
    /// The executions and the time of the operators that have a cost.
    pub modelled_instances: u64,
    pub modelled_time: f64,
    pub flops: f64,
    pub bytes: f64,
    /// The FLOPs of products of matrices, without recomputation, and their time at the tensor cores' peak.
    pub model_flops: f64,
    pub model_peak_time: f64,
    /// The time of the operators that have a cost and ran on a known GPU, and their least time under each roof.
    bounded_time: f64,
    least_times: [f64; 3],
    /// The bytes that counters measured, and the time of the kernels that have them.
    measured_bytes: f64,
    measured_time: f64,
}

impl Totals {
    pub fn time(&self) -> f64 {
        self.by_pass.iter().sum()
    }

    pub fn time_in(&self, pass: Pass) -> f64 {
        self.by_pass[pass as usize]
    }

    /// The achieved FLOP/s of the operators that have a cost.
    pub fn flop_rate(&self) -> Option<f64> {
        (self.modelled_time > 0.0 && self.flops > 0.0).then(|| self.flops / self.modelled_time * 1e9)
    }

    /// The achieved bytes a second of the operators that have a cost.
    pub fn byte_rate(&self) -> Option<f64> {
        (self.modelled_time > 0.0).then(|| self.bytes / self.modelled_time * 1e9)
    }

    /// The roof that sets most of the least time, and the least time as a share of the time taken. It is `None` unless
    /// most of the time has a roofline.
    pub fn roof(&self) -> Option<(Roof, f64)> {
        let (roof, _) = ROOFS.into_iter().zip(self.least_times).max_by(|a, b| a.1.total_cmp(&b.1))?;
        (self.bounded_time > self.time() / 2.0)
            .then(|| (roof, self.least_times.iter().sum::<f64>() / self.bounded_time))
    }

    /// The bytes to and from the GPU's memory that counters measured for one execution.
    pub fn measured_bytes(&self) -> Option<f64> {
        let is_covered = self.measured_time > MIN_MEASURED_SHARE * self.time() && self.instances > 0;
        is_covered.then(|| self.measured_bytes / self.instances as f64)
    }

    fn add_cost(&mut self, cost: &Cost, is_recomputed: bool) {
        let count = self.instances as f64;
        (self.modelled_instances, self.modelled_time) = (self.instances, self.time());
        (self.flops, self.bytes) = (count * cost.flops, count * cost.bytes);
        self.model_flops = if is_recomputed { 0.0 } else { count * cost.model_flops };
    }

    fn add_roofline(&mut self, cost: &Cost, device: &Device, kernel: &str) {
        // A rate beyond the other cores' peak shows tensor cores, whatever the kernel is called.
        let is_beyond = self.flop_rate().is_some_and(|rate| rate > device.peak_flops(cost.dtype, false));
        let tensor_cores = Device::applies_tensor_peak(cost, kernel) || (is_beyond && cost.suits_tensor_cores());
        let (roof, least) = device.bound(cost, tensor_cores);
        self.bound_by(roof, least * self.instances as f64);
        self.model_peak_time = self.model_flops / device.peak_flops(cost.dtype, true) * 1e9;
    }

    fn bound_by(&mut self, roof: Roof, least_time: f64) {
        self.bounded_time = self.time();
        self.least_times = ROOFS.map(|other| if other == roof { least_time } else { 0.0 });
    }
}

impl AddAssign<&Self> for Totals {
    fn add_assign(&mut self, other: &Self) {
        for at in 0..3 {
            self.by_pass[at] += other.by_pass[at];
            self.least_times[at] += other.least_times[at];
        }
        self.instances += other.instances;
        self.ops += other.ops;
        self.modelled_instances += other.modelled_instances;
        self.modelled_time += other.modelled_time;
        self.flops += other.flops;
        self.bytes += other.bytes;
        self.model_flops += other.model_flops;
        self.model_peak_time += other.model_peak_time;
        self.bounded_time += other.bounded_time;
        self.measured_bytes += other.measured_bytes;
        self.measured_time += other.measured_time;
    }
}

/// The work of one call on one GPU.
pub struct CallTotals<'a> {
    /// The index of the call.
    pub index: u32,
    pub call: &'a OperatorCall,
    pub totals: Totals,
    /// The name of its longest kernel, copy or memset.
    pub kernel: &'a str,
    /// Its class, if it has a cost.
    pub class: Option<OperatorClass>,
}

/// The GPU time of a set of ops, by call. It gives the summaries by operator, module and line.
pub struct ModelTimes<'a> {
    pub attribution: &'a Attribution,
    pub calls: Vec<CallTotals<'a>>,
    /// The work that has no operator.
    pub unattributed: Totals,
    /// The class of the module with each path.
    pub(super) classes: FxHashMap<String, String>,
}

/// What is gathered for a call before its roofline is known.
#[derive(Default)]
struct PartialTotals {
    totals: Totals,
    /// The duration and kind of its longest op.
    longest: (i64, u32),
    /// The bytes that it copied to or from the host.
    host_bytes: f64,
}

impl<'a> ModelTimes<'a> {
    /// Sums all ops.
    pub fn of_all(view: &View, lanes: &'a GpuLanes, attribution: &'a Attribution) -> Result<Self> {
        Self::of(view, lanes, attribution, lanes.lanes.iter().map(|lane| 0..lane.ops.len()).enumerate())
    }

    /// Sums the chosen ops, such as those of the steady steps.
    pub fn of(
        view: &View,
        lanes: &'a GpuLanes,
        attribution: &'a Attribution,
        chosen: impl IntoIterator<Item = OpRange>,
    ) -> Result<Self> {
        let measured = MeasuredBytes::load(view, lanes)?;
        let mut gathered = FxHashMap::<(u32, u32), PartialTotals>::default();
        let mut unattributed = Totals::default();
        for (lane, range) in chosen {
            for (at, op) in range.clone().zip(lanes.lanes[lane].ops.range(range)) {
                let Some(call) = attribution.of(lane, at) else {
                    unattributed.by_pass[0] += op.duration() as f64;
                    unattributed.ops += 1;
                    continue;
                };
                let sums = gathered.entry((call, lanes.lanes[lane].device)).or_default();
                sums.totals.by_pass[attribution.calls[call as usize].pass as usize] += op.duration() as f64;
                sums.totals.instances += u64::from(attribution.starts_call(lane, at));
                sums.totals.ops += 1;
                sums.longest = sums.longest.max((op.duration(), op.kind));
                sums.host_bytes += host_bytes(lanes.kind(&op).detail.class).unwrap_or_default();
                if let Some(bytes) = measured.of(&op) {
                    sums.totals.measured_bytes += bytes;
                    sums.totals.measured_time += op.duration() as f64;
                }
            }
        }

        let gpus = view.trace().rows::<gpu::Row>()?;
        let devices =
            FxHashMap::from_iter(lanes.lanes.iter().map(|lane| (lane.device, Device::numbered(&gpus, lane.device))));
        let mut gathered = Vec::from_iter(gathered);
        gathered.sort_unstable_by_key(|(key, _)| *key);
        let calls =
            gathered.into_iter().map(|((index, device), PartialTotals { mut totals, longest, host_bytes: bytes })| {
                let (call, kind) = (&attribution.calls[index as usize], &lanes.kinds[longest.1 as usize]);
                // The chosen ops may begin inside a call.
                totals.instances = totals.instances.max(1);
                let device = devices[&device].as_ref();
                let cost = attribution.cost(index);
                let class = if host_bytes(kind.detail.class).is_some() && !cost.is_some_and(Cost::suits_tensor_cores) {
                    (totals.modelled_instances, totals.modelled_time, totals.bytes) =
                        (totals.instances, totals.time(), bytes);
                    device
                        .into_iter()
                        .for_each(|gpu| totals.bound_by(Roof::HostLink, bytes / gpu.host_link_bandwidth * 1e9));
                    Some(OperatorClass::Copy)
                } else {
                    cost.into_iter().for_each(|cost| totals.add_cost(cost, call.is_recomputed));
                    cost.zip(device)
                        .into_iter()
                        .for_each(|(cost, device)| totals.add_roofline(cost, device, &kind.name));
                    cost.map(|cost| cost.class)
                };
                CallTotals { index, call, totals, kernel: &kind.name, class }
            });
        let modules = view.trace().rows::<model_module::Row>()?.into_iter();
        let classes = modules.filter_map(|module| Some((module.path, module.class?))).collect();
        Ok(Self { attribution, calls: calls.collect(), unattributed, classes })
    }

    /// The sums over all chosen ops.
    pub fn total(&self) -> Totals {
        let mut total = self.unattributed;
        self.calls.iter().for_each(|call| total += &call.totals);
        total
    }

    /// The model FLOPs utilization, if the chosen ops took `wall_time` nanoseconds, summed over their GPUs: the time that
    /// their products of matrices need at the tensor cores' peak, as a share of that.
    pub fn flops_utilization(&self, wall_time: f64) -> Option<f64> {
        Some(self.total().model_peak_time / wall_time).filter(|share| share.is_finite() && *share > 0.0)
    }
}

/// The bytes of a copy between the host and a GPU.
fn host_bytes(kind: GpuWorkKind) -> Option<f64> {
    match kind {
        GpuWorkKind::Copy { copy_kind: copy_kind::HOST_TO_DEVICE | copy_kind::DEVICE_TO_HOST, bytes, .. } => {
            Some(bytes as f64)
        }
        _ => None,
    }
}
