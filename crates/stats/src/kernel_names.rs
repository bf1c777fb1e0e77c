//! Gives each kernel of a timeline its names, where the file leaves one of them null or empty.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array};
use gpuscope_model::tables::kernel::{self, DEMANGLED_NAME, MANGLED_NAME, SHORT_NAME};
use gpuscope_model::{Batch, Col, Error, StringId, Strings, TableDef, Trace};

use crate::Result;

/// For each name, the columns that it may be taken from. The first that is not empty is used.
const SOURCES: [[Col<StringId>; 3]; 3] = [
    [DEMANGLED_NAME, MANGLED_NAME, SHORT_NAME],
    [SHORT_NAME, DEMANGLED_NAME, MANGLED_NAME],
    [MANGLED_NAME, DEMANGLED_NAME, SHORT_NAME],
];
/// No string has this id, so it reads as [`Strings::LOST`].
const NO_NAME: StringId = StringId(u32::MAX);

/// Reads parts of the kernel table, with the names filled in.
pub(crate) struct KernelNameFiller {
    empty_strings: Vec<StringId>,
}

impl KernelNameFiller {
    /// Whether these columns include a name of kernels.
    pub fn are_among(table: &TableDef, columns: &[&str]) -> bool {
        table.name == kernel::TABLE.name && SOURCES.iter().any(|[own, ..]| columns.contains(&own.name))
    }

    pub fn new(strings: &Strings) -> Self {
        let mut empty_strings =
            Vec::from_iter(strings.iter().filter(|(_, text)| text.trim().is_empty()).map(|(id, _)| id));
        empty_strings.sort_unstable();
        Self { empty_strings }
    }

    pub fn batch(&self, trace: &dyn Trace, part: usize, columns: &[&str]) -> Result<Batch> {
        let stored = trace.read_part(kernel::TABLE.name, part, columns)?;
        let batch = Batch::new(kernel::TABLE, columns, &stored)?;
        let wanted = || SOURCES.iter().filter(|[own, ..]| columns.contains(&own.name));
        if !wanted().any(|[own, ..]| self.has_gap(&batch, *own)) {
            return Ok(batch);
        }

        let names = trace.batch(kernel::TABLE, part, &SOURCES.map(|[own, ..]| own.name))?;
        let filled = wanted().map(|sources| {
            let own = sources[0].name;
            let sources = sources.map(|source| names.column(source));
            let name = |row| {
                let found = sources.iter().filter_map(|source| source.get(row)).find(|id| !self.is_empty(*id));
                // Readers take the demangled name where there is no symbol.
                match own == MANGLED_NAME.name {
                    true => sources[0].get(row).filter(|id| !self.is_empty(*id)).map(|id| id.0),
                    false => Some(found.unwrap_or(NO_NAME).0),
                }
            };
            (own, Arc::new(UInt32Array::from_iter((0..names.len()).map(name))) as ArrayRef)
        });
        let others = columns.iter().filter(|name| wanted().all(|[own, ..]| own.name != **name));
        let others = others.filter_map(|name| Some((*name, stored.column_by_name(name)?.clone())));
        let whole = RecordBatch::try_from_iter(filled.chain(others)).map_err(Error::source_of)?;
        Ok(Batch::new(kernel::TABLE, columns, &whole)?)
    }

    fn is_empty(&self, id: StringId) -> bool {
        self.empty_strings.binary_search(&id).is_ok()
    }

    /// Whether any kernel lacks this name. Only the mangled name may be null.
    fn has_gap(&self, batch: &Batch, name: Col<StringId>) -> bool {
        let ids = batch.column(name);
        let is_required = name.name != MANGLED_NAME.name;
        (0..batch.len()).any(|row| ids.get(row).map_or(is_required, |id| self.is_empty(id)))
    }
}
