//! Keeps the latest seconds of a recording in memory, as a queue of segments that are each a `.gsrep` file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{Array, BooleanArray, Int64Array, RecordBatch};
use gpuscope_format::{Reader, Result, Writer};
use gpuscope_model::tables::{self, call_frame, loss, nvtx, session};
use gpuscope_model::{TableDef, Trace};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::convert::pending::is_name;
use crate::observation::{HistoryOptions, Observation, QueuedRecords};

/// The history is cut into about this many segments, so it holds up to one of them more than was asked for.
const SEGMENTS: u64 = 12;
const MAX_BACKLOG_BYTES: usize = 64 << 20;

/// A file in memory, which is gone with its last handle.
#[derive(Clone)]
pub struct MemoryFile(Arc<File>);

impl MemoryFile {
    pub fn create() -> io::Result<Self> {
        Ok(Self(Arc::new(memfd_create(c"gpuscope-history", MFdFlags::MFD_CLOEXEC)?.into())))
    }

    fn len(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    fn read(&self) -> Result<Reader> {
        Reader::open(Path::new(&format!("/proc/self/fd/{}", self.0.as_raw_fd())))
    }
}

impl Write for MemoryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The segments that are kept, each with the time at which it began. The last one is being written.
pub struct History {
    options: HistoryOptions,
    /// The bytes of records that the observer has yet to read.
    backlog: Arc<AtomicUsize>,
    segments: VecDeque<(i64, MemoryFile)>,
}

impl History {
    pub fn new(options: HistoryOptions) -> Self {
        Self { options, backlog: Arc::default(), segments: VecDeque::new() }
    }

    pub fn tell_observer(&self, observation: Observation) {
        let _ = self.options.observer.send(observation);
    }

    pub fn pass_on_records(&self, pid: u32, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.tell_observer(Observation::Records {
                pid,
                records: QueuedRecords::new(bytes.to_vec(), self.backlog.clone()),
            });
        }
    }

    /// Whether the observer is so far behind that records should stay in their rings.
    pub fn has_backlog(&self) -> bool {
        self.backlog.load(Ordering::Relaxed) > MAX_BACKLOG_BYTES
    }

    pub fn needs_new_segment(&self, now: i64) -> bool {
        self.segments.back().is_none_or(|(start, file)| {
            (now - start) as u128 >= self.options.keep.as_nanos() / u128::from(SEGMENTS)
                || file.len() >= self.options.max_bytes / SEGMENTS
        })
    }

    /// Begins a segment, and drops those that are too old or too much.
    pub fn begin_segment(&mut self, now: i64) -> io::Result<MemoryFile> {
        let is_too_old =
            |(next_start, _): &(i64, MemoryFile)| (now - next_start) as u128 >= self.options.keep.as_nanos();
        let size = |segments: &VecDeque<(i64, MemoryFile)>| segments.iter().map(|(_, file)| file.len()).sum::<u64>();
        while self.segments.get(1).is_some_and(|next| is_too_old(next) || size(&self.segments) > self.options.max_bytes)
        {
            self.segments.pop_front();
        }
        let file = MemoryFile::create()?;
        self.segments.push_back((if self.segments.is_empty() { 0 } else { now }, file.clone()));
        Ok(file)
    }

    /// The segments so far, which must all be complete. `names` has the rows that they refer to, and the open ranges.
    pub fn snapshot(&self, names: MemoryFile, clock_zero: u64, end: i64, utc_epoch: Option<i64>) -> HistorySnapshot {
        let start = self.segments.front().map_or(0, |(start, _)| *start);
        let segments = self.segments.iter().map(|(_, file)| file.clone()).collect();
        let session = session::Row { utc_epoch: utc_epoch.map(|epoch| epoch + start), duration: Some(end - start) };
        HistorySnapshot { names, segments, clock_zero, start, session }
    }
}

/// The kept part of a recording at one moment.
pub struct HistorySnapshot {
    names: MemoryFile,
    segments: Vec<MemoryFile>,
    clock_zero: u64,
    /// The time of the recording that becomes time zero.
    start: i64,
    session: session::Row,
}

impl HistorySnapshot {
    /// The span that it covers, on the clock of the records.
    pub fn span(&self) -> std::ops::Range<u64> {
        let start = self.clock_zero + self.start as u64;
        start..start + self.session.duration.unwrap_or(0) as u64
    }

    /// Writes all tables of an ordinary recording of that span.
    pub fn write(&self, writer: &mut Writer<impl Write>) -> Result<()> {
        writer.write_rows(std::slice::from_ref(&self.session))?;
        self.copy(&self.names, true, writer)?;
        self.segments.iter().try_for_each(|segment| self.copy(segment, false, writer))
    }

    fn copy(&self, file: &MemoryFile, has_names: bool, writer: &mut Writer<impl Write>) -> Result<()> {
        let reader = file.read()?;
        let is_of_segments = |table: &&TableDef| {
            table.column(nvtx::START.name).is_some() || [call_frame::TABLE.name, loss::TABLE.name].contains(&table.name)
        };
        for table in tables::all().filter(|table| has_names || is_of_segments(table)) {
            for part in 0..reader.part_count(table.name) {
                let batch = reader.read_part(table.name, part, &table.column_names()).map_err(io::Error::other)?;
                writer.write_batch(table.name, &self.shift(table, batch, has_names).map_err(io::Error::other)?)?;
            }
        }
        Ok(())
    }

    /// Counts the times of a batch from time zero. A range that began earlier is cut there, and other events are left out.
    fn shift(
        &self,
        table: &TableDef,
        batch: RecordBatch,
        has_names: bool,
    ) -> std::result::Result<RecordBatch, arrow_schema::ArrowError> {
        let integers = |name| batch.column_by_name(name).and_then(|column| column.as_primitive_opt::<Int64Type>());
        let Some(starts) = integers(nvtx::START.name) else { return Ok(batch) };
        let is_nvtx = table.name == nvtx::TABLE.name;
        let durations = integers(nvtx::DURATION.name).filter(|_| is_nvtx);
        let types = batch.column_by_name(nvtx::EVENT_TYPE.name).filter(|_| is_nvtx);
        let types = types.and_then(|types| types.as_primitive_opt::<UInt32Type>());
        let start = |row| starts.value(row) - self.start;
        let end = |row| durations.filter(|own| own.is_valid(row)).map(|own| start(row) + own.value(row));
        let is_kept = |row| match types.is_some_and(|types| is_name(types.value(row))) {
            true => has_names,
            false => end(row).unwrap_or(start(row)) > 0,
        };

        let (schema, rows) = (batch.schema(), 0..batch.num_rows());
        let mut columns = batch.columns().to_vec();
        columns[schema.index_of(nvtx::START.name)?] =
            Arc::new(Int64Array::from_iter_values(rows.clone().map(|row| start(row).max(0))));
        if durations.is_some() {
            let cut = rows.clone().map(|row| end(row).map(|end| end - start(row).max(0)));
            columns[schema.index_of(nvtx::DURATION.name)?] = Arc::new(Int64Array::from_iter(cut));
        }
        let kept = BooleanArray::from(Vec::from_iter(rows.map(is_kept)));
        arrow_select::filter::filter_record_batch(&RecordBatch::try_new(schema, columns)?, &kept)
    }
}
