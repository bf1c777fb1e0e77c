//! The rows of the table `attributed_work`, which gives each kernel, copy and memset its operator.

use gpuscope_model::tables::attributed_work::Row;

use super::{Attribution, OperatorCall};
use crate::cuda::GpuLanes;
use crate::nvtx::NvtxRanges;
use crate::{Result, View};

/// What differs between the ops of one call.
struct Op {
    start: i64,
    duration: i64,
    /// Indices into the table's `kinds` and `calls`.
    kind: u32,
    call: u32,
    starts_call: bool,
    is_inherited: bool,
}

/// All GPU work that has an operator, in a compact form from which rows are made on demand.
#[derive(Default)]
pub struct WorkTable {
    ops: Vec<Op>,
    /// Rows with only the columns of an op's kind, and with only those of a call.
    kinds: Vec<Row>,
    calls: Vec<Row>,
}

impl WorkTable {
    pub fn load(view: &View) -> Result<Self> {
        let ranges = NvtxRanges::load(view)?;
        if !super::recorded::has_operators(view, &ranges) {
            return Ok(Self::default());
        }
        let lanes = GpuLanes::load(view)?;
        let attribution = Attribution::load(view, &lanes, &ranges)?;
        let mut ops = Vec::new();
        for (lane, work) in lanes.lanes.iter().enumerate() {
            ops.extend(work.ops.iter().enumerate().filter_map(|(at, op)| {
                Some(Op {
                    start: op.start,
                    duration: op.duration(),
                    kind: op.kind,
                    call: attribution.of(lane, at)?,
                    starts_call: attribution.starts_call(lane, at),
                    is_inherited: attribution.is_inherited(lane, at),
                })
            }));
        }
        ops.sort_by_key(|op| op.start);
        let kinds = lanes.kinds.iter().map(|kind| Row {
            process: kind.process,
            device: kind.detail.device,
            stream: kind.detail.stream,
            name: kind.name.to_string(),
            ..Row::default()
        });
        let calls = (0..).zip(&attribution.calls).map(|(index, call)| call_columns(&attribution, index, call));
        Ok(Self { ops, kinds: kinds.collect(), calls: calls.collect() })
    }

    pub fn len(&self) -> usize {
        self.ops.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ops.is_empty()
    }

    pub fn row(&self, index: usize) -> Row {
        let op = &self.ops[index];
        let (kind, call) = (&self.kinds[op.kind as usize], &self.calls[op.call as usize]);
        Row {
            start: op.start,
            duration: op.duration,
            process: kind.process,
            device: kind.device,
            stream: kind.stream,
            name: kind.name.clone(),
            starts_call: op.starts_call.into(),
            inherited: op.is_inherited.into(),
            flops: call.flops.filter(|_| op.starts_call),
            bytes: call.bytes.filter(|_| op.starts_call),
            ..call.clone()
        }
    }
}

fn call_columns(attribution: &Attribution, index: u32, call: &OperatorCall) -> Row {
    let (signature, cost) = (attribution.signature(call), attribution.cost(index));
    let (source, library) = (call.source.as_ref(), call.library_source.as_ref());
    Row {
        operator: signature.name.clone(),
        shapes: signature.shapes(),
        dtypes: signature.dtypes(),
        strides: signature.strides(),
        module: call.module.as_deref().map(str::to_owned),
        pass: call.pass.label().to_owned(),
        file: source.map(|line| line.path.to_string()),
        line: source.map(|line| line.line),
        function: source.map(|line| line.function.to_string()),
        library_file: library.map(|line| line.path.to_string()),
        library_line: library.map(|line| line.line),
        flops: cost.map(|cost| cost.flops),
        bytes: cost.map(|cost| cost.bytes),
        ..Row::default()
    }
}
