//! Adds up the time and the work of a phase, which its verdict and the rules then read.

use gpuscope_model::ProcessId;
use gpuscope_stats::gpu_metrics::{MetricMeans, SampledMetric};
use gpuscope_stats::stacks::Stacks;
use rustc_hash::FxHashMap;

use crate::blocking_calls::BlockingCause;
use crate::context::AnalysisContext;
use crate::lane::{GpuLane, LaneWindow};
use crate::ops::{GpuOp, GpuState, OpKind};
use crate::states::StateTimes;

/// A number of events and their total duration.
#[derive(Clone, Copy, Debug, Default)]
pub struct CountAndTime {
    pub count: f64,
    /// The duration in nanoseconds.
    pub time: f64,
}

impl CountAndTime {
    fn add(&mut self, nanoseconds: i64) {
        self.count += 1.0;
        self.time += nanoseconds as f64;
    }
}

impl std::iter::Sum for CountAndTime {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self { count: a.count + b.count, time: a.time + b.time })
    }
}

/// The sums over all lanes of one phase. [`PhaseTotals::per_lane`] turns a sum into a mean.
pub struct PhaseTotals<'s> {
    pub context: &'s AnalysisContext<'s>,
    pub lanes: usize,
    pub times: StateTimes,
    kinds: FxHashMap<u32, CountAndTime>,
    pub fusible: CountAndTime,
    /// The synchronizations that drained the GPU's queue, with the idle time that they caused.
    pub sync_drains: CountAndTime,
    /// The blocking copies that drained the GPU's queue, with the idle time that they caused.
    pub copy_drains: CountAndTime,
    /// The length and start of the longest stretch of host work.
    pub longest_host_gap: (i64, i64),
    /// The CPU samples during host work, by their innermost function that has a name.
    host_samples: FxHashMap<u32, usize>,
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
            times: StateTimes::default(),
            kinds: FxHashMap::default(),
            fusible: CountAndTime::default(),
            sync_drains: CountAndTime::default(),
            copy_drains: CountAndTime::default(),
            longest_host_gap: (0, 0),
            host_samples: FxHashMap::default(),
            means: MetricMeans::default(),
            peak_clock: 0.0,
            late_lanes: FxHashMap::default(),
        }
    }

    pub fn add_lane(&mut self, lane: &GpuLane, windows: &[LaneWindow]) {
        self.lanes += 1;
        let series = self.context.metrics.of(lane.device);
        let clocks =
            series.iter().filter(|series| series.metric == Some(SampledMetric::Clock)).map(|series| series.highest);
        let nominal = self.context.gpu(lane.device).and_then(|gpu| gpu.clock_rate).map(|hertz| hertz as f64 / 1e6);
        self.peak_clock = clocks.chain(nominal).fold(self.peak_clock, f64::max);
        for (start, end) in windows.iter().flat_map(|window| self.context.pauses.remove_from(window.start, window.end))
        {
            self.means.add(series, start, end);
            for (state, start, end) in lane.states.between(start, end) {
                self.add_time(lane.process, state, start, end);
            }
            for drain in lane.states.drains_between(start, end) {
                match drain.cause {
                    BlockingCause::Sync => self.sync_drains.add(drain.cost),
                    BlockingCause::Copy => self.copy_drains.add(drain.cost),
                    BlockingCause::Allocation | BlockingCause::Mpi => {}
                }
            }
        }
        windows.iter().flat_map(|window| window.ops).for_each(|op| self.add_op(lane, op));
    }

    /// Adds the spans of a process that used no GPU.
    pub fn add_host(&mut self, process: ProcessId, spans: &[(i64, i64)]) {
        self.lanes += 1;
        let recorded = spans.iter().flat_map(|(start, end)| self.context.pauses.remove_from(*start, *end));
        recorded.for_each(|(start, end)| self.add_time(process, GpuState::Host, start, end));
    }

    fn add_time(&mut self, process: ProcessId, state: GpuState, start: i64, end: i64) {
        let length = end.saturating_sub(start);
        self.times[state] += length as f64;
        if state == GpuState::Host {
            self.longest_host_gap = self.longest_host_gap.max((length, start));
            let Stacks { functions, samples } = &self.context.stacks;
            let at = |time| samples.partition_point(|sample| (sample.thread.process(), sample.time) < (process, time));
            for sample in &samples[at(start)..at(end)] {
                let named = sample.stack.iter().rfind(|function| functions[**function as usize].is_named);
                named
                    .or(sample.stack.last())
                    .into_iter()
                    .for_each(|function| *self.host_samples.entry(*function).or_default() += 1);
            }
        }
    }

    /// Returns the function with the most CPU samples during host work, its number of samples, and the number of all.
    pub fn busiest_on_host(&self) -> Option<(&'s str, usize, usize)> {
        let (function, samples) = self.host_samples.iter().max_by_key(|(function, samples)| (**samples, **function))?;
        Some((self.context.stacks.name(*function), *samples, self.host_samples.values().sum()))
    }

    fn add_op(&mut self, lane: &GpuLane, op: &GpuOp) {
        self.kinds.entry(op.kind).or_default().add(op.duration());
        if op.is_fusible {
            self.fusible.add(op.duration());
        }
        if let Some((last, waited)) = self.context.collective_waits.of(lane, op) {
            self.late_lanes.entry(last).or_default().add(waited);
        }
    }

    pub fn per_lane(&self, sum: f64) -> f64 {
        sum / self.lanes.max(1) as f64
    }

    /// Returns a summed time as a share of the wall time, from 0 to 1.
    pub fn share(&self, nanoseconds: f64) -> f64 {
        nanoseconds / self.times.total().max(1.0)
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&'s OpKind<'s>, CountAndTime)> {
        self.kinds.iter().map(|(kind, amount)| (&self.context.kinds[*kind as usize], *amount))
    }

    /// Returns the count and the time of the ops whose kind is wanted.
    pub fn amount(&self, wanted: impl Fn(&OpKind) -> bool) -> CountAndTime {
        self.kinds().filter(|(kind, _)| wanted(kind)).map(|(_, amount)| amount).sum()
    }

    pub fn kernels(&self) -> CountAndTime {
        self.amount(|kind| kind.state() == GpuState::Compute)
    }
}
