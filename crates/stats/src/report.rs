//! The declaration of a report: its name, options, columns and the data that it needs.

use gpuscope_model::tables::{graph_run, kernel};
use gpuscope_model::{TableDef, Trace};

use crate::{Column, ReportOptions, Result, Rows, View};

/// One report, such as `cuda_gpu_kern_sum`. Each file in [`reports`](crate::reports) declares one.
pub struct Report {
    pub name: &'static str,
    pub title: &'static str,
    /// What the report shows and how to read it, in paragraphs that the caller wraps.
    pub help: &'static str,
    pub options: &'static [ReportOption],
    /// The columns, in groups so that reports can share some.
    pub columns: &'static [&'static [Column]],
    /// The report has no rows unless the trace has all of this data.
    pub needs: &'static [RequiredData],
    pub run: for<'v> fn(&'v View<'v>, &ReportOptions) -> Result<Rows<'v>>,
}

impl Report {
    pub fn columns(&self) -> impl Iterator<Item = &'static Column> + use<> {
        self.columns.iter().copied().flatten()
    }

    /// The name with its options, such as `um_sum[:rows=N]`.
    pub fn usage(&self) -> String {
        self.options.iter().fold(self.name.to_owned(), |usage, option| format!("{usage}[:{}]", option.usage()))
    }

    /// Whether the report reads the summaries of a job, and not one trace.
    pub fn is_for_jobs(&self) -> bool {
        self.name.starts_with("job_")
    }

    /// Whether the report shows kernels, and the trace has graphs whose kernels were not recorded.
    pub fn misses_graph_kernels_of(&self, trace: &dyn Trace) -> bool {
        let reads =
            |wanted: &TableDef| self.needs.iter().flat_map(|required| required.any_of).any(|t| t.name == wanted.name);
        trace.part_count(graph_run::TABLE.name) > 0 && reads(kernel::TABLE) && !reads(graph_run::TABLE)
    }

    /// The first kind of data that the report needs and the trace lacks.
    pub fn missing_data(&self, trace: &dyn Trace) -> Option<&'static str> {
        let present = |required: &&RequiredData| required.any_of.iter().any(|table| trace.part_count(table.name) > 0);
        self.needs.iter().find(|required| !present(required)).map(|required| required.what)
    }
}

impl std::fmt::Debug for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

/// A kind of data that a report needs. A trace has it if it has any of the tables.
#[derive(Debug)]
pub struct RequiredData {
    /// The name of the data, which completes the sentence "the trace has no ...".
    pub what: &'static str,
    pub any_of: &'static [&'static TableDef],
}

/// An option of a report, which follows the report's name after a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReportOption {
    pub name: &'static str,
    pub help: &'static str,
    /// The value of a number that is not given.
    pub default: Option<i64>,
    pub(crate) takes: OptionValue,
    pub(crate) limits: (i64, i64),
}

/// The kind of value that an option takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OptionValue {
    Nothing,
    Number,
    Text,
}

impl ReportOption {
    pub const fn flag(name: &'static str, help: &'static str) -> Self {
        Self { name, help, default: None, takes: OptionValue::Nothing, limits: (i64::MIN, i64::MAX) }
    }

    pub const fn number(name: &'static str, default: i64, help: &'static str) -> Self {
        Self { default: Some(default), ..Self::optional_number(name, help) }
    }

    pub const fn optional_number(name: &'static str, help: &'static str) -> Self {
        Self { takes: OptionValue::Number, ..Self::flag(name, help) }
    }

    pub const fn text(name: &'static str, help: &'static str) -> Self {
        Self { takes: OptionValue::Text, ..Self::flag(name, help) }
    }

    /// Refuses a number outside `min..=max`.
    pub const fn within(self, min: i64, max: i64) -> Self {
        Self { limits: (min, max), ..self }
    }

    pub fn usage(&self) -> String {
        match self.takes {
            OptionValue::Nothing => self.name.to_owned(),
            OptionValue::Number => format!("{}=N", self.name),
            OptionValue::Text => format!("{}=TEXT", self.name),
        }
    }
}
