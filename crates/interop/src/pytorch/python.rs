//! The calls of Python functions and of modules, which `with_stack` records.

use std::cmp::Reverse;

use gpuscope_model::tables::python_call;
use gpuscope_model::{Interner, MemoryTrace, StringId, ThreadId};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::builder::{PendingRows, ThreadRegistry, end_of, push_checked};

/// A function, as the name of an event or a frame of a `Call stack` gives it.
#[derive(Clone, Debug)]
pub(super) struct Function {
    pub name: StringId,
    /// The file and line. A built-in function and a module have none.
    pub source: Option<(StringId, u32)>,
    /// The class of a module, and PyTorch's number for this instance of it.
    pub module: Option<(Box<str>, u32)>,
}

impl Function {
    /// Parses `models.py(48): forward`, `nn.Module: Linear_3` or `<built-in function len>`.
    fn parse(label: &str, strings: &mut Interner) -> Self {
        let in_file = label.rsplit_once("): ").and_then(|(place, name)| {
            let (file, line) = place.rsplit_once('(')?;
            Some((file, line.parse().ok()?, name))
        });
        if let Some((file, line, name)) = in_file {
            return Self {
                name: strings.intern(name),
                source: Some((strings.intern(&windows_path(file)), line)),
                module: None,
            };
        }
        let module = label.strip_prefix("nn.Module: ").map(|instance| {
            let numbered = instance.rsplit_once('_').and_then(|(class, number)| Some((class, number.parse().ok()?)));
            let (class, number) = numbered.unwrap_or((instance, 0));
            (class.into(), number)
        });
        // The address of a method's object differs from call to call, and says nothing.
        let name = match label.rsplit_once(" at 0x").filter(|_| label.starts_with('<')) {
            Some((method, _)) => strings.intern(&format!("{method}>")),
            None => strings.intern(label),
        };
        Self { name, source: None, module }
    }
}

/// Restores a path such as `torch\nn\functional.py`, whose backslashes PyTorch did not escape.
fn windows_path(file: &str) -> String {
    let escapes = [('\n', r"\n"), ('\t', r"\t"), ('\r', r"\r"), ('\u{8}', r"\b"), ('\u{c}', r"\f")];
    let escapes = escapes.into_iter().filter(|_| file.ends_with(".py") && !file.contains('/'));
    escapes.fold(file.to_owned(), |file, (control, spelling)| file.replace(control, spelling))
}

/// One call of a Python function.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub thread: ThreadId,
    pub start: i64,
    pub end: i64,
    /// An index into [`PythonCalls::functions`].
    pub function: u32,
}

/// All Python calls of a trace, and the functions that they call.
#[derive(Debug, Default)]
pub(super) struct PythonCalls {
    indices: FxHashMap<Box<str>, u32>,
    pub functions: Vec<Function>,
    pub calls: Vec<Call>,
}

impl PythonCalls {
    /// The index of the function with this label.
    pub fn function(&mut self, label: &str, strings: &mut Interner) -> u32 {
        if let Some(index) = self.indices.get(label) {
            return *index;
        }
        let index = self.functions.len() as u32;
        self.functions.push(Function::parse(label, strings));
        self.indices.insert(label.into(), index);
        index
    }

    pub fn add(&mut self, label: &str, thread: ThreadId, times: (i64, i64), strings: &mut Interner) -> Result<()> {
        let Some(end) = end_of(times) else { return Ok(()) };
        let call = Call { thread, start: times.0, end, function: self.function(label, strings) };
        push_checked(&mut self.calls, call)
    }

    /// Sorts the calls by thread, and then each before those that it makes.
    pub fn sort(&mut self, threads: &ThreadRegistry) {
        // A thread that runs only Python can have a `pid` of 0, which is no process of the trace.
        if let Some(busiest) = threads.busiest_process() {
            let strays = self
                .calls
                .iter_mut()
                .filter(|call| call.thread.pid() == 0 && !threads.has_process(call.thread.process()));
            strays.for_each(|call| call.thread = busiest.thread(call.thread.tid()));
        }
        // The sort is stable, as only the order in the file tells a caller from a callee with the same times.
        self.calls.sort_by_key(|call| (call.thread, call.start, Reverse(call.end)));
    }

    pub fn finish(self, trace: &mut MemoryTrace, origin: i64) -> Result<()> {
        let mut rows = PendingRows::default();
        for Call { thread, start, end, function } in self.calls {
            let function = &self.functions[function as usize];
            let (file, line) = function.source.unzip();
            rows.push(python_call::Row { start, duration: end - start, thread, function: function.name, file, line });
        }
        rows.finish(trace, origin)
    }
}
