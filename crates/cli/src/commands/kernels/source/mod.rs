//! Prints the source page, which shows each kernel's code with the metrics of each line or instruction.

mod files;
mod rows;

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, ensure};
use gpuscope_engine::kernel::Launch;
use gpuscope_engine::kernel::source::{Count, Counts, Listing, Modules, NO_CODE_HINT, NO_LINES_HINT};

use super::flags::SourceLanguage;
use super::heading::{self, LaunchColumn};
use super::output::{KernelPageWriter, number_column, text_column};
use crate::message;
use crate::page::TextStyle;
use files::SourceFiles;
use rows::SourceRow;

/// A row is marked as hot only if it is among this many rows with the most samples.
const MAX_HOT_ROWS: usize = 3;
/// A row is marked as hot only if it has at least this share of the samples.
const MIN_HOT_SHARE: f64 = 0.1;

const MEMORY_COUNTS: [(&str, Count); 5] = [
    ("Sectors", Count::Sectors),
    ("Ideal Sectors", Count::IdealSectors),
    ("Wavefronts", Count::Wavefronts),
    ("Ideal Wavefronts", Count::IdealWavefronts),
    ("Local Sectors", Count::LocalSectors),
];

pub fn print(launches: &[Launch], mut modules: Modules, out: &mut KernelPageWriter) -> Result<()> {
    let disassembler = gpuscope_engine::disassembler();
    let mut files = SourceFiles::new(out.flags.source_folders.clone());
    let mut warnings = BTreeSet::new();
    let mut printed = 0;
    for launch in launches {
        let mut listing = modules.listing(launch);
        if listing.instructions.is_empty() {
            warnings.insert(format!("the report lacks the code of some launches; {NO_CODE_HINT}"));
            continue;
        }
        let mut language = out.flags.print_source.unwrap_or(SourceLanguage::Cuda);
        if !listing.has_lines() && language != SourceLanguage::Sass {
            warnings.insert(format!("some kernels have no line information, so their SASS is shown; {NO_LINES_HINT}"));
            language = SourceLanguage::Sass;
        } else if language == SourceLanguage::Ptx
            && listing.instructions.iter().all(|instruction| instruction.ptx.is_none())
        {
            warnings.insert("the code of some kernels holds no PTX, so their SASS is shown".to_owned());
            language = SourceLanguage::Sass;
        }
        if matches!(language, SourceLanguage::Sass | SourceLanguage::CudaAndSass) {
            let failure = modules.disassemble(launch, &disassembler).err();
            warnings.extend(failure.map(|cause| format!("instructions are shown without their text, as {cause}")));
            listing = modules.listing(launch);
        }
        let rows = match language {
            SourceLanguage::Sass => rows::instructions(&listing),
            SourceLanguage::Ptx => rows::ptx(&listing),
            _ => rows::lines(&listing, language == SourceLanguage::CudaAndSass, |path| {
                files.lines(path, modules.file(launch, path))
            }),
        };
        if out.flags.csv { csv(launch, &rows, printed == 0, out) } else { text(launch, &listing, &rows, out) }?;
        if listing.total() == Counts::default() {
            warnings.insert(
                "the report has no per-instruction counts; collect the SourceCounters section with kernel replay"
                    .into(),
            );
        }
        printed += 1;
    }
    out.flush()?;
    ensure!(printed > 0, "it holds no code; {NO_CODE_HINT}");
    warnings.into_iter().chain(files.warnings).for_each(message::warning);
    Ok(())
}

/// Formats the average number of active threads per executed instruction.
fn average_threads(counts: &Counts) -> String {
    let totals = counts.get(Count::WorkingThreads).zip(counts.get(Count::Executed).filter(|executed| *executed > 0));
    totals.map(|(threads, executed)| format!("{:.1}", threads as f64 / executed as f64)).unwrap_or_default()
}

fn or_empty(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn offsets(offsets: &[u64]) -> String {
    Vec::from_iter(offsets.iter().map(|offset| format!("{offset:04x}"))).join(" ")
}

fn csv(launch: &Launch, rows: &[SourceRow], is_first: bool, out: &mut KernelPageWriter) -> io::Result<()> {
    if is_first {
        let location =
            ["ID", "Kernel Name", "File", "Line", "Offset", "Source", "Samples", "Stalls", "Executed", "Threads"];
        let registers = ["Live Registers", "Depends On", "Inlined At"];
        out.record(location.into_iter().chain(MEMORY_COUNTS.map(|(heading, _)| heading)).chain(registers))?;
    }
    let name = LaunchColumn::Kernel.of(launch, out);
    for SourceRow { line, instruction, text, counts, .. } in rows.iter().filter(|row| !row.is_context) {
        let stalls = Vec::from_iter(counts.stalls().map(|(reason, samples)| format!("{reason}={samples}")));
        let sass = instruction.and_then(|instruction| instruction.sass.as_ref());
        let prefix = [
            launch.row.launch.to_string(),
            name.clone(),
            or_empty(line.as_ref().map(|line| &line.path)),
            or_empty(line.as_ref().map(|line| line.line)),
            or_empty(instruction.map(|instruction| offsets(&[instruction.offset]))),
            text.clone(),
            or_empty(counts.get(Count::Samples)),
            stalls.join(" "),
            or_empty(counts.get(Count::Executed)),
            average_threads(counts),
        ];
        let callers = instruction.iter().flat_map(|instruction| instruction.lines.iter().skip(1));
        let suffix = [
            or_empty(sass.and_then(|sass| sass.live_registers)),
            or_empty(sass.map(|sass| offsets(&sass.depends_on))),
            Vec::from_iter(callers.map(ToString::to_string)).join(" "),
        ];
        out.record(
            prefix.into_iter().chain(MEMORY_COUNTS.map(|(_, count)| or_empty(counts.get(count)))).chain(suffix),
        )?;
    }
    Ok(())
}

fn text(launch: &Launch, listing: &Listing, rows: &[SourceRow], out: &mut KernelPageWriter) -> io::Result<()> {
    let total = listing.total();
    let ranking_count = if total.get(Count::Samples).unwrap_or(0) > 0 { Count::Samples } else { Count::Executed };
    let share = |counts: &Counts, count| Some(counts.get(count)? as f64 / total.get(count)?.max(1) as f64);
    let mut shares =
        Vec::from_iter(rows.iter().filter(|row| !row.is_nested).filter_map(|row| share(&row.counts, ranking_count)));
    shares.sort_by(|a, b| b.total_cmp(a));
    let hot_threshold = shares.get(MAX_HOT_ROWS - 1).copied().unwrap_or(0.0).max(MIN_HOT_SHARE);
    let is_hot = |row: &SourceRow| {
        !row.is_nested && share(&row.counts, ranking_count).is_some_and(|share| share >= hot_threshold)
    };

    let mut columns = vec![
        text_column(""),
        number_column("Samples"),
        text_column("Main Stall"),
        number_column("Executed"),
        number_column("Threads"),
    ];
    columns.extend(MEMORY_COUNTS.map(|(heading, _)| number_column(heading)));
    columns.extend([
        number_column("Live"),
        text_column("Depends On"),
        text_column("Line"),
        text_column("Offset"),
        text_column("Source"),
    ]);
    let cells = |row: &SourceRow| {
        let counts = &row.counts;
        let sass = row.instruction.and_then(|instruction| instruction.sass.as_ref());
        let count = |count| out.grouped(or_empty(counts.get(count)));
        let prefix = [
            or_empty(is_hot(row).then_some(">")),
            or_empty(
                share(counts, Count::Samples)
                    .filter(|share| *share > 0.0)
                    .map(|share| format!("{:.1}%", 100.0 * share)),
            ),
            or_empty(counts.stalls().max_by_key(|(_, samples)| *samples).map(|(reason, _)| reason)),
            count(Count::Executed),
            average_threads(counts),
        ];
        let suffix = [
            or_empty(sass.and_then(|sass| sass.live_registers)),
            or_empty(sass.map(|sass| {
                offsets(&sass.depends_on[..sass.depends_on.len().min(4)])
                    + if sass.depends_on.len() > 4 { "…" } else { "" }
            })),
            row.label.clone(),
            or_empty(row.instruction.map(|instruction| offsets(&[instruction.offset]))),
            format!("{}{}", if row.is_nested { "    " } else { "" }, row.text.replace('\t', "    ")),
        ];
        prefix.into_iter().chain(MEMORY_COUNTS.map(|(_, each)| count(each))).chain(suffix).collect()
    };
    let mut lines: Vec<Vec<String>> = rows.iter().map(cells).collect();
    for unused in (0..columns.len()).rev() {
        if lines.iter().all(|line| line[unused].is_empty()) {
            columns.remove(unused);
            lines.iter_mut().for_each(|line| drop(line.remove(unused)));
        }
    }

    heading::print_launch(launch, out)?;
    out.blank()?;
    let styles = Vec::from_iter(rows.iter().map(|row| if is_hot(row) { TextStyle::Red } else { TextStyle::Plain }));
    out.without_width_limit(|page| page.styled_table(1, columns, lines, &styles))?;
    out.blank()?;
    if rows.iter().any(|row| row.instruction.is_some_and(|instruction| instruction.sass.is_some())) {
        let row = |(name, written, executed): (&str, usize, _)| {
            vec![name.to_owned(), out.grouped(written.to_string()), out.grouped(or_empty(executed))]
        };
        let opcodes = listing.opcodes().into_iter().map(row).collect();
        out.table(1, vec![text_column("Opcode"), number_column("In The Code"), number_column("Executed")], opcodes)?;
        out.blank()?;
    }
    Ok(())
}
