//! Where threads spend their time: in the operating system, in the recorder, and in their own code.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[
    os_call::TABLE,
    system_call::TABLE,
    overhead::TABLE,
    cpu_sample::TABLE,
    stack_frame::TABLE,
    python_sample::TABLE,
    call_frame::TABLE,
    context_switch::TABLE,
];

table! {
    /// A call of the C library or of pthreads.
    os_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 27 for a call. Rows of any other class are not calls.
        event_class: u32,
        return_value: i64,
        /// How many such calls the thread was already inside.
        nesting_level: Option<u32>,
        callchain: i64,
    }
}

table! {
    /// A system call.
    system_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
        /// 107 for a call. Rows of any other class are not calls.
        event_class: u32,
        callchain: i64,
    }
}

table! {
    /// Work that the recorder did on one of the program's threads.
    overhead {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        name: StringId,
    }
}

table! {
    /// A sample of a thread's native stack.
    cpu_sample {
        id: i64 => Rising,
        start: i64 => Rising,
        cpu: Option<u32>,
        thread: ThreadId,
        /// 0 for a stack that was taken at a context switch, and not by the sampling timer.
        cycles: i64,
    }
}

table! {
    /// One function on the stack of a `cpu_sample`.
    stack_frame {
        sample: i64 => Rising,
        symbol: StringId,
        module: StringId,
        /// 1 if `symbol` is only an address.
        unresolved: Option<u32>,
        address: Option<i64>,
        /// 0 for the function that was running.
        depth: u32,
    }
}

table! {
    /// A sample of the Python stack of a running thread.
    python_sample {
        start: i64 => Rising,
        thread: ThreadId,
        /// The `stack` of the sample's rows in `call_frame`.
        stack: i64,
    }
}

table! {
    /// One function on the stack of a `python_sample`, or on the `callchain` of an `api_call`. Equal stacks share rows.
    call_frame {
        stack: i64 => Rising,
        symbol: StringId,
        /// A library, or a Python file.
        module: StringId,
        /// 1 if the function has no name.
        unresolved: Option<u32>,
        address: Option<i64>,
        /// 0 for the innermost. Python's frames come after all native ones.
        depth: u32,
        /// Null for a native frame.
        line: Option<u32>,
    }
}

table! {
    /// A context switch, in which a thread is scheduled onto a CPU or off it.
    context_switch {
        start: i64 => Rising,
        cpu: u32,
        /// 1 if the thread is scheduled onto the CPU.
        is_in: u32,
        thread: ThreadId,
        /// 1 if the thread was preempted. 0 is any other case, or an unknown one.
        state: Option<u32>,
    }
}
