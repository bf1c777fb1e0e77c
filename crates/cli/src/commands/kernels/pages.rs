//! Prints the page of a kernel report that the flags choose.

use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use gpuscope_engine::kernel::{Grouping, Launch, MetricSelection};
use gpuscope_engine::select::LaunchFilter;
use gpuscope_engine::{Config, KernelDiagnoses, KernelReport};

use super::flags::{InstanceMode, PageKind, SummaryMode};
use super::output::KernelPageWriter;
use super::{details, raw, session, source, summary};
use crate::reporting::describe_loss;
use crate::{advice, message};

/// The rules to apply to each launch on the details page, and how many of their findings to print.
pub struct AdviceOptions<'c> {
    pub config: &'c Config,
    pub max_findings: usize,
}

/// Prints the launches of `report` that pass `filter`, on the page that the flags of `out` choose.
pub fn print_report(
    file: &Path,
    report: &KernelReport,
    filter: LaunchFilter,
    content: &MetricSelection,
    advice_options: Option<AdviceOptions>,
    mut out: KernelPageWriter,
) -> Result<ExitCode> {
    describe_loss(&report.loss()?).iter().for_each(|loss| message::warning(format_args!("{}: {loss}", file.display())));
    if out.flags.page() == PageKind::Session {
        session::print(&report.session()?, &mut out)?;
        return out.finish();
    }

    let needs_instances = |metric: &str| match out.flags.page() {
        PageKind::Raw if out.flags.print_metric_instances == InstanceMode::None => false,
        PageKind::Raw => content.metrics.is_empty() || content.metrics.iter().any(|choice| choice.may_include(metric)),
        _ => content.shows_instances_of(metric) || KernelReport::rules_read_instances_of(metric),
    };
    let mut profile = report.profile(filter, &needs_instances)?;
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
    if out.flags.page() == PageKind::Source {
        let modules = report.modules(&mut profile.launches)?;
        source::print(&profile.launches, modules, &mut out).with_context(|| file.display().to_string())?;
        return out.finish();
    }
    check_metrics(file, content, launches)?;
    match (out.flags.print_summary, out.flags.page()) {
        (SummaryMode::PerKernel, _) => summary::print(launches, Grouping::Kernel, content, &mut out),
        (SummaryMode::PerGpu, _) => summary::print(launches, Grouping::Gpu, content, &mut out),
        (SummaryMode::PerNvtx, _) => summary::print(launches, Grouping::Nvtx, content, &mut out),
        (SummaryMode::None, PageKind::Raw) => raw::print(launches, content, &mut out),
        (SummaryMode::None, _) => match advice_options.filter(|_| !out.flags.csv) {
            Some(advice_options) => return print_with_advice(file, report, launches, content, advice_options, out),
            None => details::print(launches, content, &mut out, |_, _| Ok(())),
        },
    }?;
    out.finish()
}

fn print_with_advice(
    file: &Path,
    report: &KernelReport,
    launches: &[Launch],
    content: &MetricSelection,
    advice_options: AdviceOptions,
    mut out: KernelPageWriter,
) -> Result<ExitCode> {
    let KernelDiagnoses { mut diagnoses, rule_failures } = report.diagnose(launches, advice_options.config)?;
    // A launch with too few metrics for a verdict gets neither advice nor notes on the missing metrics.
    diagnoses.retain(|diagnosis| diagnosis.typical().advice.roof.is_some());
    let advised = diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches);
    let by_id: HashMap<u32, _> = advised.map(|advised| (advised.launch.row.launch, &advised.advice)).collect();
    details::print(launches, content, &mut out, |launch, out| {
        let Some(advice) = by_id.get(&launch.row.launch) else { return Ok(()) };
        out.blank()?;
        out.title(1, "Advice")?;
        advice::print(advice, advice_options.max_findings, 2, out)
    })?;
    out.flush()?;
    advice::warn_of_failures(&rule_failures);
    advice::note_missing_data(&file.display().to_string(), &diagnoses);
    out.finish()
}

/// Warns of each requested metric that the report lacks, or fails if nothing else is left to show.
fn check_metrics(file: &Path, content: &MetricSelection, launches: &[Launch]) -> Result<()> {
    let unknown = content.unknown_metrics(launches);
    let nothing_left = content.sections.is_empty() && unknown.len() == content.metrics.len();
    for metric in unknown {
        let text = format!("{}: it has no metric {metric}", file.display());
        if nothing_left {
            bail!(text);
        }
        message::warning(text);
    }
    Ok(())
}
