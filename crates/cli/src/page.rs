//! Prints titles, paragraphs and tables for people to read, or tables as CSV in ncu's style.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use gpuscope_engine::stats::{Cell, Column, Progress, Table, Unit};
use unicode_width::UnicodeWidthStr;

use crate::message::{printable, wrap};
use crate::table::{FormatKind, TableFormat, TablePrinter, TerminalInfo, is_formula};

const INDENT: &str = "  ";
/// Long lines of prose are hard to read, however wide the terminal.
const MAX_PARAGRAPH_WIDTH: usize = 100;

/// Writes titles, paragraphs and tables to standard output or a log file, fitted to the terminal's width.
pub struct PageWriter {
    is_csv: bool,
    /// Whether CSV text that a spreadsheet would take for a formula is left unescaped.
    raw_text: bool,
    pub terminal: TerminalInfo,
    writer: BufWriter<Box<dyn Write>>,
}

/// The style of a line in a terminal. The values are ANSI SGR codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextStyle {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
}

/// Returns a left-aligned column for text.
pub fn text_column(heading: &str) -> Column {
    Column { name: heading.to_owned().into(), ..Column::new("", Unit::None, "") }
}

/// Returns a right-aligned column for numbers.
pub fn number_column(heading: &str) -> Column {
    Column { unit: Unit::Count, ..text_column(heading) }
}

impl PageWriter {
    /// Creates a writer that prints to `log` if there is one, and otherwise to standard output.
    pub fn new(log: Option<File>) -> Self {
        let (terminal, writer): (_, Box<dyn Write>) = match log {
            Some(log) => (TerminalInfo { is_terminal: log.is_terminal(), ..TerminalInfo::FILE }, Box::new(log)),
            None => (TerminalInfo::stdout(), Box::new(io::stdout())),
        };
        Self { is_csv: false, raw_text: false, terminal, writer: BufWriter::new(writer) }
    }

    pub fn with_csv(self, is_csv: bool, raw_text: bool) -> Self {
        Self { is_csv, raw_text, ..self }
    }

    /// Prints one line of CSV, with every field quoted as ncu does.
    pub fn record<T: AsRef<str>>(&mut self, fields: impl IntoIterator<Item = T>) -> io::Result<()> {
        for (index, field) in fields.into_iter().enumerate() {
            let field = field.as_ref();
            let is_negative = field.starts_with('-') && field.parse::<f64>().is_ok_and(f64::is_finite);
            let apostrophe = if is_formula(field) && !is_negative && !self.raw_text { "'" } else { "" };
            let field = if self.terminal.is_terminal { printable(field) } else { field.into() };
            write!(self.writer, "{}\"{apostrophe}{}\"", if index == 0 { "" } else { "," }, field.replace('"', "\"\""))?;
        }
        self.blank()
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.writer)
    }

    /// Prints a title, which is bold in a terminal.
    pub fn title(&mut self, depth: usize, text: &str) -> io::Result<()> {
        self.line(depth, text, TextStyle::Bold)
    }

    /// Prints one line without wrapping it.
    pub fn line(&mut self, depth: usize, text: &str, style: TextStyle) -> io::Result<()> {
        let is_styled = self.terminal.is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let indent = INDENT.repeat(depth);
        let text = printable(text);
        match style {
            _ if style == TextStyle::Plain || !is_styled => writeln!(self.writer, "{indent}{text}"),
            _ => writeln!(self.writer, "{indent}\x1b[{}m{text}\x1b[0m", style as u8),
        }
    }

    /// Prints one JSON document as it is, or several as an array.
    pub fn documents(&mut self, documents: &[impl serde::Serialize]) -> io::Result<()> {
        match documents {
            [] => Ok(()),
            [document] => self.json(document),
            several => self.json(&several),
        }
    }

    /// Prints a JSON document. All control characters are escaped, including those that JSON allows.
    pub fn json(&mut self, document: &impl serde::Serialize) -> io::Result<()> {
        for line in serde_json::to_string_pretty(document)?.split('\n') {
            for c in line.chars() {
                if c.is_control() {
                    write!(self.writer, "\\u{:04x}", u32::from(c))
                } else {
                    write!(self.writer, "{c}")
                }?;
            }
            self.blank()?;
        }
        Ok(())
    }

    /// Prints a paragraph, wrapped to the terminal's width.
    pub fn paragraph(&mut self, depth: usize, text: &str) -> io::Result<()> {
        let width = self.terminal.width.map_or(MAX_PARAGRAPH_WIDTH, |width| width.min(MAX_PARAGRAPH_WIDTH));
        let text = text.replace(['\n', '\r'], " ");
        self.writer.write_all(wrap(&printable(text.trim()), &INDENT.repeat(depth), width).as_bytes())
    }

    /// Prints a table of text. If all column headings are empty, the header line is left out.
    pub fn table(&mut self, depth: usize, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        self.styled_table(depth, columns, rows, &[])
    }

    /// Prints a table of text with a style for each row.
    pub fn styled_table(
        &mut self,
        depth: usize,
        columns: Vec<Column>,
        rows: Vec<Vec<String>>,
        styles: &[TextStyle],
    ) -> io::Result<()> {
        if self.is_csv {
            self.record(columns.iter().map(|column| &column.name))?;
            return rows.iter().try_for_each(|row| self.record(row));
        }
        let mut format = TableFormat::new(FormatKind::Column);
        format.csv_flag = "--csv";
        format.header = columns.iter().any(|column| !column.name.is_empty());
        let cell = |text: String| if text.is_empty() { Cell::Null } else { Cell::from(text) };
        let table = Table::new(columns, rows.into_iter().map(|row| row.into_iter().map(cell)).collect());
        self.typed_table(depth, &table, format, styles)
    }

    /// Prints a table of typed cells in any format. `styles` apply to the rows of an aligned table.
    pub fn typed_table(
        &mut self,
        depth: usize,
        table: &Table,
        format: TableFormat,
        styles: &[TextStyle],
    ) -> io::Result<()> {
        let available_width = |width: usize| width.saturating_sub(INDENT.len() * depth).max(1);
        let terminal = TerminalInfo { width: self.terminal.width.map(available_width), ..self.terminal };
        let mut text = Vec::new();
        let mut printer = TablePrinter::new(&mut text, format, terminal);
        printer.page(table, &Progress::default())?;
        printer.finish()?;
        if !format.kind.is_aligned() {
            return self.writer.write_all(&text);
        }
        let header_lines = if !format.header {
            0
        } else if format.kind == FormatKind::Table {
            3
        } else {
            2
        };
        let styles = std::iter::repeat_n(&TextStyle::Plain, header_lines)
            .chain(styles)
            .chain(std::iter::repeat(&TextStyle::Plain));
        String::from_utf8_lossy(&text).lines().zip(styles).try_for_each(|(line, style)| self.line(depth, line, *style))
    }

    /// Prints a table that ignores the terminal's width, so that names stay whole and can be copied.
    pub fn full_width_table(&mut self, depth: usize, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        self.without_width_limit(|page| page.table(depth, columns, rows))
    }

    /// Runs `print` with no limit on the width of lines.
    pub fn without_width_limit(&mut self, print: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let width = self.terminal.width.take();
        let written = print(self);
        self.terminal.width = width;
        written
    }

    /// Prints a table. Columns that do not fit continue in another table below, which repeats the first column.
    pub fn wrapped_table(&mut self, depth: usize, columns: &[Column], rows: &[Vec<String>]) -> io::Result<()> {
        const GAP: usize = 2;
        let width = |at: usize| rows.iter().map(|row| row[at].width()).fold(columns[at].name.width(), usize::max);
        let available_width = self.terminal.width.unwrap_or(usize::MAX).saturating_sub(INDENT.len() * depth + width(0));
        let mut next = 1;
        while next < columns.len() {
            let mut shown = vec![0];
            let mut used = 0;
            while next < columns.len() && (used == 0 || used + GAP + width(next) <= available_width) {
                shown.push(next);
                used += GAP + width(next);
                next += 1;
            }
            let cells = rows.iter().map(|row| shown.iter().map(|at| row[*at].clone()).collect());
            self.table(depth, shown.iter().map(|at| columns[*at].clone()).collect(), cells.collect())?;
            if next < columns.len() {
                self.blank()?;
            }
        }
        Ok(())
    }

    /// Flushes the output. Call this before a message on standard error that must follow it.
    pub fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }

    pub fn finish(mut self) -> anyhow::Result<ExitCode> {
        self.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
