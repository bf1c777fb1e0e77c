//! The flags that `profile` and `start` share: the report's name, and the post-actions that run when it is finished.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use gpuscope_engine::{Destination, PostActions, RunSummary};
use gpuscope_engine::{Export, ExportOptions, ExportType};

use super::summary;
use super::values::{self, one_of};
use crate::commands::{export, stats};
use crate::switch::Switch;
use crate::{callbacks, message, old_exports};

const UNSUPPORTED_EXPORTS: &[&str] = &["arrow", "arrowdir", "hdf", "json", "jsonlines", "text"];

/// A function that converts a report to an output file.
type Exporter = fn(&Path, &Path, ExportOptions) -> Result<()>;

/// The flags for the report's name and its post-actions.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write NAME.gsrep. %p is the program's pid, %h the host, %q{VAR} a variable, %n the first free number
    #[arg(short, long, value_name = "NAME", default_value = "report%n")]
    output: OsString,

    /// Replace a report of that name
    #[arg(short, long, switch = false)]
    force_overwrite: bool,

    /// Print the default reports at the end
    #[arg(long, switch = false)]
    stats: bool,

    /// Also convert the report at the end
    #[arg(long, value_name = "TYPE", value_delimiter = ',',
          value_parser = one_of(&["sqlite", "perfetto", "parquet"], &[&["none", "parquetdir"], UNSUPPORTED_EXPORTS]))]
    export: Vec<String>,

    /// Run this shell command once recording has begun
    #[arg(long, value_name = "COMMAND")]
    after_collection_start: Option<String>,

    /// Run this shell command after the report and its exports are complete, with the report in $NSYS_REPORT_PATH
    #[arg(long, value_name = "COMMAND")]
    after_report_ready: Option<String>,
}

impl OutputFlags {
    pub fn destination(&self) -> Destination {
        let exports = |name: &str| self.export.iter().any(|asked| asked == name);
        let post_actions = PostActions {
            export_sqlite: exports("sqlite"),
            export_perfetto: exports("perfetto"),
            export_parquet: exports("parquet") || exports("parquetdir"),
            overwrite_exports: self.force_overwrite,
            print_stats: self.stats,
            after_start: self.after_collection_start.clone(),
            after_report: self.after_report_ready.clone(),
        };
        Destination { name: self.output.clone(), overwrite: self.force_overwrite, post_actions }
    }

    pub fn warnings(&self) -> Vec<String> {
        values::unsupported("--export", &self.export, UNSUPPORTED_EXPORTS)
    }
}

/// Runs the post-actions of a finished report. A failure is only printed, as the recording itself has succeeded.
pub fn run_post_actions(summary: &RunSummary) {
    run_with(summary, |report, output, options| export::export(report, output, options, false));
}

/// Does what [`finish_report`] does, while the program is still running. It avoids the `export` command, which would
/// take over the program's signals.
pub fn finish_report_beside_program(summary: &RunSummary) {
    summary::print(summary, "stats");
    run_with(summary, |report, output, options| {
        Export::prepare(report, output, options)?.run(&Default::default())?;
        message::note(format_args!("wrote {}", output.display()));
        Ok(())
    });
}

fn run_with(summary: &RunSummary, export: Exporter) {
    let Some(report) = &summary.path else { return };
    if let Err(error) = export_and_print(report, &summary.post_actions, export) {
        message::error(format_args!("{error:#}"));
    }
    summary.post_actions.after_report.iter().for_each(|command| callbacks::after_report_ready(command, report));
}

/// Prints the summary of a finished report, and runs its post-actions.
pub fn finish_report(summary: &RunSummary, next_command: &str) {
    summary::print(summary, next_command);
    run_post_actions(summary);
}

fn export_and_print(report: &Path, actions: &PostActions, export: Exporter) -> Result<()> {
    let kinds = [
        (actions.export_sqlite, ExportType::Sqlite),
        (actions.export_perfetto, ExportType::Perfetto),
        (actions.export_parquet, ExportType::Parquet),
    ];
    for (_, kind) in kinds.into_iter().filter(|(asked, _)| *asked) {
        let output = kind.default_output(report);
        if output.symlink_metadata().is_ok() && !old_exports::is_own(&output, kind) {
            message::error(format_args!(
                "{} is in the way of the export, and gpuscope did not write it",
                output.display()
            ));
            continue;
        }
        let options = ExportOptions { kind, overwrite: actions.overwrite_exports, tables: Default::default() };
        export(report, &output, options)?;
    }
    if actions.print_stats { stats::print_default_reports(report) } else { Ok(()) }
}
