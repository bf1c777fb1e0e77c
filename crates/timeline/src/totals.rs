//! Adds up the time and the work of a phase, which its verdict and the rules then read.

use gpuscope_stats::gpu_metrics::{MetricMeans, SampledMetric};
use rustc_hash::FxHashMap;

pub use crate::amount::CountAndTime;
use crate::context::AnalysisContext;
use crate::lane::{Lane, LaneWindow};
use crate::ops::{GpuState, OpKind};
use crate::spans::length;
use crate::states::StateTimes;

/// The sums over all windows of one phase. [`PhaseTotals::mean`] turns a sum into a mean.
pub struct PhaseTotals<'s> {
    pub context: &'s AnalysisContext<'s>,
    /// The number of lanes, and of processes without a GPU, that take part.
    pub lanes: usize,
    /// The number of steps in all lanes together, if the means are for one step.
    pub steps: Option<usize>,
    /// The windows of each lane, by the lane's index.
    pub windows: Vec<(usize, Vec<LaneWindow>)>,
    pub times: StateTimes,
    kinds: FxHashMap<u32, CountAndTime>,
    pub means: MetricMeans,
    /// The highest clock of the SMs, in MHz.
    pub peak_clock: f64,
    /// The time that collectives waited for their last rank, by the index of that rank's lane.
    pub late_lanes: FxHashMap<usize, CountAndTime>,
}

impl<'s> PhaseTotals<'s> {
    pub fn new(context: &'s AnalysisContext<'s>) -> Self {
        Self {
            context,
            lanes: 0,
            steps: None,
            windows: Vec::new(),
            times: StateTimes::default(),
            kinds: FxHashMap::default(),
            means: MetricMeans::default(),
            peak_clock: 0.0,
            late_lanes: FxHashMap::default(),
        }
    }

    pub fn add_lane(&mut self, lane: &Lane, windows: Vec<LaneWindow>) {
        let context = self.context;
        self.lanes += 1;
        let series = context.metrics.of(lane.device);
        let clocks =
            series.iter().filter(|series| series.metric == Some(SampledMetric::Clock)).map(|series| series.highest);
        let nominal = context.gpu(lane.device).and_then(|gpu| gpu.clock_rate).map(|hertz| hertz as f64 / 1e6);
        self.peak_clock = clocks.chain(nominal).fold(self.peak_clock, f64::max);
        for (start, end) in windows.iter().flat_map(|window| context.pauses.remove_from(window.start, window.end)) {
            self.means.add(series, start, end);
            lane.states.add_times(&mut self.times, start, end);
        }
        for adjoining in windows.chunk_by(|a, b| a.ops.end == b.ops.start) {
            let ops = adjoining[0].ops.start..adjoining[adjoining.len() - 1].ops.end;
            lane.for_each_amount(ops.clone(), |kind, amount| self.kinds.entry(kind).or_default().merge(amount));
            if context.ranks.len() > 1 {
                for (last, waited) in lane.ops.range(ops).filter_map(|op| context.collective_waits.of(lane, &op)) {
                    self.late_lanes.entry(last).or_default().merge(CountAndTime::of_one(waited));
                }
            }
        }
        self.windows.push((lane.index, windows));
    }

    /// Adds the spans of a process that used no GPU.
    pub fn add_host(&mut self, spans: &[(i64, i64)]) {
        self.lanes += 1;
        let recorded = spans.iter().flat_map(|(start, end)| self.context.pauses.remove_from(*start, *end));
        self.times[GpuState::Host] += length(recorded) as f64;
    }

    /// Turns a sum into the mean for one lane, or for one step of one lane.
    pub fn mean(&self, sum: f64) -> f64 {
        sum / self.steps.unwrap_or(self.lanes).max(1) as f64
    }

    /// Returns a summed time as a share of the wall time, from 0 to 1.
    pub fn share(&self, nanoseconds: f64) -> f64 {
        nanoseconds / self.times.total().max(1.0)
    }

    /// Returns the index of each kind of op in the phase, with its count and time.
    pub fn kind_amounts(&self) -> impl Iterator<Item = (usize, CountAndTime)> {
        self.kinds.iter().map(|(kind, amount)| (*kind as usize, *amount))
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&'s OpKind<'s>, CountAndTime)> {
        self.kind_amounts().map(|(kind, amount)| (&self.context.kinds[kind], amount))
    }

    /// Returns the count and the time of the ops whose kind is wanted.
    pub fn amount(&self, wanted: impl Fn(&OpKind) -> bool) -> CountAndTime {
        self.kinds().filter(|(kind, _)| wanted(kind)).map(|(_, amount)| amount).sum()
    }

    pub fn kernels(&self) -> CountAndTime {
        self.amount(|kind| kind.state() == GpuState::Compute)
    }
}
