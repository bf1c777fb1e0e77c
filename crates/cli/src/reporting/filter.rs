//! Defines the flags that filter the events of a timeline.

use gpuscope_engine::EventFilter;
use gpuscope_engine::stats::steps::StepSelector;
use gpuscope_engine::stats::{RangeSelector, TimeWindow};

use super::time;

/// The flags that filter events by time, NVTX range, step, device and process.
#[derive(Debug, Default, clap::Args)]
pub struct FilterArgs {
    /// Keep the events that overlap a time range, such as 1.5s/2s or 300ms/
    #[arg(long, value_name = "START/END", value_parser = time::parse_window, allow_hyphen_values = true)]
    filter_time: Option<TimeWindow>,

    /// Keep the events that overlap an NVTX range and belong to its process. INDEX counts the ranges of that name from
    /// 0, which is the default. It overrides --filter-time
    #[arg(long, value_name = "TEXT[@DOMAIN][/INDEX]")]
    filter_nvtx: Option<RangeSelector>,

    /// Keep the events of the main loop's steady steps, or of the steps with these numbers in step_sum, such as 3, 3-7
    /// or 3-
    #[arg(long, value_name = "steady|N|FIRST-LAST", alias = "filter-step")]
    filter_steps: Option<StepSelector>,

    /// Keep the GPU work of these devices
    #[arg(long, value_name = "ID", value_delimiter = ',', visible_alias = "device")]
    filter_device: Vec<u32>,

    /// Keep the events of these processes
    #[arg(long, value_name = "PID", value_delimiter = ',', visible_alias = "pid", alias = "filter-pid")]
    filter_process: Vec<u32>,
}

impl FilterArgs {
    pub fn is_empty(&self) -> bool {
        let Self { filter_time, filter_nvtx, filter_steps, filter_device, filter_process } = self;
        filter_time.is_none()
            && filter_nvtx.is_none()
            && filter_steps.is_none()
            && filter_device.is_empty()
            && filter_process.is_empty()
    }

    pub fn to_filter(&self) -> EventFilter {
        EventFilter {
            window: self.filter_time.unwrap_or_default(),
            nvtx_range: self.filter_nvtx.clone(),
            devices: self.filter_device.clone(),
            pids: self.filter_process.clone(),
            steps: self.filter_steps.clone(),
        }
    }
}
