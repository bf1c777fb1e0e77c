//! The statistics reports, and the joins and summaries that they and the analysis share.
//!
//! A [`ReportRequest`] names a [`Report`], which turns a [`View`] of a trace into a [`Table`].

pub mod call_frames;
pub mod cuda;
mod debug_ranges;
mod end_times;
mod error;
mod filter;
pub mod gpu_metrics;
pub mod graphics_calls;
mod hot_functions;
mod job;
mod kernel_names;
pub mod memory;
mod mpi;
mod named_events;
pub mod numbering;
pub mod nvtx;
pub mod operators;
pub mod packed;
mod progress;
pub mod readable;
mod report;
pub mod reports;
mod request;
pub mod rules;
pub mod scheduling;
mod slice_summaries;
pub mod stacks;
pub mod steps;
pub mod summary;
mod table;
mod unified_memory;
mod view;

pub use error::{Error, Result};
pub use filter::{TimeWindow, ViewFilter};
pub use nvtx::RangeSelector;
pub use progress::Progress;
pub use report::{Report, ReportOption, RequiredData};
pub use request::{ReportOptions, ReportRequest};
pub use table::{Cell, Column, Rows, Table, Unit};
pub use view::{Event, Events, PartReader, View};
