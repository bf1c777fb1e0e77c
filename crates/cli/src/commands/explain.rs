//! `gpuscope explain`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpuscope_engine::kernel::Content;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::record::counters::{self, Choice, CodeChoice, CounterSettings, Pacing, Replay};
use gpuscope_engine::record::{self, Options};
use gpuscope_engine::timeline::Analysis;
use gpuscope_engine::{Chips, ConfigOptions, SectionMeter};

use super::kernels::{ContentArgs, Display};
use super::{analyze, profile};
use crate::advice::{self, RuleArgs};
use crate::switch::Switch;
use crate::{launching, message};

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
#[command(mut_arg("gpu_metrics_devices", |devices| devices.default_value("all")))]
#[command(mut_arg("set", |set| set.help("The sections of a set, in place of `advice`")))]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    profile: profile::Args,

    /// Record a loop undisturbed for this long before its kernels are measured. With --duration, they are after that
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = profile::seconds, help_heading = COUNTERS)]
    settle: Duration,

    /// If kernels that matter did not repeat often enough, run the program again and replay them
    #[arg(long, switch = false, help_heading = COUNTERS)]
    rerun: bool,

    /// Flush the GPU's caches before each measured launch, or not
    #[arg(long, value_name = "WHICH", default_value = "none", value_parser = ["all", "none"], help_heading = COUNTERS)]
    cache_control: String,

    /// Keep the kernels' code and source files in the report, for the lines of findings
    #[arg(long, switch = false, help_heading = COUNTERS)]
    import_source: bool,

    #[command(flatten)]
    content: ContentArgs,

    /// How to print the diagnosis
    #[arg(long, value_name = "FORMAT", value_parser = ["column", "json"], help_heading = FINDINGS)]
    format: Option<String>,

    /// A TOML file with families of kernels, which go before the built-in ones
    #[arg(long, value_name = "FILE", help_heading = FINDINGS)]
    families: Option<PathBuf>,

    #[command(flatten, next_help_heading = FINDINGS)]
    rules: RuleArgs,
}

const COUNTERS: &str = "Counters of kernels";
const FINDINGS: &str = "Findings";

impl Args {
    /// One config both chooses the counters and diagnoses the recording.
    fn config_options(&self) -> ConfigOptions {
        ConfigOptions {
            section_folders: self.content.section_folder.clone(),
            families: self.families.clone(),
            ..self.rules.options()
        }
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut options, warnings) = args.profile.resolve()?;
    ensure!(options.output.is_some(), "--start-later is for `profile`; choose the time with --delay or -c");
    ensure!(options.collector.cuda, "`explain` needs -t cuda");
    ensure!(!options.collector.whole_graphs, "`explain` needs the kernels of graphs; leave out --cuda-graph-trace");
    warnings.iter().for_each(message::warning);
    // A mistake in these is better found before a long run.
    let config = advice::load_config(args.config_options())?;
    let content = args.content.choose(config.sections())?.or_set(Library::ADVICE_SET)?;

    options.session = None;
    let chips = Chips::load(options.collector.cupti.as_deref());
    let recorded = match &chips {
        Ok(chips) => {
            chips.check_spelling(&content)?;
            measure(&args, options, chips, &content)?
        }
        Err(cause) => {
            message::warning(format_args!("kernels get no counters: {cause}"));
            record::record(&options, launching::tell).map(|(summary, program)| (summary, program.wait()))
        }
    };
    let (summary, ending) = match recorded {
        Ok(recorded) => recorded,
        Err(error) => return launching::fail(error),
    };
    profile::conclude(&summary, "view");
    if let Some(report) = summary.path.filter(|_| summary.counts.processes > 0) {
        analyze::diagnose(report, &config, args.rules, args.format, chips.is_ok())?;
    }
    Ok(launching::pass_on(ending))
}

fn measure(
    args: &Args,
    mut options: Options,
    chips: &Chips,
    content: &Content,
) -> Result<record::Result<(record::Summary, record::Ending)>> {
    let code_folder =
        args.import_source.then(tempfile::tempdir).transpose().context("cannot make a temporary folder")?;
    // Counts are only understood by the release of CUPTI that made them.
    options.collector.cupti = Some(std::path::absolute(chips.path())?);
    options.collector.counters = Some(CounterSettings {
        replay: Replay::Rotate,
        flush_caches: args.cache_control == "all",
        // They choose what the timeline holds, and the counters follow that.
        ignore_start_and_stop: true,
        spill_folder: std::path::absolute(std::env::temp_dir())?,
        code_folder: code_folder.as_ref().map(|folder| std::path::absolute(folder.path())).transpose()?,
        ..CounterSettings::default()
    });
    let settle = options.duration.is_none().then_some(args.settle);
    let choice = Choice {
        code: CodeChoice { disassembler: gpuscope_engine::disassembler(), with_source: args.import_source },
        pacing: Some(Pacing { coverage: Analysis::COVERAGE, settle, reruns: args.rerun }),
        ..Choice::default()
    };
    let mut display = Display::brief();
    let collected =
        counters::collect(&options, choice, SectionMeter::new(chips, content), move |update| display.show(update));
    Ok(collected.map(|collected| (collected.summary, collected.ending)))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use crate::Cli;
    use crate::commands::Command;

    #[test]
    fn the_config_has_the_folders_of_sections_and_of_rules() {
        let words = "gpuscope explain --section-folder s --rule-folder r --families f program".split(' ');
        let Command::Explain(args) = Cli::parse_from(words).command else { panic!("it is another command") };
        let options = args.config_options();
        assert_eq!(options.section_folders, [std::path::Path::new("s")]);
        assert_eq!(options.rule_folders, [std::path::Path::new("r")]);
        assert_eq!(options.families, Some("f".into()));
    }
}
