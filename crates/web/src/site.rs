//! The files that are shown, and what has been worked out from each.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_engine::kernel::rules::Rulebook;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::kernel::timeline::{Analysis, Families, analyze};
use gpuscope_engine::stats::View;
use gpuscope_engine::stats::stacks::{Call, Stacks};

use crate::counters::Counters;
use crate::report::{Ordering, Report};
use crate::timeline::Timeline;
use crate::{Result, not_found};

pub struct Settings {
    pub library: Library,
    pub families: Families,
    pub rule_folders: Vec<PathBuf>,
    /// Where to look for source files that a report lacks.
    pub source_folders: Vec<PathBuf>,
}

pub struct Site<'s> {
    pub(crate) files: Vec<File<'s>>,
    pub(crate) settings: &'s Settings,
}

/// Each part is made when it is first asked for.
pub(crate) struct File<'s> {
    pub name: &'s str,
    pub view: &'s View<'s>,
    settings: &'s Settings,
    analysis: OnceLock<Result<Analysis>>,
    timeline: OnceLock<Result<Timeline<'s>>>,
    counters: OnceLock<Result<Counters>>,
    calls: OnceLock<Result<Vec<Call>>>,
    /// A long report takes much memory, so only the last stays.
    report: Mutex<Option<Arc<Report<'s>>>>,
}

impl<'s> Site<'s> {
    /// Takes the name of each file, and a view of it.
    pub fn new(files: &'s [(String, View<'s>)], settings: &'s Settings) -> Self {
        let file = |(name, view): &'s (String, View<'s>)| File {
            name,
            view,
            settings,
            analysis: OnceLock::new(),
            timeline: OnceLock::new(),
            counters: OnceLock::new(),
            calls: OnceLock::new(),
            report: Mutex::default(),
        };
        Self { files: files.iter().map(file).collect(), settings }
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
        !gpuscope_engine::has_only_counters(self.view.trace())
    }

    pub fn has_counters(&self) -> bool {
        gpuscope_engine::has_counters(self.view.trace())
    }

    pub fn analysis(&self) -> Result<&Analysis> {
        made(&self.analysis, || self.analyze(self.view))
    }

    /// Takes a view of this file.
    pub fn analyze(&self, view: &View) -> Result<Analysis> {
        let Settings { families, library, rule_folders, .. } = self.settings;
        let mut analysis = analyze(view, families)?;
        if self.has_counters() {
            analysis.add_counters(view.trace(), &mut Rulebook::load(library, rule_folders)?)?;
        }
        Ok(analysis)
    }

    pub fn timeline(&self) -> Result<&Timeline<'s>> {
        made(&self.timeline, || Timeline::load(self.view))
    }

    pub fn counters(&self) -> Result<&Counters> {
        made(&self.counters, || Counters::load(self.view.trace(), self.settings))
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
