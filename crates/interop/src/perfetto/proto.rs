//! The few messages of Perfetto's trace format that we write, under their published field numbers.
//!
//! See <https://perfetto.dev/docs/reference/trace-packet-proto>.

use prost::Message;

pub(super) const SLICE_BEGIN: i32 = 1;
pub(super) const SLICE_END: i32 = 2;
pub(super) const INSTANT: i32 = 3;
pub(super) const COUNTER: i32 = 4;

pub(super) const STATE_CLEARED: u32 = 1;
pub(super) const NEEDS_STATE: u32 = 2;

pub(super) const UNIT_BYTES: i32 = 3;

/// The top-level message. A file is any number of these, one after the other.
#[derive(Message)]
pub(super) struct Trace {
    #[prost(message, optional, tag = 1)]
    pub packet: Option<TracePacket>,
}

/// One packet, which holds an event or the description of a track.
#[derive(Message)]
pub(super) struct TracePacket {
    #[prost(uint64, optional, tag = 8)]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = 10)]
    pub trusted_packet_sequence_id: u32,
    /// An encoded [`TrackEvent`]. Encodings that follow each other make one message with the fields of all.
    #[prost(bytes = "vec", tag = 11)]
    pub track_event: Vec<u8>,
    #[prost(message, optional, boxed, tag = 12)]
    pub interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = 13)]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = 60)]
    pub track_descriptor: Option<Box<TrackDescriptor>>,
}

/// The begin or end of a slice, an instant, or a value of a counter.
#[derive(Message)]
pub(super) struct TrackEvent {
    #[prost(message, repeated, tag = 4)]
    pub debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = 9)]
    pub r#type: i32,
    #[prost(uint64, tag = 10)]
    pub name_iid: u64,
    #[prost(uint64, tag = 11)]
    pub track_uuid: u64,
    #[prost(string, repeated, tag = 22)]
    pub categories: Vec<String>,
    #[prost(string, optional, tag = 23)]
    pub name: Option<String>,
    #[prost(int64, optional, tag = 30)]
    pub counter_value: Option<i64>,
    #[prost(fixed64, repeated, packed = "false", tag = 47)]
    pub flow_ids: Vec<u64>,
    #[prost(fixed64, repeated, packed = "false", tag = 48)]
    pub terminating_flow_ids: Vec<u64>,
}

/// A named value that Perfetto shows for a selected slice.
#[derive(Message)]
pub(super) struct DebugAnnotation {
    #[prost(int64, optional, tag = 4)]
    pub int_value: Option<i64>,
    #[prost(double, optional, tag = 5)]
    pub double_value: Option<f64>,
    #[prost(string, optional, tag = 6)]
    pub string_value: Option<String>,
    #[prost(string, tag = 10)]
    pub name: String,
}

/// Text that later packets refer to by id.
#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, optional, tag = 2)]
    pub event_name: Option<EventName>,
}

/// An interned name of events.
#[derive(Message)]
pub(super) struct EventName {
    #[prost(uint64, tag = 1)]
    pub iid: u64,
    #[prost(string, tag = 2)]
    pub name: String,
}

/// The name, parent and kind of a track.
#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, tag = 1)]
    pub uuid: u64,
    #[prost(string, optional, tag = 2)]
    pub name: Option<String>,
    #[prost(message, optional, tag = 3)]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = 4)]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = 5)]
    pub parent_uuid: u64,
    #[prost(message, optional, tag = 8)]
    pub counter: Option<CounterDescriptor>,
}

/// Marks a track as that of a process.
#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(string, optional, tag = 6)]
    pub process_name: Option<String>,
}

/// Marks a track as that of a thread.
#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(int32, required, tag = 1)]
    pub pid: i32,
    #[prost(int64, required, tag = 2)]
    pub tid: i64,
    #[prost(string, optional, tag = 5)]
    pub thread_name: Option<String>,
}

/// Marks a track as that of a counter.
#[derive(Message)]
pub(super) struct CounterDescriptor {
    #[prost(int32, tag = 3)]
    pub unit: i32,
}
