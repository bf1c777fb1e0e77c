//! The driver calls of a process, and the names of what they launch.

use std::sync::Arc;

use gpuscope_cubin::{KernelNames, is_collective};
use gpuscope_model::CallKind;
use gpuscope_stats::readable::shorten;
use gpuscope_timeline::Families;
use gpuscope_wire::monitor::Detail;
use gpuscope_wire::records::MonitoredCall;

/// The width to which a kernel's name is shortened in a sentence.
const NAME_WIDTH: usize = 80;

/// A kernel, or a kind of other GPU work.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct WorkName {
    pub demangled: String,
    pub family: String,
    pub is_collective: bool,
}

impl WorkName {
    pub const GRAPH: &str = "a CUDA graph";
    pub const COPY: &str = "a copy";
    pub const MEMSET: &str = "a memset";
    /// Two of the families.
    pub const COLLECTIVES: &str = "collectives";
    pub const COPIES: &str = "copies";

    pub fn of_kernel(symbol: &[u8], families: &Families) -> Self {
        let demangled = KernelNames::from_symbol(&String::from_utf8_lossy(symbol)).demangled;
        let is_collective = is_collective(&demangled);
        let family = if is_collective { Self::COLLECTIVES } else { families.of(&demangled).name };
        Self { family: family.to_owned(), is_collective, demangled }
    }

    /// `name` is that of a graph, a copy or a memset.
    pub fn of_other_work(name: &str) -> Self {
        let family = if name == Self::GRAPH { "graphs" } else { Self::COPIES };
        Self { demangled: name.to_owned(), family: family.to_owned(), is_collective: false }
    }

    pub fn is_graph(&self) -> bool {
        self.demangled == Self::GRAPH
    }

    pub fn readable(&self) -> String {
        shorten(&self.demangled, NAME_WIDTH)
    }
}

/// A driver function, with the kernel or graph that it launches.
#[derive(Debug)]
pub struct CallTarget {
    pub function: String,
    pub kind: CallKind,
    pub work: Option<Arc<WorkName>>,
}

/// One call of the driver.
#[derive(Clone, Debug)]
pub struct Call {
    pub start: u64,
    pub end: u64,
    pub correlation: u32,
    /// The id that the process has given to `target`.
    pub key: u32,
    pub target: Arc<CallTarget>,
    /// Zero unless the call has launched a kernel or a graph.
    pub stream: u64,
    pub graph_nodes: u32,
    /// The bits of [`marker`](gpuscope_wire::monitor::marker).
    pub markers: u8,
    /// What was being recorded at the time.
    pub detail: Detail,
}

impl Call {
    pub fn new(record: &MonitoredCall, target: Arc<CallTarget>, detail: Detail) -> Self {
        let MonitoredCall { start, end, correlation, key, stream, amount, markers, .. } = *record;
        let graph_nodes = if stream == 0 { 0 } else { amount as u32 };
        Self { start, end: end.max(start), correlation, key, target, stream, graph_nodes, markers, detail }
    }

    pub fn is_launch(&self) -> bool {
        self.stream != 0
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }

    /// How long the call has waited for the GPU. `launch_time` is what a launch takes while the GPU's queue has room.
    pub fn blocked_time(&self, launch_time: u64) -> u64 {
        match self.target.kind {
            CallKind::KernelLaunch if self.duration() > 3 * launch_time => self.duration() - launch_time,
            // Launching a graph takes longer the more nodes it has.
            CallKind::GraphLaunch => {
                self.duration().saturating_sub(launch_time * (3 + u64::from(self.graph_nodes) / 8))
            }
            kind if kind.is_sync() || matches!(kind, CallKind::Copy { .. }) => self.duration(),
            _ => 0,
        }
    }
}
