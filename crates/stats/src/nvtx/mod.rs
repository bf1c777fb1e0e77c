//! NVTX ranges, how they nest, and the GPU work that they launch.

mod kernel_calls;
mod nesting;
mod origin;
mod projection;
mod ranges;
mod selector;
mod totals;
mod tree;

use gpuscope_model::tables::nvtx;

pub(crate) use kernel_calls::{KernelCall, KernelCalls};
pub use nesting::{MAX_DEPTH, RangeNesting};
pub use projection::{ProjectedRange, Projection};
pub use ranges::{NvtxRange, NvtxRanges, RangeStyle, range_summaries, without_numbers};
pub use selector::RangeSelector;
pub use totals::project_on_each_gpu;
pub use tree::RangeTree;

use crate::{Column, RequiredData, Unit};

pub const EVENTS: RequiredData = RequiredData { what: "NVTX events", any_of: &[nvtx::TABLE] };

pub const STYLE: Column = Column::new("Style", Unit::None, "PushPop or StartEnd").with_detail(3);

pub const THREAD_COLUMNS: [Column; 2] = [
    Column::new("PID", Unit::SystemId, "The process").with_detail(1),
    Column::new("TID", Unit::SystemId, "The thread").with_detail(2),
];

pub const fn name_column(heading: &'static str) -> Column {
    Column::new(heading, Unit::None, "The range's domain, a colon, and its text; the default domain has no name")
}
