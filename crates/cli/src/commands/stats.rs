//! `gpuscope stats`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use gpuscope_engine::job::Inputs;
use gpuscope_engine::stats::{Request, reports};

use crate::reporting::{self, Choice};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Traces: .gsrep, nsys SQLite exports, .nsys-rep or PyTorch profiler traces, or a folder of them. The
    /// job_* reports take them together, and the others each on its own
    #[arg(value_name = "FILE", required_unless_present = "help_reports")]
    files: Vec<PathBuf>,

    /// The reports to make, each with its options after colons, as in cuda_gpu_kern_sum:base [default: the main
    /// summaries for which the trace has data]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    report: Vec<String>,

    /// List the reports, or explain one of them, or ALL
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    help_reports: Option<String>,

    #[command(flatten)]
    reporting: reporting::Args,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(name) = &args.help_reports {
        reporting::help::print(name, reports::ALL)?;
        return Ok(ExitCode::SUCCESS);
    }
    let inputs = Inputs::find(&args.files)?;
    let (requests, choice) = match args.report.is_empty() {
        true if args.reporting.job.is_job(&inputs) => (named(reports::DEFAULT_FOR_JOBS)?, Choice::Default),
        true => (named(reports::DEFAULT)?, Choice::Default),
        false => (reporting::parse_requests(&args.report, reports::ALL, "--report")?, Choice::User),
    };
    match requests.iter().filter(|request| request.report.is_for_jobs()).count() {
        0 => args.reporting.run(&requests, choice, &inputs.files)?,
        all if all == requests.len() => args.reporting.run_job(&requests, choice, &inputs)?,
        _ => bail!("the job_* reports take the files together, and the others each on its own; ask for them in turn"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Does what `gpuscope stats PATH` does.
pub fn print_default_reports(path: &Path) -> Result<()> {
    reporting::Args::default().run(&named(reports::DEFAULT)?, Choice::Default, &[path.to_owned()])
}

fn named(names: &[&str]) -> gpuscope_engine::stats::Result<Vec<Request>> {
    names.iter().map(|name| Request::parse(name, reports::ALL)).collect()
}
