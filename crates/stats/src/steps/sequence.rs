//! A lane's work as a sequence of symbols, one for each launch, in which repetition can be searched.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use gpuscope_model::codes::copy_kind;
use gpuscope_model::tables::graph_run;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::content::{Role, RoleCounts};
use crate::cuda::{GpuLane, GpuLanes, GpuWorkKind, LaunchedOp};
use crate::numbering::Numbering;
use crate::nvtx::without_numbers;
use crate::packed::{Packable, Packed, Values, partition_point};
use crate::{Result, View};

/// Names beyond this many are not examined, which bounds the time for a trace in which every kernel has its own.
const MAX_EXAMINED_NAMES: usize = 1 << 15;

/// What the kernels, copies or graph launches of one name have in common.
#[derive(Clone, Copy)]
pub(super) struct Symbol {
    /// Symbols that may stand for each other when shapes vary share a class, such as all matrix products.
    pub class: u32,
    pub content: RoleCounts,
    is_migration: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ClassKey {
    Role(u8),
    Graph,
    Name(u64),
}

/// The symbols of all lanes. Grids and sizes are left out, as they change with the shapes of a step.
pub(super) struct SymbolTable {
    symbols: Vec<Symbol>,
    of_kind: Vec<u32>,
    classes: Numbering<ClassKey>,
    /// The symbols of graph launches, by the graph's id or by a hash of its kernels.
    of_graph: FxHashMap<u64, u32>,
    /// The id of each graph that was traced as a whole, by its GPU and start.
    graph_ids: FxHashMap<(u32, i64), u32>,
}

impl SymbolTable {
    pub fn load(view: &View, lanes: &GpuLanes) -> Result<Self> {
        let (mut names, mut classes, mut symbols) = (Numbering::default(), Numbering::default(), Vec::new());
        let of_kind = Vec::from_iter(lanes.kinds.iter().map(|kind| {
            let number = names.number(&*kind.name);
            if number as usize == symbols.len() {
                let is_examined = symbols.len() < MAX_EXAMINED_NAMES;
                let content = match kind.detail.class {
                    GpuWorkKind::Kernel { .. } if is_examined => RoleCounts::of_kernel(&kind.name),
                    GpuWorkKind::Kernel { .. } | GpuWorkKind::Graphics => RoleCounts::of_role(Role::Kernel),
                    GpuWorkKind::Copy { copy_kind: copy_kind::HOST_TO_DEVICE, .. } => RoleCounts::of_role(Role::Input),
                    GpuWorkKind::Copy { copy_kind: copy_kind::DEVICE_TO_HOST, .. } => RoleCounts::of_role(Role::Readback),
                    GpuWorkKind::Copy { .. } | GpuWorkKind::Memset => RoleCounts::default(),
                    GpuWorkKind::Graph => RoleCounts::of_role(Role::WholeGraph),
                };
                let class = match [Role::Attention, Role::Matrix].into_iter().find(|role| content.has(*role)) {
                    Some(role) => ClassKey::Role(role as u8),
                    None if is_examined => ClassKey::Name(FxBuildHasher.hash_one(without_numbers(&kind.name))),
                    None => ClassKey::Name(number.into()),
                };
                let is_migration = matches!(kind.detail.class, GpuWorkKind::Copy { copy_kind, .. } if copy_kind >= copy_kind::UNIFIED_HOST_TO_DEVICE);
                symbols.push(Symbol { class: classes.number(class), content, is_migration });
            }
            number
        }));
        let graphs = view.scan(graph_run::TABLE, &[graph_run::DEVICE.name, graph_run::GRAPH.name], |runs| {
            let (devices, ids) = (runs.column(graph_run::DEVICE), runs.column(graph_run::GRAPH));
            Vec::from_iter(runs.iter().map(|run| ((devices.value(run.row), run.start), ids.value(run.row))))
        })?;
        let graph_ids = graphs.into_iter().flatten().collect();
        Ok(Self { symbols, of_kind, classes, of_graph: FxHashMap::default(), graph_ids })
    }

    /// Makes a symbol of each launch of a lane. All ops of a graph launch are one, so no step begins inside a graph.
    pub fn spell(&mut self, lane: &GpuLane) -> Launches {
        let (mut symbols, mut totals) = (Vec::with_capacity(lane.ops.len()), Packed::default());
        let (mut ops, mut launch) = (lane.ops.iter().peekable(), Vec::new());
        let mut total = Totals { further_ops: 0, busy: 0 };
        while let Some(first) = ops.next() {
            let mut symbol = self.name_of(&first);
            let mut own = Totals { further_ops: 0, busy: first.duration() };
            if first.is_in_graph {
                launch.clear();
                launch.push(first);
                while let Some(op) = ops.next_if(|op| op.is_in_graph && op.called == first.called && first.has_call()) {
                    own = Totals { further_ops: own.further_ops + 1, busy: own.busy.saturating_add(op.duration()) };
                    launch.push(op);
                }
                if launch.len() > 1 || self.of_op(&first).content.has(Role::WholeGraph) {
                    symbol = self.graph_symbol(lane.device, &launch);
                }
            }
            // Page faults move memory in pieces that differ each time, so those belong to the launch before.
            if self.symbols[symbol as usize].is_migration && !first.has_call() && !symbols.is_empty() {
                own.further_ops += 1;
            } else {
                symbols.push(symbol);
                totals.push(total);
            }
            total.further_ops += own.further_ops;
            total.busy = total.busy.saturating_add(own.busy);
        }
        totals.push(total);
        Launches { symbols, totals }
    }

    fn graph_symbol(&mut self, device: u32, ops: &[LaunchedOp]) -> u32 {
        // The nodes of a graph may run in any order, so their hashes are added.
        let hash = |op: &LaunchedOp| FxBuildHasher.hash_one(u64::from(self.of_kind[op.kind as usize] + 1).pow(2));
        let id = self.graph_ids.get(&(device, ops[0].start)).copied().unwrap_or(0);
        let key = ops.iter().map(hash).fold(id.into(), u64::wrapping_add);
        if let Some(symbol) = self.of_graph.get(&key) {
            return *symbol;
        }
        let mut content = RoleCounts::default();
        ops.iter().for_each(|op| content += &self.of_op(op).content);
        self.symbols.push(Symbol { class: self.classes.number(ClassKey::Graph), content, is_migration: false });
        *self.of_graph.entry(key).or_insert(self.symbols.len() as u32 - 1)
    }

    pub fn of_op(&self, op: &LaunchedOp) -> &Symbol {
        &self.symbols[self.name_of(op) as usize]
    }

    /// A number for the op's name, below [`len`](Self::len).
    pub fn name_of(&self, op: &LaunchedOp) -> u32 {
        self.of_kind[op.kind as usize]
    }

    pub fn len(&self) -> usize {
        self.symbols.len()
    }

    pub fn content_of(&self, ops: Values<LaunchedOp>) -> RoleCounts {
        let mut content = RoleCounts::default();
        ops.for_each(|op| content += &self.of_op(&op).content);
        content
    }
}

/// The launches of one lane, in order.
pub(super) struct Launches {
    symbols: Vec<u32>,
    /// The totals before each launch, and then those of all.
    totals: Packed<Totals>,
}

/// The sums over some launches.
#[derive(Clone, Copy)]
struct Totals {
    /// The ops beyond the first of each launch.
    further_ops: usize,
    /// The durations of all ops.
    busy: i64,
}

impl Packable for Totals {
    type Fields = [i64; 2];

    #[inline]
    fn to_fields(&self) -> [i64; 2] {
        [self.further_ops as i64, self.busy]
    }

    #[inline]
    fn from_fields([further_ops, busy]: [i64; 2]) -> Self {
        Self { further_ops: further_ops as usize, busy }
    }
}

/// The launches of a lane with their symbol table. Positions and spans count launches, not ops.
pub(super) struct Sequence<'a> {
    pub lane: &'a GpuLane,
    pub symbol_table: &'a SymbolTable,
    launches: Launches,
    /// A count for each symbol or class, which is zero between comparisons.
    counts: &'a Mutex<Vec<u32>>,
}

impl<'a> Sequence<'a> {
    /// `counts` has a zero for each symbol in the table.
    pub fn new(
        lane: &'a GpuLane,
        symbol_table: &'a SymbolTable,
        launches: Launches,
        counts: &'a Mutex<Vec<u32>>,
    ) -> Self {
        Self { lane, symbol_table, launches, counts }
    }

    pub fn len(&self) -> usize {
        self.launches.symbols.len()
    }

    pub fn symbols(&self) -> &[u32] {
        &self.launches.symbols
    }

    pub fn at(&self, position: usize) -> &Symbol {
        &self.symbol_table.symbols[self.launches.symbols[position] as usize]
    }

    #[inline]
    fn ops_before(&self, position: usize) -> usize {
        position + self.launches.totals.at(position).further_ops
    }

    /// The indices of the ops of some launches.
    pub fn op_range(&self, span: &Range<usize>) -> Range<usize> {
        self.ops_before(span.start)..self.ops_before(span.end)
    }

    #[inline]
    pub fn first_op(&self, position: usize) -> LaunchedOp {
        self.lane.ops.at(self.ops_before(position))
    }

    pub fn last_op(&self, position: usize) -> LaunchedOp {
        self.lane.ops.at(self.ops_before(position + 1) - 1)
    }

    /// The position of the first launch that was called at `time` or later.
    pub fn position_at(&self, time: i64) -> usize {
        partition_point(0..self.len(), |position| self.first_op(position).called < time)
    }

    /// The host's time between the previous launch and this one.
    pub fn host_gap(&self, position: usize) -> i64 {
        let previous =
            position.checked_sub(1).map(|previous| self.first_op(previous)).filter(|op| op.called != i64::MIN);
        previous.map_or(0, |previous| self.first_op(position).called.saturating_sub(previous.returned).max(0))
    }

    /// The share of the lane's work that a span has: the mean of its shares of the ops and of the GPU's time.
    pub fn weight(&self, span: &Range<usize>) -> f64 {
        self.weight_of_all([span.clone()].into_iter())
    }

    /// The [`weight`](Self::weight) of spans that are in order and do not overlap.
    pub fn weight_of_all(&self, spans: impl Iterator<Item = Range<usize>>) -> f64 {
        let (mut ops, mut busy) = (0, 0);
        let mut add = |span: Range<usize>| {
            let (before, after) = (self.launches.totals.at(span.start), self.launches.totals.at(span.end));
            ops += span.len() + after.further_ops - before.further_ops;
            busy += after.busy - before.busy;
        };
        let mut adjoining = 0..0;
        for span in spans {
            if span.start != adjoining.end {
                add(std::mem::replace(&mut adjoining, span.clone()));
            }
            adjoining.end = span.end;
        }
        add(adjoining);
        let time = busy as f64 / self.launches.totals.at(self.len()).busy.max(1) as f64;
        (ops as f64 / self.lane.ops.len() as f64 + time) / 2.0
    }

    pub fn content(&self, span: &Range<usize>) -> RoleCounts {
        let mut content = RoleCounts::default();
        span.clone().for_each(|position| content += &self.at(position).content);
        content
    }

    /// How many launches two spans have in common, by their classes and in any order.
    pub fn common_classes(&self, a: &Range<usize>, b: &Range<usize>) -> usize {
        let class = |symbol: u32| self.symbol_table.symbols[symbol as usize].class;
        self.common(&self.symbols()[a.clone()], &self.symbols()[b.clone()], class)
    }

    /// How many launches two spans have in common, by their names and in any order.
    pub fn common_symbols(&self, a: &Range<usize>, b: &Range<usize>) -> usize {
        self.common(&self.symbols()[a.clone()], &self.symbols()[b.clone()], |symbol| symbol)
    }

    /// How alike two spans are by their classes, from 0 to 1.
    pub fn similarity(&self, a: &Range<usize>, b: &Range<usize>) -> f64 {
        2.0 * self.common_classes(a, b) as f64 / (a.len() + b.len()).max(1) as f64
    }

    fn common(&self, a: &[u32], b: &[u32], key: impl Fn(u32) -> u32) -> usize {
        if a == b {
            return a.len();
        }
        let mut counts = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        a.iter().for_each(|symbol| counts[key(*symbol) as usize] += 1);
        let mut common = 0;
        for symbol in b {
            let count = &mut counts[key(*symbol) as usize];
            common += usize::from(*count > 0);
            *count = count.saturating_sub(1);
        }
        a.iter().for_each(|symbol| counts[key(*symbol) as usize] = 0);
        common
    }
}
