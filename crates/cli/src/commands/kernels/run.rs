//! Launching a program, and telling what came of it.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpuscope_engine::kernel::Content;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::record::counters::{self, Collected, Replay};
use gpuscope_engine::record::{self, Destination, Ending, Options, Settings};
use gpuscope_engine::select::{Filter, FilterMode};
use gpuscope_engine::{Chips, KernelReport, SectionMeter};
use tempfile::TempDir;

use super::Advisor;
use super::collecting::CollectArgs;
use super::flags::Page;
use super::output::Output;
use super::progress::Display;
use crate::launching::{self, shell_word};
use crate::message;

const SOURCE_COUNTERS: &str = "SourceCounters";

fn temporary_folder() -> Result<TempDir> {
    tempfile::tempdir().context("cannot make a temporary folder")
}

pub struct Run<'a> {
    pub command: &'a [OsString],
    /// `None` if the report is only to be printed.
    pub export: Option<OsString>,
    pub overwrite: bool,
    pub cupti: Option<&'a Path>,
    pub is_logged: bool,
    pub flags: &'a CollectArgs,
}

impl Run<'_> {
    pub(super) fn go(
        self,
        filter: Filter,
        content: &Content,
        advisor: Option<Advisor>,
        out: Output,
    ) -> Result<ExitCode> {
        let (program, arguments) = self.command.split_first().context("name the program to run")?;
        let (chips, collected_content) = (Chips::load(self.cupti)?, content.or_set(Library::DEFAULT_SET)?);
        chips.check_spelling(&collected_content)?;
        let wanted = filter.count.filter(|_| filter.mode == FilterMode::Global);
        let profiles_instructions = collected_content.section_ids().contains(&SOURCE_COUNTERS);
        let keeps_code = self.flags.import_source || out.flags.page() == Page::Source || profiles_instructions;
        let code_folder = keeps_code.then(temporary_folder).transpose()?;
        let (settings, choice) =
            self.flags.resolve(filter, code_folder.as_ref().map(TempDir::path), profiles_instructions)?;
        let (replay, awaits_start) = (settings.replay, settings.await_start);
        let scratch = self.export.is_none().then(temporary_folder).transpose()?;
        let options = Options {
            program: program.clone(),
            arguments: arguments.to_vec(),
            output: Some(Destination {
                name: scratch.as_ref().map_or_else(
                    || self.export.clone().unwrap_or_default(),
                    |folder| folder.path().join("kernels").into(),
                ),
                overwrite: self.overwrite,
                wishes: Vec::new(),
            }),
            // Counts are only understood by the release of CUPTI that made them.
            collector: Settings {
                cuda: true,
                nvtx: true,
                cupti: Some(std::path::absolute(chips.path())?),
                counters: Some(settings),
                ..Default::default()
            },
            kill: record::signal_number("sigterm"),
            ..Default::default()
        };

        let mut display = Display::new(wanted, self.flags.quiet, self.is_logged);
        let collected =
            counters::collect(&options, choice, SectionMeter::new(&chips, &collected_content), move |update| {
                display.show(update)
            });
        drop(code_folder);
        let collected = match collected {
            Ok(collected) => collected,
            Err(error) => return launching::fail(error),
        };
        let is_whole = self.tell(&collected, replay, awaits_start);
        let report = collected.summary.path.as_deref().filter(|_| collected.summary.counts.profiled_launches > 0);
        let printed = match report.filter(|_| self.export.is_none() || out.flags.asks_for_output()) {
            Some(file) => {
                super::print_report(file, &KernelReport::open(file)?, Filter::default(), content, advisor, out)
                    .map(drop)
            }
            None => Ok(()),
        };
        drop(scratch);
        printed?;
        Ok(match collected.ending {
            Ending::Exited(1..) | Ending::Signalled(_) if self.flags.check_exit_code => {
                launching::pass_on(collected.ending)
            }
            _ if is_whole => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        })
    }

    /// Returns whether all passes were collected and written.
    fn tell(&self, collected: &Collected, replay: Replay, awaits_start: bool) -> bool {
        let Collected { summary, mismatch, was_cut_short, .. } = collected;
        match collected.ending {
            Ending::Exited(code @ 1..) if self.flags.check_exit_code => {
                message::error(format_args!("the program exited with {code}"))
            }
            _ => {}
        }
        if let Some(mismatch) = mismatch {
            message::error(format_args!(
                "{mismatch}. Each run must launch the same work in the same order: fix the program's seeds, choose fewer \
                 launches with -k or -c, or use --replay-mode kernel"
            ));
        } else if *was_cut_short {
            message::error(
                "the program was not run for the passes that were left, and their launches are not in the report",
            );
        } else if summary.counts.profiled_launches == 0 && summary.problems.is_empty() {
            message::warning(format_args!(
                "nothing was measured: {}",
                why_nothing(collected.offered, replay, awaits_start)
            ));
        }
        if let Some(path) = summary.path.as_ref().filter(|_| self.export.is_some() && !self.flags.quiet) {
            let count = summary.counts.profiled_launches;
            message::note(format_args!(
                "wrote {} ({count} {})",
                path.display(),
                if count == 1 { "launch" } else { "launches" }
            ));
            if count > 0 {
                message::note(format_args!("next: gpuscope kernels -i {}", shell_word(&path.to_string_lossy())));
            }
        }
        mismatch.is_none() && !was_cut_short && summary.path.is_some() && !summary.loss.unclosed
    }
}

fn why_nothing(offered: u64, replay: Replay, awaits_start: bool) -> &'static str {
    match replay {
        Replay::Rotate => "the program launched no kernel that passes the filters",
        _ if offered > 0 => "no launch passed the filters. -k takes a whole name, or regex:EXPRESSION",
        Replay::NvtxRange => "no NVTX range with GPU work in it passed --nvtx-include. A pushed range is written NAME/",
        Replay::ProfilerRange => {
            "there was no GPU work between cudaProfilerStart and cudaProfilerStop. For an NVTX range, use --nvtx-include"
        }
        _ if awaits_start => "no kernel was launched after cudaProfilerStart",
        _ => "the program launched no kernel",
    }
}
