//! The part of a counter collection that `kernels` and `explain` share.

use std::path::absolute;

use gpuscope_counters::{
    ChipError, Chips, CodeOptions, CollectOptions, CollectOutcome, CollectUpdate, CounterProgress, CounterSettings,
    MetricEvaluator,
};
use gpuscope_kernel::MetricSelection;
use gpuscope_record::{RunOptions, RunUpdate};
use tempfile::TempDir;

use super::error::CollectionError;

/// Something that was asked for and will be done differently, or not at all.
#[derive(Clone, Copy, Debug)]
pub enum CollectionNotice<'a> {
    /// CUPTI cannot capture API calls, so range replay runs the program again for each pass.
    RangeRunsProgramAgain,
    /// The filters on kernel names and ids are ignored, as a range is measured with all its kernels.
    KernelFiltersIgnored,
    /// The filters on the position of a launch are ignored, as rotation measures each kernel once.
    LaunchFiltersIgnored,
    /// Only the timeline is recorded, for this reason.
    NoCounters(&'a ChipError),
}

/// An event of a counter collection that the user should be told of at once.
#[derive(Debug)]
pub enum CollectionUpdate<'a> {
    /// Notices come before the program is launched.
    Notice(CollectionNotice<'a>),
    Run(RunUpdate<'a>),
    Progress(&'a CounterProgress),
}

/// A counter collection that is ready to run.
pub struct Collection<'a> {
    pub chips: &'a Chips,
    /// The sections and metrics to collect.
    pub content: &'a MetricSelection<'a>,
    /// The collector's settings. Their folders are set by [`run`](Self::run).
    pub settings: CounterSettings,
    /// The launcher's options. Their choice of code is set by [`run`](Self::run).
    pub options: CollectOptions,
    /// Whether the report stores the cubins and the disassembly of measured kernels.
    pub keeps_code: bool,
    /// Whether it stores their source files too.
    pub keeps_source: bool,
}

impl Collection<'_> {
    /// Runs the program, and removes the temporary folder of its cubins afterwards.
    pub fn run(
        mut self,
        mut run: RunOptions,
        mut update: impl FnMut(CollectionUpdate),
    ) -> Result<CollectOutcome, CollectionError> {
        let code_folder = self.keeps_code.then(temporary_folder).transpose()?;
        self.settings.spill_folder = absolute(std::env::temp_dir())?;
        self.settings.code_folder = code_folder.as_ref().map(|folder| absolute(folder.path())).transpose()?;
        self.options.code = CodeOptions { disassembler: crate::disassembler(), with_source: self.keeps_source };
        // Counter data can only be evaluated by the release of CUPTI that made it.
        run.collector.cupti = Some(absolute(self.chips.path())?);
        run.collector.counters = Some(self.settings);
        log::debug!("collecting {:?} with {:?}", self.content.section_ids(), self.options);

        let metrics = MetricEvaluator::new(self.chips, self.content);
        Ok(gpuscope_counters::collect(&run, self.options, metrics, |event| match event {
            CollectUpdate::Run(event) => update(CollectionUpdate::Run(event)),
            CollectUpdate::Progress(progress) => update(CollectionUpdate::Progress(progress)),
        })?)
    }
}

/// Makes a folder that is removed when the result is dropped.
pub fn temporary_folder() -> Result<TempDir, CollectionError> {
    tempfile::tempdir().map_err(CollectionError::TemporaryFolder)
}
