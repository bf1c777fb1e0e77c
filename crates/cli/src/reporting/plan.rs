//! Pairs each requested report with its format and its output file, as nsys does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuscope_engine::stats::{Report, ReportRequest};
use gpuscope_engine::{OutputKind, OutputTarget};

use super::Args;
use crate::table::{FormatKind, TableFormat};

/// One report to run, with the format and the destination of its table.
pub struct ReportTask<'r> {
    pub request: &'r ReportRequest,
    pub format: TableFormat,
    /// The output file, or `None` for standard output.
    pub target: Option<OutputTarget>,
}

/// Parses a list of report names with their options. Errors name `flag`, which the list came from.
pub fn parse_requests(list: &[String], known: &[&'static Report], flag: &str) -> Result<Vec<ReportRequest>> {
    let parse =
        |index| ReportRequest::parse(entry(list, index).unwrap_or_default(), known).with_context(|| flag.to_owned());
    (0..list.len()).map(parse).collect()
}

/// Returns the entry at `index`. A blank or missing entry repeats the one before it.
fn entry(list: &[String], index: usize) -> Option<&str> {
    list.iter().take(index + 1).rfind(|entry| !entry.is_empty()).map(String::as_str)
}

/// Returns the tasks for each file. All invalid formats and outputs are refused here, before any report runs.
///
/// `files` give their names to the outputs, and `inputs` are the files that are read.
pub fn tasks<'r>(
    args: &Args,
    requests: &'r [ReportRequest],
    files: &[PathBuf],
    inputs: &[PathBuf],
) -> Result<Vec<Vec<ReportTask<'r>>>> {
    ensure!(args.format.len() <= requests.len(), "there are more formats than reports");
    ensure!(args.output.len() <= requests.len(), "there are more outputs than reports");
    let tasks_of = |file: &PathBuf| {
        let task = |(index, request)| task(args, index, request, file, files.len() > 1, inputs);
        requests.iter().enumerate().map(task).collect::<Result<Vec<ReportTask>>>()
    };
    let tasks = files.iter().map(tasks_of).collect::<Result<Vec<_>>>()?;

    let mut taken = HashSet::new();
    for path in tasks.iter().flatten().filter_map(|task| task.target.as_ref()).map(OutputTarget::name) {
        ensure!(taken.insert(path), "two reports would both be written to {}", path.display());
    }
    Ok(tasks)
}

fn task<'r>(
    args: &Args,
    index: usize,
    request: &'r ReportRequest,
    file: &Path,
    has_several_files: bool,
    inputs: &[PathBuf],
) -> Result<ReportTask<'r>> {
    let base: Option<OsString> = match entry(&args.output, index).unwrap_or("-") {
        "-" => None,
        "." => Some(file.with_extension("").into()),
        command if command.starts_with('@') => bail!("--output runs no commands; pipe standard output into it instead"),
        folder if folder.ends_with('/') => Some(Path::new(folder).join(file.file_stem().unwrap_or_default()).into()),
        base if has_several_files => {
            Some([format!("{base}_").as_ref(), file.file_stem().unwrap_or_default()].into_iter().collect())
        }
        base => Some(base.into()),
    };
    let format = format(args, index, if base.is_some() { FormatKind::Csv } else { FormatKind::Column })?;
    let path = base.map(|mut name| {
        name.push(format!("_{}.{}", request.text.replace(':', "_"), format.kind.extension()));
        PathBuf::from(name)
    });
    let target =
        path.map(|path| OutputTarget::new(&path, OutputKind::File, args.force_overwrite, inputs)).transpose()?;
    Ok(ReportTask { request, format, target })
}

/// Returns the format of the report at `index`.
pub fn format(args: &Args, index: usize, default: FormatKind) -> Result<TableFormat> {
    let mut format = match entry(&args.format, index).unwrap_or(".") {
        "." => TableFormat::new(default),
        text => text.parse().map_err(|problem| anyhow!("--format {text}: {problem}"))?,
    };
    format.raw_text = args.raw_text;
    Ok(format.or_time_unit(args.timeunit))
}
