//! The operators of a trace, and the stack, module and pass in which each was called.

use std::cmp::Reverse;

use gpuscope_memory::Budget;
use gpuscope_model::codes::{PYTHON_LINES_PROPERTY, pass};
use gpuscope_model::tables::{operator, property};
use gpuscope_model::{Interner, MemoryTrace, ProcessId, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::event::KinetoEvent;
use super::modules::ModuleTree;
use super::python::PythonCalls;
use super::stacks::StackTree;
use crate::Result;
use crate::builder::{PendingRows, ThreadRegistry, end_of, push_checked};

/// The innermost Python stack and module at some moment, as nodes of their trees.
#[derive(Clone, Copy, Debug, Default)]
struct Context {
    stack: Option<u32>,
    module: Option<u32>,
}

/// A call of an operator, or an annotation of an optimizer.
#[derive(Clone, Copy, Debug, Default)]
struct Call {
    thread: ThreadId,
    start: i64,
    end: i64,
    /// An annotation has none.
    name: Option<StringId>,
    inputs: [Option<StringId>; 4],
    details: Option<StringId>,
    sequence: Option<i64>,
    forward_thread: Option<i64>,
    pass: Option<u32>,
    context: Context,
}

/// Holds the operators until the end of the file, as Python's calls come after them.
#[derive(Debug, Default)]
pub(super) struct Operators {
    calls: Vec<Call>,
    pub python: PythonCalls,
    stacks: StackTree,
    modules: ModuleTree,
    /// What each `Call stack` argument has given.
    call_stacks: FxHashMap<(ProcessId, Box<str>), Context>,
}

impl Operators {
    pub fn add(
        &mut self,
        event: &KinetoEvent,
        thread: ThreadId,
        times: (i64, i64),
        strings: &mut Interner,
    ) -> Result<()> {
        // The operator's range counts as an event with invalid times.
        let Some(end) = end_of(times) else { return Ok(()) };
        let forward_thread = event.arguments.forward_thread.filter(|thread| *thread > 0);
        let is_backward = forward_thread.is_some() || event.name.starts_with("autograd::engine::evaluate_function");
        let call = Call {
            thread,
            start: times.0,
            end,
            name: Some(strings.intern(&event.name)),
            inputs: event.inputs.each_ref().map(|list| list.starts_with('[').then(|| strings.intern(list))),
            details: (event.details != "{").then(|| strings.intern(&format!("{}}}", event.details))),
            sequence: event.arguments.sequence.filter(|number| *number >= 0),
            forward_thread,
            pass: is_backward.then_some(pass::BACKWARD),
            context: self.parse_call_stack(&event.call_stack, thread.process(), strings),
        };
        push_checked(&mut self.calls, call)
    }

    /// Notes an annotation if it tells the pass of the operators inside it.
    pub fn add_annotation(&mut self, name: &str, thread: ThreadId, times: (i64, i64)) -> Result<()> {
        let is_optimizer = name.starts_with("Optimizer.step#") || name.starts_with("Optimizer.zero_grad#");
        let Some(end) = end_of(times).filter(|_| is_optimizer) else { return Ok(()) };
        push_checked(
            &mut self.calls,
            Call { thread, start: times.0, end, pass: Some(pass::OPTIMIZER), ..Call::default() },
        )
    }

    fn parse_call_stack(&mut self, frames: &str, process: ProcessId, strings: &mut Interner) -> Context {
        if frames.is_empty() {
            return Context::default();
        }
        let key = (process, frames.into());
        if let Some(context) = self.call_stacks.get(&key) {
            return *context;
        }
        let mut context = Context::default();
        for label in frames.rsplit(';').map(str::trim).filter(|label| !label.is_empty()) {
            let function = self.python.function(label, strings);
            context = self.enter(context, process, function);
        }
        self.call_stacks.insert(key, context);
        context
    }

    /// The context inside a call of `function`.
    fn enter(&mut self, Context { stack, module }: Context, process: ProcessId, function: u32) -> Context {
        let called = &self.python.functions[function as usize];
        Context {
            stack: called.source.map(|_| self.stacks.call(stack, function)).or(stack),
            module: called.module.as_ref().map(|_| self.modules.call(module, (process, function))).or(module),
        }
    }

    /// Gives each operator the context of the innermost Python call around it. Both lists must be sorted.
    fn find_contexts(&mut self) {
        let mut open = Vec::<(ThreadId, i64, Context)>::new();
        let mut next = 0;
        for at in 0..self.calls.len() {
            let Call { thread, start, .. } = self.calls[at];
            while let Some(&call) =
                self.python.calls.get(next).filter(|call| (call.thread, call.start) <= (thread, start))
            {
                next += 1;
                while open.pop_if(|(thread, end, _)| *thread != call.thread || *end <= call.start).is_some() {}
                // The profiler misses some returns. Such a call still ends with its caller.
                let (end, outer) =
                    open.last().map_or((call.end, Context::default()), |(_, end, outer)| (call.end.min(*end), *outer));
                open.push((call.thread, end, self.enter(outer, call.thread.process(), call.function)));
            }
            while open.pop_if(|(other, end, _)| *other != thread || *end <= start).is_some() {}
            if let Some((_, _, context)) = open.last() {
                self.calls[at].context = *context;
            }
        }
    }

    /// Gives each operator its pass, where it or the calls around it tell.
    fn find_passes(&mut self) {
        let is_backward = |call: &&Call| call.pass == Some(pass::BACKWARD);
        let backward = self.calls.iter().filter(is_backward).map(|call| (call.thread.process(), call.start, call.end));
        let mut backward = Vec::from_iter(backward);
        backward.sort_unstable();
        // The thread, the time from which the pass holds, the end, and the pass.
        let mut open = Vec::<(ThreadId, i64, i64, u32)>::new();
        for call in &mut self.calls {
            while open.pop_if(|(thread, _, end, _)| *thread != call.thread || *end <= call.start).is_some() {}
            let mut from = call.start;
            if call.pass == Some(pass::OPTIMIZER) {
                // An optimizer with a closure, as under Lightning, runs the other passes first.
                let process = call.thread.process();
                let last =
                    backward[..backward.partition_point(|other| (other.0, other.1) < (process, call.end))].last();
                from = last.filter(|last| last.0 == process && last.1 > call.start).map_or(from, |last| last.2);
            }
            let around = open.last().filter(|(_, from, ..)| *from <= call.start).map(|(.., pass)| *pass);
            let is_forward = call.sequence.is_some() || call.context.module.is_some();
            call.pass = call.pass.or(around).or(is_forward.then_some(pass::FORWARD));
            open.extend(call.pass.map(|pass| (call.thread, from, call.end, pass)));
        }
    }

    /// Writes the tables `operator`, `model_module`, `python_call` and `call_frame`.
    pub fn finish(
        mut self,
        trace: &mut MemoryTrace,
        origin: i64,
        threads: &ThreadRegistry,
        budget: &Budget,
    ) -> Result<()> {
        self.python.sort(threads);
        self.calls.sort_by_key(|call| (call.thread, call.start, Reverse(call.end)));
        self.find_contexts();
        self.find_passes();
        // PyTorch's tracer of Python calls notes a function's line as it is entered. Before 1.11 there was no tracer, and
        // a `Call stack` had the running lines and only frames with a file.
        if !self.python.calls.is_empty() || self.python.functions.iter().any(|function| function.source.is_none()) {
            trace.push_rows(&[property::Row {
                name: PYTHON_LINES_PROPERTY.into(),
                value: "first".into(),
                process: None,
            }]);
        }
        let module_ids = self.modules.finish(trace, &self.python.functions, budget)?;
        let mut rows = PendingRows::default();
        for (id, (call, name)) in (0..).zip(self.calls.into_iter().filter_map(|call| Some((call, call.name?)))) {
            let [shapes, dtypes, strides, values] = call.inputs;
            budget.charge(size_of::<operator::Row>())?;
            rows.push(operator::Row {
                id,
                start: call.start,
                duration: call.end - call.start,
                thread: call.thread,
                name,
                shapes,
                dtypes,
                strides,
                values,
                sequence: call.sequence,
                forward_thread: call.forward_thread,
                pass: call.pass,
                module: call.context.module.map(|node| module_ids[node as usize]),
                stack: call.context.stack.map(|stack| self.stacks.id(stack)),
                details: call.details,
            });
        }
        rows.finish(trace, origin)?;
        self.stacks.finish(trace, &self.python.functions, budget)?;
        self.python.finish(trace, origin)
    }
}
