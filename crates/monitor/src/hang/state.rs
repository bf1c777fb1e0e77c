//! Takes the state of the program's processes into the tables of a dump.

use gpuscope_model::codes::RANK_PROPERTY;
use gpuscope_model::tables::{entered_collective, last_work, property, thread_stack};
use gpuscope_model::{MemoryTrace, ProcessId};
use gpuscope_record::{NativeStacks, StackFrame, ThreadStack, python_stacks, quote_line};

use super::detector::is_driver;
use crate::process::MonitoredProcess;

/// The tables of all processes. `round` is the request for CUPTI's records that they have been sent, if any.
pub fn take<'a>(processes: impl Iterator<Item = &'a MonitoredProcess>, round: Option<u32>) -> MemoryTrace {
    let (mut trace, mut stacks) = (MemoryTrace::default(), NativeStacks::default());
    for process in processes {
        match process.last_progress > 0 && !process.is_busy(gpuscope_wire::now()) {
            true => add_stalled(&mut trace, process, round == Some(process.flushed_round), &mut stacks),
            false => add_collectives(&mut trace, process),
        }
        let (name, id) = (RANK_PROPERTY.to_owned(), Some(ProcessId::local(process.pid)));
        let rank = process.stated_rank.map(|rank| property::Row { name, value: rank.to_string(), process: id });
        trace.push_rows(&Vec::from_iter(rank));
    }
    trace
}

/// Adds the calls of NCCL of a process that is still at work, whose unfinished ones say nothing of a hang.
fn add_collectives(trace: &mut MemoryTrace, process: &MonitoredProcess) {
    let complete = |row| entered_collective::Row { process: ProcessId::local(process.pid), is_finished: 1, ..row };
    trace.push_rows(&Vec::from_iter(process.collectives.rows(&process.streams).into_iter().map(complete)));
}

/// Adds the stacks, the last work and the calls of NCCL of a process that makes no progress. With `is_flushed`, CUPTI
/// has delivered the records of all its finished work.
fn add_stalled(trace: &mut MemoryTrace, process: &MonitoredProcess, is_flushed: bool, stacks: &mut NativeStacks) {
    let id = ProcessId::local(process.pid);
    let native = stacks.of(process.pid, |_| true);
    let is_in_driver = |stack: &ThreadStack| {
        process.cuda_threads.contains(&stack.tid) && stack.frames.iter().any(|frame| is_driver(&frame.file))
    };
    let streams = process.streams.last_work(is_flushed, native.iter().any(is_in_driver)).into_iter();
    trace.push_rows(&Vec::from_iter(streams.map(|row| last_work::Row { process: id, ..row })));
    let collectives = process.collectives.rows(&process.streams).into_iter();
    trace.push_rows(&Vec::from_iter(collectives.map(|row| entered_collective::Row { process: id, ..row })));

    let rows = python_stacks(process.pid).into_iter().chain(native).flat_map(|ThreadStack { tid, frames }| {
        (0..).zip(frames).map(move |(depth, StackFrame { function, file, line })| thread_stack::Row {
            thread: id.thread(tid),
            is_python: line.is_some().into(),
            depth,
            code: line.and_then(|line| quote_line(&file, line)),
            function,
            file,
            line,
        })
    });
    trace.push_rows(&Vec::from_iter(rows));
}
