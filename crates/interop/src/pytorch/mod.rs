//! Traces of the PyTorch profiler: Chrome's JSON format, with Kineto's categories.

mod event;
mod header;
mod json;
mod modules;
mod operators;
mod pending;
mod python;
mod rows;
mod stacks;
mod threads;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use gpuscope_memory::Budget;
use gpuscope_model::MemoryTrace;

use crate::expansion::ExpansionLimit;
use crate::{Error, Result};
use event::KinetoEvent;
use header::TraceHeader;
use json::JsonParser;
use rows::Importer;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Reads a trace, plain or gzip, as a stream. It returns `None` if the file is not JSON at all.
pub fn open(path: &Path) -> Result<Option<MemoryTrace>> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    let expansion = ExpansionLimit::of_gzip(file.get_ref())?;
    let budget = Budget::half_of_free();
    let check_limits = |bytes, total| expansion.check(total).and_then(|()| Ok(budget.charge(bytes)?));
    let bytes: Box<dyn Read> =
        if file.fill_buf()?.starts_with(GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    // Windows tools add a byte order mark, and some turn the text into UTF-16.
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    read(&mut JsonParser::new(&mut text, &check_limits), &budget)
}

fn read(json: &mut JsonParser, budget: &Budget) -> Result<Option<MemoryTrace>> {
    let mut importer = Importer::default();
    let mut header = TraceHeader::default();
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
    if is_a_trace { importer.finish(header, budget).map(Some) } else { Err(Error::NotATorchTrace) }
}

/// Imports an array of events, and returns whether any element was an event.
fn read_events(json: &mut JsonParser, importer: &mut Importer, budget: &Budget) -> Result<bool> {
    let mut event = KinetoEvent::default();
    let mut found = false;
    json.array(|json| {
        event.read(json)?;
        found |= event.phase != 0;
        importer.add(&event)?;
        Ok(budget.charge(importer.take_demangled_bytes())?)
    })?;
    Ok(found)
}
