//! The GPU work of a file, with its steps and its operators.

use gpuscope_engine::Config;
use gpuscope_engine::model::ProcessId;
use gpuscope_engine::stats::cuda::GpuLanes;
use gpuscope_engine::stats::nvtx::NvtxRanges;
use gpuscope_engine::stats::operators::{Attribution, OperatorCall};
use gpuscope_engine::stats::steps::Loops;
use gpuscope_engine::stats::{Result, View};

/// What the pages of the model and of the steps are made from.
pub struct GpuWork<'s> {
    pub lanes: GpuLanes<'s>,
    pub loops: Loops,
    pub attribution: Attribution,
}

/// Identifies a kernel, copy or memset.
#[derive(Clone, Copy, Debug)]
pub struct OpKey {
    pub process: ProcessId,
    pub device: u32,
    pub stream: u32,
    pub start: i64,
}

impl<'s> GpuWork<'s> {
    pub fn load(view: &'s View, config: &Config) -> Result<Self> {
        let (lanes, ranges) = (GpuLanes::load(view)?, NvtxRanges::load(view)?);
        let loops = Loops::find(view, &lanes, &ranges)?;
        let attribution = Attribution::load(view, &lanes, &ranges)?.with_formulas(config.formulas());
        Ok(Self { lanes, loops, attribution })
    }

    /// Returns the call of the operator that an op belongs to.
    pub fn call_of(&self, key: OpKey) -> Option<&OperatorCall> {
        let lanes = &self.lanes;
        let lane = lanes.lanes.iter().position(|lane| (lane.process, lane.device) == (key.process, key.device))?;
        let mut ops = lanes.lanes[lane].ops.iter();
        let op = ops.position(|op| op.start == key.start && lanes.kind(&op).detail.stream == key.stream)?;
        self.attribution.calls.get(self.attribution.of(lane, op)? as usize)
    }
}
