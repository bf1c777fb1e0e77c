//! The Rust API of gpuscope, on which the command, the viewer and the Python package are built.
//!
//! A [`Report`] is an open file of any format. A [`Config`] holds the sections, rules and kernel families with which it
//! is analyzed. The modules [`timeline`], [`kernel`], [`diff`] and [`job`] have the types of the results, and
//! [`rules`] describes every rule.

mod arrow;
mod collection;
mod config;
mod derived_tables;
pub mod diff;
pub mod documents;
pub mod dumps;
mod error;
mod export;
mod file_changes;
mod filter;
mod formulas;
pub mod job;
mod kernel_counters;
mod kernel_report;
mod launch_index;
mod open;
mod output;
mod profile_folder;
mod redaction;
mod report;
pub mod rules;
mod scratch;

pub use arrow::ArrowTable;
pub use collection::*;
pub use config::{Config, ConfigError, ConfigOptions};
pub use error::{Error, ErrorCause, Result};
pub use export::{
    Export, ExportOptions, ExportType, JobTimelineFormat, open_job_timeline, with_ending, write_data_set,
    write_job_timeline,
};
pub use file_changes::{FileStamp, OpenedFile};
pub use filter::EventFilter;
pub use gpuscope_cuda::nvtx;
pub use gpuscope_findings::{Finding, Source};
pub use gpuscope_interop::nsys::{TablePattern, TableSelection};
pub use gpuscope_model as model;
pub use gpuscope_query::{Query, QueryError, SqlValue};
pub use gpuscope_select as select;
pub use gpuscope_stats as stats;
pub use kernel_report::{KernelDiagnoses, KernelReport, SessionInfo, disassembler};
pub use launch_index::{IndexedLaunch, LaunchCode, LaunchIndex, source_lines};
pub use open::{is_kernel_report, open};
pub use output::{OutputKind, OutputTarget, StagedOutput};
pub use report::{Report, ReportView, TimelineDiagnosis};
pub use scratch::{ScratchFolder, remove_scratch_folders};

/// The results of analyzing a timeline: phases, steps and kernels.
pub mod timeline {
    pub use gpuscope_timeline::memory;
    pub use gpuscope_timeline::{
        Analysis, GpuTime, KernelShare, KernelSummary, LineLocation, LineTime, ModelSummary, ModuleTime, OperatorTime,
        Phase, Steps, TimeBreakdown, WhatIf, describe_gain,
    };
}

/// The counters of profiled launches, and what is derived from them.
pub mod kernel {
    pub use gpuscope_kernel::{
        DetailsPart, Grouping, Instance, Launch, MetricChoice, MetricSelection, Metrics, ScaledUnit, UnknownName,
        Value, ValueSummary, explain, group_launches, instances_add_up, unit_of,
    };

    /// The occupancy calculator.
    pub mod occupancy {
        pub use gpuscope_kernel::occupancy::{
            Architecture, Block, Error, Occupancy, OccupancyParameter, OccupancyStep, Resource,
        };
    }

    /// The verdicts and findings of kernel rules.
    pub mod rules {
        pub use gpuscope_kernel::rules::{Advice, COMPUTE, DataGap, Diagnosis, LaunchAdvice, LineInfoStatus, MEMORY};
    }

    /// Sections, and their values for one launch.
    pub mod section {
        pub use gpuscope_kernel::section::{
            Error, MetricEntry, RowValues, Section, SectionLibrary, SectionValues, TableValues,
        };
    }

    /// A kernel's instructions and source lines, with what was counted for each.
    pub mod source {
        pub use gpuscope_kernel::source::{
            Count, Counts, Instruction, Listing, Modules, NO_CODE_HINT, NO_LINES_HINT, SourceLine, opcode, read_source,
        };
    }
}
