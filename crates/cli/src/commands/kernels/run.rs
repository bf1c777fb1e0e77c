//! Launches a program under `gpuscope kernels`, and prints the outcome.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::kernel::MetricSelection;
use gpuscope_engine::select::{FilterMode, LaunchFilter};
use gpuscope_engine::{CollectOutcome, Destination, KernelReport, KernelsOptions, ProgramExit, Replay};

use super::AdviceOptions;
use super::collecting::CollectArgs;
use super::flags::PageKind;
use super::output::KernelPageWriter;
use super::progress::ProgressDisplay;
use crate::launching::{self, shell_word};
use crate::message;

/// The flags of a `gpuscope kernels` that launches a program.
pub struct LaunchCommand<'a> {
    pub command: &'a [OsString],
    /// The name of the report, or `None` if it is only to be printed.
    pub export: Option<OsString>,
    pub overwrite: bool,
    pub cupti: Option<&'a Path>,
    pub is_logged: bool,
    pub flags: &'a CollectArgs,
}

impl LaunchCommand<'_> {
    pub(super) fn run(
        self,
        filter: LaunchFilter,
        content: &MetricSelection,
        advice_options: Option<AdviceOptions>,
        out: KernelPageWriter,
    ) -> Result<ExitCode> {
        let wanted = filter.count.filter(|_| filter.mode == FilterMode::Global);
        let destination = |name| Destination { name, overwrite: self.overwrite, ..Destination::default() };
        let options = KernelsOptions {
            output: self.export.clone().map(destination),
            cupti: self.cupti.map(Path::to_owned),
            keep_code: out.flags.page() == PageKind::Source,
            ..self.flags.options(self.command, filter)?
        };
        let awaits_start = options.await_start;

        let mut display = ProgressDisplay::new(wanted, self.flags.quiet, self.is_logged);
        let outcome = match gpuscope_engine::kernels(options, content, move |update| display.show(update)) {
            Ok(outcome) => outcome,
            Err(error) => return launching::report_failure(error),
        };
        let collected = &outcome.collected;
        self.print_outcome(collected, outcome.replay, awaits_start);
        let report = collected.summary.path.as_deref().filter(|_| collected.summary.counts.profiled_launches > 0);
        let printed = match report.filter(|_| self.export.is_none() || out.flags.asks_for_output()) {
            Some(file) => super::print_report(
                file,
                &KernelReport::open(file)?,
                LaunchFilter::default(),
                content,
                advice_options,
                out,
            )
            .map(drop),
            None => Ok(()),
        };
        let exit = collected.exit;
        let is_complete = outcome.is_complete();
        // A temporary report must be removed before a signal of the program is raised again.
        drop(outcome);
        printed?;
        Ok(match exit {
            ProgramExit::Exited(1..) | ProgramExit::Signalled(_) if self.flags.check_exit_code => {
                launching::exit_as_program(exit)
            }
            _ if is_complete => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        })
    }

    /// Prints what went wrong, and where the report is.
    fn print_outcome(&self, collected: &CollectOutcome, replay: Replay, awaits_start: bool) {
        let CollectOutcome { summary, mismatch, was_cut_short, .. } = collected;
        match collected.exit {
            ProgramExit::Exited(code @ 1..) if self.flags.check_exit_code => {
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
                why_nothing(collected.candidate_count, replay, awaits_start)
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
    }
}

/// Returns the likely reason why no launch was measured.
fn why_nothing(candidate_count: u64, replay: Replay, awaits_start: bool) -> &'static str {
    match replay {
        Replay::Rotate => "the program launched no kernel that passes the filters",
        _ if candidate_count > 0 => "no launch passed the filters. -k takes a whole name, or regex:EXPRESSION",
        Replay::NvtxRange => "no NVTX range with GPU work in it passed --nvtx-include. A pushed range is written NAME/",
        Replay::ProfilerRange => {
            "there was no GPU work between cudaProfilerStart and cudaProfilerStop. For an NVTX range, use --nvtx-include"
        }
        _ if awaits_start => "no kernel was launched after cudaProfilerStart",
        _ => "the program launched no kernel",
    }
}
