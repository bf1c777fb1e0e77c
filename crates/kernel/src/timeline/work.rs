//! The GPU's work, joined to its calls and cut into lanes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use gpuscope_model::codes::copy_kind;
use gpuscope_model::{ProcessId, ThreadId};
use gpuscope_stats::cuda::{Activity, Captures, Class, Work, by_op};
use gpuscope_stats::{Result, View};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::families::{Families, Family, Role};
use super::usage::{State, Usage};
use super::waits::Waits;
use super::window::{BLOCK_OPS, hull};

/// Up to this many nanoseconds, a kernel's fixed costs are a large part of it.
pub const SHORT_KERNEL: i64 = 20_000;

/// What many ops share.
#[derive(Clone, Debug)]
pub struct Kind<'v> {
    pub name: Cow<'v, str>,
    pub device: u32,
    pub class: Class,
    pub family: Family<'v>,
    pub is_in_graph: bool,
    /// The NVTX ranges under which its graph was captured.
    pub captured_in: Option<&'v str>,
}

impl Kind<'_> {
    /// What it keeps the GPU busy with.
    pub fn state(&self) -> State {
        match self.class {
            Class::Kernel { .. } if self.family.role == Some(Role::Communication) => State::Communication,
            Class::Kernel { .. } | Class::Graph => State::Compute,
            Class::Memset | Class::Copy { copy_kind: copy_kind::DEVICE_TO_DEVICE, .. } => State::LocalCopy,
            Class::Copy { .. } => State::Transfer,
        }
    }

    pub fn blocks(&self) -> Option<f64> {
        let Class::Kernel { grid, .. } = self.class else { return None };
        Some(grid.map(f64::from).iter().product()).filter(|blocks| *blocks > 0.0)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub start: i64,
    pub end: i64,
    /// When its call began and returned. Without a call, the first is an estimate.
    pub called: i64,
    pub returned: i64,
    /// The default if it has no call.
    pub thread: ThreadId,
    pub kind: u32,
    /// It is short, and a compiler could join it to the kernel before it in its stream.
    pub is_fusible: bool,
}

impl Op {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// The work of one process on one GPU.
pub struct Lane {
    pub process: ProcessId,
    pub device: u32,
    /// In the order of their calls.
    pub ops: Vec<Op>,
    /// For each op, when it and all that were called before it have ended.
    pub drained: Vec<i64>,
    /// The span of each run of [`BLOCK_OPS`] ops.
    pub block_spans: Vec<(i64, i64)>,
    pub usage: Usage,
}

impl Lane {
    /// From the start of its first op to the end of its last.
    pub fn span(&self) -> (i64, i64) {
        (self.ops.iter().map(|op| op.start).min().unwrap_or(0), self.drained.last().copied().unwrap_or(0))
    }
}

pub fn load<'v>(
    view: &'v View,
    families: &'v Families,
    captures: &'v Captures,
    waits: &Waits,
) -> Result<(Vec<Kind<'v>>, Vec<Lane>)> {
    let work = Work::all(view)?;
    let (kinds, numbers) = distinct_kinds(&work, families, captures);
    let mut ops = Vec::from_iter(work.ops.iter().map(|op| Op {
        start: op.start,
        end: op.end,
        called: op.start,
        returned: op.start,
        thread: ThreadId::default(),
        kind: op.kind,
        is_fusible: false,
    }));
    for part in work.launches(view)? {
        // A runtime call may wrap a driver call.
        for call in by_op(&part).filter_map(|calls| calls.iter().min_by_key(|call| call.start)) {
            let op = &mut ops[call.op as usize];
            (op.called, op.returned, op.thread) = (call.start.min(op.start), call.end, call.thread);
        }
    }

    let of = |op: &Op| &work.kinds[op.kind as usize];
    let lane_of = |op: &Op| (of(op).process, of(op).detail.device);
    let mut lanes = BTreeMap::<_, Vec<Op>>::new();
    for run in ops.chunk_by(|a, b| lane_of(a) == lane_of(b)) {
        lanes.entry(lane_of(&run[0])).or_default().extend(run);
    }
    drop(ops);
    let lanes = lanes.into_par_iter().map(|((process, device), mut ops)| {
        ops.sort_by_key(|op| op.start);
        let streams = Vec::from_iter(ops.iter().map(|op| of(op).detail.stream));
        ops.iter_mut().for_each(|op| op.kind = numbers[op.kind as usize]);
        mark_fusible(&mut ops, &streams, &kinds);
        let usage = Usage::new(&ops, &kinds, waits);
        date_missing_calls(&mut ops, &streams);
        ops.sort_by_key(|op| op.called);
        let drained = ops.iter().scan(i64::MIN, |latest, op| {
            *latest = op.end.max(*latest);
            Some(*latest)
        });
        let block_spans = ops.chunks(BLOCK_OPS).filter_map(|block| hull(block.iter().map(|op| (op.start, op.end))));
        Lane { process, device, drained: drained.collect(), block_spans: block_spans.collect(), ops, usage }
    });
    let lanes = lanes.collect();
    Ok((kinds, lanes))
}

fn mark_fusible(ops: &mut [Op], streams: &[u32], kinds: &[Kind]) {
    let mut follows_fusible = FxHashMap::default();
    for (op, stream) in ops.iter_mut().zip(streams) {
        let is_fusible = kinds[op.kind as usize].family.role == Some(Role::Fusible);
        let follows = follows_fusible.insert(stream, is_fusible) == Some(true);
        op.is_fusible = is_fusible && follows && op.duration() <= SHORT_KERNEL;
    }
}

/// A stream runs its work in the order of the calls. Work that comes before every known call was launched before the
/// recording began.
fn date_missing_calls(ops: &mut [Op], streams: &[u32]) {
    let has_call = |op: &Op| op.thread != ThreadId::default();
    let mut first_with_call = FxHashMap::default();
    for at in (0..ops.len()).filter(|at| has_call(&ops[*at])) {
        first_with_call.entry(streams[at]).or_insert(at);
    }
    let mut next_call = FxHashMap::default();
    for (at, op) in ops.iter_mut().enumerate().rev() {
        if has_call(op) {
            next_call.insert(streams[at], op.called);
        } else if let Some(next) = next_call.get(&streams[at]) {
            op.called = if at < first_with_call[&streams[at]] { i64::MIN } else { op.start.min(*next) };
        }
    }
}

/// Also gives the new number of each of the work's kinds.
fn distinct_kinds<'v>(
    work: &Work<'v, Activity>,
    families: &'v Families,
    captures: &'v Captures,
) -> (Vec<Kind<'v>>, Vec<u32>) {
    let (mut kinds, mut known, mut by_name) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
    let numbers = work.kinds.iter().map(|kind| {
        let Activity { device, class, graph_node, .. } = kind.detail;
        let is_in_graph = graph_node.is_some() || class == Class::Graph;
        let captured_in = graph_node.and_then(|node| captures.path(kind.process, node));
        *known.entry((&kind.name, device, class, is_in_graph, captured_in)).or_insert_with(|| {
            let family = match class {
                Class::Kernel { .. } => *by_name.entry(&kind.name).or_insert_with(|| families.of(&kind.name)),
                Class::Graph => Family { name: "whole graphs", ..Family::OTHER },
                _ => Family::OTHER,
            };
            kinds.push(Kind { name: kind.name.clone(), device, class, family, is_in_graph, captured_in });
            kinds.len() as u32 - 1
        })
    });
    let numbers = numbers.collect();
    (kinds, numbers)
}
