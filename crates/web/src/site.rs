//! The files that are shown, and what has been worked out from each.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_engine::stats::View;
use gpuscope_engine::stats::stacks::{Call, Stacks};
use gpuscope_engine::timeline::Analysis;
use gpuscope_engine::{Config, EventFilter, LaunchIndex, ReportView};

use crate::report::{Ordering, Report};
use crate::timeline::Timeline;
use crate::{Result, not_found};

pub struct Site<'s> {
    pub(crate) files: Vec<File<'s>>,
    pub(crate) config: &'s Config,
}

/// Each part is made when it is first asked for.
pub(crate) struct File<'s> {
    pub name: &'s str,
    pub view: &'s View<'s>,
    source: &'s ReportView<'s>,
    config: &'s Config,
    analysis: OnceLock<Result<Analysis>>,
    timeline: OnceLock<Result<Timeline<'s>>>,
    counters: OnceLock<Result<LaunchIndex>>,
    calls: OnceLock<Result<Vec<Call>>>,
    /// A long report takes much memory, so only the last stays.
    report: Mutex<Option<Arc<Report<'s>>>>,
}

impl<'s> Site<'s> {
    /// Takes the name of each file, and a view of it.
    pub fn new(files: &'s [(String, ReportView<'s>)], config: &'s Config) -> Self {
        let file = |(name, view): &'s (String, ReportView<'s>)| File {
            name,
            view: view.events(),
            source: view,
            config,
            analysis: OnceLock::new(),
            timeline: OnceLock::new(),
            counters: OnceLock::new(),
            calls: OnceLock::new(),
            report: Mutex::default(),
        };
        Self { files: files.iter().map(file).collect(), config }
    }

    /// What the first steps of a user will need. A failure is kept, and shown on its page.
    pub(crate) fn preload(&self) {
        self.files.iter().filter(|file| file.has_timeline()).take(1).for_each(|file| _ = file.timeline());
        self.files.iter().filter(|file| file.has_counters()).for_each(|file| _ = file.counters());
    }

    pub(crate) fn file(&self, index: usize) -> Result<&File<'s>> {
        self.files.get(index).ok_or_else(|| not_found(format_args!("file {index}")))
    }
}

fn made<T>(cell: &OnceLock<Result<T>>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(make).as_ref().map_err(Clone::clone)
}

impl<'s> File<'s> {
    pub fn has_timeline(&self) -> bool {
        self.source.report().has_timeline()
    }

    pub fn has_counters(&self) -> bool {
        self.source.report().has_counters()
    }

    pub fn analysis(&self) -> Result<&Analysis> {
        made(&self.analysis, || Ok(self.source.analyze(self.config)?.analysis))
    }

    /// Analyzes a part of this file. The result is not kept.
    pub fn analyze(&self, filter: &EventFilter) -> Result<Analysis> {
        Ok(self.source.report().analyze(self.config, filter)?.analysis)
    }

    pub fn timeline(&self) -> Result<&Timeline<'s>> {
        made(&self.timeline, || Timeline::load(self.view))
    }

    pub fn counters(&self) -> Result<&LaunchIndex> {
        made(&self.counters, || Ok(LaunchIndex::load(self.source.report(), self.config)?))
    }

    pub fn calls(&self) -> Result<&[Call]> {
        made(&self.calls, || Ok(Stacks::load_all(self.view)?.call_tree())).map(Vec::as_slice)
    }

    pub fn report(&self, request: &str, ordering: &Ordering) -> Result<Arc<Report<'s>>> {
        let mut last = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        let report = match last.take().filter(|report| report.request.text == request) {
            Some(report) if report.ordering == *ordering => report,
            Some(report) => Arc::new(report.reordered(ordering)),
            None => Arc::new(Report::run(self.view, request, ordering)?),
        };
        Ok(last.insert(report).clone())
    }
}
