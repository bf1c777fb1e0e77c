//! The records that the preloaded libraries put into the [queue](crate::QueueProducer), which adds the process and
//! thread ids.

use bytemuck::{Pod, Zeroable};

use crate::records::{Fixed, records};

/// Marks a signed field that has no value.
pub const NO_VALUE: i64 = i64::MIN;

/// The values of `MpiCall::family`.
pub mod mpi_family {
    pub const POINT_TO_POINT: u8 = 0;
    pub const COLLECTIVE: u8 = 1;
    pub const START_WAIT: u8 = 2;
    pub const OTHER: u8 = 3;
}

/// The values of `OpenMp::callback`, which are OMPT's own numbers.
pub mod ompt {
    /// The end of a parallel region is sent under this number too.
    pub const PARALLEL: u8 = 3;
    pub const PARALLEL_END: u8 = 4;
    pub const TASK_CREATE: u8 = 5;
    pub const TASK_SCHEDULE: u8 = 6;
    pub const IMPLICIT_TASK: u8 = 7;
    pub const MUTEX_RELEASED: u8 = 17;
    pub const WORK: u8 = 20;
    pub const MASKED: u8 = 21;
    pub const SYNC_REGION: u8 = 23;
    pub const MUTEX_ACQUIRE: u8 = 26;
    pub const MUTEX_ACQUIRED: u8 = 27;
    pub const FLUSH: u8 = 29;
    pub const CANCEL: u8 = 30;
    pub const REDUCTION: u8 = 31;
}

/// The values of `api`, in the records of graphics and video.
pub mod graphics_api {
    pub const OPENGL: u8 = 0;
    pub const VULKAN: u8 = 1;
    pub const NVENC: u8 = 2;
    pub const NVDEC: u8 = 3;
}

/// The values of `DebugLabel::edge`.
pub mod label_edge {
    pub const BEGIN: u8 = 0;
    pub const END: u8 = 1;
}

records! {
    /// A process has started its program. The text is its name.
    Loaded {}
    /// A call of the C library. The text is the function's name.
    OsCall { start: u64, end: u64, result: i64 }
    /// The process's rank in `MPI_COMM_WORLD`.
    MpiRank { rank: i32 }
    /// A call of MPI. The text is the function's name, and `rank` is the peer or the root.
    MpiCall {
        start: u64, end: u64, family: u8, communicator: i64, tag: i64, rank: i64, size: i64, receive_size: i64,
        request: i64,
    }
    /// An OMPT callback. `other` is the next task, the lock, or the count of iterations.
    OpenMp { time: u64, callback: u8, is_end: u8, kind: u32, region: u64, task: u64, other: u64 }
    /// The text is the source file of this thread's next `OpenAcc`.
    OpenAccFile {}
    /// An OpenACC event. The text is the variable or the kernel. `sizes` has the bytes, or the gangs, workers and
    /// vector length.
    OpenAcc { time: u64, event: u8, device_type: u8, device: i32, line: i32, sizes: [u64; 3] }

    /// The text is a part of the text of this thread's next other record, which has no room for all of it.
    TextPart {}
    /// A call of a graphics or video interface. The text is the function's name.
    GraphicsCall {
        start: u64, end: u64, object: u64,
        /// The number that the process gave to the GPU work of the call, or zero if none is timed.
        submission: u32,
        api: u8,
    }
    /// A call that begins or ends a debug label. The text is the function's name, a zero byte, and the label.
    DebugLabel { call: GraphicsCall, edge: u8, is_in_queue: u8, id: u32 }
    /// A GPU that runs graphics work. The text is its name.
    GraphicsDevice { uuid: [u8; 16] }
    /// Work or a label on a GPU. The text is the function that made the work, or the label.
    GraphicsWork {
        start: u64, end: u64, uuid: [u8; 16], queue: u64, submission: u32, id: u32, api: u8, is_label: u8,
        /// The thread that submitted it, which need not be the one that sends the record.
        tid: u32,
    }
    /// All work of one submission has been sent.
    SubmissionRead {}
    /// The text says what the process's graphics lack, and why.
    GraphicsProblem {}
}
