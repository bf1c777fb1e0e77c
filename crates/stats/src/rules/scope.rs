//! The options that every rule takes: where to look, and how much to show.

use std::cmp::Reverse;

use gpuscope_model::TableDef;

use crate::nvtx::RangeSelector;
use crate::summary::concat;
use crate::{Events, ReportOption, ReportOptions, Result, View, ViewFilter};

pub(super) const ROWS: ReportOption = ReportOption::number("rows", 50, "The most rows to show; -1 for all");
pub(super) const START: ReportOption =
    ReportOption::optional_number("start", "Keep the events that last until this time in nanoseconds, or later");
pub(super) const END: ReportOption =
    ReportOption::optional_number("end", "Keep the events that begin before this time in nanoseconds");
pub(super) const NVTX: ReportOption = ReportOption::text(
    "nvtx",
    "Filter by an NVTX range, as --filter-nvtx does. The options start and end move its edges",
);

pub(super) const OPTIONS: &[ReportOption] = &[ROWS, START, END, NVTX];

/// A view, narrowed by a rule's options.
pub(super) struct RuleScope<'v> {
    pub view: &'v View<'v>,
    pub filter: ViewFilter,
    limit: usize,
}

impl<'v> RuleScope<'v> {
    pub fn new(view: &'v View<'v>, options: &ReportOptions) -> Result<Self> {
        let mut filter = view.filter().clone();
        if let Some(Ok(range)) = options.text(&NVTX).map(str::parse::<RangeSelector>) {
            filter = range.narrow(view.trace(), filter)?;
        }
        filter.window.start = options.given(&START).unwrap_or(filter.window.start);
        filter.window.end = options.given(&END).unwrap_or(filter.window.end);
        Ok(Self { view, filter, limit: options.limit(&ROWS) })
    }

    /// The same trace with no filter.
    pub fn unfiltered(&self) -> Self {
        Self { filter: ViewFilter::default(), ..*self }
    }

    pub fn scan<T: Send>(
        &self,
        table: &TableDef,
        columns: &[&str],
        work: impl Fn(&Events) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.view.scan_filtered(&self.filter, table, columns, work)
    }

    /// Collects what `find` finds in each part of a table, in stored order.
    pub fn collect<T: Send>(
        &self,
        table: &TableDef,
        columns: &[&str],
        find: impl Fn(&Events) -> Vec<T> + Sync,
    ) -> Result<Vec<T>> {
        self.scan(table, columns, find).map(concat)
    }

    /// Keeps as many of the first items as the `rows` option allows.
    pub fn first<T>(&self, mut found: Vec<T>) -> Vec<T> {
        found.truncate(self.limit);
        found
    }

    /// Keeps as many of the longest items as the `rows` option allows. Equal ones keep their order.
    pub fn longest<T>(&self, mut found: Vec<T>, duration: impl Fn(&T) -> i64) -> Vec<T> {
        found.sort_by_key(|item| Reverse(duration(item)));
        self.first(found)
    }
}
