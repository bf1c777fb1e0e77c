//! Prints the accounts of a monitor's files, and the diagnosis of a hang.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::documents::AnalysisDocument;
use gpuscope_engine::dumps::{Dumps, HangDiagnosis};

use super::flags::Args;
use crate::page::PageWriter;
use crate::table::FormatKind;

/// The frames that are shown of each stack. JSON has all, and those of all threads.
const MAX_FRAMES: usize = 10;

/// Prints files whose timelines are not diagnosed.
pub fn run(args: &Args, name: String, dumps: Dumps) -> Result<ExitCode> {
    let mut page = PageWriter::new(None);
    match args.reporting.single_format()?.kind {
        FormatKind::Json => page.json(&AnalysisDocument::of_dumps(name, dumps))?,
        _ => print(&dumps, args.reporting.quiet, &mut page)?,
    }
    page.finish()
}

pub fn print(Dumps { dumps, hang }: &Dumps, is_quiet: bool, page: &mut PageWriter) -> io::Result<()> {
    hang.iter().try_for_each(|hang| print_hang(hang, is_quiet, page))?;
    for (index, dump) in dumps.iter().filter(|dump| hang.is_none() || !dump.shows_hang()).enumerate() {
        (index > 0 || hang.is_some()).then(|| page.blank()).transpose()?;
        (dumps.len() > 1).then(|| page.title(0, &dump.file)).transpose()?;
        dump.account.iter().try_for_each(|line| page.paragraph(usize::from(dumps.len() > 1), line))?;
    }
    Ok(())
}

fn print_hang(hang: &HangDiagnosis, is_quiet: bool, page: &mut PageWriter) -> io::Result<()> {
    page.title(0, "The program hangs.")?;
    hang.suspects.iter().try_for_each(|suspect| page.paragraph(1, &suspect.message))?;
    for (name, sentences, process) in hang.groups() {
        page.blank()?;
        page.title(0, &name)?;
        sentences.iter().try_for_each(|sentence| page.paragraph(1, sentence))?;
        let main = process.threads.first().filter(|_| !is_quiet);
        for (kind, frames) in
            main.into_iter().flat_map(|thread| [("Python", &thread.python), ("Native", &thread.native)])
        {
            (!frames.is_empty())
                .then(|| page.paragraph(1, &format!("{kind} stack of the main thread:")))
                .transpose()?;
            frames.iter().take(MAX_FRAMES).try_for_each(|frame| page.paragraph(2, &frame.to_string()))?;
        }
    }
    Ok(())
}
