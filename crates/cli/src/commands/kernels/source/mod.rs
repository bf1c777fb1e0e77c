//! The source page: each kernel's code, with what was counted for it.

mod files;
mod rows;

use std::collections::BTreeSet;
use std::io;

use anyhow::{Result, ensure};
use gpuscope_engine::kernel::Launch;
use gpuscope_engine::kernel::source::{Count, Counts, Listing, Modules, NO_CODE, NO_LINES};

use super::flags::Language;
use super::heading::{self, Field};
use super::output::{Output, left, right};
use crate::message;
use crate::page::Style;
use files::Files;
use rows::Row;

/// A row is marked if it is among this many with the most samples, and has this share of them.
const HOTTEST: (usize, f64) = (3, 0.1);

const COUNTS: [(&str, Count); 5] = [
    ("Sectors", Count::Sectors),
    ("Ideal Sectors", Count::IdealSectors),
    ("Wavefronts", Count::Wavefronts),
    ("Ideal Wavefronts", Count::IdealWavefronts),
    ("Local Sectors", Count::LocalSectors),
];

pub fn print(launches: &[Launch], mut modules: Modules, out: &mut Output) -> Result<()> {
    let (disassembler, mut files) = (gpuscope_engine::disassembler(), Files::new(out.flags.source_folders.clone()));
    let (mut warnings, mut printed) = (BTreeSet::new(), 0);
    for launch in launches {
        let mut listing = modules.listing(launch);
        if listing.instructions.is_empty() {
            warnings.insert(format!("the report lacks the code of some launches; {NO_CODE}"));
            continue;
        }
        let mut language = out.flags.print_source.unwrap_or(Language::Cuda);
        if !listing.has_lines() && language != Language::Sass {
            warnings.insert(format!("some kernels have no line information, so their SASS is shown; {NO_LINES}"));
            language = Language::Sass;
        } else if language == Language::Ptx && listing.instructions.iter().all(|instruction| instruction.ptx.is_none())
        {
            warnings.insert("the code of some kernels holds no PTX, so their SASS is shown".to_owned());
            language = Language::Sass;
        }
        if matches!(language, Language::Sass | Language::CudaAndSass) {
            let failure = modules.disassemble(launch, &disassembler).err();
            warnings.extend(failure.map(|cause| format!("instructions are shown without their text, as {cause}")));
            listing = modules.listing(launch);
        }
        let rows = match language {
            Language::Sass => rows::instructions(&listing),
            Language::Ptx => rows::ptx(&listing),
            _ => rows::lines(&listing, language == Language::CudaAndSass, |path| {
                files.lines(path, modules.file(launch, path))
            }),
        };
        if out.flags.csv { csv(launch, &rows, printed == 0, out) } else { text(launch, &listing, &rows, out) }?;
        if listing.total() == Counts::default() {
            warnings.insert(
                "the report has no counts for each instruction, which SourceCounters gives under kernel replay".into(),
            );
        }
        printed += 1;
    }
    out.flush()?;
    ensure!(printed > 0, "it holds no code; {NO_CODE}");
    warnings.into_iter().chain(files.warnings).for_each(message::warning);
    Ok(())
}

fn threads(counts: &Counts) -> String {
    let threads = counts.get(Count::WorkingThreads).zip(counts.get(Count::Executed).filter(|executed| *executed > 0));
    threads.map(|(threads, executed)| format!("{:.1}", threads as f64 / executed as f64)).unwrap_or_default()
}

fn plain(number: Option<impl ToString>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

fn offsets(offsets: &[u64]) -> String {
    Vec::from_iter(offsets.iter().map(|offset| format!("{offset:04x}"))).join(" ")
}

fn csv(launch: &Launch, rows: &[Row], is_first: bool, out: &mut Output) -> io::Result<()> {
    if is_first {
        let place =
            ["ID", "Kernel Name", "File", "Line", "Offset", "Source", "Samples", "Stalls", "Executed", "Threads"];
        let registers = ["Live Registers", "Depends On", "Inlined At"];
        out.record(place.into_iter().chain(COUNTS.map(|(heading, _)| heading)).chain(registers))?;
    }
    let name = Field::Kernel.of(launch, out);
    for Row { line, instruction, text, counts, .. } in rows.iter().filter(|row| !row.is_context) {
        let stalls = Vec::from_iter(counts.stalls().map(|(reason, samples)| format!("{reason}={samples}")));
        let sass = instruction.and_then(|instruction| instruction.sass.as_ref());
        let lead = [
            launch.row.launch.to_string(),
            name.clone(),
            plain(line.as_ref().map(|line| &line.path)),
            plain(line.as_ref().map(|line| line.line)),
            plain(instruction.map(|instruction| offsets(&[instruction.offset]))),
            text.clone(),
            plain(counts.get(Count::Samples)),
            stalls.join(" "),
            plain(counts.get(Count::Executed)),
            threads(counts),
        ];
        let callers = instruction.iter().flat_map(|instruction| instruction.lines.iter().skip(1));
        let tail = [
            plain(sass.and_then(|sass| sass.live_registers)),
            plain(sass.map(|sass| offsets(&sass.depends_on))),
            Vec::from_iter(callers.map(ToString::to_string)).join(" "),
        ];
        out.record(lead.into_iter().chain(COUNTS.map(|(_, count)| plain(counts.get(count)))).chain(tail))?;
    }
    Ok(())
}

fn text(launch: &Launch, listing: &Listing, rows: &[Row], out: &mut Output) -> io::Result<()> {
    let total = listing.total();
    let heat = if total.get(Count::Samples).unwrap_or(0) > 0 { Count::Samples } else { Count::Executed };
    let share = |counts: &Counts, count| Some(counts.get(count)? as f64 / total.get(count)?.max(1) as f64);
    let mut shares = Vec::from_iter(rows.iter().filter(|row| !row.is_part).filter_map(|row| share(&row.counts, heat)));
    shares.sort_by(|a, b| b.total_cmp(a));
    let least = shares.get(HOTTEST.0 - 1).copied().unwrap_or(0.0).max(HOTTEST.1);
    let is_hot = |row: &Row| !row.is_part && share(&row.counts, heat).is_some_and(|share| share >= least);

    let mut columns = vec![left(""), right("Samples"), left("Main Stall"), right("Executed"), right("Threads")];
    columns.extend(COUNTS.map(|(heading, _)| right(heading)));
    columns.extend([right("Live"), left("Depends On"), left("Line"), left("Offset"), left("Source")]);
    let cells = |row: &Row| {
        let (counts, sass) = (&row.counts, row.instruction.and_then(|instruction| instruction.sass.as_ref()));
        let count = |count| out.grouped(plain(counts.get(count)));
        let lead = [
            plain(is_hot(row).then_some(">")),
            plain(
                share(counts, Count::Samples)
                    .filter(|share| *share > 0.0)
                    .map(|share| format!("{:.1}%", 100.0 * share)),
            ),
            plain(counts.stalls().max_by_key(|(_, samples)| *samples).map(|(reason, _)| reason)),
            count(Count::Executed),
            threads(counts),
        ];
        let tail = [
            plain(sass.and_then(|sass| sass.live_registers)),
            plain(sass.map(|sass| {
                offsets(&sass.depends_on[..sass.depends_on.len().min(4)])
                    + if sass.depends_on.len() > 4 { "…" } else { "" }
            })),
            row.label.clone(),
            plain(row.instruction.map(|instruction| offsets(&[instruction.offset]))),
            format!("{}{}", if row.is_part { "    " } else { "" }, row.text.replace('\t', "    ")),
        ];
        lead.into_iter().chain(COUNTS.map(|(_, each)| count(each))).chain(tail).collect()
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
    let styles = Vec::from_iter(rows.iter().map(|row| if is_hot(row) { Style::Red } else { Style::Plain }));
    out.uncut(|page| page.styled_table(1, columns, lines, &styles))?;
    out.blank()?;
    if rows.iter().any(|row| row.instruction.is_some_and(|instruction| instruction.sass.is_some())) {
        let row = |(name, written, executed): (&str, usize, _)| {
            vec![name.to_owned(), out.grouped(written.to_string()), out.grouped(plain(executed))]
        };
        let opcodes = listing.opcodes().into_iter().map(row).collect();
        out.table(1, vec![left("Opcode"), right("In The Code"), right("Executed")], opcodes)?;
        out.blank()?;
    }
    Ok(())
}
