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
}
