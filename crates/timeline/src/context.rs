//! The data that is loaded once from a timeline, and that every phase and rule reads.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::gpu;
use gpuscope_stats::cuda::GraphCaptures;
use gpuscope_stats::gpu_metrics::GpuMetrics;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::stacks::Stacks;
use gpuscope_stats::{Result, View};

use crate::blocking_calls::BlockingCalls;
use crate::collective_waits::CollectiveWaits;
use crate::families::Families;
use crate::lane::{self, GpuLane};
use crate::ops::OpKind;
use crate::pauses::Pauses;

/// All that the analysis knows about the run.
pub struct AnalysisContext<'v> {
    /// The distinct kinds of GPU work, which each op refers to by index.
    pub kinds: Vec<OpKind<'v>>,
    /// The lanes, sorted by process and then by GPU.
    pub lanes: Vec<GpuLane>,
    pub collective_waits: CollectiveWaits,
    pub pauses: Pauses,
    pub metrics: GpuMetrics,
    pub stacks: Stacks<'v>,
    pub gpus: Vec<gpu::Row>,
}

/// Loads the NVTX ranges, clipped to the view's window of time.
pub fn visible_ranges(view: &View) -> Result<NvtxRanges> {
    let mut ranges = NvtxRanges::load(view)?;
    let window = view.filter().window;
    for range in &mut ranges.all {
        (range.start, range.end) = (range.start.max(window.start), range.end.min(window.end));
        range.end = range.end.max(range.start);
    }
    Ok(ranges)
}

impl<'v> AnalysisContext<'v> {
    pub fn load(
        view: &'v View,
        families: &'v Families,
        captures: &'v GraphCaptures,
        ranges: &NvtxRanges,
    ) -> Result<Self> {
        let (kinds, lanes) = lane::load(view, families, captures, &BlockingCalls::load(view, ranges)?)?;
        let collective_waits = CollectiveWaits::new(&lanes, &kinds);
        Ok(Self {
            kinds,
            lanes,
            collective_waits,
            pauses: Pauses::load(view)?,
            metrics: GpuMetrics::load_known(view)?,
            stacks: Stacks::load_python_or_native(view)?,
            gpus: view.trace().rows()?,
        })
    }

    pub fn gpu(&self, device: u32) -> Option<&gpu::Row> {
        self.gpus.iter().find(|gpu| gpu.device == device)
    }

    pub fn lanes_of(&self, process: ProcessId) -> &[GpuLane] {
        let later = &self.lanes[self.lanes.partition_point(|lane| lane.process < process)..];
        &later[..later.partition_point(|lane| lane.process == process)]
    }
}
