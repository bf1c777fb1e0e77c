//! All that is added up over the windows of a phase.

use gpuscope_model::ProcessId;
use gpuscope_stats::gpu_metrics::{Means, Metric};
use gpuscope_stats::stacks::Stacks;
use rustc_hash::FxHashMap;

use super::Scene;
use super::usage::{State, Times};
use super::waits::Cause;
use super::window::Window;
use super::work::{Kind, Lane, Op};

#[derive(Clone, Copy, Debug, Default)]
pub struct Amount {
    pub count: f64,
    /// In nanoseconds.
    pub time: f64,
}

impl Amount {
    fn add(&mut self, nanoseconds: i64) {
        self.count += 1.0;
        self.time += nanoseconds as f64;
    }
}

impl std::iter::Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self { count: a.count + b.count, time: a.time + b.time })
    }
}

/// Sums over all lanes; [`Tally::each`] turns one into a mean.
pub struct Tally<'s> {
    pub scene: &'s Scene<'s>,
    pub lanes: usize,
    pub times: Times,
    kinds: FxHashMap<u32, Amount>,
    pub fusible: Amount,
    pub sync_drains: Amount,
    pub copy_drains: Amount,
    /// The length and start of the longest stretch of host work.
    pub longest_host: (i64, i64),
    /// The CPU samples during host work, by their innermost function that has a name.
    host_samples: FxHashMap<u32, usize>,
    pub means: Means,
    /// In MHz.
    pub peak_clock: f64,
    /// The time that collectives waited for the last rank, by the lane of that.
    pub late: FxHashMap<usize, Amount>,
}

impl<'s> Tally<'s> {
    pub fn new(scene: &'s Scene<'s>) -> Self {
        Self {
            scene,
            lanes: 0,
            times: Times::default(),
            kinds: FxHashMap::default(),
            fusible: Amount::default(),
            sync_drains: Amount::default(),
            copy_drains: Amount::default(),
            longest_host: (0, 0),
            host_samples: FxHashMap::default(),
            means: Means::default(),
            peak_clock: 0.0,
            late: FxHashMap::default(),
        }
    }

    pub fn add_lane(&mut self, lane: &Lane, windows: &[Window]) {
        self.lanes += 1;
        let series = self.scene.metrics.of(lane.device);
        let clocks = series.iter().filter(|series| series.metric == Some(Metric::Clock)).map(|series| series.highest);
        let nominal = self.scene.gpu(lane.device).and_then(|gpu| gpu.clock_rate).map(|hertz| hertz as f64 / 1e6);
        self.peak_clock = clocks.chain(nominal).fold(self.peak_clock, f64::max);
        for (start, end) in windows.iter().flat_map(|window| self.scene.pauses.cut(window.start, window.end)) {
            self.means.add(series, start, end);
            for (state, start, end) in lane.usage.between(start, end) {
                self.add_time(lane.process, state, start, end);
            }
            for drain in lane.usage.drains_between(start, end) {
                match drain.cause {
                    Cause::Sync => self.sync_drains.add(drain.cost),
                    Cause::Copy => self.copy_drains.add(drain.cost),
                    Cause::Allocation | Cause::Mpi => {}
                }
            }
        }
        windows.iter().flat_map(|window| window.ops).for_each(|op| self.add_op(lane, op));
    }

    /// For a process that used no GPU.
    pub fn add_host(&mut self, process: ProcessId, spans: &[(i64, i64)]) {
        self.lanes += 1;
        let recorded = spans.iter().flat_map(|(start, end)| self.scene.pauses.cut(*start, *end));
        recorded.for_each(|(start, end)| self.add_time(process, State::Host, start, end));
    }

    fn add_time(&mut self, process: ProcessId, state: State, start: i64, end: i64) {
        let length = end.saturating_sub(start);
        self.times[state] += length as f64;
        if state == State::Host {
            self.longest_host = self.longest_host.max((length, start));
            let Stacks { functions, samples } = &self.scene.stacks;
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

    /// The function with the most samples during host work, its samples, and all of them.
    pub fn busiest_on_host(&self) -> Option<(&'s str, usize, usize)> {
        let (function, samples) = self.host_samples.iter().max_by_key(|(function, samples)| (**samples, **function))?;
        Some((self.scene.stacks.name(*function), *samples, self.host_samples.values().sum()))
    }

    fn add_op(&mut self, lane: &Lane, op: &Op) {
        self.kinds.entry(op.kind).or_default().add(op.duration());
        if op.is_fusible {
            self.fusible.add(op.duration());
        }
        if let Some((last, waited)) = self.scene.lateness.of(lane, op) {
            self.late.entry(last).or_default().add(waited);
        }
    }

    pub fn each(&self, sum: f64) -> f64 {
        sum / self.lanes.max(1) as f64
    }

    /// Of the wall time.
    pub fn share(&self, nanoseconds: f64) -> f64 {
        nanoseconds / self.times.total().max(1.0)
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&'s Kind<'s>, Amount)> {
        self.kinds.iter().map(|(kind, amount)| (&self.scene.kinds[*kind as usize], *amount))
    }

    pub fn amount(&self, wanted: impl Fn(&Kind) -> bool) -> Amount {
        self.kinds().filter(|(kind, _)| wanted(kind)).map(|(_, amount)| amount).sum()
    }

    pub fn kernels(&self) -> Amount {
        self.amount(|kind| kind.state() == State::Compute)
    }
}
