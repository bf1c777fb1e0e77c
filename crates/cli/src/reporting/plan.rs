//! Pairs each report with its format and its output, as nsys does.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuscope_engine::stats::{Report, Request};
use gpuscope_engine::{OutputKind, Target};

use super::Args;
use crate::table::{Format, Shape};

pub struct Job<'r> {
    pub request: &'r Request,
    pub format: Format,
    /// None for standard output.
    pub target: Option<Target>,
}

/// `flag` names the option that the list came from.
pub fn parse_requests(list: &[String], known: &[&'static Report], flag: &str) -> Result<Vec<Request>> {
    let parse = |index| Request::parse(entry(list, index).unwrap_or_default(), known).with_context(|| flag.to_owned());
    (0..list.len()).map(parse).collect()
}

/// A blank or missing entry repeats the one before it.
fn entry(list: &[String], index: usize) -> Option<&str> {
    list.iter().take(index + 1).rfind(|entry| !entry.is_empty()).map(String::as_str)
}

/// The jobs of each file. Everything that can be refused is refused here, before any work.
///
/// `files` give their names to the outputs, and `inputs` are the files that are read.
pub fn jobs<'r>(
    args: &Args,
    requests: &'r [Request],
    files: &[PathBuf],
    inputs: &[PathBuf],
) -> Result<Vec<Vec<Job<'r>>>> {
    ensure!(args.format.len() <= requests.len(), "there are more formats than reports");
    ensure!(args.output.len() <= requests.len(), "there are more outputs than reports");
    let jobs_of = |file: &PathBuf| {
        let job = |(index, request)| job(args, index, request, file, files.len() > 1, inputs);
        requests.iter().enumerate().map(job).collect::<Result<Vec<Job>>>()
    };
    let jobs = files.iter().map(jobs_of).collect::<Result<Vec<_>>>()?;

    let mut taken = HashSet::new();
    for path in jobs.iter().flatten().filter_map(|job| job.target.as_ref()).map(Target::name) {
        ensure!(taken.insert(path), "two reports would both be written to {}", path.display());
    }
    Ok(jobs)
}

fn job<'r>(
    args: &Args,
    index: usize,
    request: &'r Request,
    file: &Path,
    one_of_many: bool,
    inputs: &[PathBuf],
) -> Result<Job<'r>> {
    let base: Option<OsString> = match entry(&args.output, index).unwrap_or("-") {
        "-" => None,
        "." => Some(file.with_extension("").into()),
        command if command.starts_with('@') => bail!("--output runs no commands; pipe standard output into it instead"),
        folder if folder.ends_with('/') => Some(Path::new(folder).join(file.file_stem().unwrap_or_default()).into()),
        base if one_of_many => {
            Some([format!("{base}_").as_ref(), file.file_stem().unwrap_or_default()].into_iter().collect())
        }
        base => Some(base.into()),
    };
    let format = format(args, index, if base.is_some() { Shape::Csv } else { Shape::Column })?;
    let path = base.map(|mut name| {
        name.push(format!("_{}.{}", request.text.replace(':', "_"), format.shape.extension()));
        PathBuf::from(name)
    });
    let target = path.map(|path| Target::new(&path, OutputKind::File, args.force_overwrite, inputs)).transpose()?;
    Ok(Job { request, format, target })
}

pub fn format(args: &Args, index: usize, default: Shape) -> Result<Format> {
    let mut format = match entry(&args.format, index).unwrap_or(".") {
        "." => Format::new(default),
        text => text.parse().map_err(|problem| anyhow!("--format {text}: {problem}"))?,
    };
    format.raw_text = args.raw_text;
    Ok(format.or_time_unit(args.timeunit))
}
