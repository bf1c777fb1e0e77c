//! Summaries of the tables whose events have a name and a code for their kind.

use gpuscope_model::{Col, StringId, TableDef};

use crate::summary::{Groups, Summary, time_rows};
use crate::{Result, Rows, View, cells};

/// The table and columns of some named events. Events without a name are skipped.
pub(crate) struct NamedEvents {
    pub table: &'static TableDef,
    pub code: Col<u32>,
    pub name: Col<StringId>,
}

impl NamedEvents {
    /// The durations of each code and name.
    pub fn summarize(&self, view: &View) -> Result<Vec<((u32, StringId), Summary)>> {
        let parts = view.scan(self.table, &[self.code.name, self.name.name], |events| {
            let (codes, names) = (events.column(self.code), events.column(self.name));
            let keyed = events
                .iter()
                .filter_map(|event| Some(((codes.value(event.row), names.get(event.row)?), event.duration())));
            keyed.collect::<Groups<_>>()
        })?;
        Ok(Groups::merge(parts).summarize())
    }

    /// The time columns and the name, for each of the codes that `wanted` accepts.
    pub fn rows<'v>(&self, view: &'v View, wanted: impl Fn(u32) -> bool) -> Result<Rows<'v>> {
        let strings = view.strings()?;
        let mut summaries = self.summarize(view)?;
        summaries.retain(|((code, _), _)| wanted(*code));
        Ok(time_rows(summaries, |(_, name)| cells![strings.text(name)]))
    }
}
