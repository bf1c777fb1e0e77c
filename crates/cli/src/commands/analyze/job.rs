//! Runs `analyze` on the ranks of a distributed job.

use std::cmp::Reverse;
use std::io;
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::job::{Inputs, Job};
use gpuscope_engine::stats::readable::{count, percent, time};
use gpuscope_engine::stats::{ReportRequest, Table, reports};
use gpuscope_engine::timeline::TimeBreakdown;

use super::flags::Args;
use crate::page::PageWriter;
use crate::reporting;
use crate::table::FormatKind;

const MAX_ROWS: usize = 8;

pub fn run(args: &Args, inputs: &Inputs) -> Result<ExitCode> {
    let format = args.reporting.single_format()?;
    let (job, tables) = reporting::job::read(inputs, &args.load_config()?, &args.reporting.filter)?;
    let view = tables.view();
    let mut page = PageWriter::new(None);
    let report = |name| anyhow::Ok(view.stats(&ReportRequest::parse(name, reports::ALL)?)?);
    match format.kind {
        FormatKind::Json => page.json(&AnalysisDocument::of_job(inputs.name.display().to_string(), job))?,
        FormatKind::Column | FormatKind::Table => {
            print_summary(&job, args.rules.findings, &mut page)?;
            let mut worst = Vec::from_iter(0..job.ranks.len());
            worst.sort_by_key(|index| Reverse(job.ranks[*index].delay_ns));
            let collectives = report("job_collective_sum")?;
            for (table, rows) in [(&report("job_rank_sum")?, worst), (&collectives, (0..collectives.len()).collect())] {
                if !rows.is_empty() && !args.reporting.quiet {
                    page.blank()?;
                    page.typed_table(0, &excerpt(table, &rows), format, &[])?;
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

fn print_summary(job: &Job, max_findings: usize, page: &mut PageWriter) -> io::Result<()> {
    let share = |part: i64, whole: i64| percent(part as f64 / (whole as f64).max(1.0));
    let hosts = if job.hosts > 1 { format!(" on {} hosts", count(job.hosts as f64)) } else { String::new() };
    let ranks =
        if job.ranks.len() == 1 { "1 rank".to_owned() } else { format!("{} ranks", count(job.ranks.len() as f64)) };
    page.title(0, &format!("{ranks}{hosts}: {} each", time(job.span_ns as f64)))?;
    let parts = TimeBreakdown::LABELS.iter().zip(job.time.values()).filter(|(_, part)| *part > job.span_ns / 200);
    let parts = Vec::from_iter(parts.map(|(label, part)| format!("{label} {}", share(part, job.span_ns))));
    if !parts.is_empty() {
        page.paragraph(1, &format!("Average time per rank: {}.", parts.join(", ")))?;
    }
    if job.communication_ns > 0 {
        let total = time(job.communication_ns as f64);
        let overlap = share(job.overlap_ns, job.communication_ns);
        page.paragraph(1, &format!("A rank communicates for {total}, of which {overlap} overlaps compute."))?;
    }
    if job.collectives == 0 {
        return page.paragraph(
            1,
            "No collective matches across ranks, so no clocks are aligned and no straggler can be named.",
        );
    }
    let [waiting, moving] = [job.waiting_ns, job.moving_ns].map(|part| time(part as f64));
    let unmatched = Some(job.unmatched_collectives).filter(|unmatched| *unmatched > 0);
    let unmatched = unmatched.map(|more| format!(" {} more do not match.", count(more as f64))).unwrap_or_default();
    let matched = count(job.collectives as f64);
    page.paragraph(
        1,
        &format!(
            "In {matched} collectives a rank waits {waiting} for the last rank, and moves data for {moving}.{unmatched}"
        ),
    )?;
    if let Some(error) = job.clock_error_ns {
        page.paragraph(1, &format!("The clocks are aligned on these collectives, to within {}.", time(error as f64)))?;
    }
    page.blank()?;
    if job.stragglers.is_empty() {
        return page.paragraph(1, "No rank stands out as a straggler.");
    }
    for straggler in job.stragglers.iter().take(max_findings) {
        page.paragraph(1, &straggler.message)?;
        page.paragraph(2, &format!("Fix: {}", straggler.fix))?;
    }
    Ok(())
}
