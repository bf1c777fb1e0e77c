//! Estimates the cost of each level of detail, from how fast a process launches and how far its GPU lags behind.
//!
//! The host's costs are multiples of the time that the process's own launches take, so they follow the machine's speed.
//! They are fitted to PyTorch programs, in which a callback runs with cold caches and so costs more than in a loop of C.
//! `docs/benchmarks.md` has the measurements behind them.

use gpuscope_model::CallKind;
use gpuscope_wire::monitor::{Detail, MARKER_SPACING_NS};

use crate::process::calls::Call;
use crate::process::streams::ReachedSegment;
use crate::time::{MILLISECOND, SECOND};

/// What a launch costs once CUPTI is loaded, together with the queries that a framework makes around it.
const ATTACHED: f64 = 0.2;
/// What a callback adds if it returns at once, and if it records the launch.
const CALLBACK: f64 = 0.3;
const RECORDED_CALL: f64 = 0.4;
const MARKER: f64 = 0.5;
/// Finding the Python stack of a collective.
const COLLECTIVE: f64 = 0.3;
/// CUPTI's tracing of a launch, and the part of it that stays for good once CUPTI has traced kernels or graphs.
const TRACING: f64 = 0.4;
const TRACING_RESIDUE: f64 = 0.2;
/// What each node adds to the launch of its graph for good, once graphs are no longer traced as a whole.
const NODE_RESIDUE: f64 = 0.08;
/// The nanoseconds that tracing adds to a kernel on the GPU, and that a marker adds.
const GPU_TRACING_NS: f64 = 400.0;
const GPU_MARKER_NS: f64 = 1500.0;

/// The nanoseconds that a launch may take while the queue has room. A longer one is taken to wait for the GPU.
const LAUNCH_TIMES: (f64, f64) = (2000.0, 8000.0);
/// A GPU that reaches a marker this long after its launch has a backlog, behind which the host's costs are hidden.
const BACKLOG: u64 = 100_000;
/// The launches are counted over this long. A longer gap than `MAX_GAP` and a step counts as idle time.
const WINDOW: u64 = SECOND / 4;
const MAX_GAP: u64 = 10 * MILLISECOND;

/// The share of a process's time that each level of detail costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Costs {
    /// By the code of the level, without `residue`.
    pub levels: [f64; Detail::ALL.len()],
    /// What is added to every level that traces no kernels, once kernels have been traced.
    pub residue: f64,
    /// What is added to every level once the kernels of graphs have been traced.
    pub node_residue: f64,
    pub has_graphs: bool,
    /// The share of the time for which the GPU is known to have been busy, and the share of launches among the calls.
    pub gpu_share: f64,
    pub launch_share: f64,
}

impl Costs {
    pub fn of(&self, detail: Detail, has_traced: bool) -> f64 {
        self.levels[detail as usize] + if has_traced && !detail.has_kernels() { self.residue } else { 0.0 }
    }

    /// The costs of processes that wait for each other.
    pub fn max(self, other: Self) -> Self {
        Self {
            levels: std::array::from_fn(|level| self.levels[level].max(other.levels[level])),
            residue: self.residue.max(other.residue),
            node_residue: self.node_residue.max(other.node_residue),
            has_graphs: self.has_graphs || other.has_graphs,
            gpu_share: self.gpu_share.max(other.gpu_share),
            launch_share: self.launch_share.max(other.launch_share),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct LaunchCounts {
    time: f64,
    calls: f64,
    launches: f64,
    collectives: f64,
    graph_launches: f64,
    graph_nodes: f64,
    waits: f64,
    blocked: f64,
    markers: f64,
    backlogged_markers: f64,
    gpu_time: f64,
}

/// Counts the calls of a process while all of them are recorded.
pub struct LaunchMeter {
    current: LaunchCounts,
    /// The earlier windows, of which each weighs half as much as the one after it.
    recent: Option<LaunchCounts>,
    last_end: Option<u64>,
    /// The lower quartile of the durations of launches that were not traced.
    launch_time: f64,
}

impl Default for LaunchMeter {
    fn default() -> Self {
        Self { current: LaunchCounts::default(), recent: None, last_end: None, launch_time: 4000.0 }
    }
}

impl LaunchMeter {
    pub fn launch_time(&self) -> u64 {
        self.launch_time as u64
    }

    /// Notes that calls may have gone unrecorded since the last one.
    pub fn interrupt(&mut self) {
        self.last_end = None;
    }

    pub fn add(&mut self, call: &Call, step_time: u64) {
        if !call.detail.has_every_launch() {
            return;
        }
        if call.target.kind == CallKind::KernelLaunch && call.detail == Detail::Calls {
            let change = if call.duration() as f64 > self.launch_time { 1.002 } else { 0.994 };
            self.launch_time = (self.launch_time * change).clamp(LAUNCH_TIMES.0, LAUNCH_TIMES.1);
        }
        let last_end = self.last_end.unwrap_or(call.start);
        let inside = call.end.saturating_sub(last_end.max(call.start));
        let time = inside + call.start.saturating_sub(last_end).min(MAX_GAP.max(step_time));
        self.last_end = Some(last_end.max(call.end));
        let blocked = call.blocked_time(self.launch_time()).min(inside);
        let counts = &mut self.current;
        counts.time += time as f64;
        counts.calls += 1.0;
        counts.launches += f64::from(call.is_launch());
        counts.collectives += f64::from(call.target.work.as_ref().is_some_and(|work| work.is_collective));
        counts.graph_launches += f64::from(call.graph_nodes > 0);
        counts.waits += f64::from(call.target.kind.is_sync());
        counts.graph_nodes += f64::from(call.graph_nodes);
        counts.blocked += blocked as f64;
        if counts.time >= WINDOW as f64 {
            let (new, old) = (std::mem::take(counts), self.recent.unwrap_or_default());
            self.recent = Some(LaunchCounts {
                time: new.time + old.time / 2.0,
                calls: new.calls + old.calls / 2.0,
                launches: new.launches + old.launches / 2.0,
                collectives: new.collectives + old.collectives / 2.0,
                graph_launches: new.graph_launches + old.graph_launches / 2.0,
                waits: new.waits + old.waits / 2.0,
                graph_nodes: new.graph_nodes + old.graph_nodes / 2.0,
                blocked: new.blocked + old.blocked / 2.0,
                markers: new.markers + old.markers / 2.0,
                backlogged_markers: new.backlogged_markers + old.backlogged_markers / 2.0,
                gpu_time: new.gpu_time + old.gpu_time / 2.0,
            });
        }
    }

    pub fn add_marker(&mut self, segment: &ReachedSegment) {
        if !segment.call.detail.has_every_launch() {
            return;
        }
        self.current.markers += 1.0;
        self.current.backlogged_markers += f64::from(segment.time > segment.call.end + BACKLOG);
        self.current.gpu_time += segment.gpu_time as f64;
    }

    /// Returns `None` until the process has been busy for a while. `callback_share` is the share of launches that need a
    /// callback to time the steps.
    pub fn costs(&self, callback_share: f64) -> Option<Costs> {
        let LaunchCounts {
            time,
            calls,
            launches,
            collectives,
            graph_launches,
            graph_nodes,
            waits,
            blocked,
            markers,
            backlogged_markers,
            gpu_time,
        } = self.recent?;
        let backlog = backlogged_markers / markers.max(1.0);
        // A host that never waits has no time to spare, however far it is ahead.
        let hidden = if blocked >= 0.1 * time { backlog } else { 0.0 };
        let on_host = |launch_times: f64| (1.0 - hidden) * launch_times * self.launch_time / time;
        let gpu_bound = if markers < 1.0 { 1.0 } else { backlog.max(blocked / time) };
        let on_gpu = |nanoseconds: f64| gpu_bound * nanoseconds / time;
        let for_markers = |count: f64| on_host(count * MARKER) + on_gpu(count * GPU_MARKER_NS);
        let of_collectives = on_host(collectives * COLLECTIVE) + for_markers(collectives);
        let spaced_markers = launches.min((time - blocked) / MARKER_SPACING_NS as f64);
        let of_calls = of_collectives + on_host(calls * RECORDED_CALL) + for_markers(collectives + spaced_markers);
        let of_kernels = of_calls + on_host(launches * TRACING) + on_gpu(launches * GPU_TRACING_NS);
        let levels = [
            of_collectives + on_host(callback_share * launches * CALLBACK),
            of_calls,
            of_calls + for_markers(launches),
            of_kernels,
            of_kernels + graph_nodes * GPU_TRACING_NS / time,
        ];
        let levels = levels.map(|cost| cost + on_host(launches * ATTACHED));
        // The GPU is idle during the launch of a graph that follows a wait.
        let exposed = (waits / graph_launches.max(1.0)).clamp(1.0 - hidden, 1.0);
        let node_residue = exposed * graph_nodes * NODE_RESIDUE * self.launch_time / time;
        Some(Costs {
            levels,
            node_residue,
            residue: on_host(launches * TRACING_RESIDUE),
            has_graphs: graph_nodes >= 1.0,
            gpu_share: gpu_time / time,
            launch_share: launches / calls,
        })
    }
}
