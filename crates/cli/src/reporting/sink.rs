//! Sends finished reports to standard output or to files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gpuscope_engine::StagedOutput;
use gpuscope_engine::stats::{Progress, Table, rules};

use super::plan::Job;
use super::{Args, help, progress};
use crate::message::{self, printable, wrap};
use crate::table::{Medium, Printer, Shape, json_string};

pub struct Sink<'a> {
    args: &'a Args,
    medium: Medium,
    names_files: bool,
    /// Several JSON tables on standard output go into one array, so that it holds one document.
    joins_json: bool,
    printed: usize,
}

impl<'a> Sink<'a> {
    pub fn new<'j>(args: &'a Args, jobs: impl Iterator<Item = &'j Job<'j>>, files: usize) -> Self {
        let shapes: Vec<Shape> = jobs.filter(|job| job.target.is_none()).map(|job| job.format.shape).collect();
        let joins_json = shapes.len() > 1 && shapes.iter().all(|shape| *shape == Shape::Json);
        Self { args, medium: Medium::stdout(), names_files: files > 1, joins_json, printed: 0 }
    }

    pub fn write(&mut self, input: &Path, job: &Job, table: &Table, progress: &Progress) -> Result<()> {
        let Some(target) = &job.target else {
            return self.print(input, job, table, progress).context("cannot write to standard output");
        };
        let (staging, path) = (StagedOutput::new(target.clone())?, target.name());
        let save = || write_table(&mut File::create(staging.draft())?, job, Medium::FILE, table, progress);
        progress::show(&job.request.text, progress, save)
            .with_context(|| format!("cannot write {}", path.display()))?;
        staging.publish()?;
        if !self.args.quiet {
            message::note(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if self.joins_json {
            writeln!(io::stdout(), "{}", if self.printed == 0 { "[]" } else { "}]" })?;
        }
        Ok(())
    }

    fn print(&mut self, input: &Path, job: &Job, table: &Table, progress: &Progress) -> io::Result<()> {
        if table.is_empty() && job.format.shape.is_aligned() {
            return Ok(());
        }
        let mut out = io::stdout();
        out.write_all(self.introduction(input, job).as_bytes())?;
        self.printed += 1;
        let mut print = || write_table(&mut out, job, self.medium, table, progress);
        // On a terminal the rows show the progress, and a bar would come between them.
        if self.medium.is_terminal { print() } else { progress::show(&job.request.text, progress, print) }
    }

    fn introduction(&self, input: &Path, job: &Job) -> String {
        let (file, request) = (input.to_string_lossy(), job.request);
        if self.joins_json {
            let (file, report) = (json_string(&file), json_string(&request.text));
            return format!(
                "{}{{\"file\": {file}, \"report\": {report}, \"rows\": ",
                if self.printed == 0 { "[" } else { "},\n" }
            );
        }
        let gap = if self.printed == 0 { "" } else { "\n" };
        if self.args.quiet || !job.format.shape.is_aligned() {
            return gap.to_owned();
        }
        let place = if self.names_files { format!(" of {}", printable(&file)) } else { String::new() };
        let title = format!("{} ({}){place}", request.report.title, request.text);
        let heading = wrap(&title, "", self.medium.width.unwrap_or(usize::MAX));
        let advice = rules::advice(request.report).map(|advice| wrap(advice, "", help::text_width()));
        format!("{gap}{heading}{}\n", advice.unwrap_or_default())
    }
}

fn write_table(
    out: &mut (dyn Write + Send),
    job: &Job,
    medium: Medium,
    table: &Table,
    progress: &Progress,
) -> io::Result<()> {
    let mut printer = Printer::new(out, job.format, medium);
    printer.page(table, progress)?;
    printer.finish()
}
