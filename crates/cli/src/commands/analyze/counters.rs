//! Runs `analyze` on reports that hold the hardware counters of kernels.

use std::io;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::kernel::rules::Diagnosis;
use gpuscope_engine::stats::readable;
use gpuscope_engine::{KernelDiagnoses, KernelReport};

use super::flags::Args;
use crate::advice::{self, summary};
use crate::message;
use crate::page::PageWriter;
use crate::reporting::describe_loss;
use crate::table::{FormatKind, shorten};

pub fn run(args: &Args) -> Result<ExitCode> {
    let flags = &args.reporting;
    ensure!(flags.output.iter().all(|base| base == "-"), "--output is for timelines; redirect standard output instead");
    ensure!(flags.filter.is_empty(), "the filters are for timelines; `gpuscope kernels -i` can choose launches");
    let format = flags.single_format()?;
    let config = args.load_config()?;
    let mut page = PageWriter::new(None);
    let mut documents = Vec::new();
    for (index, path) in args.files.iter().enumerate() {
        let file = path.display().to_string();
        let report = KernelReport::open(path)?;
        let launches = report.launches()?;
        let KernelDiagnoses { diagnoses, rule_failures } = report.diagnose(&launches, &config)?;
        let loss = report.loss()?;
        if format.kind == FormatKind::Json {
            documents.push(AnalysisDocument::of_counters(file.clone(), &loss, &diagnoses, args.rules.findings));
        } else {
            if index > 0 {
                page.blank()?;
            }
            if format.kind.is_aligned() && args.files.len() > 1 {
                page.title(0, &file)?;
            }
            page.typed_table(0, &summary::table(&diagnoses, format), format, &[])?;
        }
        if format.kind.is_aligned() && !flags.quiet {
            let mut wanted = diagnoses.iter().filter(|each| args.rule.is_empty() || each.time_saved() > 0.0);
            wanted.try_for_each(|diagnosis| print(diagnosis, args.rules.findings, &mut page))?;
        }
        page.flush()?;
        advice::warn_of_failures(&rule_failures);
        let warnings = report.notices()?.into_iter().chain(describe_loss(&loss));
        warnings.for_each(|warning| message::warning(format_args!("{file}: {warning}")));
        if !flags.quiet {
            advice::note_missing_data(&file, &diagnoses);
        }
    }
    page.documents(&documents)?;
    page.finish()
}

fn print(diagnosis: &Diagnosis, max_findings: usize, page: &mut PageWriter) -> io::Result<()> {
    let typical = diagnosis.typical();
    let prefix = format!("[{}] ", typical.launch.row.launch);
    let count = diagnosis.launches.len();
    let time = typical.launch.duration().map(|time| format!(": {}", readable::time(time))).unwrap_or_default();
    let suffix = if count > 1 { format!("{time}, the median of {count} launches") } else { time };
    let available_width =
        page.terminal.width.map_or(usize::MAX, |width| width.saturating_sub(prefix.len() + suffix.len()).max(20));
    page.blank()?;
    page.title(0, &format!("{prefix}{}{suffix}", shorten(&typical.launch.simple_name(), available_width)))?;
    advice::print(&typical.advice, max_findings, 1, page)
}
