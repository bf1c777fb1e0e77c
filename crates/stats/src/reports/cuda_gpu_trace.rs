//! The report `cuda_gpu_trace`: CUDA GPU Trace.

use std::iter::repeat_n;

use gpuscope_model::codes::memory_kind;
use gpuscope_model::tables::{gpu, kernel, memcpy, memset};
use gpuscope_model::{Batch, Col};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::cuda::{self, GpuOps, KernelNaming, OpBatch, OpName};
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "cuda_gpu_trace",
    title: "CUDA GPU Trace",
    help: "Every kernel, copy and memset, by its start on the GPU.",
    options: KernelNaming::OPTIONS,
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When it began"),
        Column::new("Duration", Unit::Duration, "How long it ran"),
        Column::new("CorrId", Unit::None, "The id of the call that launched it, within the process").with_detail(4),
        Column::new("GrdX", Unit::None, "The blocks of a kernel's grid along x").with_detail(2),
        Column::new("GrdY", Unit::None, "The blocks along y").with_detail(5),
        Column::new("GrdZ", Unit::None, "The blocks along z").with_detail(5),
        Column::new("BlkX", Unit::None, "The threads of a block along x").with_detail(2),
        Column::new("BlkY", Unit::None, "The threads along y").with_detail(5),
        Column::new("BlkZ", Unit::None, "The threads along z").with_detail(5),
        Column::new("Reg/Trd", Unit::None, "The registers of each thread").with_detail(6),
        Column::new("StcSMem", Unit::Bytes, "A block's static shared memory").with_detail(6),
        Column::new("DymSMem", Unit::Bytes, "A block's dynamic shared memory").with_detail(6),
        Column::new("Bytes", Unit::Bytes, "The size of a copy or memset").with_detail(1),
        Column::new("Throughput", Unit::BytesPerSecond, "Its size over its duration").with_detail(3),
        Column::new("SrcMemKd", Unit::None, "The kind of memory copied from, or set").with_detail(7),
        Column::new("DstMemKd", Unit::None, "The kind of memory copied to").with_detail(7),
        Column::new("Device", Unit::None, "The GPU's name and number").with_detail(7),
        Column::new("Ctx", Unit::None, "The context").with_detail(8),
        Column::new("GreenCtx", Unit::None, "The green context, if any").with_detail(8),
        Column::new("Strm", Unit::None, "The stream").with_detail(1),
        Column::new("Name", Unit::Symbol, "The kernel, or the kind of copy"),
    ]],
    needs: &[cuda::GPU_WORK],
    run,
};

/// Every table of GPU work names these columns alike.
const LOCATION: [Col<u32>; 4] = [kernel::DEVICE, kernel::CONTEXT, kernel::GREEN_CONTEXT, kernel::STREAM];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum OpDetail {
    Kernel { shape: [u32; 9] },
    Memory { bytes: i64, kinds: [Option<u32>; 2] },
}

type Detail = ([u32; LOCATION.len()], OpDetail);

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let mut work = kernels(view, KernelNaming::new(options))?;
    add_memory_ops(view, &mut work)?;
    work.ops.par_sort_by_key(|op| op.start);

    let gpus = view.trace().rows::<gpu::Row>()?;
    let mut devices = FxHashMap::default();
    for ([device, ..], _) in work.kinds.iter().map(|kind| kind.detail) {
        devices.entry(device).or_insert_with(|| {
            let name = gpus.iter().find(|gpu| gpu.device == device).and_then(|gpu| gpu.name.as_deref());
            format!("{} ({device})", name.unwrap_or_default())
        });
    }

    Ok(Rows::with_tails(work.ops.len(), TraceRows { work, devices }, TraceRows::head, TraceRows::tail))
}

struct TraceRows<'v> {
    work: GpuOps<'v, Detail>,
    devices: FxHashMap<u32, String>,
}

impl TraceRows<'_> {
    /// Appends the cells of a row that differ between ops of one kind.
    fn head<'a>(&'a self, index: usize, row: &mut Vec<Cell<'a>>) -> Option<u32> {
        let op = &self.work.ops[index];
        row.extend(cells![op.start, op.duration(), op.correlation]);
        if let (_, OpDetail::Memory { bytes, .. }) = self.work.kind(op).detail {
            // nsys rounds down the number of such copies that would fit into a second.
            let throughput = 1_000_000_000_i64.checked_div(op.duration()).map(|copies| copies.saturating_mul(bytes));
            row.extend(repeat_n(Cell::Null, 9).chain(cells![bytes, throughput]));
        }
        Some(op.kind)
    }

    fn tail<'a>(&'a self, kind: u32, row: &mut Vec<Cell<'a>>) {
        let kind = &self.work.kinds[kind as usize];
        let ([device, ids @ ..], task) = kind.detail;
        match task {
            OpDetail::Kernel { shape } => row.extend(shape.map(Cell::from).into_iter().chain(repeat_n(Cell::Null, 4))),
            OpDetail::Memory { kinds, .. } => row.extend(kinds.map(|kind| kind.and_then(memory_kind::label).into())),
        }
        row.push(self.devices[&device].as_str().into());
        row.extend(ids.map(|id| (id != 0).then_some(id).into()));
        row.push((*kind.name).into());
    }
}

fn kernels<'v>(view: &'v View, naming: KernelNaming) -> Result<GpuOps<'v, Detail>> {
    let [device, context, green_context, stream] = LOCATION;
    let details = [
        device,
        context,
        green_context,
        stream,
        kernel::GRID_X,
        kernel::GRID_Y,
        kernel::GRID_Z,
        kernel::BLOCK_X,
        kernel::BLOCK_Y,
        kernel::BLOCK_Z,
        kernel::REGISTERS_PER_THREAD,
        kernel::STATIC_SHARED_MEMORY,
        kernel::DYNAMIC_SHARED_MEMORY,
    ];
    Ok(GpuOps::kernels(view, naming, details)?.map_details(|[device, context, green_context, stream, shape @ ..]| {
        ([device, context, green_context, stream], OpDetail::Kernel { shape })
    }))
}

fn add_memory_ops<'v>(view: &'v View, work: &mut GpuOps<'v, Detail>) -> Result<()> {
    let columns = |own: &[Col<u32>]| -> Vec<&str> {
        LOCATION.iter().chain(own).map(|column| column.name).chain([memcpy::BYTES.name]).collect()
    };
    let copy_columns = [memcpy::COPY_KIND, memcpy::SOURCE_KIND, memcpy::DESTINATION_KIND];
    work.load(view, memcpy::TABLE, &columns(&copy_columns), |copies| {
        let detail = memory_detail(copies);
        let [kinds, sources, destinations] = copy_columns.map(|c| copies.column(c));
        OpBatch::new(copies, |row| {
            (OpName::Memcpy { copy_kind: kinds.value(row) }, detail(row, [sources.get(row), destinations.get(row)]))
        })
    })?;
    work.load(view, memset::TABLE, &columns(&[memset::MEMORY_KIND]), |memsets| {
        let detail = memory_detail(memsets);
        let kinds = memsets.column(memset::MEMORY_KIND);
        OpBatch::new(memsets, |row| (OpName::Memset, detail(row, [kinds.get(row), None])))
    })
}

fn memory_detail(ops: &Batch) -> impl Fn(usize, [Option<u32>; 2]) -> Detail {
    let (location, bytes) = (LOCATION.map(|column| ops.column(column)), ops.column(memcpy::BYTES));
    move |row, kinds| (location.map(|column| column.value(row)), OpDetail::Memory { bytes: bytes.value(row), kinds })
}
