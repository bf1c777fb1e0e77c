//! Sends the model's stacks that Inductor keeps for the lines of the code that it generates.

use std::sync::Mutex;

use gpuscope_wire::operators::{CompiledLineText, encode};
use gpuscope_wire::records::CompiledLine;
use rustc_hash::FxHashSet;

use crate::connection::Connection;
use crate::locking::lock;
use crate::python::{Gil, Interpreter};

/// The generated files whose lines have been sent.
#[derive(Default)]
pub struct CompiledFiles(Mutex<FxHashSet<String>>);

impl CompiledFiles {
    pub fn send_lines(&self, connection: &Connection, python: &'static Interpreter, file: &str) {
        if lock(&self.0).insert(file.to_owned()) {
            for (line, traceback) in python.with_gil(|gil| line_map(gil, file)).unwrap_or_default() {
                connection
                    .send(&CompiledLine { line }, &encode(&CompiledLineText { file: file.to_owned(), traceback }));
            }
        }
    }
}

/// Reads `PyCodeCache.linemaps[file]`, a list of a tuple of lines and a tuple of tracebacks. It is also filled for code
/// that comes from Inductor's cache.
fn line_map(gil: Gil, file: &str) -> Option<Vec<(u32, String)>> {
    let cache = gil.field(gil.module("torch._inductor.codecache")?.get(), "PyCodeCache")?;
    let maps = gil.builtin_attribute(cache.get(), c"linemaps")?;
    let columns = gil.list_items(gil.item(maps.get(), file)?.get())?;
    let mut columns = columns.get().tuple_items();
    let rows = columns.next()?.tuple_items().zip(columns.next()?.tuple_items());
    rows.map(|(line, traceback)| Some((line.integer()? as u32, traceback.text().unwrap_or_default().into()))).collect()
}
