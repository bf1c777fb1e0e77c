//! Combines the page writer with the print flags of `gpuscope kernels`.

use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::process::ExitCode;

use super::flags::{PrintArgs, UnitMode};
use crate::page::PageWriter;
pub use crate::page::{number_column, text_column};

/// The writer for the pages of a kernel report, with the flags that say how values are printed.
pub struct KernelPageWriter {
    pub flags: PrintArgs,
    page: PageWriter,
}

impl KernelPageWriter {
    /// Creates a writer that prints to `log` if there is one, and otherwise to standard output.
    pub fn new(flags: PrintArgs, log: Option<File>) -> Self {
        Self { page: PageWriter::new(log).with_csv(flags.csv, flags.raw_text), flags }
    }

    pub fn scales_units(&self) -> bool {
        self.flags.print_units.map_or(!self.flags.csv, |units| units == UnitMode::Auto)
    }

    pub fn finish(self) -> anyhow::Result<ExitCode> {
        self.page.finish()
    }
}

impl Deref for KernelPageWriter {
    type Target = PageWriter;

    fn deref(&self) -> &PageWriter {
        &self.page
    }
}

impl DerefMut for KernelPageWriter {
    fn deref_mut(&mut self) -> &mut PageWriter {
        &mut self.page
    }
}
