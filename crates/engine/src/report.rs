//! An open report of any format, and all that can be computed from it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuscope_interop::arrow_tables;
use gpuscope_model::{Loss, Trace};
use gpuscope_query::{Database, Query};
use gpuscope_stats::readable::describe_gaps;
use gpuscope_stats::{Progress, ReportRequest, Table, View, ViewFilter};
use gpuscope_timeline::Analysis;

use crate::derived_tables::WithDerivedTables;
use crate::diff::{self, Diff, DiffError, KernelPair};
use crate::kernel_counters::add_counters;
use crate::open::{has_counters, has_only_counters, open_redacted};
use crate::redaction::RedactedTrace;
use crate::{ArrowTable, Config, Error, ErrorCause, EventFilter, Export, KernelReport, Result};

/// An open report: a timeline, the counters of kernels, or both. Clones share the open file.
#[derive(Clone)]
pub struct Report {
    path: PathBuf,
    trace: Arc<RedactedTrace>,
}

impl Report {
    /// Opens a file of any format that gpuscope reads, as [`open`](crate::open) does.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), trace: Arc::new(open_redacted(path)?) })
    }

    /// Opens a file, and fails if it holds only the counters of kernels.
    pub fn open_timeline(path: &Path) -> Result<Self> {
        let report = Self::open(path)?;
        if report.has_timeline() { Ok(report) } else { Err(report.error(ErrorCause::NoTimeline)) }
    }

    /// Wraps tables that are in memory or open already. Errors call the report by `name`.
    pub fn from_trace(name: &Path, trace: Arc<dyn Trace>) -> Self {
        Self { path: name.to_owned(), trace: Arc::new(RedactedTrace::new(trace)) }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The report's tables, with credentials masked.
    pub fn trace(&self) -> &dyn Trace {
        &*self.trace
    }

    /// This is false only for a report that holds nothing but the counters of kernels.
    pub fn has_timeline(&self) -> bool {
        !has_only_counters(self.trace())
    }

    pub fn has_counters(&self) -> bool {
        has_counters(self.trace())
    }

    /// A view of all events.
    pub fn view(&self) -> ReportView<'_> {
        ReportView { report: self, events: View::new(self.trace(), ViewFilter::default()) }
    }

    /// A view of the events that pass a filter. It fails for a report that has no timeline.
    pub fn timeline(&self, filter: &EventFilter) -> Result<ReportView<'_>> {
        if !self.has_timeline() {
            return Err(self.error(ErrorCause::NoTimeline));
        }
        let filter = filter.resolve(self.trace()).map_err(|cause| self.error(cause))?;
        Ok(ReportView { report: self, events: View::new(self.trace(), filter) })
    }

    /// The profiled launches. It fails for a report that has none.
    pub fn kernels(&self) -> Result<KernelReport> {
        if self.has_counters() { Ok(KernelReport::new(self.clone())) } else { Err(self.error(ErrorCause::NoCounters)) }
    }

    /// Runs one statistics report or nsys rule, and returns its rows with warnings of what they lack.
    ///
    /// [`ReportView::stats`] shares work between several requests, and makes rows only as they are read.
    pub fn stats(&self, request: &ReportRequest, filter: &EventFilter) -> Result<(ArrowTable, Vec<String>)> {
        let view = self.timeline(filter)?;
        let table = ArrowTable::of_report(&view.stats(request)?);
        let mut warnings = view.warnings()?;
        if let Some(data) = request.report.missing_data(self.trace()) {
            warnings.push(format!("{} is empty: the trace has no {data}", request.text));
        }
        if request.report.misses_graph_kernels_of(self.trace()) {
            warnings.push("CUDA graphs were traced as a whole, and their kernels are left out".to_owned());
        }
        Ok((table, warnings))
    }

    /// Diagnoses the timeline. See [`ReportView::analyze`].
    pub fn analyze(&self, config: &Config, filter: &EventFilter) -> Result<TimelineDiagnosis> {
        self.timeline(filter)?.analyze(config)
    }

    /// Compares this report with a later one. Each of `pairs` names two kernels to take for the same.
    pub fn diff(&self, after: &Self, pairs: &[KernelPair], config: &Config) -> std::result::Result<Diff, DiffError> {
        diff::compare([self, after], pairs, config)
    }

    /// Prepares SQL on nsys's table and column names, and gives the query to `read`, which fetches its rows.
    pub fn query<T>(&self, sql: &str, read: impl FnOnce(Query) -> T) -> Result<T> {
        let database = Database::new(Arc::new(self.with_derived_tables())).map_err(|cause| self.error(cause))?;
        Ok(read(database.prepare(sql).map_err(|cause| self.error(cause))?))
    }

    /// The names of the tables, in nsys's schema, that have rows.
    pub fn table_names(&self) -> Result<Vec<String>> {
        arrow_tables::table_names(&self.with_derived_tables()).map_err(|cause| self.error(cause))
    }

    /// Reads one whole table of nsys's schema. It returns `None` if there is no table of that name.
    pub fn table(&self, name: &str) -> Result<Option<ArrowTable>> {
        let table = arrow_tables::read_table(&self.with_derived_tables(), name).map_err(|cause| self.error(cause))?;
        Ok(table.map(|(schema, batches)| ArrowTable { schema, batches }))
    }

    /// Writes the report in another format, and returns what the output lacks.
    pub fn export(&self, export: Export, progress: &Progress) -> Result<Loss> {
        export.write_trace(&self.path, RedactedTrace::clone(&self.trace), progress)
    }

    fn with_derived_tables(&self) -> WithDerivedTables {
        WithDerivedTables::new(self.trace.clone())
    }

    pub(crate) fn error(&self, cause: impl Into<ErrorCause>) -> Error {
        Error::new(&self.path, cause)
    }
}

/// The result of analyzing a timeline.
#[derive(Clone, Debug)]
pub struct TimelineDiagnosis {
    pub analysis: Analysis,
    /// The records that the report lacks, and the events with impossible times that were left out.
    pub loss: Loss,
    /// The sentences of [`ReportView::warnings`].
    pub warnings: Vec<String>,
    /// A warning for each of the user's kernel rules that failed.
    pub rule_failures: Vec<String>,
}

/// A filtered report. All that runs on one view shares its strings, its progress and its count of faulty events.
pub struct ReportView<'r> {
    report: &'r Report,
    events: View<'r>,
}

impl<'r> ReportView<'r> {
    pub fn report(&self) -> &'r Report {
        self.report
    }

    /// The events that pass the filter.
    pub fn events(&self) -> &View<'r> {
        &self.events
    }

    /// The progress of whatever runs on this view, for another thread to show.
    pub fn progress(&self) -> &Progress {
        self.events.progress()
    }

    /// Runs one statistics report or nsys rule.
    pub fn stats(&self, request: &ReportRequest) -> Result<Table<'_>> {
        request.run(&self.events).map_err(|cause| self.report.error(cause))
    }

    /// Diagnoses the timeline. If the report also has counters, each measured kernel gets the findings of kernel rules.
    pub fn analyze(&self, config: &Config) -> Result<TimelineDiagnosis> {
        let report = self.report;
        let mut analysis =
            gpuscope_timeline::analyze(&self.events, config.families(), config.formulas(), config.what_if())
                .map_err(|cause| report.error(cause))?;
        if let Some(answer) = analysis.what_if.iter().find(|answer| !answer.applies) {
            return Err(report.error(ErrorCause::NothingToChange(answer.question.clone())));
        }
        let mut rule_failures = Vec::new();
        if report.has_counters() {
            let kernels = report.kernels()?;
            let launches = kernels.launches()?;
            log::debug!("{}: joining {} profiled launches to the timeline", report.path.display(), launches.len());
            let advice = kernels.diagnose(&launches, config)?;
            add_counters(&mut analysis.kernels, &advice.diagnoses);
            rule_failures = advice.rule_failures;
        }
        let loss = self.events.loss().map_err(|cause| report.error(cause))?;
        Ok(TimelineDiagnosis { analysis, loss, warnings: self.warnings()?, rule_failures })
    }

    /// Returns a sentence for each kind of data that is lost or in doubt in what has been read so far.
    pub fn warnings(&self) -> Result<Vec<String>> {
        describe_gaps(&self.events).map_err(|cause| self.report.error(cause))
    }
}
