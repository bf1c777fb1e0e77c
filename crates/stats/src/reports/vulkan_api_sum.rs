//! The report `vulkan_api_sum`: Vulkan API Summary.

use gpuscope_model::codes::event_class::VULKAN_CALL;
use gpuscope_model::tables::vulkan_call::{EVENT_CLASS, NAME, TABLE};

use crate::named_events::NamedEvents;
use crate::summary::time_columns;
use crate::{Column, Report, RequiredData, Unit};

pub static REPORT: Report = Report {
    name: "vulkan_api_sum",
    title: "Vulkan API Summary",
    help: "The time that threads spent inside each Vulkan function. A call that waits for the GPU is charged for \
           the wait.",
    options: &[],
    columns: &[&time_columns("Num Calls"), &[Column::new("Name", Unit::None, "The function")]],
    needs: &[RequiredData { what: "Vulkan calls", any_of: &[TABLE] }],
    run: |view, _| NamedEvents { table: TABLE, code: EVENT_CLASS, name: NAME }.rows(view, |class| class == VULKAN_CALL),
};
