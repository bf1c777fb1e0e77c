//! One element of `traceEvents`, with the fields that we use.

use super::json::{JsonParser, parse_scaled};
use crate::Result;

/// The `cat` of an event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum KinetoCategory {
    Range,
    Runtime,
    Driver,
    Kernel,
    Memcpy,
    Memset,
    Synchronization,
    /// The span of the whole recording.
    Recording,
    #[default]
    Other,
}

impl KinetoCategory {
    /// Parses a category, under its current name or its name from before PyTorch 1.13.
    fn of(name: &[u8]) -> Self {
        match name.trim_ascii().to_ascii_lowercase().as_slice() {
            b"cpu_op" | b"user_annotation" | b"operator" => Self::Range,
            b"cuda_runtime" | b"runtime" => Self::Runtime,
            b"cuda_driver" | b"driver" => Self::Driver,
            b"kernel" => Self::Kernel,
            b"gpu_memcpy" | b"memcpy" => Self::Memcpy,
            b"gpu_memset" | b"memset" => Self::Memset,
            b"cuda_sync" => Self::Synchronization,
            b"trace" => Self::Recording,
            _ => Self::Other,
        }
    }
}

/// The numeric `args` of an event.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EventArgs {
    pub device: Option<i64>,
    pub context: Option<i64>,
    pub stream: Option<i64>,
    pub correlation: Option<i64>,
    pub bytes: Option<i64>,
    pub grid: [Option<i64>; 3],
    pub block: [Option<i64>; 3],
    pub registers: Option<i64>,
    pub shared_memory: Option<i64>,
    pub graph: Option<i64>,
    pub graph_node: Option<i64>,
    pub source_device: Option<i64>,
    pub destination_device: Option<i64>,
    pub event: Option<i64>,
    pub address: Option<i64>,
    pub device_type: Option<i64>,
}

/// One event of the trace. Its buffers are reused for the next event.
#[derive(Debug, Default)]
pub(super) struct KinetoEvent {
    pub phase: u8,
    pub category: KinetoCategory,
    pub name: String,
    /// A number, or a label such as `stream 7`.
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    /// The start, in nanoseconds.
    pub start: Option<i64>,
    pub duration: Option<i64>,
    pub arguments: EventArgs,
    /// The name that a metadata event gives to its process or thread.
    pub given_name: String,
    pub process_group: String,
}

impl KinetoEvent {
    pub fn read(&mut self, json: &mut JsonParser) -> Result<()> {
        (self.phase, self.category, self.start, self.duration, self.arguments) = Default::default();
        self.name.clear();
        self.pid.clear();
        self.tid.clear();
        self.given_name.clear();
        self.process_group.clear();
        json.object(|json, key| {
            match key {
                b"ph" => self.phase = json.scalar()?.first().copied().unwrap_or(0),
                b"cat" => self.category = KinetoCategory::of(json.scalar()?),
                b"name" => read_text(json, &mut self.name)?,
                b"pid" => json.scalar()?.clone_into(&mut self.pid),
                b"tid" => json.scalar()?.clone_into(&mut self.tid),
                b"ts" => self.start = parse_scaled(json.scalar()?, 3),
                b"dur" => self.duration = parse_scaled(json.scalar()?, 3),
                b"args" => json.object(|json, key| self.read_argument(json, key))?,
                _ => json.skip()?,
            }
            Ok(())
        })?;
        // The old autograd profiler writes no categories, and marks its ranges with this `pid`.
        if self.pid == b"CPU functions" {
            self.category = KinetoCategory::Range;
        }
        Ok(())
    }

    fn read_argument(&mut self, json: &mut JsonParser, key: &[u8]) -> Result<()> {
        let arguments = &mut self.arguments;
        let number = match key {
            b"device" | b"inDevice" | b"Device Id" => &mut arguments.device,
            b"context" | b"inContext" => &mut arguments.context,
            b"stream" => &mut arguments.stream,
            b"correlation" => &mut arguments.correlation,
            b"bytes" | b"Bytes" => &mut arguments.bytes,
            b"registers per thread" => &mut arguments.registers,
            b"shared memory" => &mut arguments.shared_memory,
            b"graph id" => &mut arguments.graph,
            b"graph node id" => &mut arguments.graph_node,
            b"fromDevice" => &mut arguments.source_device,
            b"toDevice" => &mut arguments.destination_device,
            b"wait_on_cuda_event_id" => &mut arguments.event,
            b"Addr" => &mut arguments.address,
            b"Device Type" => &mut arguments.device_type,
            b"grid" => return read_dimensions(json, &mut arguments.grid),
            b"block" => return read_dimensions(json, &mut arguments.block),
            b"Process Group Name" => return read_text(json, &mut self.process_group),
            b"name" => return read_text(json, &mut self.given_name),
            _ => return json.skip(),
        };
        *number = read_integer(json)?;
        Ok(())
    }
}

pub(super) fn read_integer(json: &mut JsonParser) -> Result<Option<i64>> {
    Ok(parse_scaled(json.scalar()?, 0))
}

pub(super) fn read_text(json: &mut JsonParser, text: &mut String) -> Result<()> {
    let bytes = json.scalar()?;
    text.clear();
    match str::from_utf8(bytes) {
        Ok(valid) => text.push_str(valid),
        Err(_) => text.push_str(&String::from_utf8_lossy(bytes)),
    }
    Ok(())
}

fn read_dimensions(json: &mut JsonParser, dimensions: &mut [Option<i64>; 3]) -> Result<()> {
    let mut dimensions = dimensions.iter_mut();
    json.array(|json| {
        let size = read_integer(json)?;
        if let Some(dimension) = dimensions.next() {
            *dimension = size;
        }
        Ok(())
    })
}
