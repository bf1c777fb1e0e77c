//! A page of titles, prose and tables for people, or of ncu's CSV.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;

use gpuscope_engine::stats::{Cell, Column, Progress, Table, Unit};
use unicode_width::UnicodeWidthStr;

use crate::message::{printable, wrap};
use crate::table::{Format, Medium, Printer, Shape, is_formula};

const INDENT: &str = "  ";
/// Long lines of prose are hard to read, however wide the terminal.
const PROSE_WIDTH: usize = 100;

pub struct Page {
    is_csv: bool,
    /// In CSV, text that looks like a formula stays as it is.
    raw_text: bool,
    pub medium: Medium,
    sink: BufWriter<Box<dyn Write>>,
}

/// By the terminal's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
}

/// A column of text.
pub fn left(heading: &str) -> Column {
    Column { name: heading.to_owned().into(), ..Column::new("", Unit::None, "") }
}

/// A column of numbers.
pub fn right(heading: &str) -> Column {
    Column { unit: Unit::Count, ..left(heading) }
}

impl Page {
    /// It goes to `log` if there is one, and else to standard output.
    pub fn new(log: Option<File>) -> Self {
        let (medium, sink): (_, Box<dyn Write>) = match log {
            Some(log) => (Medium { is_terminal: log.is_terminal(), ..Medium::FILE }, Box::new(log)),
            None => (Medium::stdout(), Box::new(io::stdout())),
        };
        Self { is_csv: false, raw_text: false, medium, sink: BufWriter::new(sink) }
    }

    pub fn with_csv(self, is_csv: bool, raw_text: bool) -> Self {
        Self { is_csv, raw_text, ..self }
    }

    /// One line of CSV, with every field in quotes as ncu has them.
    pub fn record<T: AsRef<str>>(&mut self, fields: impl IntoIterator<Item = T>) -> io::Result<()> {
        for (index, field) in fields.into_iter().enumerate() {
            let field = field.as_ref();
            let is_negative = field.starts_with('-') && field.parse::<f64>().is_ok_and(f64::is_finite);
            let guard = if is_formula(field) && !is_negative && !self.raw_text { "'" } else { "" };
            let field = if self.medium.is_terminal { printable(field) } else { field.into() };
            write!(self.sink, "{}\"{guard}{}\"", if index == 0 { "" } else { "," }, field.replace('"', "\"\""))?;
        }
        self.blank()
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.sink)
    }

    /// Bold in a terminal.
    pub fn title(&mut self, depth: usize, text: &str) -> io::Result<()> {
        self.line(depth, text, Style::Bold)
    }

    /// One that is never broken.
    pub fn line(&mut self, depth: usize, text: &str, style: Style) -> io::Result<()> {
        let is_styled = self.medium.is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let (indent, text) = (INDENT.repeat(depth), printable(text));
        match style {
            _ if style == Style::Plain || !is_styled => writeln!(self.sink, "{indent}{text}"),
            _ => writeln!(self.sink, "{indent}\x1b[{}m{text}\x1b[0m", style as u8),
        }
    }

    /// Control characters are escaped, also those that JSON allows.
    /// Several make a list.
    pub fn documents(&mut self, documents: &[impl serde::Serialize]) -> io::Result<()> {
        match documents {
            [] => Ok(()),
            [document] => self.json(document),
            several => self.json(&several),
        }
    }

    pub fn json(&mut self, document: &impl serde::Serialize) -> io::Result<()> {
        for line in serde_json::to_string_pretty(document)?.split('\n') {
            for c in line.chars() {
                if c.is_control() { write!(self.sink, "\\u{:04x}", u32::from(c)) } else { write!(self.sink, "{c}") }?;
            }
            self.blank()?;
        }
        Ok(())
    }

    pub fn prose(&mut self, depth: usize, text: &str) -> io::Result<()> {
        let width = self.medium.width.map_or(PROSE_WIDTH, |width| width.min(PROSE_WIDTH));
        let text = text.replace(['\n', '\r'], " ");
        self.sink.write_all(wrap(&printable(text.trim()), &INDENT.repeat(depth), width).as_bytes())
    }

    /// A table with no headings has no line for them.
    pub fn table(&mut self, depth: usize, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        self.styled_table(depth, columns, rows, &[])
    }

    pub fn styled_table(
        &mut self,
        depth: usize,
        columns: Vec<Column>,
        rows: Vec<Vec<String>>,
        styles: &[Style],
    ) -> io::Result<()> {
        if self.is_csv {
            self.record(columns.iter().map(|column| &column.name))?;
            return rows.iter().try_for_each(|row| self.record(row));
        }
        let mut format = Format::new(Shape::Column);
        format.csv_flag = "--csv";
        format.header = columns.iter().any(|column| !column.name.is_empty());
        let cell = |text: String| if text.is_empty() { Cell::Null } else { Cell::from(text) };
        let table = Table::new(columns, rows.into_iter().map(|row| row.into_iter().map(cell)).collect());
        self.typed_table(depth, &table, format, styles)
    }

    /// In any format. `styles` are those of the rows of an aligned table.
    pub fn typed_table(&mut self, depth: usize, table: &Table, format: Format, styles: &[Style]) -> io::Result<()> {
        let room = |width: usize| width.saturating_sub(INDENT.len() * depth).max(1);
        let medium = Medium { width: self.medium.width.map(room), ..self.medium };
        let mut text = Vec::new();
        let mut printer = Printer::new(&mut text, format, medium);
        printer.page(table, &Progress::default())?;
        printer.finish()?;
        if !format.shape.is_aligned() {
            return self.sink.write_all(&text);
        }
        let headings = if !format.header {
            0
        } else if format.shape == Shape::Table {
            3
        } else {
            2
        };
        let styles = std::iter::repeat_n(&Style::Plain, headings).chain(styles).chain(std::iter::repeat(&Style::Plain));
        String::from_utf8_lossy(&text).lines().zip(styles).try_for_each(|(line, style)| self.line(depth, line, *style))
    }

    /// A table that ignores the terminal's width, for names that are there to be copied.
    pub fn uncut_table(&mut self, depth: usize, columns: Vec<Column>, rows: Vec<Vec<String>>) -> io::Result<()> {
        self.uncut(|page| page.table(depth, columns, rows))
    }

    pub fn uncut(&mut self, print: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let width = self.medium.width.take();
        let written = print(self);
        self.medium.width = width;
        written
    }

    /// A table that goes on below where it is too wide, with its first column again.
    pub fn folded_table(&mut self, depth: usize, columns: &[Column], rows: &[Vec<String>]) -> io::Result<()> {
        const GAP: usize = 2;
        let width = |at: usize| rows.iter().map(|row| row[at].width()).fold(columns[at].name.width(), usize::max);
        let room = self.medium.width.unwrap_or(usize::MAX).saturating_sub(INDENT.len() * depth + width(0));
        let mut next = 1;
        while next < columns.len() {
            let (mut shown, mut used) = (vec![0], 0);
            while next < columns.len() && (used == 0 || used + GAP + width(next) <= room) {
                shown.push(next);
                (used, next) = (used + GAP + width(next), next + 1);
            }
            let cells = rows.iter().map(|row| shown.iter().map(|at| row[*at].clone()).collect());
            self.table(depth, shown.iter().map(|at| columns[*at].clone()).collect(), cells.collect())?;
            if next < columns.len() {
                self.blank()?;
            }
        }
        Ok(())
    }

    /// Call before a message that must come after the output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }

    pub fn finish(mut self) -> anyhow::Result<ExitCode> {
        self.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
