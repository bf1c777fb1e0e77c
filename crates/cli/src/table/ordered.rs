//! Encodes chunks of rows on all cores, and writes them in order.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use gpuscope_engine::stats::Progress;

/// Few enough that a chunk is still in the core's cache when it is written.
const CHUNK_ROWS: usize = 2048;
/// About as much work as reading one part of a table.
const CHUNKS_PER_STEP: usize = 8;

struct Turn<'o> {
    out: &'o mut (dyn Write + Send),
    chunk: usize,
    outcome: io::Result<()>,
}

pub fn write_rows(
    out: &mut (dyn Write + Send),
    rows: usize,
    progress: &Progress,
    encode: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    let chunks = rows.div_ceil(CHUNK_ROWS);
    progress.plan(chunks.div_ceil(CHUNKS_PER_STEP));
    let unclaimed = AtomicUsize::new(0);
    let turn = Mutex::new(Turn { out, chunk: 0, outcome: Ok(()) });
    let turn_passed = Condvar::new();

    rayon::broadcast(|_| {
        let mut bytes = Vec::new();
        while let chunk = unclaimed.fetch_add(1, Ordering::Relaxed)
            && chunk < chunks
        {
            bytes.clear();
            encode(chunk * CHUNK_ROWS..rows.min((chunk + 1) * CHUNK_ROWS), &mut bytes);
            let held = turn.lock().unwrap_or_else(PoisonError::into_inner);
            let waited = turn_passed.wait_while(held, |turn| turn.chunk != chunk && turn.outcome.is_ok());
            let mut turn = waited.unwrap_or_else(PoisonError::into_inner);
            if turn.outcome.is_err() {
                return;
            }
            turn.outcome = turn.out.write_all(&bytes);
            turn.chunk += 1;
            turn_passed.notify_all();
            if chunk % CHUNKS_PER_STEP == 0 {
                progress.advance();
            }
        }
    });
    turn.into_inner().unwrap_or_else(PoisonError::into_inner).outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(rows: Range<usize>, out: &mut Vec<u8>) {
        out.extend(rows.flat_map(usize::to_le_bytes));
    }

    #[test]
    fn chunks_come_out_in_order() {
        let (rows, mut out) = (CHUNK_ROWS * 20 + 1, Vec::new());
        write_rows(&mut out, rows, &Progress::default(), numbered).unwrap();
        assert!(out.into_iter().eq((0..rows).flat_map(usize::to_le_bytes)));
    }

    #[test]
    fn a_failed_write_stops_every_worker() {
        let mut full = &mut [0; 100][..];
        let outcome = write_rows(&mut full, usize::MAX / 2, &Progress::default(), numbered);
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::WriteZero);
    }
}
