//! The GPU queues of the Windows display driver. Only imported traces have these.

use crate::TableDef;
use crate::schema::table;

pub(super) const TABLES: &[&TableDef] = &[wddm_context::TABLE, wddm_packet_start::TABLE, wddm_packet_stop::TABLE];

table! {
    /// A WDDM context, which owns a software queue and a DMA queue.
    wddm_context {
        context: i64,
        node: i64,
        /// The driver's name for the engine.
        name: String,
    }
}

table! {
    /// A packet enters a queue.
    wddm_packet_start {
        start: i64 => Rising,
        thread: ThreadId,
        device: u32,
        context: i64,
        /// 0 the software queue, 1 the DMA queue.
        queue: u32,
        /// Joins the packet to its `wddm_packet_stop`, within one queue of one context.
        sequence: i64 => Rising,
        /// 0 other, 1 3D, 2 to 4 video decoding, encoding and processing, 5 scene assembly, 6 copy, 7 overlay,
        /// 8 cryptography.
        engine: u32,
    }
}

table! {
    /// A packet leaves a queue.
    wddm_packet_stop {
        start: i64 => Rising,
        context: i64,
        queue: u32,
        sequence: i64 => Rising,
    }
}
