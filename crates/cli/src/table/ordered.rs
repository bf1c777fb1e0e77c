//! Encodes chunks of rows on all cores, and writes them in order.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use gpuscope_engine::stats::Progress;

/// A chunk is small enough to be still in the core's cache when it is written.
const CHUNK_ROWS: usize = 2048;
/// This many chunks make one step of progress, which is about as much work as reading one part of a table.
const CHUNKS_PER_STEP: usize = 8;

/// The output that the workers share, with the index of the chunk that must be written next.
struct OrderedOutput<'o> {
    out: &'o mut (dyn Write + Send),
    chunk: usize,
    result: io::Result<()>,
}

/// Calls `encode` in parallel on chunks of the rows, and writes the results in row order.
pub fn write_rows(
    out: &mut (dyn Write + Send),
    rows: usize,
    progress: &Progress,
    encode: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    let chunks = rows.div_ceil(CHUNK_ROWS);
    progress.plan(chunks.div_ceil(CHUNKS_PER_STEP));
    let next_to_encode = AtomicUsize::new(0);
    let output = Mutex::new(OrderedOutput { out, chunk: 0, result: Ok(()) });
    let chunk_written = Condvar::new();

    rayon::broadcast(|_| {
        let mut bytes = Vec::new();
        while let chunk = next_to_encode.fetch_add(1, Ordering::Relaxed)
            && chunk < chunks
        {
            bytes.clear();
            encode(chunk * CHUNK_ROWS..rows.min((chunk + 1) * CHUNK_ROWS), &mut bytes);
            let locked = output.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = chunk_written.wait_while(locked, |output| output.chunk != chunk && output.result.is_ok());
            let mut output = waited.unwrap_or_else(PoisonError::into_inner);
            if output.result.is_err() {
                return;
            }
            output.result = output.out.write_all(&bytes);
            output.chunk += 1;
            chunk_written.notify_all();
            if chunk % CHUNKS_PER_STEP == 0 {
                progress.advance();
            }
        }
    });
    output.into_inner().unwrap_or_else(PoisonError::into_inner).result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(rows: Range<usize>, out: &mut Vec<u8>) {
        out.extend(rows.flat_map(usize::to_le_bytes));
    }

    #[test]
    fn chunks_come_out_in_order() {
        let rows = CHUNK_ROWS * 20 + 1;
        let mut out = Vec::new();
        write_rows(&mut out, rows, &Progress::default(), numbered).unwrap();
        assert!(out.into_iter().eq((0..rows).flat_map(usize::to_le_bytes)));
    }

    #[test]
    fn a_failed_write_stops_every_worker() {
        let mut full = &mut [0; 100][..];
        let result = write_rows(&mut full, usize::MAX / 2, &Progress::default(), numbered);
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
