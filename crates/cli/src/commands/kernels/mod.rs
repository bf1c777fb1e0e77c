//! `gpuscope kernels` collects or prints the hardware counters of kernels, as `ncu` does.

mod collecting;
mod details;
mod flags;
mod heading;
mod listing;
mod log_file;
mod ncu_only;
mod output;
mod pages;
mod progress;
mod raw;
mod run;
mod session;
mod source;
mod summary;
mod values;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use gpuscope_engine::KernelReport;
use gpuscope_engine::rules::RuleRegistry;
use gpuscope_engine::select::LaunchFilter;

use collecting::ClockControl;
pub use flags::{Args, ContentArgs};
use log_file::LogFile;
use output::KernelPageWriter;
use pages::{AdviceOptions, print_report};
pub use progress::ProgressDisplay;

use crate::{advice, ignored, message};

pub fn run(mut args: Args) -> Result<ExitCode> {
    args.import = args.import.map(resolve_import_path);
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
    let filter = LaunchFilter::from(args.launches);
    if args.collect.keep_clocks {
        return Ok(gpuscope_engine::run_clock_locker().map(|()| ExitCode::SUCCESS)?);
    } else if args.collect.clock_control == ClockControl::Reset {
        gpuscope_engine::reset_clocks(&filter.devices)?;
        message::note("the clocks are no longer locked");
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(log) = &log {
        message::log_to(log.try_clone()?);
    }
    args.ignored.flags().for_each(|flag| message::warning(ignored::warning(&flag)));
    args.collect.clock_control.warning().into_iter().for_each(message::warning);

    let config = advice::load_config(config_options)?;
    let content = args.content.choose(config.sections())?;
    let mut out = KernelPageWriter::new(args.print, log);
    if args.list.list_rules {
        listing::rules(&RuleRegistry::load(&config)?, &mut out)?;
        return out.finish();
    }
    let advice_options =
        args.advice.apply_rules.then_some(AdviceOptions { config: &config, max_findings: args.advice.rules.findings });
    if listing::print(&args.list, args.cupti.as_deref(), &content, &mut out)? {
        return out.finish();
    } else if let Some(file) = args.import {
        let report = KernelReport::open(&file)?;
        report.notices()?.iter().for_each(|notice| message::warning(format_args!("{}: {notice}", file.display())));
        return print_report(&file, &report, filter, &content, advice_options, out);
    } else if args.program.is_empty() {
        bail!("name a program to launch, or a report with -i FILE; --help has the listings");
    }
    let run = run::LaunchCommand {
        command: &args.program,
        export: args.export,
        overwrite: args.force_overwrite,
        cupti: args.cupti.as_deref(),
        is_logged: args.log_file.is_some(),
        flags: &args.collect,
    };
    run.run(filter, &content, advice_options, out)
}

/// Finds the report that `-o NAME` wrote when the user gives `-i NAME`, as ncu does.
fn resolve_import_path(file: PathBuf) -> PathBuf {
    let is_of_ncu = file.extension().is_some_and(|end| end == "ncu-rep" || end == "ncu-repz");
    let stem = if is_of_ncu { file.with_extension("") } else { file.clone() };
    let extended = ["gsrep", "ncu-rep", "ncu-repz"].map(|extension| {
        let mut name = stem.clone().into_os_string();
        name.extend([".", extension].map(OsStr::new));
        PathBuf::from(name)
    });
    extended.into_iter().find(|extended| extended.is_file()).filter(|_| !file.exists()).unwrap_or(file)
}
