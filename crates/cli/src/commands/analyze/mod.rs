//! `gpuscope analyze`

mod counters;
mod job;
mod kernels;
mod timeline;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use gpuscope_engine::job::Inputs;
use gpuscope_engine::stats::rules;
use gpuscope_engine::{Config, ConfigOptions, is_kernel_report};

use crate::advice::{self, RuleArgs};
use crate::page::{Page, Style};
use crate::reporting::{self, Choice};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Timelines (.gsrep, nsys SQLite exports, .nsys-rep, PyTorch traces) or counters of kernels (.gsrep, .ncu-rep).
    /// The ranks of a job, or a folder of them, are analyzed together, and other files each on its own
    #[arg(value_name = "FILE", required_unless_present = "help_rules")]
    files: Vec<PathBuf>,

    /// Run only these rules. For a timeline, print the tables of these rules of nsys, or of `all`, in place of the
    /// diagnosis; they take options after colons, as in gpu_gaps:gap=10:rows=5
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    rule: Vec<String>,

    /// List the rules, or explain one of them, or ALL
    #[arg(long, visible_alias = "list-rules", value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    help_rules: Option<String>,

    /// A TOML file with families of kernels, which go before the built-in ones
    #[arg(long, value_name = "FILE")]
    families: Option<PathBuf>,

    /// Give the details of this phase, in place of the longest
    #[arg(long, value_name = "NAME")]
    phase: Vec<String>,

    #[command(flatten)]
    reporting: reporting::Args,

    #[command(flatten, next_help_heading = "Findings")]
    rules: RuleArgs,
}

impl Args {
    fn load_config(&self) -> Result<Config> {
        let only_rules = self.rule.clone();
        advice::load_config(ConfigOptions { only_rules, families: self.families.clone(), ..self.rules.options() })
    }
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let known = rules::ALL.map(|rule| &rule.report);
    if let Some(name) = &args.help_rules {
        return help(name, &args.rules, &known);
    }
    let (inputs, diagnoses) =
        (Inputs::find(&args.files)?, args.rule.is_empty() && args.reporting.output.iter().all(|base| base == "-"));
    if diagnoses && args.reporting.job.is_job(&inputs) {
        return job::run(&args, &inputs);
    }
    args.files = inputs.files;
    let kinds = args.files.iter().map(|file| is_kernel_report(file)).collect::<Result<Vec<_>, _>>()?;
    if kinds.contains(&true) {
        ensure!(
            !kinds.contains(&false),
            "some of the files are timelines and some hold counters; analyze them in turn"
        );
        return counters::run(&args);
    }
    if diagnoses {
        return timeline::run(&args, &args.load_config()?, false);
    }
    let names = if args.rule.is_empty() || args.rule == ["all"] {
        known.map(|rule| rule.name.to_owned()).into()
    } else {
        args.rule
    };
    args.reporting.run(&reporting::parse_requests(&names, &known, "--rule")?, Choice::Rules, &args.files)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints the diagnosis of one timeline.
pub fn diagnose(
    file: PathBuf,
    config: &Config,
    rules: RuleArgs,
    format: Option<String>,
    was_counting: bool,
) -> Result<ExitCode> {
    let reporting = reporting::Args { format: Vec::from_iter(format), ..Default::default() };
    let (rule, help_rules, families, phase) = Default::default();
    timeline::run(
        &Args { files: vec![file], rule, help_rules, families, phase, reporting, rules },
        config,
        was_counting,
    )
}

fn help(name: &str, args: &RuleArgs, for_timelines: &[&'static gpuscope_engine::stats::Report]) -> Result<ExitCode> {
    let (book, mut page) = (advice::load_config(args.options())?.rulebook()?, Page::new(None));
    match book.rule(name) {
        Ok(rule) => advice::explain(rule, &mut page)?,
        Err(unknown) if unknown.nearest.is_some() && name.contains('-') => anyhow::bail!("there is no rule {unknown}"),
        Err(_) => reporting::help::print(name, for_timelines)?,
    }
    for rule in book.rules() {
        match name {
            "" => page.line(1, &format!("{} -- {}", rule.id, rule.title), Style::Plain)?,
            "ALL" | "all" => page.blank().and_then(|()| advice::explain(rule, &mut page))?,
            _ => {}
        }
    }
    page.finish()
}
