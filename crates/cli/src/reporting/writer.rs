//! Writes the tables of reports to standard output or to files.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use gpuscope_engine::StagedOutput;
use gpuscope_engine::stats::{Progress, Table, rules};

use super::plan::ReportTask;
use super::{Args, help, progress};
use crate::message::{self, printable, wrap};
use crate::table::{FormatKind, TablePrinter, TerminalInfo, json_string};

/// Writes each report's table to its destination, with a title where the format has one.
pub struct ReportWriter<'a> {
    args: &'a Args,
    terminal: TerminalInfo,
    /// Whether titles name the input file, which they do when there are several.
    names_files: bool,
    /// Whether several JSON tables go to standard output. They are joined in one array, to form one valid document.
    joins_json: bool,
    printed: usize,
}

impl<'a> ReportWriter<'a> {
    pub fn new<'j>(args: &'a Args, tasks: impl Iterator<Item = &'j ReportTask<'j>>, files: usize) -> Self {
        let kinds: Vec<FormatKind> = tasks.filter(|task| task.target.is_none()).map(|task| task.format.kind).collect();
        let joins_json = kinds.len() > 1 && kinds.iter().all(|kind| *kind == FormatKind::Json);
        Self { args, terminal: TerminalInfo::stdout(), names_files: files > 1, joins_json, printed: 0 }
    }

    pub fn write(&mut self, input: &Path, task: &ReportTask, table: &Table, progress: &Progress) -> Result<()> {
        let Some(target) = &task.target else {
            return self.print(input, task, table, progress).context("cannot write to standard output");
        };
        let staging = StagedOutput::new(target.clone())?;
        let path = target.name();
        let save = || write_table(&mut File::create(staging.draft())?, task, TerminalInfo::FILE, table, progress);
        progress::show(&task.request.text, progress, save)
            .with_context(|| format!("cannot write {}", path.display()))?;
        staging.publish()?;
        if !self.args.quiet {
            message::note(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        if self.joins_json {
            writeln!(io::stdout(), "{}", if self.printed == 0 { "[]" } else { "}]" })?;
        }
        Ok(())
    }

    fn print(&mut self, input: &Path, task: &ReportTask, table: &Table, progress: &Progress) -> io::Result<()> {
        if table.is_empty() && task.format.kind.is_aligned() {
            return Ok(());
        }
        let mut out = io::stdout();
        out.write_all(self.preamble(input, task).as_bytes())?;
        self.printed += 1;
        let mut print = || write_table(&mut out, task, self.terminal, table, progress);
        // On a terminal the rows show the progress, and a bar would come between them.
        if self.terminal.is_terminal { print() } else { progress::show(&task.request.text, progress, print) }
    }

    fn preamble(&self, input: &Path, task: &ReportTask) -> String {
        let file = input.to_string_lossy();
        let request = task.request;
        if self.joins_json {
            let file = json_string(&file);
            let report = json_string(&request.text);
            return format!(
                "{}{{\"file\": {file}, \"report\": {report}, \"rows\": ",
                if self.printed == 0 { "[" } else { "},\n" }
            );
        }
        let gap = if self.printed == 0 { "" } else { "\n" };
        if self.args.quiet || !task.format.kind.is_aligned() {
            return gap.to_owned();
        }
        let of_file = if self.names_files { format!(" of {}", printable(&file)) } else { String::new() };
        let title = format!("{} ({}){of_file}", request.report.title, request.text);
        let heading = wrap(&title, "", self.terminal.width.unwrap_or(usize::MAX));
        let advice = rules::advice(request.report).map(|advice| wrap(advice, "", help::text_width()));
        format!("{gap}{heading}{}\n", advice.unwrap_or_default())
    }
}

fn write_table(
    out: &mut (dyn Write + Send),
    task: &ReportTask,
    terminal: TerminalInfo,
    table: &Table,
    progress: &Progress,
) -> io::Result<()> {
    let mut printer = TablePrinter::new(out, task.format, terminal);
    printer.page(table, progress)?;
    printer.finish()
}
