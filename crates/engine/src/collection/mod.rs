//! Running a program under gpuscope.

pub use gpuscope_counters::{ChipError, ChipMetric, Chips, Plan, SectionMeter};
pub use gpuscope_record as record;
