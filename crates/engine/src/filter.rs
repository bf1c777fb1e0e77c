//! The choice of the timeline events that an analysis sees.

use gpuscope_model::Trace;
use gpuscope_stats::steps::StepSelector;
use gpuscope_stats::{RangeSelector, TimeWindow, ViewFilter};

/// The events to keep, as a user states them. The default keeps all.
#[derive(Clone, Debug, Default)]
pub struct EventFilter {
    /// The span of time that events must overlap.
    pub window: TimeWindow,
    /// An NVTX range, whose span replaces `window` and whose process is the only one kept.
    pub nvtx_range: Option<RangeSelector>,
    /// The GPUs whose work is kept. All are kept if it is empty.
    pub devices: Vec<u32>,
    /// The processes whose events are kept. All are kept if it is empty.
    pub pids: Vec<u32>,
    /// The steps to keep, among those that are found under the other filters.
    pub steps: Option<StepSelector>,
}

impl EventFilter {
    /// Looks up the NVTX range and the steps in a trace.
    pub(crate) fn resolve(&self, trace: &dyn Trace) -> gpuscope_stats::Result<ViewFilter> {
        let filter = ViewFilter {
            window: self.window,
            devices: self.devices.clone(),
            pids: self.pids.clone(),
            ..ViewFilter::default()
        };
        let filter = match &self.nvtx_range {
            Some(range) => range.narrow(trace, filter)?,
            None => filter,
        };
        match &self.steps {
            Some(steps) => steps.narrow(trace, filter),
            None => Ok(filter),
        }
    }
}
