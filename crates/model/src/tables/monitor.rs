//! The tables that `gpuscope monitor` adds to its dumps and to its summary.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] =
    &[dump::TABLE, step_time::TABLE, last_work::TABLE, thread_stack::TABLE, entered_collective::TABLE];

table! {
    /// One line of the account that comes with a dump or a summary.
    dump {
        /// The same for all files of one run of the monitor.
        run: String,
        /// `slow-step`, `hang`, `out-of-memory`, `crash`, `kill`, `request` or `summary`.
        reason: String,
        text: String,
    }
}

table! {
    /// Consecutive steps of one loop, since the program started. A row has one step until a run has too many for that.
    step_time {
        process: ProcessId,
        /// The loops of a process count from 1, in the order in which they were found.
        loop_number: u32,
        /// The steps of a loop count from 1.
        first_step: i64 => Rising,
        steps: i64,
        /// The time from the start of the program to the start of the first step.
        elapsed: i64 => Rising,
        total: i64 => Noisy,
        /// Null if no step of the row was timed by itself.
        min: Option<i64> => Noisy,
        max: Option<i64> => Noisy,
        slow_steps: i64,
    }
}

table! {
    /// How far one stream had come when the program stopped or hung.
    last_work {
        process: ProcessId,
        /// The streams of a process count from 1, in the order of their first launches.
        stream_number: u32,
        /// The last kernel or graph that is known to have finished.
        finished: Option<String>,
        /// The first one that is not known to have finished. It is null if all have.
        unfinished: Option<String>,
        /// The number of launches from that one on, of which one is the first that did not finish. Null if some of them
        /// were not recorded.
        candidates: Option<i64>,
    }
}

table! {
    /// One function on the stack that a thread had when the program hung.
    thread_stack {
        thread: ThreadId,
        /// 1 for Python's stack, 0 for the native one.
        is_python: u32,
        /// 0 for the innermost.
        depth: u32,
        function: String,
        /// A Python file or a library.
        file: String,
        line: Option<u32>,
        /// The text of a line of the user's own code, with its credentials masked.
        code: Option<String>,
    }
}

table! {
    /// One of the latest calls of NCCL that a process has made, in their order. Each communicator has at least its last one.
    entered_collective {
        process: ProcessId,
        /// The id that all ranks of the communicator share.
        communicator: String,
        /// The size of the communicator, and the process's rank within it.
        members: Option<u32>,
        member: Option<u32>,
        /// Counts the communicator's collectives from 1, or the sends to one peer, or the receives from it. The making
        /// of the communicator has 0.
        sequence: i64,
        /// Such as `ncclAllReduce`.
        function: String,
        bytes: Option<i64>,
        peer: Option<u32>,
        /// 1 unless its kernel was still waiting or running.
        is_finished: u32,
        /// The innermost line of the user's own code that made the call.
        file: Option<String>,
        line: Option<u32>,
        code: Option<String>,
    }
}
