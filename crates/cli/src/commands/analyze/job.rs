//! Runs `analyze` on the ranks of a distributed job.

use std::cmp::Reverse;
use std::io;
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::dumps::Dumps;
use gpuscope_engine::job::{Inputs, Job};
use gpuscope_engine::stats::{ReportRequest, Table, reports};

use super::dumps;
use super::flags::Args;
use crate::page::PageWriter;
use crate::reporting::{self, job::AnalyzedJob};
use crate::table::FormatKind;

const MAX_ROWS: usize = 8;

/// Prints the diagnosis of a job, after the accounts of its files if a monitor has written them.
pub fn run(args: &Args, inputs: &Inputs, dumps: Option<Dumps>) -> Result<ExitCode> {
    let format = args.reporting.single_format()?;
    let AnalyzedJob { job, tables, .. } = reporting::job::read(inputs, &args.load_config()?, &args.reporting.filter)?;
    let view = tables.view();
    let mut page = PageWriter::new(None);
    let report = |name| anyhow::Ok(view.stats(&ReportRequest::parse(name, reports::ALL)?)?);
    match format.kind {
        FormatKind::Json => {
            page.json(&AnalysisDocument::of_job(inputs.name.display().to_string(), job).with_dumps(dumps))?
        }
        FormatKind::Column | FormatKind::Table => {
            if let Some(dumps) = &dumps {
                dumps::print(dumps, args.reporting.quiet, &mut page)?;
                page.blank()?;
            }
            print_summary(&job, args.rules.findings, &mut page)?;
            let mut worst = Vec::from_iter(0..job.ranks.len());
            worst.sort_by_key(|index| {
                let rank = &job.ranks[*index];
                (Reverse(job.stragglers.iter().any(|own| own.rank == rank.rank)), Reverse(rank.delay_ns))
            });
            let collectives = report("job_collective_sum")?;
            let with_work = if job.collectives > 0 || job.steady.is_some() { &worst[..] } else { &[] };
            let longest = Vec::from_iter(0..collectives.len());
            for (table, rows) in
                [(&report("job_work_sum")?, with_work), (&report("job_rank_sum")?, &worst), (&collectives, &longest)]
            {
                if !rows.is_empty() && !args.reporting.quiet {
                    page.blank()?;
                    page.typed_table(0, &excerpt(table, rows), format, &[])?;
                }
            }
            if job.ranks.len().max(collectives.len()) > MAX_ROWS && !args.reporting.quiet {
                page.blank()?;
                page.paragraph(
                    0,
                    "These are the ranks with the most delay, and the longest collectives. `gpuscope stats` lists all.",
                )?;
            }
        }
        _ => page.typed_table(0, &report("job_rank_sum")?, format, &[])?,
    }
    page.finish()
}

/// Returns a table with the first `MAX_ROWS` of the given rows.
fn excerpt<'t>(table: &'t Table, rows: &[usize]) -> Table<'t> {
    let row = |index: &usize| {
        let mut cells = Vec::new();
        table.read_row(*index, &mut cells);
        cells
    };
    Table::new(table.columns.clone(), rows.iter().take(MAX_ROWS).map(row).collect())
}

fn print_summary(job: &Job, max_stragglers: usize, page: &mut PageWriter) -> io::Result<()> {
    page.title(0, &job.headline())?;
    job.describe().iter().try_for_each(|sentence| page.paragraph(1, sentence))?;
    for finding in job.findings(max_stragglers) {
        page.blank()?;
        page.paragraph(1, finding.message)?;
        finding.place().iter().try_for_each(|place| page.paragraph(2, place))?;
        finding.fix.iter().try_for_each(|fix| page.paragraph(2, &format!("Fix: {fix}")))?;
    }
    Ok(())
}
