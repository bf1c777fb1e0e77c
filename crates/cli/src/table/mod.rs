//! Writes tables: aligned for people, or as records for programs.

mod aligned;
mod cache;
mod format;
mod layout;
mod number;
mod ordered;
mod readable;
mod records;

use std::io::{self, IsTerminal, Write};
use std::ops::Range;

use gpuscope_engine::stats::{Progress, Table};

pub use format::{FormatKind, TableFormat, UnitScale};
pub use gpuscope_engine::stats::readable::{shorten, truncate, with_separators};
pub use readable::format_cell;
pub use records::{is_formula, json_string};

/// Says whether output goes to a terminal, and how wide its lines may be.
#[derive(Clone, Copy, Debug, Default)]
pub struct TerminalInfo {
    /// The maximum width of a line in characters, or `None` for no limit.
    pub width: Option<usize>,
    pub is_terminal: bool,
}

impl TerminalInfo {
    pub const FILE: Self = Self { width: None, is_terminal: false };

    /// Describes standard output. The variable `COLUMNS` overrides the terminal's width.
    pub fn stdout() -> Self {
        let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        Self { width: stated.filter(|width| *width > 0).or_else(measured), is_terminal: io::stdout().is_terminal() }
    }
}

/// Turns the rows of one table into bytes.
trait TableEncoder: Sync {
    fn header(&self, out: &mut Vec<u8>);

    /// `earlier` is the number of rows on the pages before this table.
    fn rows(&self, table: &Table, rows: Range<usize>, previous_rows: usize, out: &mut Vec<u8>);

    fn footer(&self, rows: usize, out: &mut Vec<u8>);
}

/// Writes one table, which may come in several pages. The first page sets the widths of the columns.
pub struct TablePrinter<'o> {
    out: &'o mut (dyn Write + Send),
    format: TableFormat,
    terminal: TerminalInfo,
    encoder: Option<Box<dyn TableEncoder>>,
    rows: usize,
}

impl<'o> TablePrinter<'o> {
    pub fn new(out: &'o mut (dyn Write + Send), format: TableFormat, terminal: TerminalInfo) -> Self {
        Self { out, format, terminal, encoder: None, rows: 0 }
    }

    pub fn page(&mut self, table: &Table, progress: &Progress) -> io::Result<()> {
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => {
                let encoder: Box<dyn TableEncoder> = match self.format.kind {
                    FormatKind::Column | FormatKind::Table => {
                        Box::new(aligned::AlignedEncoder::new(table, self.format, self.terminal))
                    }
                    _ => Box::new(records::RecordEncoder::new(&table.columns, self.format, self.terminal)),
                };
                let mut header = Vec::new();
                encoder.header(&mut header);
                self.out.write_all(&header)?;
                none.insert(encoder)
            }
        };
        ordered::write_rows(self.out, table.len(), progress, |rows, out| encoder.rows(table, rows, self.rows, out))?;
        self.rows += table.len();
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        let mut footer = Vec::new();
        if let Some(encoder) = self.encoder {
            encoder.footer(self.rows, &mut footer);
        }
        self.out.write_all(&footer)?;
        self.out.flush()
    }
}
