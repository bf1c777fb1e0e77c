//! Writes a `.gsrep` file, frame by frame.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use gpuscope_model::Row;

use crate::frame::{self, FrameHeader, KIND_END, KIND_PROVISIONAL, KIND_TABLE, MAX_NAME_BYTES};
use crate::{Error, MAX_FRAME_BYTES, MAX_FRAME_ROWS, PREFERRED_FRAME_ROWS, Result, columnar};

/// A batch that is ready to append. Encoding is the costly step, and can run on any thread.
#[derive(Debug)]
pub struct EncodedFrame {
    header: FrameHeader,
    payload: Vec<u8>,
}

impl EncodedFrame {
    /// Encodes a batch as one frame, or as several if it is over a limit. An empty batch gives none.
    pub fn encode(table: &str, batch: &RecordBatch) -> Result<Vec<Self>> {
        let refuse = |cause: String| Error::Encode { table: table.to_owned(), cause };
        if table.len() > MAX_NAME_BYTES {
            return Err(refuse(format!("its name is longer than {MAX_NAME_BYTES} bytes")));
        }
        let rows = batch.num_rows();
        if rows == 0 {
            return Ok(Vec::new());
        }
        if rows <= MAX_FRAME_ROWS {
            let payload = columnar::encode(table, batch).map_err(|cause| refuse(cause.to_string()))?;
            if payload.len() <= MAX_FRAME_BYTES {
                return Ok(vec![Self::new(KIND_TABLE, table, rows, time_range(batch), payload)]);
            }
            if rows == 1 {
                return Err(refuse(format!("one row takes more than {MAX_FRAME_BYTES} bytes")));
            }
        }
        let mut frames = Self::encode(table, &batch.slice(0, rows / 2))?;
        frames.extend(Self::encode(table, &batch.slice(rows / 2, rows - rows / 2))?);
        Ok(frames)
    }

    fn new(kind: u8, table: &str, rows: usize, time_range: (i64, i64), payload: Vec<u8>) -> Self {
        let header = FrameHeader {
            kind,
            sequence: 0,
            rows: rows as u32,
            payload_bytes: payload.len() as u32,
            payload_checksum: crc32fast::hash(&payload),
            time_range,
            table: table.to_owned(),
        };
        Self { header, payload }
    }
}

fn time_range(batch: &RecordBatch) -> (i64, i64) {
    let column = |name| batch.column_by_name(name).and_then(|array| array.as_primitive_opt::<Int64Type>());
    let Some(starts) = column("start") else { return FrameHeader::NO_TIMES };
    let mut durations = column("duration").map(|durations| durations.iter());
    starts.iter().fold(FrameHeader::NO_TIMES, |(first, last), start| {
        let duration = durations.as_mut().and_then(Iterator::next).flatten().unwrap_or(0).max(0);
        start.map_or((first, last), |start| (first.min(start), last.max(start.saturating_add(duration))))
    })
}

/// A writer that appends frames. Each frame goes out in one write, so that the file is valid between any two calls.
#[derive(Debug)]
pub struct Writer<W: Write> {
    sink: W,
    frames: u64,
    bytes: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut sink: W) -> Result<Self> {
        let header = frame::file_header();
        sink.write_all(&header)?;
        Ok(Self { sink, frames: 0, bytes: header.len() as u64 })
    }

    pub fn append(&mut self, frame: EncodedFrame) -> Result<()> {
        let mut bytes = FrameHeader { sequence: self.frames, ..frame.header }.encode();
        bytes.extend(frame.payload);
        self.frames += 1;
        self.sink.write_all(&bytes)?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    pub fn write_batch(&mut self, table: &str, batch: &RecordBatch) -> Result<()> {
        EncodedFrame::encode(table, batch)?.into_iter().try_for_each(|frame| self.append(frame))
    }

    pub fn write_rows<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        rows.chunks(PREFERRED_FRAME_ROWS)
            .try_for_each(|rows| self.write_batch(R::TABLE.name, &R::to_record_batch(rows)))
    }

    /// Writes rows that stand in until they are final, such as ranges that are still open. Each call replaces the
    /// rows of the one before, so a call with none withdraws them. Rows beyond one frame are left out.
    pub fn write_provisional_rows<R: Row>(&mut self, rows: &[R]) -> Result<()> {
        let batch = R::to_record_batch(&rows[..rows.len().min(PREFERRED_FRAME_ROWS)]);
        let empty = || EncodedFrame::new(KIND_TABLE, R::TABLE.name, 0, FrameHeader::NO_TIMES, Vec::new());
        let mut frame = EncodedFrame::encode(R::TABLE.name, &batch)?.into_iter().next().unwrap_or_else(empty);
        frame.header.kind = KIND_PROVISIONAL;
        self.append(frame)
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes
    }

    /// Writes the end frame, which marks the file as complete.
    pub fn close(mut self) -> Result<W> {
        self.append(EncodedFrame::new(KIND_END, "", 0, FrameHeader::NO_TIMES, Vec::new()))?;
        self.sink.flush()?;
        Ok(self.sink)
    }
}
