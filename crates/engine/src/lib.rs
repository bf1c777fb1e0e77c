//! The Rust API of gpuscope, on which the command, the viewer and the Python package are built.
//!
//! A [`Report`] is an open file of any format. A [`Config`] holds the sections, rules and kernel families with which it
//! is analyzed. The modules [`timeline`], [`kernel`], [`diff`] and [`job`] have the types of the results.

mod arrow;
mod collection;
mod config;
pub mod diff;
pub mod documents;
mod error;
mod export;
mod filter;
pub mod job;
mod kernel_report;
mod launch_index;
mod open;
mod output;
mod redaction;
mod report;
mod scratch;
mod watched;

pub use arrow::ArrowTable;
pub use collection::*;
pub use config::{Config, ConfigError, ConfigOptions};
pub use error::{Cause, Error, Result};
pub use export::{Export, ExportOptions, ExportType, with_ending, write_data_set};
pub use filter::EventFilter;
pub use gpuscope_cuda::nvtx;
pub use gpuscope_interop::nsys::{Selection, TablePattern};
pub use gpuscope_model as model;
pub use gpuscope_query::{Query, QueryError, SqlValue};
pub use gpuscope_select as select;
pub use gpuscope_stats as stats;
pub use kernel_report::{KernelDiagnoses, KernelReport, Session, disassembler};
pub use launch_index::{IndexedLaunch, LaunchCode, LaunchIndex};
pub use open::{is_kernel_report, open};
pub use output::{OutputKind, Staging, Target};
pub use report::{Report, ReportView, TimelineDiagnosis};
pub use scratch::remove_scratch_folders;
pub use watched::{FileStamp, OpenedFile};

/// The results of analyzing a timeline: phases, steps, kernels and findings.
pub mod timeline {
    pub use gpuscope_kernel::timeline::{Analysis, Finding, Kernel, Parts, Phase, Share};
}

/// The counters of profiled launches, and what is derived from them.
pub mod kernel {
    pub use gpuscope_kernel::{
        Content, Grouping, Instance, Launch, MetricChoice, Metrics, Part, Rotated, ScaledUnit, Spread, Unknown, Value,
        explain, group_launches, unit_of,
    };

    /// The occupancy calculator.
    pub mod occupancy {
        pub use gpuscope_kernel::occupancy::{Architecture, Block, Error, Occupancy, Resource, Step, Variable};
    }

    /// The verdicts and findings of kernel rules.
    pub mod rules {
        pub use gpuscope_kernel::rules::{
            Advice, Advised, COMPUTE, Diagnosis, Finding, Lines, MEMORY, Rule, Rulebook, Source,
        };
    }

    /// Sections, and their values for one launch.
    pub mod section {
        pub use gpuscope_kernel::section::{Entry, Error, Library, Reading, RowReading, Section, TableReading};
    }

    /// A kernel's instructions and source lines, with what was counted for each.
    pub mod source {
        pub use gpuscope_kernel::source::{
            Count, Counts, Instruction, Listing, Modules, NO_CODE, NO_LINES, SourceLine, read_source,
        };
    }
}
