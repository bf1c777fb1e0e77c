//! Prints who holds the GPU's memory, and why it ran out.

use std::io;

use gpuscope_engine::stats::operators::brief_path;
use gpuscope_engine::stats::readable::{binary_size, count, truncate};
use gpuscope_engine::timeline::memory::{MemoryAnalysis, MemoryBreakdown, MemorySummary};

use crate::advice;
use crate::page::{PageWriter, number_column, text_column};

const MAX_HOLDERS: usize = 6;
const MAX_CODE_WIDTH: usize = 50;
const MAX_OTHERS: usize = 8;
/// A holder with less than this share of the memory is left out.
const MIN_HOLDER_SHARE: f64 = 0.005;
/// The driver has a few megabytes on a GPU that no process is charged for.
const MIN_BYTES_OF_OTHERS: i64 = 64 << 20;

/// Prints the diagnosis of memory. With `is_brief`, it prints only the first lines.
pub fn print(memory: &MemoryAnalysis, is_brief: bool, page: &mut PageWriter) -> io::Result<()> {
    let main = &memory.main;
    let owner = if memory.others.is_empty() { format!("GPU {}", main.device) } else { owner(main) };
    let moment = match main.fatal() {
        Some(fatal) => {
            page.title(0, &format!("Out of memory on {owner}, {}", fatal.moment.when()))?;
            fatal.place.source.iter().try_for_each(|source| advice::print_source(source, 1, page))?;
            page.paragraph(1, &fatal.describe())?;
            &fatal.moment
        }
        None => {
            page.title(0, &format!("Memory of {owner}"))?;
            page.paragraph(1, &format!("At most {}. The peak is {}.", main.describe_peaks(), main.peak.when()))?;
            &main.peak
        }
    };
    if let Some(failure) = main.out_of_memory.as_ref().filter(|failure| failure.recovered) {
        let when = failure.moment.when();
        page.paragraph(1, &format!("The program ran out of memory {when}, and went on. {}", failure.describe()))?;
    }
    if let Some(others) = moment.other_processes_bytes.filter(|bytes| *bytes >= MIN_BYTES_OF_OTHERS) {
        page.paragraph(1, &format!("Other processes had {} of this GPU.", binary_size(others)))?;
    }
    if is_brief {
        return Ok(());
    }
    print_findings(main, page)?;
    print_moment(moment, page)?;
    if !memory.others.is_empty() {
        page.blank()?;
    }
    for other in memory.others.iter().take(MAX_OTHERS) {
        let outcome = if other.fatal().is_some() { " It ran out of memory too." } else { "" };
        page.paragraph(1, &format!("{}: at most {}.{outcome}", self::owner(other), other.describe_peaks()))?;
        let is_new = |rule: &str| main.findings.iter().all(|finding| finding.rule != rule);
        for finding in other.findings.iter().filter(|finding| is_new(finding.rule)) {
            page.paragraph(2, &format!("{}: {}", finding.rule, finding.message))?;
        }
    }
    match memory.others.len().saturating_sub(MAX_OTHERS) {
        0 => Ok(()),
        more => page.paragraph(1, &format!("{more} more are in -f json.")),
    }
}

fn owner(summary: &MemorySummary) -> String {
    format!("GPU {} in process {}", summary.device, summary.pid)
}

fn print_findings(summary: &MemorySummary, page: &mut PageWriter) -> io::Result<()> {
    for (index, finding) in summary.findings.iter().enumerate() {
        page.title(1, &format!("{}. {}: saves up to {}", index + 1, finding.rule, binary_size(finding.saved_bytes)))?;
        advice::print_explanation(finding.place.source.as_ref(), &finding.message, &finding.fix, 2, page)?;
    }
    Ok(())
}

fn print_moment(moment: &MemoryBreakdown, page: &mut PageWriter) -> io::Result<()> {
    let whole = moment.parts.iter().map(|part| part.bytes).sum::<i64>().max(1) as f64;
    let parts = moment.parts.iter().map(|part| {
        let share = format!("{:.1}", 100.0 * part.bytes as f64 / whole);
        vec![share, binary_size(part.bytes), part.max_bytes.map(binary_size).unwrap_or_default(), part.name.to_owned()]
    });
    page.blank()?;
    let columns = ["Share (%)", "Size", "Most Ever"].map(number_column).into_iter().chain([text_column("Part")]);
    page.table(1, columns.collect(), parts.collect())?;

    let notable =
        moment.holders.iter().filter(|holder| !holder.is_library() && holder.bytes as f64 >= MIN_HOLDER_SHARE * whole);
    let holders = Vec::from_iter(notable.take(MAX_HOLDERS).map(|holder| {
        let place = &holder.place;
        let library_line =
            place.library_source.as_ref().filter(|_| place.function.is_none()).map(|source| source.line.to_string());
        let code = library_line.or_else(|| place.source.as_ref()?.text.clone()).or(place.operator.clone());
        let line = place.brief().or_else(|| place.is_backward().then(|| "(backward pass)".to_owned()));
        let code = code.map(|code| truncate(code, MAX_CODE_WIDTH));
        let texts = [line, place.module.as_deref().map(brief_path), code].map(Option::unwrap_or_default);
        [[binary_size(holder.bytes), count(holder.blocks as f64), holder.name.to_owned()], texts].concat()
    }));
    let mut columns = Vec::from(["Size", "Blocks"].map(number_column));
    columns.extend(["Part", "Line", "Module", "Runs"].map(text_column));
    let shown = Vec::from_iter((0..columns.len()).filter(|at| holders.iter().any(|row| !row[*at].is_empty())));
    if shown.is_empty() {
        return Ok(());
    }
    let rows = holders.iter().map(|row| shown.iter().map(|at| row[*at].clone()).collect());
    page.blank()?;
    page.table(1, shown.iter().map(|at| columns[*at].clone()).collect(), rows.collect())
}
