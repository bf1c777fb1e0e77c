//! What the program was doing, as far as the trace tells: its loops, its operators and its work on the host.

use std::collections::BTreeMap;

use gpuscope_cubin::KernelOwner;
use gpuscope_model::tables::gpu;
use gpuscope_roofline::Device;
use gpuscope_stats::operators::{Attribution, Formulas};
use gpuscope_stats::steps::{Loops, SetApart};
use gpuscope_stats::{Result, View};
use rustc_hash::FxHashSet;

use crate::context::LoadedTimeline;
use crate::host_activity::HostActivity;
use crate::simulation::TracingCost;
use crate::xla_programs::XlaPrograms;

/// What the program is written in, which decides the words of a fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    PyTorch,
    Jax,
    /// CUDA, HIP, or a framework that the rules do not know.
    Other,
}

/// The program's side of a run, which the rules read beside the GPU's side in `AnalysisContext`.
pub struct Program<'v> {
    pub loops: Loops,
    pub operators: Attribution,
    pub host: HostActivity<'v>,
    pub xla_programs: XlaPrograms<'v>,
    pub tracing: TracingCost,
    pub framework: Framework,
    /// The peaks of each known GPU, by its number.
    pub devices: BTreeMap<u32, Device>,
}

impl<'v> Program<'v> {
    pub fn load(view: &'v View, timeline: &'v LoadedTimeline, formulas: &Formulas) -> Result<Self> {
        let LoadedTimeline { work, ranges, .. } = timeline;
        let (loops, operators) =
            rayon::join(|| Loops::find(view, work, ranges), || Attribution::load(view, work, ranges));
        let operators = operators?.with_formulas(formulas);
        let names = FxHashSet::from_iter(work.kinds.iter().map(|kind| &*kind.name));
        let has_owner = |owners: &[KernelOwner]| names.iter().any(|name| owners.contains(&KernelOwner::of_name(name)));
        let has_aten = operators.calls.iter().any(|call| operators.signature(call).name.starts_with("aten::"));
        let xla_programs = XlaPrograms::new(ranges);
        let framework = match () {
            _ if has_aten || has_owner(&[KernelOwner::PyTorch, KernelOwner::Inductor]) => Framework::PyTorch,
            _ if !xla_programs.is_empty() || has_owner(&[KernelOwner::Xla]) => Framework::Jax,
            _ => Framework::Other,
        };
        let gpus = view.trace().rows::<gpu::Row>()?;
        let numbers = work.lanes.iter().map(|lane| lane.device);
        Ok(Self {
            loops: loops?,
            operators,
            host: HostActivity::load(view, ranges)?,
            xla_programs,
            tracing: TracingCost::load(view, ranges)?,
            framework,
            devices: numbers.filter_map(|number| Some((number, Device::numbered(&gpus, number)?))).collect(),
        })
    }

    /// Returns the stretches of a lane that are set apart from the steps and overlap a span.
    pub fn set_apart(&self, lane: usize, (start, end): (i64, i64)) -> &[SetApart] {
        let all = &self.loops.set_apart;
        let later = &all[all.partition_point(|stretch| (stretch.lane, stretch.end) <= (lane, start))..];
        &later[..later.partition_point(|stretch| (stretch.lane, stretch.start) < (lane, end))]
    }
}
