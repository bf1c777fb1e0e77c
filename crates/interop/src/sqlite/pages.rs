//! The b-tree pages of a table. See <https://www.sqlite.org/fileformat2.html#b_tree_pages>.

use std::fs::File;
use std::os::unix::fs::FileExt;

use gpuscope_memory::check_room;

use super::record::{RecordReader, varint};
use crate::{Error, Result};

const INTERIOR: u8 = 0x05;
const LEAF: u8 = 0x0d;
const INTERIOR_HEADER_BYTES: usize = 12;
const LEAF_HEADER_BYTES: usize = 8;

/// One read covers at most this much, so that it stays in the cache while it is decoded.
const READ_BYTES: usize = 256 << 10;
/// Reading over this many pages of other tables costs less than another system call.
const SKIPPED_PAGES: u32 = 4;
/// Keeps the text of one part within what an Arrow array can address.
const MAX_SPILLED_BYTES: usize = 1 << 30;
/// The free memory is checked each time that the values of a part have grown by this much.
const CHECKED_BYTES: usize = 16 << 20;

/// A reader of the pages of one file.
#[derive(Debug)]
pub(super) struct PageReader {
    file: File,
    size: usize,
    /// The size less the bytes that extensions reserve.
    usable: usize,
    count: u32,
}

fn damaged(page: u32) -> Error {
    Error::DamagedSqlite(format!("page {page} is malformed"))
}

fn u16_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

/// Where the cells of a page begin, in the order of their rowids.
fn cell_offsets(page: &[u8], header_bytes: usize) -> Option<impl ExactSizeIterator<Item = usize>> {
    let pointers = page.get(header_bytes..header_bytes + 2 * u16_at(page, 3)?)?;
    Some(pointers.as_chunks().0.iter().map(|pointer| u16::from_be_bytes(*pointer).into()))
}

fn children(page: &[u8]) -> Option<Vec<u32>> {
    const RIGHTMOST_CHILD: usize = 8;
    let cells = cell_offsets(page, INTERIOR_HEADER_BYTES).filter(|_| page[0] == INTERIOR)?;
    cells.chain([RIGHTMOST_CHILD]).map(|at| u32_at(page, at)).collect()
}

impl PageReader {
    pub fn new(file: File) -> Result<Self> {
        let len = file.metadata()?.len();
        let mut header = [0; 100];
        file.read_exact_at(&mut header, 0).map_err(|_| Error::DamagedSqlite("it ends within its header".into()))?;
        let size = match u16::from_be_bytes([header[16], header[17]]) {
            1 => 1 << 16,
            size if size.is_power_of_two() && size >= 512 => usize::from(size),
            _ => return Err(damaged(1)),
        };
        // The stated page count holds only if it was written with the last change.
        let stated_pages = u32_at(&header, 28).filter(|_| header[24..28] == header[92..96]).unwrap_or(1);
        let stated = u64::from(stated_pages) * size as u64;
        if len < stated {
            return Err(Error::DamagedSqlite(format!("it is cut short, at {len} of {stated} bytes")));
        }
        let count = u32::try_from(len / size as u64).unwrap_or(u32::MAX);
        Ok(Self { file, size, usable: size - usize::from(header[20]), count })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// Fills `buffer` from the start of page `first`. Page 1 is the schema's, and part of no table.
    fn read(&self, first: u32, buffer: &mut [u8]) -> Result<()> {
        if !(2..=self.count).contains(&first) {
            return Err(Error::DamagedSqlite(format!("a table refers to page {first} of {}", self.count)));
        }
        Ok(self.file.read_exact_at(buffer, u64::from(first - 1) * self.size as u64)?)
    }

    /// A table's leaves in order, and the rows on the first. `claimed` marks the pages that any table has used.
    pub fn leaves(&self, root: u32, claimed: &mut [bool]) -> Result<(Vec<u32>, usize)> {
        let mut page = vec![0; self.usable];
        let mut level = vec![root];
        loop {
            self.read(level[0], &mut page)?;
            if page[0] == LEAF {
                return Ok((level, u16_at(&page, 3).unwrap_or(0)));
            }
            let mut next = Vec::new();
            for parent in level {
                self.read(parent, &mut page)?;
                for child in children(&page).ok_or_else(|| damaged(parent))? {
                    let unclaimed = claimed.get_mut(child as usize).filter(|claimed| !**claimed);
                    *unclaimed.ok_or_else(|| damaged(parent))? = true;
                    next.push(child);
                }
            }
            level = next;
        }
    }

    /// Hands every row on `leaves` to `reader`, and counts them.
    pub fn scan(&self, mut leaves: &[u32], reader: &mut RecordReader) -> Result<usize> {
        let pages_in_a_read = READ_BYTES / self.size;
        let mut buffer = Vec::new();
        let mut rows = 0;
        let mut spilled = 0;
        let mut checked = 0;
        while let Some(&first) = leaves.first() {
            let index = |leaf: u32| leaf.wrapping_sub(first) as usize;
            let near = |pair: &&[u32]| {
                pair[1] > pair[0] && pair[1] - pair[0] <= SKIPPED_PAGES + 1 && index(pair[1]) < pages_in_a_read
            };
            let run;
            (run, leaves) = leaves.split_at(1 + leaves.windows(2).take_while(near).count());
            let bytes = (index(run[run.len() - 1]) + 1) * self.size;
            buffer.resize(buffer.len().max(bytes), 0);
            self.read(first, &mut buffer[..bytes])?;
            for &leaf in run {
                let page = &buffer[index(leaf) * self.size..][..self.usable];
                // A record of a few bytes can stand for thousands of null columns.
                let needed = reader.bytes_for(rows + u16_at(page, 3).unwrap_or(0)) + spilled;
                if needed > checked {
                    checked = needed + CHECKED_BYTES;
                    check_room(needed as u64, || format!("the table at page {leaf}"))?;
                }
                rows += self.scan_leaf(leaf, page, reader, &mut spilled)?;
            }
        }
        Ok(rows)
    }

    fn scan_leaf(&self, number: u32, page: &[u8], reader: &mut RecordReader, spilled: &mut usize) -> Result<usize> {
        let malformed = || damaged(number);
        let cells = cell_offsets(page, LEAF_HEADER_BYTES).filter(|_| page[0] == LEAF).ok_or_else(malformed)?;
        let rows = cells.len();
        let mut free = page.len();
        for mut at in cells {
            let len = varint(page, &mut at).ok_or_else(malformed)? as usize;
            let rowid = varint(page, &mut at).ok_or_else(malformed)? as i64;
            let local = self.local_bytes(len);
            // Cells that overlap could make a small file stand for any amount of data.
            free = free.checked_sub(local).ok_or_else(malformed)?;
            let read = if local == len {
                reader.read(rowid, &page[at..], len)
            } else {
                *spilled = spilled.saturating_add(len);
                self.check_spilled(len, *spilled, number)?;
                let next = u32_at(page, at + local).ok_or_else(malformed)?;
                reader.read(rowid, &self.read_overflow(&page[at..at + local], next, len)?, len)
            };
            read.ok_or_else(malformed)?;
        }
        Ok(rows)
    }

    fn check_spilled(&self, len: usize, spilled: usize, page: u32) -> Result<()> {
        if spilled / self.size > self.count() {
            return Err(damaged(page));
        }
        if spilled > MAX_SPILLED_BYTES {
            return Err(Error::OverLimit { what: format!("the text in the rows near page {page}"), limit: "1 GiB" });
        }
        if len > CHECKED_BYTES {
            check_room(spilled as u64, || format!("a row on page {page}"))?;
        }
        Ok(())
    }

    /// How much of a record of `len` bytes lies on its leaf.
    #[inline]
    fn local_bytes(&self, len: usize) -> usize {
        let max_local = self.usable - 35;
        if len <= max_local {
            return len;
        }
        let min_local = (self.usable - 12) * 32 / 255 - 23;
        Some(min_local + (len - min_local) % (self.usable - 4)).filter(|local| *local <= max_local).unwrap_or(min_local)
    }

    /// Joins the start of a record to the rest, which lies on a chain of overflow pages.
    fn read_overflow(&self, local: &[u8], mut next: u32, len: usize) -> Result<Vec<u8>> {
        let mut record = local.to_vec();
        let mut page = vec![0; self.usable];
        while record.len() < len {
            self.read(next, &mut page)?;
            next = u32_at(&page, 0).unwrap_or(0);
            record.extend_from_slice(&page[4..]);
        }
        Ok(record)
    }
}
