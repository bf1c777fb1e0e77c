//! The annotations that a program makes through NVTX.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[nvtx::TABLE, resource_name::TABLE];

table! {
    /// An NVTX range or mark, or the naming of a domain, category or thread.
    nvtx {
        start: i64 => Rising,
        /// Null for an instant, and for a range that was never closed.
        duration: Option<i64> => Noisy,
        /// 59 push/pop range, 60 start/end range, 34 mark, 75 and 76 domain made and destroyed, 33 category name,
        /// 39 thread name.
        event_type: u32,
        thread: ThreadId,
        /// The thread that ended a start/end range.
        end_thread: Option<ThreadId>,
        /// The label, unless it is registered.
        text: Option<String>,
        registered_text: Option<StringId>,
        /// Unique within the process; 0 is the default domain.
        domain: Option<i64>,
        range_id: Option<i64> => Rising,
        category: Option<i64>,
        /// The colour, as ARGB.
        color: Option<i64>,
        payload_u64: Option<i64>,
        payload_i64: Option<i64>,
        payload_f64: Option<f64>,
        payload_u32: Option<i64>,
        payload_i32: Option<i64>,
        payload_f32: Option<f64>,
        /// A structured payload.
        payload_json: Option<String>,
    }
}

table! {
    /// A name given to a CUDA device, context or stream through NVTX. The finest id that is not null is the one named.
    resource_name {
        process: ProcessId,
        device: Option<u32>,
        context: Option<u32>,
        stream: Option<u32>,
        name: String,
    }
}
