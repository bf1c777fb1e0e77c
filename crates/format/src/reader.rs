//! Reads a `.gsrep` file as a [`Trace`], and recovers the intact frames of a damaged one.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::Field;
use bytes::Bytes;
use gpuscope_memory::check_room;
use gpuscope_model::{Integrity, Trace};
use rayon::prelude::*;

use crate::frame::{
    self, FILE_HEADER_BYTES, FRAME_MARKER, FrameHeader, KIND_END, KIND_PROVISIONAL, KIND_TABLE, MAX_HEADER_BYTES,
};
use crate::{Error, MAGIC, Result, VERSION, columnar};

/// Real events take several bytes each. A table with more rows than this for each of its bytes must fit in memory.
const MAX_UNCHECKED_ROWS_PER_BYTE: u64 = 4;
/// The least memory that a report needs for one row.
const ROW_BYTES: u64 = 24;

/// A frame's header, and where its payload lies in the file.
#[derive(Debug)]
struct StoredFrame {
    header: FrameHeader,
    payload_offset: u64,
}

impl StoredFrame {
    fn end(&self) -> u64 {
        self.payload_offset + u64::from(self.header.payload_bytes)
    }

    fn len(&self) -> u64 {
        self.header.encoded_len() as u64 + u64::from(self.header.payload_bytes)
    }
}

/// A reader of the frames that were intact when a file was opened. The file may be damaged, truncated or still growing.
#[derive(Debug)]
pub struct Reader {
    file: File,
    tables: BTreeMap<String, Vec<StoredFrame>>,
    integrity: Integrity,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let len = file.metadata()?.len();
        let header = read_up_to(&file, 0, FILE_HEADER_BYTES, len)?;
        if !header.starts_with(&MAGIC) {
            return Err(Error::NotGsrep);
        }
        if let Some(version) = frame::stated_version(&header).filter(|version| *version > VERSION) {
            return Err(Error::NewerVersion(version));
        }

        let found = find_frames(&file, len)?;
        let written = found.iter().map(|frame| frame.header.sequence.saturating_add(1)).max().unwrap_or(0);
        let closed = found.last().is_some_and(|frame| frame.header.kind == KIND_END);
        let checked: Vec<Option<StoredFrame>> =
            found.into_par_iter().map(|frame| Ok(is_intact(&file, &frame)?.then_some(frame))).collect::<Result<_>>()?;
        let intact: Vec<StoredFrame> = checked.into_iter().flatten().collect();
        let integrity = Integrity {
            closed,
            damaged_frames: written.saturating_sub(intact.len() as u64),
            unreadable_bytes: len - header.len() as u64 - intact.iter().map(StoredFrame::len).sum::<u64>(),
        };
        log::debug!("{}: {} intact frames, {integrity:?}", path.display(), intact.len());

        Ok(Self { file, tables: by_table(intact), integrity })
    }

    /// The rows of a table, from the frame headers alone.
    pub fn row_count(&self, table: &str) -> u64 {
        self.frames(table).iter().map(|frame| u64::from(frame.header.rows)).sum()
    }

    /// Refuses a table that stands for far more rows than its size suggests, unless they fit in memory.
    fn check_row_count(&self, table: &str) -> Result<()> {
        let rows = self.row_count(table);
        let bytes = self.frames(table).iter().map(StoredFrame::len).sum::<u64>();
        if rows > MAX_UNCHECKED_ROWS_PER_BYTE * bytes {
            check_room(rows * ROW_BYTES, || format!("the table {table}, with {rows} rows,"))?;
        }
        Ok(())
    }

    fn frames(&self, table: &str) -> &[StoredFrame] {
        self.tables.get(table).map_or(&[], Vec::as_slice)
    }

    fn parse<T>(&self, frame: &StoredFrame, parse: impl FnOnce(Bytes) -> parquet::errors::Result<T>) -> Result<T> {
        let payload = Bytes::from(read_payload(&self.file, frame)?);
        // The Parquet library panics on some malformed pages that a checksum cannot rule out.
        let cause = match catch_unwind(AssertUnwindSafe(|| parse(payload))) {
            Ok(Ok(parsed)) => return Ok(parsed),
            Ok(Err(parquet::errors::ParquetError::External(cause))) => cause.to_string(),
            Ok(Err(cause)) => cause.to_string(),
            Err(_) => "its Parquet data is malformed".to_owned(),
        };
        Err(Error::Decode { table: frame.header.table.clone(), cause })
    }
}

impl Trace for Reader {
    fn tables(&self) -> Vec<String> {
        self.tables.keys().cloned().collect()
    }

    fn columns(&self, table: &str) -> gpuscope_model::Result<Vec<Field>> {
        let mut fields: Vec<Field> = Vec::new();
        for frame in self.frames(table) {
            for field in self.parse(frame, columnar::fields).map_err(gpuscope_model::Error::source_of)? {
                if fields.iter().all(|known| known.name() != field.name()) {
                    fields.push(field);
                }
            }
        }
        Ok(fields)
    }

    fn part_count(&self, table: &str) -> usize {
        self.frames(table).len()
    }

    fn read_part(&self, table: &str, part: usize, columns: &[&str]) -> gpuscope_model::Result<RecordBatch> {
        if part == 0 {
            self.check_row_count(table).map_err(gpuscope_model::Error::source_of)?;
        }
        let frame = &self.frames(table)[part];
        self.parse(frame, |payload| columnar::decode(payload, frame.header.rows as usize, columns))
            .map_err(gpuscope_model::Error::source_of)
    }

    fn times_in_part(&self, table: &str, part: usize) -> Option<RangeInclusive<i64>> {
        let (first, last) = self.frames(table)[part].header.time_range;
        (first <= last).then_some(first..=last)
    }

    fn integrity(&self) -> Integrity {
        self.integrity
    }
}

fn by_table(frames: Vec<StoredFrame>) -> BTreeMap<String, Vec<StoredFrame>> {
    let mut permanent = Vec::new();
    let mut provisional = BTreeMap::new();
    for frame in frames {
        match frame.header.kind {
            KIND_TABLE => permanent.push(frame),
            KIND_PROVISIONAL => drop(provisional.insert(frame.header.table.clone(), frame)),
            _ => {}
        }
    }
    let mut tables: BTreeMap<String, Vec<StoredFrame>> = BTreeMap::new();
    for frame in permanent.into_iter().chain(provisional.into_values()).filter(|frame| frame.header.rows > 0) {
        tables.entry(frame.header.table.clone()).or_default().push(frame);
    }
    tables
}

/// Walks from header to header, and searches for the next marker wherever that fails.
fn find_frames(file: &File, len: u64) -> Result<Vec<StoredFrame>> {
    let mut frames: Vec<StoredFrame> = Vec::new();
    let mut offset = FILE_HEADER_BYTES as u64;
    let mut furthest_failure = 0;
    while offset < len {
        let frame = FrameHeader::decode(&read_up_to(file, offset, MAX_HEADER_BYTES, len)?)
            .map(|header| StoredFrame { payload_offset: offset + header.encoded_len() as u64, header });
        match frame.filter(|frame| frame.end() <= len) {
            Some(frame) => {
                offset = frame.end();
                frames.push(frame);
            }
            None => {
                // A frame that lost bytes seems to end inside the next one, so the search restarts in its payload. No
                // byte is searched more than twice.
                let overrun = match frames.last().filter(|last| last.payload_offset > furthest_failure) {
                    Some(last) if !is_intact(file, last)? => Some(last.payload_offset),
                    _ => None,
                };
                furthest_failure = furthest_failure.max(offset);
                offset = next_header(file, overrun.unwrap_or(offset + 1), len)?;
            }
        }
    }
    Ok(frames)
}

fn next_header(file: &File, mut offset: u64, len: u64) -> Result<u64> {
    const WINDOW: usize = 64 << 10;
    while offset < len {
        let bytes = read_up_to(file, offset, WINDOW + MAX_HEADER_BYTES, len)?;
        let mut markers = memchr::memmem::find_iter(&bytes, &FRAME_MARKER);
        if let Some(at) = markers.find(|at| FrameHeader::decode(&bytes[*at..]).is_some()) {
            return Ok(offset + at as u64);
        }
        offset += WINDOW as u64;
    }
    Ok(len)
}

fn is_intact(file: &File, frame: &StoredFrame) -> Result<bool> {
    Ok(crc32fast::hash(&read_payload(file, frame)?) == frame.header.payload_checksum)
}

fn read_payload(file: &File, frame: &StoredFrame) -> Result<Vec<u8>> {
    read_up_to(file, frame.payload_offset, frame.header.payload_bytes as usize, frame.end())
}

fn read_up_to(file: &File, offset: u64, count: usize, len: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; (count as u64).min(len - offset) as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
