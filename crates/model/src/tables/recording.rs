//! The tables that describe the recording itself.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] =
    &[string::TABLE, session::TABLE, property::TABLE, environment::TABLE, loss::TABLE, notice::TABLE, pause::TABLE];

table! {
    /// Names that other tables refer to by id.
    string {
        id: StringId => Rising,
        value: String,
    }
}

table! {
    /// When the recording ran. A recorder writes a row as it starts and another as it ends; the last row counts.
    session {
        /// Time zero, in nanoseconds since 1970 (UTC).
        utc_epoch: Option<i64>,
        /// The length of the recording.
        duration: Option<i64>,
    }
}

table! {
    /// Facts about the recording, such as `command`, `host` and `recorder`.
    property {
        name: String,
        value: String,
        /// Null for a fact about the whole recording.
        process: Option<ProcessId>,
    }
}

table! {
    /// The few environment variables that are safe to share.
    environment {
        name: String,
        value: String,
    }
}

table! {
    /// What the recording is known to lack. Counts of one kind add up.
    loss {
        kind: String,
        count: i64,
        process: Option<ProcessId>,
    }
}

table! {
    /// A message from the recorder.
    notice {
        start: i64,
        /// 1 information, 2 warning, 3 error.
        severity: u32,
        text: String,
        process: Option<ProcessId>,
    }
}

table! {
    /// An interval in which the timeline was not recorded, because counters of kernels were being collected, or because
    /// `monitor` kept its overhead low.
    pause {
        start: i64,
        duration: i64,
    }
}
