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

pub use format::{Format, Scale, Shape};
pub use gpuscope_engine::stats::readable::{shorten, truncate, with_separators};
pub use readable::show;
pub use records::{is_formula, json_string};

/// What lies at the other end of the output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Medium {
    /// The columns that a line may take.
    pub width: Option<usize>,
    pub is_terminal: bool,
}

impl Medium {
    pub const FILE: Self = Self { width: None, is_terminal: false };

    pub fn stdout() -> Self {
        let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into());
        Self { width: stated.filter(|width| *width > 0).or_else(measured), is_terminal: io::stdout().is_terminal() }
    }
}

/// Turns the rows of one table into bytes.
trait Encoder: Sync {
    fn head(&self, out: &mut Vec<u8>);

    /// `earlier` is the number of rows on the pages before this table.
    fn rows(&self, table: &Table, rows: Range<usize>, earlier: usize, out: &mut Vec<u8>);

    fn foot(&self, rows: usize, out: &mut Vec<u8>);
}

/// Writes one table, which may come in several pages. The first page settles the widths of the columns.
pub struct Printer<'o> {
    out: &'o mut (dyn Write + Send),
    format: Format,
    medium: Medium,
    encoder: Option<Box<dyn Encoder>>,
    rows: usize,
}

impl<'o> Printer<'o> {
    pub fn new(out: &'o mut (dyn Write + Send), format: Format, medium: Medium) -> Self {
        Self { out, format, medium, encoder: None, rows: 0 }
    }

    pub fn page(&mut self, table: &Table, progress: &Progress) -> io::Result<()> {
        let encoder = match &mut self.encoder {
            Some(encoder) => encoder,
            none => {
                let encoder: Box<dyn Encoder> = match self.format.shape {
                    Shape::Column | Shape::Table => Box::new(aligned::Aligned::new(table, self.format, self.medium)),
                    _ => Box::new(records::Records::new(&table.columns, self.format, self.medium)),
                };
                let mut head = Vec::new();
                encoder.head(&mut head);
                self.out.write_all(&head)?;
                none.insert(encoder)
            }
        };
        ordered::write_rows(self.out, table.len(), progress, |rows, out| encoder.rows(table, rows, self.rows, out))?;
        self.rows += table.len();
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        let mut foot = Vec::new();
        if let Some(encoder) = self.encoder {
            encoder.foot(self.rows, &mut foot);
        }
        self.out.write_all(&foot)?;
        self.out.flush()
    }
}
