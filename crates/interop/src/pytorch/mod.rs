//! Traces of the PyTorch profiler: Chrome's JSON format, with Kineto's categories.

mod event;
mod header;
mod hosts;
mod json;
mod rows;
mod tables;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use gpuscope_memory::Budget;
use gpuscope_model::MemoryTrace;

use crate::expansion::Expansion;
use crate::{Error, Result};
use event::Event;
use header::Header;
use json::Json;
use rows::Importer;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Reads a trace, plain or gzip, as a stream. `None` if the file is not JSON at all.
pub fn open(path: &Path) -> Result<Option<MemoryTrace>> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let (expansion, budget) = (Expansion::of_gzip(file.get_ref())?, Budget::half_of_free());
    let check_limits = |bytes, total| expansion.check(total).and_then(|()| Ok(budget.charge(bytes)?));
    let bytes: Box<dyn Read> =
        if file.fill_buf()?.starts_with(GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    // Windows tools add a byte order mark, and some turn the text into UTF-16.
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    read(&mut Json::new(&mut text, &check_limits), &budget)
}

fn read(json: &mut Json, budget: &Budget) -> Result<Option<MemoryTrace>> {
    let (mut importer, mut header) = (Importer::default(), Header::default());
    let mut is_a_trace = false;
    match json.peek()? {
        Some(b'[') => is_a_trace = read_events(json, &mut importer, budget)?,
        Some(b'{') => json.object(|json, key| match key {
            b"traceEvents" if json.peek()? == Some(b'[') => {
                is_a_trace = true;
                read_events(json, &mut importer, budget).map(drop)
            }
            key => header.read(json, key),
        })?,
        _ => return Ok(None),
    }
    json.finish()?;
    if is_a_trace { importer.finish(header).map(Some) } else { Err(Error::NotATorchTrace) }
}

/// Returns whether any element was an event.
fn read_events(json: &mut Json, importer: &mut Importer, budget: &Budget) -> Result<bool> {
    let mut event = Event::default();
    let mut found = false;
    json.array(|json| {
        event.read(json)?;
        found |= event.phase != 0;
        importer.add(&event);
        Ok(budget.charge(importer.take_demangled_bytes())?)
    })?;
    Ok(found)
}
