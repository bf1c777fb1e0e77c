//! The file, and what is done with it at the end: the flags that `profile` and `start` share.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use gpuscope_engine::record::{Destination, Summary};
use gpuscope_engine::{Export, ExportOptions, ExportType};

use super::summary;
use super::values::{self, one_of};
use crate::commands::{export, stats};
use crate::switch::Switch;
use crate::{message, old_exports};

const UNSUPPORTED_EXPORTS: &[&str] = &["arrow", "arrowdir", "hdf", "json", "jsonlines", "text"];
/// Wishes, beside the types of export.
const STATS: &str = "stats";
const OVERWRITE: &str = "overwrite";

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
        let switches = [(self.stats, STATS), (self.force_overwrite, OVERWRITE)];
        let wishes = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, wish)| wish.to_owned());
        let wishes = wishes.chain(self.export.iter().cloned()).collect();
        Destination { name: self.output.clone(), overwrite: self.force_overwrite, wishes }
    }

    pub fn warnings(&self) -> Vec<String> {
        values::unsupported("--export", &self.export, UNSUPPORTED_EXPORTS)
    }
}

/// Whether anything goes to standard output when this file is finished.
pub fn prints_reports(destination: &Destination) -> bool {
    destination.wishes.iter().any(|wish| wish == STATS)
}

/// Whatever happens to the extras, the recording has succeeded.
pub fn grant_wishes(summary: &Summary) {
    report_failure(try_wishes(summary, |report, output, options| export::export(report, output, options, false)));
}

/// For a file that is finished while the program runs on. The `export` command would take over its signals.
pub fn conclude_beside_program(summary: &Summary) {
    summary::print(summary, "stats");
    report_failure(try_wishes(summary, |report, output, options| {
        Export::prepare(report, output, options)?.run(&Default::default())?;
        message::note(format_args!("wrote {}", output.display()));
        Ok(())
    }));
}

fn report_failure(result: Result<()>) {
    if let Err(error) = result {
        message::error(format_args!("{error:#}"));
    }
}

pub fn conclude(summary: &Summary, next_command: &str) {
    summary::print(summary, next_command);
    grant_wishes(summary);
}

fn try_wishes(summary: &Summary, export: fn(&Path, &Path, ExportOptions) -> Result<()>) -> Result<()> {
    let Some(report) = &summary.path else { return Ok(()) };
    let asked = |names: &[&str]| summary.wishes.iter().any(|wish| names.contains(&wish.as_str()));
    let kinds = [
        (asked(&["sqlite"]), ExportType::Sqlite),
        (asked(&["perfetto"]), ExportType::Perfetto),
        (asked(&["parquet", "parquetdir"]), ExportType::Parquet),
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
        let options = ExportOptions { kind, overwrite: asked(&[OVERWRITE]), tables: Default::default() };
        export(report, &output, options)?;
    }
    if asked(&[STATS]) { stats::print_default_reports(report) } else { Ok(()) }
}
