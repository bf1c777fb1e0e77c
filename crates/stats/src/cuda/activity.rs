//! All work that ran on the GPUs, with its device, stream and kind.

use gpuscope_model::codes::memory_kind;
use gpuscope_model::tables::{graph_run, kernel, memcpy, memset};
use gpuscope_model::{Col, StringId};

use super::{OpBatch, OpName};
use crate::{Events, Result, View};

// Every table of GPU work names these columns alike.
const LOCATION: [Col<u32>; 2] = [kernel::DEVICE, kernel::STREAM];
const SHAPE: [[Col<u32>; 3]; 2] =
    [[kernel::GRID_X, kernel::GRID_Y, kernel::GRID_Z], [kernel::BLOCK_X, kernel::BLOCK_Y, kernel::BLOCK_Z]];

/// The kind of a piece of GPU work, with the details that only that kind has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GpuWorkKind {
    Kernel {
        mangled_name: Option<StringId>,
        grid: [u32; 3],
        block: [u32; 3],
        dynamic_shared_memory: u32,
    },
    Copy {
        copy_kind: u32,
        bytes: i64,
        is_pageable: bool,
    },
    Memset,
    /// A graph that was traced as a whole.
    Graph,
    /// A command buffer of Vulkan, or a run of OpenGL's commands.
    Graphics,
}

/// Where a piece of GPU work ran, and what kind of work it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GpuWorkDetail {
    pub device: u32,
    pub stream: u32,
    pub class: GpuWorkKind,
    pub graph_node: Option<i64>,
}

fn op_batch(
    events: &Events,
    has_nodes: bool,
    describe: impl Fn(usize) -> (OpName, GpuWorkKind),
) -> OpBatch<GpuWorkDetail> {
    let [devices, streams] = LOCATION.map(|column| events.column(column));
    let nodes = has_nodes.then(|| events.column(kernel::GRAPH_NODE));
    OpBatch::new(events, |row| {
        let (name, class) = describe(row);
        let graph_node = nodes.and_then(|nodes| nodes.get(row)).filter(|node| *node != 0);
        (name, GpuWorkDetail { device: devices.value(row), stream: streams.value(row), class, graph_node })
    })
}

/// Runs `work` on each part of the kernels, copies, memsets and whole graphs, and returns the results in that order.
pub(super) fn scan<T: Send>(view: &View, work: impl Fn(OpBatch<GpuWorkDetail>) -> T + Sync) -> Result<Vec<T>> {
    let mut results = Vec::new();
    let mut load = |table, columns: &[&str], read: &(dyn Fn(&Events) -> OpBatch<GpuWorkDetail> + Sync)| {
        let columns = [columns, &[kernel::PROCESS.name, kernel::CORRELATION.name]].concat();
        view.scan(table, &columns, |events| work(read(events))).map(|parts| results.extend(parts))
    };
    let location = LOCATION.map(|column| column.name);
    let with = |more: &[&'static str]| [&location[..], &[kernel::GRAPH_NODE.name], more].concat();

    let mut columns =
        with(&[kernel::DEMANGLED_NAME.name, kernel::MANGLED_NAME.name, kernel::DYNAMIC_SHARED_MEMORY.name]);
    columns.extend(SHAPE.as_flattened().iter().map(|size| size.name));
    load(kernel::TABLE, &columns, &|kernels| {
        let (names, symbols) = (kernels.column(kernel::DEMANGLED_NAME), kernels.column(kernel::MANGLED_NAME));
        let shape = SHAPE.map(|sizes| sizes.map(|size| kernels.column(size)));
        let shared_memory = kernels.column(kernel::DYNAMIC_SHARED_MEMORY);
        op_batch(kernels, true, |row| {
            let [grid, block] = shape.each_ref().map(|sizes| sizes.each_ref().map(|size| size.value(row)));
            let (mangled_name, dynamic_shared_memory) = (symbols.get(row), shared_memory.value(row));
            (OpName::Kernel(names.value(row)), GpuWorkKind::Kernel { mangled_name, grid, block, dynamic_shared_memory })
        })
    })?;

    let ends = [memcpy::SOURCE_KIND, memcpy::DESTINATION_KIND];
    let columns = with(&[memcpy::COPY_KIND.name, memcpy::BYTES.name, ends[0].name, ends[1].name]);
    load(memcpy::TABLE, &columns, &|copies| {
        let (kinds, bytes) = (copies.column(memcpy::COPY_KIND), copies.column(memcpy::BYTES));
        let ends = ends.map(|end| copies.column(end));
        op_batch(copies, true, |row| {
            let copy_kind = kinds.value(row);
            let is_pageable = ends.iter().any(|end| end.get(row) == Some(memory_kind::PAGEABLE));
            (OpName::Memcpy { copy_kind }, GpuWorkKind::Copy { copy_kind, bytes: bytes.value(row), is_pageable })
        })
    })?;

    load(memset::TABLE, &with(&[]), &|memsets| op_batch(memsets, true, |_| (OpName::Memset, GpuWorkKind::Memset)))?;
    load(graph_run::TABLE, &location, &|graphs| op_batch(graphs, false, |_| (OpName::Graph, GpuWorkKind::Graph)))?;
    Ok(results)
}
