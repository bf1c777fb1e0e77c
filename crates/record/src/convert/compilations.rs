//! Makes a range of each run of Python samples in which `torch.compile` compiles. PyTorch marks those only for its own profiler.

use gpuscope_model::ThreadId;
use gpuscope_model::codes::{nvtx_category, nvtx_event};
use gpuscope_model::tables::{nvtx, operator};

use super::recording::Recording;

/// The name that PyTorch's traces have for a compilation.
const NAME: &str = "entire_frame_compile";

/// A compilation that the latest sample of its thread was in.
pub struct Compilation {
    start: i64,
    end: i64,
    stack: i64,
}

impl Recording {
    /// Notes a sample of a thread, with its stack if it is compiling.
    pub(super) fn follow_compilations(&mut self, thread: ThreadId, time: i64, compiling: Option<i64>) {
        match compiling {
            Some(stack) => {
                self.compilations.entry(thread).or_insert(Compilation { start: time, end: time, stack }).end = time
            }
            None => self.compilations.remove(&thread).into_iter().for_each(|ended| self.add_compilation(thread, ended)),
        }
    }

    pub(super) fn end_compilations(&mut self) {
        std::mem::take(&mut self.compilations)
            .into_iter()
            .for_each(|(thread, ended)| self.add_compilation(thread, ended));
    }

    fn add_compilation(&mut self, thread: ThreadId, Compilation { start, end, stack }: Compilation) {
        let (name, duration) = (self.strings.intern(NAME), end - start);
        self.add_operator(operator::Row { start, duration, thread, name, stack: Some(stack), ..Default::default() });
        self.pending.nvtx.push(nvtx::Row {
            start,
            duration: Some(duration),
            event_type: nvtx_event::PUSH_POP_RANGE,
            thread,
            text: Some(NAME.to_owned()),
            domain: Some(0),
            category: Some(nvtx_category::OPERATOR),
            ..Default::default()
        });
    }
}
