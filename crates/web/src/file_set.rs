//! The files that the pages show, with a cache of what has been computed from each.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_engine::model::tables::memory_event;
use gpuscope_engine::stats::memory::MemoryAccount;
use gpuscope_engine::stats::nvtx::NvtxRanges;
use gpuscope_engine::stats::{Report, ReportRequest, View, cuda, operators, reports};
use gpuscope_engine::timeline::Analysis;
use gpuscope_engine::{Config, EventFilter, LaunchIndex, ReportView, job};

use crate::gpu_work::GpuWork;
use crate::ranks::Ranks;
use crate::samples::Samples;
use crate::sorted_report::{RowOrder, SortedReport, known_reports, owned_table};
use crate::timeline::Timeline;
use crate::{Error, Result, not_found};

/// The open files that pages are rendered from, and the configuration for their analysis.
pub struct FileSet<'s> {
    pub(crate) files: Vec<CachedFile<'s>>,
    pub(crate) config: &'s Config,
}

/// One open file. Each analysis and index is computed on first use, and then cached.
pub(crate) struct CachedFile<'s> {
    pub name: &'s str,
    pub view: &'s View<'s>,
    source: &'s ReportView<'s>,
    config: &'s Config,
    analysis: OnceLock<Result<Analysis>>,
    timeline: OnceLock<Result<Timeline<'s>>>,
    counters: OnceLock<Result<LaunchIndex>>,
    work: OnceLock<Result<GpuWork<'s>>>,
    has_operators: OnceLock<bool>,
    ranks: OnceLock<Result<Ranks>>,
    is_job: OnceLock<bool>,
    memory: OnceLock<Result<Vec<MemoryAccount>>>,
    samples: OnceLock<Result<Samples<'s>>>,
    /// It is held while the calls of the whole trace are joined to its work, so that only one such join takes memory.
    joining: Mutex<()>,
    /// Only the most recent report is cached, because a long one takes much memory.
    report: Mutex<Option<Arc<SortedReport<'s>>>>,
}

impl<'s> FileSet<'s> {
    /// Takes the display name and a view of each file.
    pub fn new(files: &'s [(String, ReportView<'s>)], config: &'s Config) -> Self {
        let file = |(name, view): &'s (String, ReportView<'s>)| CachedFile {
            name,
            view: view.events(),
            source: view,
            config,
            analysis: OnceLock::new(),
            timeline: OnceLock::new(),
            counters: OnceLock::new(),
            work: OnceLock::new(),
            has_operators: OnceLock::new(),
            ranks: OnceLock::new(),
            is_job: OnceLock::new(),
            memory: OnceLock::new(),
            samples: OnceLock::new(),
            joining: Mutex::default(),
            report: Mutex::default(),
        };
        Self { files: files.iter().map(file).collect(), config }
    }

    /// Builds the indexes that a user is likely to need first. An error is cached, and shown on its page.
    pub(crate) fn preload(&self) {
        self.files.iter().filter(|file| file.has_timeline()).take(1).for_each(|file| _ = file.timeline());
        self.files.iter().filter(|file| file.has_counters()).for_each(|file| _ = file.counters());
    }

    pub(crate) fn file(&self, index: usize) -> Result<&CachedFile<'s>> {
        self.files.get(index).ok_or_else(|| not_found(format_args!("file {index}")))
    }
}

fn cached<T>(cell: &OnceLock<Result<T>>, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get_or_init(compute).as_ref().map_err(Clone::clone)
}

impl<'s> CachedFile<'s> {
    pub fn has_timeline(&self) -> bool {
        self.source.report().has_timeline()
    }

    pub fn has_counters(&self) -> bool {
        self.source.report().has_counters()
    }

    pub fn has_gpu_work(&self) -> bool {
        cuda::GPU_WORK_OR_GRAPHS.any_of.iter().any(|table| self.view.trace().part_count(table.name) > 0)
    }

    pub fn has_operators(&self) -> bool {
        let look = || NvtxRanges::load(self.view).is_ok_and(|ranges| operators::has_operators(self.view, &ranges));
        self.has_gpu_work() && *self.has_operators.get_or_init(look)
    }

    pub fn work(&self) -> Result<&GpuWork<'s>> {
        cached(&self.work, || self.in_turn(|| Ok(GpuWork::load(self.view, self.config)?)))
    }

    /// Whether the file seems to hold several ranks. This is known without analyzing it.
    pub fn is_job(&self) -> bool {
        *self
            .is_job
            .get_or_init(|| self.has_timeline() && job::may_hold_several_ranks(self.view.trace()).unwrap_or(false))
    }

    pub fn ranks(&self) -> Result<&Ranks> {
        cached(&self.ranks, || Ranks::load(self.source.report(), self.config))
    }

    /// Lists the reports that apply to the file, those of a job included.
    pub fn known_reports(&self) -> Vec<&'static Report> {
        let of_jobs = reports::ALL.iter().copied().filter(|report| report.is_for_jobs() && self.is_job());
        known_reports(self.view).into_iter().chain(of_jobs).collect()
    }

    /// Names the data that a report needs and the file lacks. A job's tables are made on request.
    pub fn missing_data(&self, report: &Report) -> Option<&'static str> {
        report.missing_data(self.view.trace()).filter(|_| !(report.is_for_jobs() && self.is_job()))
    }

    fn run_report(&self, request: &str, ordering: &RowOrder) -> Result<SortedReport<'s>> {
        let request =
            ReportRequest::parse(request, &self.known_reports()).map_err(|cause| Error::NotFound(cause.to_string()))?;
        let table = if request.report.is_for_jobs() && self.is_job() {
            owned_table(&self.ranks()?.tables.view().stats(&request)?)
        } else {
            request.run(self.view)?
        };
        Ok(SortedReport::new(request, table, ordering))
    }

    pub fn has_memory(&self) -> bool {
        self.view.trace().part_count(memory_event::TABLE.name) > 0
    }

    pub fn memory(&self) -> Result<&[MemoryAccount]> {
        cached(&self.memory, || Ok(MemoryAccount::load(self.view)?)).map(Vec::as_slice)
    }

    pub fn analysis(&self) -> Result<&Analysis> {
        cached(&self.analysis, || self.in_turn(|| Ok(self.source.analyze(self.config)?.analysis)))
    }

    /// Analyzes the events that pass a filter. The result is not cached.
    pub fn analyze(&self, filter: &EventFilter) -> Result<Analysis> {
        Ok(self.source.report().analyze(self.config, filter)?.analysis)
    }

    pub fn timeline(&self) -> Result<&Timeline<'s>> {
        cached(&self.timeline, || Timeline::load(self.view, self.samples()?))
    }

    /// Computes the rows that the timeline of a long trace is first shown without.
    pub fn complete_timeline(&self) -> Result<()> {
        let timeline = self.timeline()?;
        if timeline.is_pending() { self.in_turn(|| timeline.complete()) } else { Ok(()) }
    }

    fn in_turn<T>(&self, join: impl FnOnce() -> T) -> T {
        let _turn = self.joining.lock().unwrap_or_else(PoisonError::into_inner);
        join()
    }

    pub fn counters(&self) -> Result<&LaunchIndex> {
        cached(&self.counters, || Ok(LaunchIndex::load(self.source.report(), self.config)?))
    }

    pub fn samples(&self) -> Result<&Samples<'s>> {
        cached(&self.samples, || Ok(Samples::load(self.view)?))
    }

    pub fn report(&self, request: &str, ordering: &RowOrder) -> Result<Arc<SortedReport<'s>>> {
        let mut last = self.report.lock().unwrap_or_else(PoisonError::into_inner);
        let report = match last.take().filter(|report| report.request.text == request) {
            Some(report) if report.ordering == *ordering => report,
            Some(report) => Arc::new(report.reordered(ordering)),
            None => Arc::new(self.run_report(request, ordering)?),
        };
        Ok(last.insert(report).clone())
    }
}
