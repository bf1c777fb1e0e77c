//! The fields that we read of the protobuf messages of XPlane and HLO. Their numbers come from real files.
//!
//! Lists of messages are not declared. [`fields`] walks them in place, as decoding a list whole takes many times its size.

use std::borrow::Cow;

use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::protobuf::messages;

messages! {
    /// An `XLine`. Its field 4 is the events.
    Line { [int64] 1 id: i64, [bytes = "vec"] 2 name: Vec<u8>, [int64] 3 timestamp_ns: i64, [bytes = "vec"] 11 display_name: Vec<u8> }

    /// An `XEvent`. Its field 4 is the stats.
    Event { [int64] 1 metadata: i64, [int64] 2 offset_ps: i64, [int64] 3 duration_ps: i64, [int64, optional] 5 occurrences: Option<i64> }

    /// An `XStat`. Its field 5 is text, and 6 is bytes.
    StatValue {
        [int64] 1 metadata: i64,
        [double, optional] 2 real: Option<f64>,
        [uint64, optional] 3 unsigned: Option<u64>,
        [int64, optional] 4 signed: Option<i64>,
        [int64, optional] 7 reference: Option<i64>,
    }

    /// An entry of a map with integer keys. Its field 2 is the value.
    MapKey { [int64] 1 key: i64 }

    /// An `HloComputationProto`. Its field 2 is the instructions.
    Computation { [int64] 5 id: i64 }

    /// An `HloModuleProto`.
    Module { [int64] 6 entry: i64 }

    /// The order in which the instructions of a computation run.
    Sequence { [int64, repeated] 1 instructions: Vec<i64> }

    /// An `HloInstructionProto`. Its fields 1, 2, 3, 28 and 43 are the name, opcode, shape, custom call and its configuration.
    InstructionFields {
        [message, optional] 7 metadata: Option<OpMetadata>,
        [message, optional] 30 dot: Option<DotDimensions>,
        [int64] 35 id: i64,
        [int64, repeated] 36 operands: Vec<i64>,
        [int64, repeated] 38 called: Vec<i64>,
    }

    OpMetadata {
        [bytes = "vec"] 2 op_name: Vec<u8>,
        [bytes = "vec"] 3 file: Vec<u8>,
        [uint32] 4 line: u32,
        [uint32] 15 frame: u32,
    }

    DotDimensions {
        [int64, repeated] 1 lhs_contracting: Vec<i64>,
        [int64, repeated] 2 rhs_contracting: Vec<i64>,
        [int64, repeated] 3 lhs_batch: Vec<i64>,
        [int64, repeated] 4 rhs_batch: Vec<i64>,
    }

    /// A `ShapeProto`. Its field 4 is the shapes of a tuple.
    Shape { [int32] 2 element_type: i32, [int64, repeated] 3 dimensions: Vec<i64> }

    /// A place in Python's source. Files, functions, locations and frames count from 1.
    Location { [uint32] 1 file: u32, [uint32] 2 function: u32, [uint32] 3 line: u32 }

    Frame { [uint32] 1 location: u32, [uint32] 2 parent: u32 }
}

/// One field of a message.
struct Field<'m> {
    tag: u32,
    /// The content of a field that has a length.
    content: Option<&'m [u8]>,
    is_whole: bool,
}

/// Takes the next field. One that the end of the message cuts short keeps what there is of it.
fn take_field<'m>(message: &mut &'m [u8]) -> Option<Field<'m>> {
    let (tag, wire_type) = decode_key(message).ok()?;
    let length = match wire_type {
        WireType::Varint => decode_varint(message).ok().map(|_| 0)?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::LengthDelimited => usize::try_from(decode_varint(message).ok()?).ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let content;
    (content, *message) = message.split_at(length.min(message.len()));
    Some(Field {
        tag,
        content: (wire_type == WireType::LengthDelimited).then_some(content),
        is_whole: content.len() == length,
    })
}

/// The contents of a message's fields with this tag, as far as the message can be read.
pub(super) fn fields(mut message: &[u8], tag: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || take_field(&mut message))
        .filter(move |field| field.tag == tag)
        .filter_map(|field| field.content)
}

/// The content of the first field with this tag, or nothing.
pub(super) fn field(message: &[u8], tag: u32) -> &[u8] {
    fields(message, tag).next().unwrap_or_default()
}

pub(super) fn text(message: &[u8], tag: u32) -> Cow<'_, str> {
    String::from_utf8_lossy(field(message, tag))
}

/// Whether a message is a sequence of whole fields.
pub(super) fn is_whole(mut message: &[u8]) -> bool {
    while !message.is_empty() {
        if !take_field(&mut message).is_some_and(|field| field.is_whole) {
            return false;
        }
    }
    true
}

/// Decodes a message, or as much of it as comes before a fault.
pub(super) fn decode<M: Message + Default>(message: &[u8]) -> M {
    let mut decoded = M::default();
    // The caller asks `is_whole` where a fault matters.
    let _ = decoded.merge(message);
    decoded
}
