//! `gpuscope kernels`

mod collecting;
mod details;
mod flags;
mod heading;
mod listing;
mod log_file;
mod ncu_only;
mod output;
mod progress;
mod raw;
mod run;
mod session;
mod source;
mod summary;
mod values;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gpuscope_engine::kernel::{Content, Grouping, Launch};
use gpuscope_engine::record::counters::clocks;
use gpuscope_engine::rules::RuleRegistry;
use gpuscope_engine::select::Filter;
use gpuscope_engine::{Config, KernelDiagnoses, KernelReport};

use collecting::Clocks;
pub use flags::{Args, ContentArgs};
use flags::{Instances, Page, Summary};
use log_file::LogFile;
use output::Output;
pub use progress::Display;

use crate::reporting::describe_loss;
use crate::{advice, ignored, message};

/// The rules that end each launch on the details page, and how many of their findings to print.
struct Advisor<'c> {
    config: &'c Config,
    most_findings: usize,
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.import = args.import.map(with_extension);
    let Some(path) = args.log_file.clone() else { return run_with_log(args, None) };
    let mut log = LogFile::open(&path, &args)?;
    let code =
        run_with_log(args, Some(log.file.try_clone()?)).map_err(|error| match error.downcast_ref::<io::Error>() {
            Some(cause) if LogFile::is_out_of_space(cause) => error.context(format!("cannot write {}", path.display())),
            _ => error,
        })?;
    log.publish()?;
    Ok(code)
}

fn run_with_log(args: Args, log: Option<File>) -> Result<ExitCode> {
    let config_options = args.config_options();
    let filter = Filter::from(args.launches);
    if args.collect.keep_clocks {
        return Ok(clocks::keep().map(|()| ExitCode::SUCCESS)?);
    } else if args.collect.clock_control == Clocks::Reset {
        clocks::reset(&filter.devices)?;
        message::note("the clocks are no longer locked");
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(log) = &log {
        message::log_to(log.try_clone()?);
    }
    args.ignored.flags().for_each(|flag| message::warning(ignored::warning(&flag)));

    let config = advice::load_config(config_options)?;
    let content = args.content.choose(config.sections())?;
    let mut out = Output::new(args.print, log);
    if args.list.list_rules {
        listing::rules(&RuleRegistry::load(&config)?, &mut out)?;
        return out.finish();
    }
    let advisor =
        args.advice.apply_rules.then_some(Advisor { config: &config, most_findings: args.advice.rules.findings });
    if listing::print(&args.list, args.cupti.as_deref(), &content, &mut out)? {
        return out.finish();
    } else if let Some(file) = args.import {
        let report = KernelReport::open(&file)?;
        report.notices()?.iter().for_each(|notice| message::warning(format_args!("{}: {notice}", file.display())));
        return print_report(&file, &report, filter, &content, advisor, out);
    } else if args.program.is_empty() {
        bail!("name a program to launch, or a report with -i FILE; --help has the listings");
    }
    let run = run::Run {
        command: &args.program,
        export: args.export,
        overwrite: args.force_overwrite,
        cupti: args.cupti.as_deref(),
        is_logged: args.log_file.is_some(),
        flags: &args.collect,
    };
    run.go(filter, &content, advisor, out)
}

fn print_report(
    file: &Path,
    report: &KernelReport,
    filter: Filter,
    content: &Content,
    advisor: Option<Advisor>,
    mut out: Output,
) -> Result<ExitCode> {
    describe_loss(&report.loss()?).iter().for_each(|loss| message::warning(format_args!("{}: {loss}", file.display())));
    if out.flags.page() == Page::Session {
        session::print(&report.session()?, &mut out)?;
        return out.finish();
    }

    let instanced = |metric: &str| match out.flags.page() {
        Page::Raw if out.flags.print_metric_instances == Instances::None => false,
        Page::Raw => content.metrics.is_empty() || content.metrics.iter().any(|choice| choice.may_include(metric)),
        _ => content.shows_instances_of(metric) || KernelReport::rules_read_instances_of(metric),
    };
    let mut profile = report.profile(filter, &instanced)?;
    let launches = &profile.launches;
    if launches.is_empty() {
        let advice = "`--page raw --metrics launch__grid_size` without filters lists them";
        message::warning(format_args!(
            "{}: none of its {} launches passes the filters; {advice}",
            file.display(),
            profile.total
        ));
        return out.finish();
    }
    if out.flags.page() == Page::Source {
        let modules = report.modules(&mut profile.launches)?;
        source::print(&profile.launches, modules, &mut out).with_context(|| file.display().to_string())?;
        return out.finish();
    }
    check_metrics(file, content, launches)?;
    match (out.flags.print_summary, out.flags.page()) {
        (Summary::PerKernel, _) => summary::print(launches, Grouping::Kernel, content, &mut out),
        (Summary::PerGpu, _) => summary::print(launches, Grouping::Gpu, content, &mut out),
        (Summary::PerNvtx, _) => summary::print(launches, Grouping::Nvtx, content, &mut out),
        (Summary::None, Page::Raw) => raw::print(launches, content, &mut out),
        (Summary::None, _) => match advisor.filter(|_| !out.flags.csv) {
            Some(advisor) => return print_with_advice(file, report, launches, content, advisor, out),
            None => details::print(launches, content, &mut out, |_, _| Ok(())),
        },
    }?;
    out.finish()
}

fn print_with_advice(
    file: &Path,
    report: &KernelReport,
    launches: &[Launch],
    content: &Content,
    advisor: Advisor,
    mut out: Output,
) -> Result<ExitCode> {
    let KernelDiagnoses { mut diagnoses, rule_failures } = report.diagnose(launches, advisor.config)?;
    // Whoever asks for a few metrics wants no advice, and no word of what it lacks.
    diagnoses.retain(|diagnosis| diagnosis.typical().advice.roof.is_some());
    let advised = diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches);
    let by_id: HashMap<u32, _> = advised.map(|advised| (advised.launch.row.launch, &advised.advice)).collect();
    details::print(launches, content, &mut out, |launch, out| {
        let Some(advice) = by_id.get(&launch.row.launch) else { return Ok(()) };
        out.blank()?;
        out.title(1, "Advice")?;
        advice::print(advice, advisor.most_findings, 2, out)
    })?;
    out.flush()?;
    advice::warn_of_failures(&rule_failures);
    advice::note_gaps(&file.display().to_string(), &diagnoses);
    out.finish()
}

/// As in ncu, `-i NAME` finds the report that `-o NAME` wrote.
fn with_extension(file: PathBuf) -> PathBuf {
    let stem =
        if file.extension().is_some_and(|end| end == "ncu-rep") { file.with_extension("") } else { file.clone() };
    let extended = ["gsrep", "ncu-rep", "ncu-repz"].map(|extension| {
        let mut name = stem.clone().into_os_string();
        name.extend([".", extension].map(OsStr::new));
        PathBuf::from(name)
    });
    extended.into_iter().find(|extended| extended.is_file()).filter(|_| !file.exists()).unwrap_or(file)
}

/// A metric that the report lacks is an error only if nothing else is left to show.
fn check_metrics(file: &Path, content: &Content, launches: &[Launch]) -> Result<()> {
    let unknown = content.unknown_metrics(launches);
    let is_all = content.sections.is_empty() && unknown.len() == content.metrics.len();
    for metric in unknown {
        let text = format!("{}: it has no metric {metric}", file.display());
        if is_all {
            bail!(text);
        }
        message::warning(text);
    }
    Ok(())
}
