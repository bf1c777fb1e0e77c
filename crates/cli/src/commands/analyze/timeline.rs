//! Prints the diagnosis of a timeline, for `analyze` and `explain`.

use std::io;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::dumps::Dumps;
use gpuscope_engine::kernel::UnknownName;
use gpuscope_engine::stats::readable::{count, percent, time};
use gpuscope_engine::stats::{Cell, Column, Table, Unit, cells};
use gpuscope_engine::timeline::{Analysis, KernelShare, Phase};
use gpuscope_engine::{Config, Report, TimelineDiagnosis};

use super::flags::Args;
use super::{dumps, findings, kernels, memory, model};
use crate::advice;
use crate::page::PageWriter;
use crate::reporting::{loss, progress};
use crate::table::{FormatKind, TableFormat};

const MAX_SHARES: usize = 6;

const COLUMNS: [Column; 10] = [
    Column::new("Wall", Unit::Duration, ""),
    Column::new("Ranges", Unit::Count, "").with_detail(2),
    Column::new("Compute", Unit::Percent, ""),
    Column::new("Comm", Unit::Percent, "").with_detail(1),
    Column::new("Copies", Unit::Percent, "").with_detail(1),
    Column::new("Launch", Unit::Percent, "").with_detail(1),
    Column::new("Sync", Unit::Percent, "").with_detail(1),
    Column::new("Host", Unit::Percent, "").with_detail(1),
    Column::new("Bound", Unit::None, ""),
    Column::new("Phase", Unit::Symbol, ""),
];

/// Prints the diagnosis of each file. With `counters_requested`, the kernels are listed even if none of them got
/// counters.
pub fn run(args: &Args, config: &Config, counters_requested: bool) -> Result<ExitCode> {
    let format = args.reporting.single_format()?;
    let mut page = PageWriter::new(None);
    let mut documents = Vec::new();
    for (index, path) in args.files.iter().enumerate() {
        let file = || path.display().to_string();
        let report = Report::open(path)?;
        let view = report.timeline(&args.reporting.filter.to_filter())?;
        let TimelineDiagnosis { analysis, loss, rule_failures, .. } =
            progress::show("analyze", view.progress(), || view.analyze(config))?;
        advice::warn_of_failures(&rule_failures);
        let detailed_phases = detailed_phases(&analysis, &args.phase).with_context(file)?;
        if index > 0 && format.kind != FormatKind::Json {
            page.blank()?;
        }
        let dump = Dumps::read(std::slice::from_ref(path))?;
        match format.kind {
            FormatKind::Json => documents.push(AnalysisDocument::of_timeline(file(), &loss, analysis).with_dumps(dump)),
            FormatKind::Column | FormatKind::Table => {
                if args.files.len() > 1 {
                    page.title(0, &file())?;
                }
                if let Some(dump) = &dump {
                    dumps::print(dump, args.reporting.quiet, &mut page)?;
                    page.blank()?;
                }
                // Where memory has run out, or is all that the file has, it comes first.
                let memory = analysis.memory.as_ref();
                let leading = memory.filter(|memory| memory.main.fatal().is_some() || analysis.gpus.is_empty());
                if let Some(memory) = leading {
                    memory::print(memory, args.reporting.quiet, &mut page)?;
                    if analysis.gpus.is_empty() {
                        page.flush()?;
                        loss::warn(&view)?;
                        continue;
                    }
                    page.blank()?;
                }
                print_summary(&analysis, dump.is_some(), format, &mut page)?;
                let is_main = |phase: &Phase| (&phase.name, phase.ranges) == (&analysis.main_phase().name, 0);
                for phase in detailed_phases.iter().filter(|_| !args.reporting.quiet) {
                    print_phase(phase, args.rules.findings, &mut page)?;
                    let conclusion = phase.conclusion().filter(|_| !is_main(phase) && !phase.findings.is_empty());
                    conclusion.into_iter().try_for_each(|conclusion| page.paragraph(1, &conclusion))?;
                }
                if !args.reporting.quiet {
                    model::print(&analysis, format, &mut page)?;
                }
                if let Some(memory) = memory.filter(|_| leading.is_none()) {
                    page.blank()?;
                    memory::print(memory, args.reporting.quiet, &mut page)?;
                }
                if report.has_counters() || counters_requested && !analysis.kernels.is_empty() {
                    kernels::print_table(&analysis, format, &mut page)?;
                    kernels::print_findings(
                        &analysis,
                        if args.reporting.quiet { 0 } else { args.rules.findings },
                        &mut page,
                    )?;
                }
                if detailed_phases.into_iter().any(is_main) || !analysis.what_if.is_empty() {
                    findings::print_conclusion(&analysis, &mut page)?;
                }
            }
            _ => page.typed_table(0, &table(analysis.phases.iter().chain(&analysis.steady)), format, &[])?,
        }
        page.flush()?;
        loss::warn(&view)?;
    }
    page.documents(&documents)?;
    page.finish()
}

/// Returns the phases to describe in detail: the named ones, or by default the analysis's highlights.
fn detailed_phases<'a>(analysis: &'a Analysis, names: &[String]) -> Result<Vec<&'a Phase>> {
    let all = || analysis.phases.iter().chain([&analysis.run]).chain(&analysis.steady);
    let unknown = |name| anyhow!("there is no phase {}", UnknownName::among(name, all().map(|phase| &*phase.name)));
    let named = names.iter().map(|name| all().find(|phase| phase.name == *name).ok_or_else(|| unknown(name)));
    if names.is_empty() { Ok(analysis.highlights()) } else { named.collect() }
}

fn table<'p>(phases: impl IntoIterator<Item = &'p Phase>) -> Table<'p> {
    let row = |phase: &'p Phase| {
        let parts = phase.time.values().map(|part| Cell::percent(part as f64, phase.wall_ns as f64));
        let prefix = cells![phase.wall_ns, Some(phase.ranges).filter(|ranges| *ranges > 0)];
        prefix.into_iter().chain(parts).chain(cells![<&str>::from(phase.bound), &*phase.name])
    };
    Table::new(COLUMNS.into(), phases.into_iter().map(row).collect())
}

fn print_summary(analysis: &Analysis, is_dump: bool, format: TableFormat, page: &mut PageWriter) -> io::Result<()> {
    analysis.headline().into_iter().try_for_each(|headline| page.paragraph(0, &headline))?;
    let scope = if analysis.steady.is_some() { "Over the whole run, " } else { "" };
    for gpu in &analysis.gpus {
        let name = gpu.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
        let busy = gpu.busy_ns as f64;
        let span = gpu.span_ns as f64;
        let share = percent(busy / span.max(1.0));
        page.paragraph(
            0,
            &format!("{scope}GPU {}{name} is busy for {} of {}: {share}.", gpu.device, time(busy), time(span)),
        )?;
    }
    if analysis.paused_ns > 0 {
        page.paragraph(
            0,
            &format!(
                "This leaves out {} in which kernels were {}.",
                time(analysis.paused_ns as f64),
                if is_dump { "not traced" } else { "measured" }
            ),
        )?;
    }
    analysis.describe_run().iter().try_for_each(|sentence| page.paragraph(0, sentence))?;
    analysis.repairs.iter().try_for_each(|repair| page.paragraph(0, repair))?;
    if !analysis.gpus.is_empty() {
        page.blank()?;
    }
    page.typed_table(
        0,
        &table(analysis.steady.iter().chain([&analysis.run]).chain(analysis.main_phases())),
        format,
        &[],
    )?;
    match analysis.phases.len().saturating_sub(Analysis::MAX_PHASES) {
        0 => Ok(()),
        more => page.paragraph(0, &format!("{} shorter phases are in -f csv and -f json.", count(more as f64))),
    }
}

fn print_phase(phase: &Phase, max_findings: usize, page: &mut PageWriter) -> io::Result<()> {
    let lanes =
        if phase.lanes > 1 { format!(", the mean of {} processes or GPUs", phase.lanes) } else { String::new() };
    page.blank()?;
    page.title(0, &format!("{}: {}{lanes}", phase.name, time(phase.wall_ns as f64)))?;
    page.paragraph(1, &phase.verdict)?;
    phase.steps.iter().try_for_each(|steps| page.paragraph(1, &steps.describe()))?;
    for (title, shares) in [("Kernel time", &phase.families), ("In graphs, by captured range", &phase.captured_ranges)]
    {
        if !shares.is_empty() {
            page.paragraph(1, &format!("{title}: {}.", describe_shares(shares)))?;
        }
    }
    findings::print(phase, max_findings, page)
}

fn describe_shares(shares: &[KernelShare]) -> String {
    let whole = shares.iter().map(|share| share.time_ns).sum::<f64>().max(1.0);
    let notable = shares.iter().take(MAX_SHARES).filter(|share| share.time_ns >= 0.005 * whole);
    Vec::from_iter(notable.map(|share| format!("{} {}", share.name, percent(share.time_ns / whole)))).join(", ")
}
