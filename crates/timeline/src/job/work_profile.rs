//! Keeps what a rank spends its own work on, so that a slow rank can be compared with another.

use std::collections::BTreeMap;

use gpuscope_cubin::SourceLine;
use gpuscope_findings::Source;
use gpuscope_stats::gpu_metrics::SampledMetric;
use gpuscope_stats::operators::{CodeLine, layer_pattern};
use gpuscope_stats::readable::without_parameters;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::lane::Lane;
use crate::ops::GpuState;
use crate::program::Program;
use crate::totals::PhaseTotals;

/// Only this many operators, and as many modules, are kept: those that take the most time.
const MAX_ITEMS: usize = 64;
/// Host work that is a smaller share of a step is not named.
const MIN_HOST_SHARE: f64 = 0.01;

/// A line of Python, in a form that can be sent to another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    path: String,
    line: u32,
    function: String,
    is_exact: bool,
    text: Option<String>,
}

impl Line {
    fn of(line: &CodeLine) -> Self {
        let (path, function) = (line.path.to_string(), line.function.to_string());
        Self { path, line: line.line, function, is_exact: line.is_exact, text: line.text.as_deref().map(Into::into) }
    }

    pub fn source(&self) -> Source {
        let Self { path, line, function, is_exact, text } = self.clone();
        Source {
            line: SourceLine { path: path.into(), line },
            text,
            function: Some(function),
            is_function_start: !is_exact,
        }
    }
}

/// The kernel time of one operator or module in a step, in nanoseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ItemTime {
    pub name: String,
    pub time: f64,
    /// The line that launches most of it.
    pub line: Option<Line>,
}

/// What the host does while the GPU is idle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedHostWork {
    pub description: String,
    pub fix: String,
    pub line: Option<Line>,
}

/// The parts of a rank's mean step. Times are in nanoseconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkProfile {
    /// Copies to or from the host that nothing overlaps.
    pub copies: f64,
    /// Launched work waits for the GPU.
    pub queued: f64,
    pub host: f64,
    pub launches: f64,
    pub clock_mhz: Option<f64>,
    /// A thread other than the first launches a good part of the kernels, as autograd's does.
    pub has_backward_thread: bool,
    pub has_optimizer: bool,
    /// `operators` has kernels, as the trace lacks operators.
    pub lacks_operators: bool,
    pub operators: Vec<ItemTime>,
    pub modules: Vec<ItemTime>,
    pub host_work: Option<NamedHostWork>,
}

/// Adds up times by name, each with the line of its longest part.
#[derive(Default)]
struct ItemTimes<'p>(BTreeMap<String, (f64, f64, Option<&'p CodeLine>)>);

impl<'p> ItemTimes<'p> {
    fn add(&mut self, name: String, time: f64, line: Option<&'p CodeLine>) {
        let (total, longest, known) = self.0.entry(name).or_default();
        *total += time;
        if time > *longest && line.is_some() {
            (*longest, *known) = (time, line);
        }
    }

    fn longest(self) -> Vec<ItemTime> {
        let items = self.0.into_iter().map(|(name, (time, _, line))| ItemTime { name, time, line: line.map(Line::of) });
        let mut items = Vec::from_iter(items);
        items.sort_by(|a, b| b.time.total_cmp(&a.time));
        items.truncate(MAX_ITEMS);
        items.shrink_to_fit();
        items
    }
}

impl WorkProfile {
    /// `totals` must be those of this lane alone.
    pub fn new(lane: &Lane, totals: &PhaseTotals, program: &Program) -> Self {
        let (context, times) = (totals.context, &totals.times);
        let windows = totals.windows.iter().flat_map(|(_, windows)| windows);
        let kernels = windows.clone().flat_map(|window| window.ops.clone());
        let kernels = kernels.filter(|op| context.kind(&lane.ops.at(*op)).state() == GpuState::Compute);
        let (mut by_call, mut by_thread) = (BTreeMap::<Result<u32, u32>, f64>::new(), FxHashMap::<_, f64>::default());
        for at in kernels {
            let op = lane.ops.at(at);
            *by_call.entry(program.operators.of(lane.index, at).ok_or(op.kind)).or_default() += op.duration() as f64;
            *by_thread.entry(op.thread).or_default() += f64::from(op.has_call());
        }
        let (mut operators, mut modules) = (ItemTimes::default(), ItemTimes::default());
        for (call, time) in &by_call {
            let time = totals.mean(*time);
            match call.map(|call| &program.operators.calls[call as usize]) {
                Ok(call) => {
                    let line = call.source.as_ref().or(call.library_source.as_ref());
                    operators.add(program.operators.signature(call).name.clone(), time, line);
                    let module = call.module.as_deref().filter(|path| !path.is_empty());
                    module.into_iter().for_each(|path| modules.add(layer_pattern(path, false), time, line));
                }
                Err(kind) => operators.add(without_parameters(context.kinds[kind as usize].name), time, None),
            }
        }
        let launches = totals.kernels().count;
        let host = times.host() + times[GpuState::Launch] + times[GpuState::Waiting];

        let states = windows.flat_map(|window| lane.states.between(window.start, window.end));
        let idle = states.filter(|(state, ..)| *state == GpuState::Host).map(|(_, start, end)| (start, end));
        let host_work =
            (totals.share(times.host()) >= MIN_HOST_SHARE).then(|| name_host_work(lane, idle.collect(), program));
        Self {
            copies: totals.mean(times[GpuState::Transfer]),
            queued: totals.mean(times.of(&[GpuState::Queued, GpuState::QueuedWhileLaunching])),
            host: totals.mean(host),
            launches: totals.mean(launches),
            clock_mhz: totals.means.get(SampledMetric::Clock),
            has_backward_thread: by_thread.values().filter(|own| **own >= 0.1 * launches).count() > 1,
            has_optimizer: totals.amount(|kind| kind.family.name == "optimizer").count > 0.0,
            lacks_operators: by_call.keys().all(Result::is_err),
            operators: operators.longest(),
            modules: modules.longest(),
            host_work: host_work.flatten(),
        }
    }
}

/// Names the host's work in the longer of the spans in which it leaves the GPU idle.
fn name_host_work(lane: &Lane, mut idle: Vec<(i64, i64)>, program: &Program) -> Option<NamedHostWork> {
    let length = |span: &(i64, i64)| span.1.saturating_sub(span.0);
    let longest = *idle.iter().max_by_key(|span| length(span))?;
    idle.retain(|span| length(span) >= length(&longest) / 10);
    let next =
        lane.ops.range(lane.ops.partition_point(|op| op.called < longest.1)..lane.ops.len()).find(|op| op.has_call());
    let work = program.host.name_work(next.or(lane.ops.last())?.thread, longest, &idle);
    Some(NamedHostWork { description: work.describe(), fix: work.fix(), line: work.source.as_ref().map(Line::of) })
}
