//! The encoding of call stacks, whose frames go from the innermost outwards.

use serde::{Deserialize, Serialize};

/// One frame of a native or Python call stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame {
    Native { address: u64, file: String, file_offset: u64 },
    Python { function: String, file: String, line: u32 },
}

pub fn encode(frames: &[Frame]) -> Vec<u8> {
    postcard::to_stdvec(frames).unwrap_or_default()
}

pub fn decode(bytes: &[u8]) -> Vec<Frame> {
    postcard::from_bytes(bytes).unwrap_or_default()
}
