//! The layout of the file header and of each frame's header.

/// The first bytes of a file. The line ending reveals a transfer in text mode.
pub const MAGIC: [u8; 8] = *b"\x89GSREP\r\n";
/// The newest format version that this code reads, and the one that it writes.
pub const VERSION: u32 = 1;
pub const MAX_FRAME_BYTES: usize = 256 << 20;
pub const MAX_FRAME_ROWS: usize = 1 << 20;

pub(crate) const FILE_HEADER_BYTES: usize = 16;
pub(crate) const FRAME_MARKER: [u8; 4] = *b"\xF5GSF";
pub(crate) const MAX_NAME_BYTES: usize = 255;
const FIXED_BYTES: usize = 42;
pub(crate) const MAX_HEADER_BYTES: usize = FIXED_BYTES + MAX_NAME_BYTES + 4;

pub(crate) const KIND_TABLE: u8 = 1;
pub(crate) const KIND_END: u8 = 2;
/// The kind of a frame whose rows are valid only until the next provisional frame of their table.
pub(crate) const KIND_PROVISIONAL: u8 = 3;

pub(crate) fn file_header() -> [u8; FILE_HEADER_BYTES] {
    let mut bytes = [0; FILE_HEADER_BYTES];
    bytes[..8].copy_from_slice(&MAGIC);
    bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..12]);
    bytes[12..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// The version that a file header states, if its checksum holds.
pub(crate) fn stated_version(header: &[u8]) -> Option<u32> {
    let (checked, checksum) = header.get(..FILE_HEADER_BYTES)?.split_at(12);
    let version = u32::from_le_bytes(checked[8..].try_into().ok()?);
    (crc32fast::hash(checked).to_le_bytes() == checksum).then_some(version)
}

/// The header that comes before each payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    pub kind: u8,
    /// Counts frames from zero, so that a reader knows how many it lost.
    pub sequence: u64,
    pub rows: u32,
    pub payload_bytes: u32,
    pub payload_checksum: u32,
    /// The earliest start and the latest end; the first is above the second if the rows have no times.
    pub time_range: (i64, i64),
    pub table: String,
}

impl FrameHeader {
    pub const NO_TIMES: (i64, i64) = (i64::MAX, i64::MIN);

    pub fn encoded_len(&self) -> usize {
        FIXED_BYTES + self.table.len() + 4
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.encoded_len() + self.payload_bytes as usize);
        bytes.extend(FRAME_MARKER);
        bytes.extend([self.kind, self.table.len() as u8]);
        bytes.extend(self.sequence.to_le_bytes());
        bytes.extend(self.rows.to_le_bytes());
        bytes.extend(self.payload_bytes.to_le_bytes());
        bytes.extend(self.payload_checksum.to_le_bytes());
        bytes.extend(self.time_range.0.to_le_bytes());
        bytes.extend(self.time_range.1.to_le_bytes());
        bytes.extend(self.table.as_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Parses the header at the start of `bytes`, if an intact one within the limits is there.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes.strip_prefix(&FRAME_MARKER)?;
        let [kind, name_bytes] = take(&mut rest)?;
        let sequence = u64::from_le_bytes(take(&mut rest)?);
        let rows = u32::from_le_bytes(take(&mut rest)?);
        let payload_bytes = u32::from_le_bytes(take(&mut rest)?);
        let payload_checksum = u32::from_le_bytes(take(&mut rest)?);
        let time_range = (i64::from_le_bytes(take(&mut rest)?), i64::from_le_bytes(take(&mut rest)?));
        let name = rest.split_off(..usize::from(name_bytes))?;
        let checksum = u32::from_le_bytes(take(&mut rest)?);
        let intact = checksum == crc32fast::hash(&bytes[..FIXED_BYTES + name.len()]);
        let within_limits = payload_bytes as usize <= MAX_FRAME_BYTES && rows as usize <= MAX_FRAME_ROWS;
        let table = (intact && within_limits).then(|| String::from_utf8(name.to_vec()).ok())??;
        Some(Self { kind, sequence, rows, payload_bytes, payload_checksum, time_range, table })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
