//! What the commands that print reports share: their flags, and running each report on each file.

mod filter;
pub mod help;
pub mod job;
pub mod loss;
mod plan;
pub mod progress;
mod sink;
mod time;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gpuscope_engine::job::Inputs;
use gpuscope_engine::stats::{Request, View};
use gpuscope_engine::{Config, Report, ReportView};

use crate::switch::Switch;
use crate::table::{Format, Scale, Shape};
use crate::{ignored, message};
pub use filter::FilterArgs;
pub use loss::describe_loss;
use plan::Job;
pub use plan::parse_requests;
use sink::Sink;

#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// column, table, csv, tsv or json, with settings after colons, as in csv:nohdr:mem=KiB. A list gives one for
    /// each report [default: column, or csv for a file]
    #[arg(short, long, value_name = "FORMAT", value_delimiter = ',')]
    pub format: Vec<String>,

    /// A dash for standard output, or the start of file names: BASE_REPORT.csv. A dot takes the base from the input. A
    /// list gives one for each report [default: -]
    #[arg(short, long, value_name = "BASE", value_delimiter = ',', allow_hyphen_values = true)]
    pub output: Vec<String>,

    /// Print only the tables, warnings and errors
    #[arg(short, long)]
    pub quiet: bool,

    /// Show all times in ns, us, ms or sec
    #[arg(long, value_name = "UNIT", value_parser = Scale::of_time)]
    pub timeunit: Option<Scale>,

    /// In CSV and TSV, put no apostrophe before text that starts with =, +, - or @
    #[arg(long)]
    pub raw_text: bool,

    /// Replace output files that exist
    #[arg(long, switch = false)]
    pub force_overwrite: bool,

    /// Accepted for nsys's sake: gpuscope keeps no export that could be stale
    #[arg(long, switch = false)]
    pub force_export: bool,

    /// nsys's place for its export, which gpuscope does not make.
    #[arg(long, hide = true)]
    pub sqlite: Option<PathBuf>,

    #[command(flatten)]
    pub job: job::JobArgs,

    #[command(flatten, next_help_heading = "Filters")]
    pub filter: FilterArgs,
}

/// Who chose the reports, which decides what becomes of one that has no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// Its header is printed, with a warning.
    User,
    /// It is left out.
    Default,
    /// It is a rule that found nothing, which is no cause for a warning.
    Rules,
}

impl Args {
    /// For a command with one table, on standard output.
    pub fn single_format(&self) -> Result<Format> {
        ensure!(self.format.len() <= 1, "there are more formats than reports");
        plan::format(self, 0, Shape::Column)
    }

    /// Runs every request on every file.
    pub fn run(&self, requests: &[Request], choice: Choice, files: &[PathBuf]) -> Result<()> {
        self.sqlite.iter().for_each(|_| message::warning(ignored::warning("--sqlite")));
        let jobs = plan::jobs(self, requests, files, files)?;
        let (mut sink, mut unreadable) = (Sink::new(self, jobs.iter().flatten(), files.len()), 0);
        for (file, jobs) in files.iter().zip(&jobs) {
            match Report::open_timeline(file) {
                Ok(report) => self.run_view(&report.timeline(&self.filter.to_filter())?, jobs, choice, &mut sink)?,
                Err(error) if files.len() == 1 => return Err(error.into()),
                Err(error) => {
                    message::error(error);
                    unreadable += 1;
                }
            }
        }
        sink.finish()?;
        ensure!(unreadable == 0, "{unreadable} of {} files could not be read", files.len());
        Ok(())
    }

    /// Runs every request on the files together.
    pub fn run_job(&self, requests: &[Request], choice: Choice, inputs: &Inputs) -> Result<()> {
        let jobs = plan::jobs(self, requests, std::slice::from_ref(&inputs.name), &inputs.files)?.remove(0);
        let (_, report) = job::read(inputs, &Config::default(), &self.filter)?;
        let mut sink = Sink::new(self, jobs.iter(), 1);
        self.run_view(&report.view(), &jobs, choice, &mut sink)?;
        sink.finish()
    }

    fn run_view(&self, source: &ReportView, jobs: &[Job], choice: Choice, sink: &mut Sink) -> Result<()> {
        let file = source.report().path();
        let view = source.events();
        let name = || file.display().to_string();
        let mut left_out = Vec::new();
        for job in jobs {
            let table = progress::show(&job.request.text, view.progress(), || source.stats(job.request))?;
            if choice == Choice::Default && table.is_blank() {
                left_out.push(job.request.text.as_str());
                continue;
            }
            sink.write(file, job, &table, view.progress())?;
            if table.is_empty() && choice == Choice::Rules {
                self.note_no_findings(file, job, view);
            } else if table.is_empty() {
                message::warning(format_args!("{}: {} is empty: {}", name(), job.request.text, why_empty(job, view)));
            }
        }

        if left_out.len() == jobs.len() {
            let cause = if view.filter().keeps_everything() { "the trace" } else { "the filtered trace" };
            message::warning(format_args!("{}: {cause} has no data for any of {}", name(), left_out.join(", ")));
        } else if !left_out.is_empty() && !self.quiet {
            message::note(format_args!("{}: no data for {}", name(), left_out.join(", ")));
        }
        if jobs.iter().any(|job| job.request.report.is_blind_to_graphs_of(view.trace())) {
            let advice = "record with --cuda-graph-trace=node to see their kernels";
            message::warning(format_args!(
                "{}: CUDA graphs were traced as a whole, and are left out; {advice}",
                name()
            ));
        }
        loss::warn(source)
    }

    fn note_no_findings(&self, file: &Path, job: &Job, view: &View) {
        if !self.quiet {
            let missing = job.request.report.missing_data(view.trace());
            let cause = missing.map(|data| format!(": the trace has no {data}")).unwrap_or_default();
            message::note(format_args!("{}: {} found nothing{cause}", file.display(), job.request.text));
        }
    }
}

fn why_empty(job: &Job, view: &View) -> String {
    let report = job.request.report;
    match report.missing_data(view.trace()) {
        Some(data) => format!("the trace has no {data}"),
        None if !view.filter().keeps_everything() => "nothing that it shows passes the filters".to_owned(),
        None => {
            let needs: Vec<&str> = report.needs.iter().map(|need| need.what).collect();
            format!("it found nothing to show among the trace's {}", needs.join(" and "))
        }
    }
}
