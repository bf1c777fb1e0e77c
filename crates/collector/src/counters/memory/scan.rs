//! Searches GPU memory for pointers, with a helper kernel. `scan.ptx` gives the layout of its table.

use std::ops::Range;

use gpuscope_cuda::DeviceMemory;

use super::chunking::{chunks_of, whole_words};
use super::helper_kernels::HelperKernels;
use crate::counters::{MeasureError, Result};

const BLOCKS_PER_CHUNK: u32 = 16;
const THREADS: u32 = 256;
const WORD_BYTES: u64 = 8;
const HEADER_WORDS: usize = 2;
const TARGET_WORDS: usize = 3;

/// The indices of the `targets` that some aligned word in `memory` points into. The targets must be sorted and
/// disjoint.
pub fn find_pointers(helpers: HelperKernels, memory: &[Range<u64>], targets: &[Range<u64>]) -> Result<Vec<usize>> {
    let chunks = Vec::from_iter(memory.iter().flat_map(|range| chunks_of(whole_words(range, WORD_BYTES))));
    if chunks.is_empty() || targets.is_empty() {
        return Ok(Vec::new());
    }
    let header: [u64; HEADER_WORDS] = [targets.len() as u64, 0];
    let entries = targets.iter().flat_map(|target| [target.start, target.end, 0]);
    let words = header.into_iter().chain(entries).chain(chunks.iter().flat_map(|chunk| [chunk.start, chunk.end]));
    let mut bytes = Vec::from_iter(words.flat_map(u64::to_ne_bytes));
    let table = DeviceMemory::new(helpers.driver, bytes.len() as u64)?;
    // SAFETY: the table is ours and has that size. The kernel writes only there, and reads only the chunks.
    unsafe {
        helpers.driver.upload(table.address(), &bytes)?;
        helpers.driver.launch_own(helpers.scan, [chunks.len() as u32, BLOCKS_PER_CHUNK], THREADS, table.address())?;
        helpers.driver.download(&mut bytes, table.address())?;
    }
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    // Finding nothing allows a replay, so it counts only if the kernel has really run.
    if words[1] != chunks.len() as u64 {
        return Err(MeasureError::PointerScanDidNotRun);
    }
    Ok((0..targets.len()).filter(|index| words[HEADER_WORDS + index * TARGET_WORDS + 2] != 0).collect())
}
