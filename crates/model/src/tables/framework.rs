//! What a framework such as PyTorch or JAX was doing: its operators, modules and Python calls.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[
    operator::TABLE,
    model_module::TABLE,
    work_operator::TABLE,
    python_call::TABLE,
    description::TABLE,
    source_line::TABLE,
    attributed_work::TABLE,
];

table! {
    /// One call of a framework's operator. Calls nest on their thread, and GPU work belongs to the innermost call around
    /// its launch, unless `work_operator` says otherwise. Lists are JSON with one element for each input, as in PyTorch's
    /// traces.
    operator {
        /// Unique within the trace.
        id: i64 => Rising,
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        /// Such as `aten::mm` or `MmBackward0`.
        name: StringId,
        /// Such as `[[64,512],[512,512],[]]`.
        shapes: Option<StringId>,
        /// Such as `["c10::BFloat16","c10::BFloat16","Scalar"]`.
        dtypes: Option<StringId>,
        /// Such as `[[512,1],[1,512],[]]`.
        strides: Option<StringId>,
        /// The inputs that are no tensors, such as `["","","True","[1, 1]"]`.
        values: Option<StringId>,
        /// Autograd's sequence number, which a backward operator shares with its forward one.
        sequence: Option<i64> => Rising,
        /// Autograd's own number for the thread of the forward operator. Only a backward operator has one.
        forward_thread: Option<i64>,
        /// 1 forward, 2 backward, 3 optimizer. Null where only the calls around this one can tell.
        pass: Option<u32>,
        /// The `id` of the innermost `model_module` that was running.
        module: Option<i64>,
        /// The `stack` of the Python frames in `call_frame`.
        stack: Option<i64>,
        /// A JSON object of all else, such as the arguments of a collective or the operators that a kernel fuses.
        details: Option<StringId>,
    }
}

table! {
    /// A PyTorch `nn.Module`, or a scope of JAX. The table `module` is that of GPU code.
    model_module {
        /// Unique within the trace.
        id: i64 => Rising,
        process: ProcessId,
        /// The names from the model down, such as `blocks.3.mlp.up`. It is empty for the model itself.
        path: String,
        /// Such as `Linear`.
        class: Option<String>,
    }
}

table! {
    /// The operator of the kernel, copy or memset that starts at this time in this stream, where the trace states it.
    work_operator {
        start: i64 => Rising,
        device: u32,
        stream: u32,
        operator: i64,
    }
}

table! {
    /// One call of a Python function, or of a built-in one.
    python_call {
        start: i64 => Rising,
        duration: i64 => Noisy,
        thread: ThreadId,
        function: StringId,
        /// Null for a built-in function.
        file: Option<StringId>,
        /// The first line of the function.
        line: Option<u32>,
    }
}

table! {
    /// An interval in which gpuscope recorded the operators of a process. That slows the host, so steps that overlap it
    /// are not timed.
    description {
        start: i64 => Rising,
        duration: i64,
        process: ProcessId,
    }
}

table! {
    /// The text of one line of the user's own Python code that a `call_frame` refers to, with its credentials masked.
    source_line {
        /// The `module` of the `call_frame`.
        file: StringId,
        line: u32,
        /// The line without its indentation.
        text: String,
    }
}

table! {
    /// A kernel, copy or memset with its operator. No recording stores this table: SQL and the exports compute it from the
    /// others.
    attributed_work {
        start: i64 => Rising,
        duration: i64 => Noisy,
        process: ProcessId,
        device: u32,
        stream: u32,
        /// The kernel's name, or the kind of copy or memset.
        name: String,
        operator: String,
        /// JSON with a list for each input. Null where the shapes are unknown.
        shapes: Option<String>,
        /// The distinct types of the tensors, such as `bf16, int64`.
        dtypes: Option<String>,
        strides: Option<String>,
        /// The path of the module, which is empty for the model itself.
        module: Option<String>,
        /// `forward`, `backward` or `optimizer`.
        pass: String,
        /// The innermost frame of the user's own code.
        file: Option<String>,
        line: Option<u32>,
        function: Option<String>,
        /// The frame in a library's model.
        library_file: Option<String>,
        library_line: Option<u32>,
        /// 1 for the first work of an operator's call.
        starts_call: u32,
        /// 1 if the operator is that of the same launch in a described step.
        inherited: u32,
        /// The FLOPs of the whole call, given where `starts_call` is 1.
        flops: Option<f64>,
        /// The least bytes of the whole call, given where `starts_call` is 1.
        bytes: Option<f64>,
    }
}
