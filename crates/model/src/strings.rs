//! The `string` table, which stores once each name that many rows share.

use rustc_hash::FxHashMap;

use crate::tables::string;
use crate::{Result, StringId, Trace};

/// The `string` table, for look-up.
#[derive(Debug, Default)]
pub struct Strings(FxHashMap<StringId, Box<str>>);

impl Strings {
    /// The text of a name whose row was lost with a damaged part of the file.
    pub const LOST: &'static str = "<unknown>";

    pub fn load(trace: &dyn Trace) -> Result<Self> {
        Ok(Self(trace.rows::<string::Row>()?.into_iter().map(|row| (row.id, row.value.into())).collect()))
    }

    pub fn get(&self, id: StringId) -> Option<&str> {
        self.0.get(&id).map(AsRef::as_ref)
    }

    pub fn text(&self, id: StringId) -> &str {
        self.get(id).unwrap_or(Self::LOST)
    }

    pub fn iter(&self) -> impl Iterator<Item = (StringId, &str)> {
        self.0.iter().map(|(id, text)| (*id, text.as_ref()))
    }
}

/// Gives each distinct text one id, and keeps the rows that are still to be written.
#[derive(Debug, Default)]
pub struct Interner {
    ids: FxHashMap<Box<str>, StringId>,
    new_rows: Vec<string::Row>,
}

impl Interner {
    pub fn intern(&mut self, text: &str) -> StringId {
        if let Some(id) = self.ids.get(text) {
            return *id;
        }
        let id = StringId(self.ids.len() as u32);
        self.ids.insert(text.into(), id);
        self.new_rows.push(string::Row { id, value: text.to_owned() });
        id
    }

    /// Marks all strings as unwritten, so that the next output file gets them too.
    pub fn mark_all_unwritten(&mut self) {
        self.new_rows = self.ids.iter().map(|(text, id)| string::Row { id: *id, value: text.to_string() }).collect();
        self.new_rows.sort_by_key(|row| row.id);
    }

    pub fn take_new_rows(&mut self) -> Vec<string::Row> {
        std::mem::take(&mut self.new_rows)
    }
}
