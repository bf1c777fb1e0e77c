//! `gpuscope analyze` finds the causes of slowness in timelines, distributed jobs and kernel reports.

mod counters;
mod dumps;
mod findings;
mod flags;
mod help;
mod job;
mod kernels;
mod memory;
mod model;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
pub use flags::Args;
use gpuscope_engine::dumps::Dumps;
use gpuscope_engine::job::Inputs;
use gpuscope_engine::stats::rules;
use gpuscope_engine::{Config, is_kernel_report};

use crate::advice::{self, RuleArgs};
use crate::reporting::{self, ReportSelection};

pub fn run(mut args: Args) -> Result<ExitCode> {
    let known = rules::ALL.map(|rule| &rule.report);
    if let Some(name) = &args.help_rules {
        return help::print(name, &advice::load_config(args.rules.options())?);
    }
    let inputs = Inputs::find(&args.files)?;
    // With --rule or --output, a timeline gets the tables of nsys's rules in place of the diagnosis.
    let wants_diagnosis = args.rule.is_empty() && args.reporting.output.iter().all(|base| base == "-");
    let mut dumps = wants_diagnosis.then(|| Dumps::read(&inputs.files)).transpose()?.flatten();
    // A monitor's folder may hold the dumps of unrelated runs, so it is not taken for a job.
    let is_plain_folder = inputs.has_folder && !args.reporting.job.is_explicit();
    if let Some(dumps) = dumps.take_if(|dumps| is_plain_folder || !dumps.have_timelines()) {
        let name = if let [only] = &inputs.files[..] { only } else { &inputs.name };
        return dumps::run(&args, name.display().to_string(), dumps);
    }
    let is_job = wants_diagnosis && args.reporting.job.is_job(&inputs);
    ensure!(args.what_if.is_empty() || wants_diagnosis && !is_job, "--what-if needs the diagnosis of one timeline");
    if is_job {
        return job::run(&args, &inputs, dumps);
    }
    args.files = inputs.files;
    let holds_counters = args.files.iter().map(|file| is_kernel_report(file)).collect::<Result<Vec<_>, _>>()?;
    if holds_counters.contains(&true) {
        ensure!(
            !holds_counters.contains(&false),
            "some of the files are timelines and some hold counters; analyze them separately"
        );
        ensure!(args.what_if.is_empty(), "--what-if needs a timeline, and these files hold only counters");
        return counters::run(&args);
    }
    if wants_diagnosis {
        return timeline::run(&args, &args.load_config()?, false);
    }
    let names = if args.rule.is_empty() || args.rule == ["all"] {
        known.map(|rule| rule.name.to_owned()).into()
    } else {
        args.rule
    };
    args.reporting.run(&reporting::parse_requests(&names, &known, "--rule")?, ReportSelection::Rules, &args.files)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the diagnosis of one timeline.
pub fn diagnose(
    file: PathBuf,
    config: &Config,
    rules: RuleArgs,
    format: Option<String>,
    counters_requested: bool,
) -> Result<ExitCode> {
    let reporting = reporting::Args { format: Vec::from_iter(format), ..Default::default() };
    let (rule, help_rules, families, formulas, phase, what_if) = Default::default();
    timeline::run(
        &Args { files: vec![file], rule, help_rules, families, formulas, phase, what_if, reporting, rules },
        config,
        counters_requested,
    )
}
