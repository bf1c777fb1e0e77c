//! Sends the model's stacks that Inductor keeps for the lines of the code that it generates.

use std::sync::Mutex;

use gpuscope_wire::operators::{CompiledLineText, encode};
use gpuscope_wire::records::CompiledLine;
use rustc_hash::FxHashSet;

use crate::connection::Connection;
use crate::locking::lock;
use crate::python::{Gil, Interpreter, LiveFrame};

/// The generated files whose lines have been sent, each with whether that was for a partition.
#[derive(Default)]
pub struct CompiledFiles(Mutex<FxHashSet<(String, bool)>>);

impl CompiledFiles {
    /// `wrapper` is the frame of generated code among the thread's `frames`.
    pub fn send_lines(
        &self,
        connection: &Connection,
        python: &'static Interpreter,
        wrapper: &LiveFrame,
        frames: &[LiveFrame],
    ) {
        let (file, is_partition) = (wrapper.file(), wrapper.function() != "call");
        if !lock(&self.0).insert((file.to_string(), is_partition)) {
            return;
        }
        let send = |line, traceback, node| {
            connection
                .send(&CompiledLine { line }, &encode(&CompiledLineText { file: file.to_string(), traceback, node }));
        };
        if is_partition {
            let graph = python.with_gil(|gil| graph_text(gil, frames)).unwrap_or_default();
            nodes(&graph).for_each(|(traceback, node)| send(0, traceback, Some(node)));
        } else {
            let lines = python.with_gil(|gil| line_map(gil, &file)).unwrap_or_default();
            lines.into_iter().for_each(|(line, traceback)| send(line, traceback, None));
        }
    }
}

/// Reads the printed graph of the `CompiledFxGraph` that is being called.
fn graph_text(gil: Gil, frames: &[LiveFrame]) -> Option<String> {
    let graph =
        frames.iter().filter_map(LiveFrame::first_argument).find(|object| object.inherits(c"CompiledFxGraph"))?;
    Some(gil.field(graph, "inductor_post_grad_graph_str")?.get().text()?.into())
}

/// The traceback, name and operator of each node in a printed graph. A comment there has the innermost frame of the
/// nodes below it, as in `# File: model.py:8 in forward, code: return self.head(x)`.
fn nodes(graph: &str) -> impl Iterator<Item = (String, (String, String))> {
    let mut traceback = String::new();
    graph.lines().map(str::trim).filter_map(move |line| {
        if line.starts_with('#') {
            let frame = || {
                let (place, code) = line.split_once("File: ")?.1.split_once(", code: ")?;
                let (place, function) = place.rsplit_once(" in ")?;
                let (file, number) = place.rsplit_once(':')?;
                Some(format!("File \"{file}\", line {number}, in {function}\n{code}"))
            };
            traceback = frame().unwrap_or_default();
            return None;
        }
        let operator = line.split_once(" = torch.ops.")?.1.split('(').next()?;
        Some((traceback.clone(), (line.split([':', ' ']).next()?.to_owned(), operator.to_owned())))
    })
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
