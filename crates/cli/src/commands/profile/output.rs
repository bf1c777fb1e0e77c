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
use crate::{message, old_exports};

const UNSUPPORTED_EXPORTS: &[&str] = &["arrow", "arrowdir", "hdf", "json", "jsonlines", "text"];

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
        };
        Destination { name: self.output.clone(), overwrite: self.force_overwrite, post_actions }
    }

    pub fn warnings(&self) -> Vec<String> {
        values::unsupported("--export", &self.export, UNSUPPORTED_EXPORTS)
    }
}

/// Runs the post-actions of a finished report. A failure is only printed, as the recording itself has succeeded.
pub fn run_post_actions(summary: &RunSummary) {
    print_error(try_post_actions(summary, |report, output, options| export::export(report, output, options, false)));
}

/// Does what [`finish_report`] does, while the program is still running. It avoids the `export` command, which would
/// take over the program's signals.
pub fn finish_report_beside_program(summary: &RunSummary) {
    summary::print(summary, "stats");
    print_error(try_post_actions(summary, |report, output, options| {
        Export::prepare(report, output, options)?.run(&Default::default())?;
        message::note(format_args!("wrote {}", output.display()));
        Ok(())
    }));
}

fn print_error(result: Result<()>) {
    if let Err(error) = result {
        message::error(format_args!("{error:#}"));
    }
}

/// Prints the summary of a finished report, and runs its post-actions.
pub fn finish_report(summary: &RunSummary, next_command: &str) {
    summary::print(summary, next_command);
    run_post_actions(summary);
}

fn try_post_actions(summary: &RunSummary, export: fn(&Path, &Path, ExportOptions) -> Result<()>) -> Result<()> {
    let Some(report) = &summary.path else { return Ok(()) };
    let actions = summary.post_actions;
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
