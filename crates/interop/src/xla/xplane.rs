//! Reads an `.xplane.pb` file.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use gpuscope_memory::{Budget, check_room};
use gpuscope_model::tables::{gpu, property};
use gpuscope_model::{LossKind, MemoryTrace};
use prost::Message;
use rustc_hash::FxHashMap;

use super::event::{Plane, Stat, Stats, XlaEvent, stream_of};
use super::importer::XlaImporter;
use super::messages::{Event, Line, MapKey, StatValue, decode, field, fields, is_whole, text};
use crate::builder::{TraceBuilder, push_checked, times};
use crate::{Error, Result};

/// Only so many stats of an event are read.
const MAX_STATS: usize = 64;
/// The `pid` of the host in trace JSON. It stands in where a file does not state the process.
const DEFAULT_PID: i64 = 701;

/// Whether a file that begins with `head` is an XPlane: its first field is a plane with a name of XLA's.
pub fn is_xplane(head: &[u8]) -> bool {
    let name = text(field(head, 1), 2);
    head.starts_with(b"\n")
        && (name.starts_with("/host:") || name.starts_with("/device:") || name == "Task Environment")
}

/// Reads all events of an XPlane file.
pub fn open(path: &Path) -> Result<MemoryTrace> {
    check_room(fs::metadata(path)?.len(), || "the file".to_owned())?;
    let space = fs::read(path)?;
    let budget = Budget::half_of_free();
    let mut reader = Reader::default();
    // What the planes state of themselves bears on the events of the others.
    for plane in fields(&space, 1) {
        reader.read_properties(&PlaneReader::new(plane, &budget)?, &budget)?;
    }
    for plane in fields(&space, 1) {
        reader.read_lines(&PlaneReader::new(plane, &budget)?, &budget)?;
    }

    let Reader { mut builder, xla, gpus, start_time, broken, unknown, unknown_plane, .. } = reader;
    let is_cut_short = !is_whole(&space);
    let sources = format!("{unknown_plane:?}");
    if unknown > 0 && !builder.has_gpu_work() {
        return Err(Error::UnknownDeviceEvents { count: unknown, sources });
    } else if (is_cut_short || broken > 0) && !builder.has_events() {
        return Err(Error::DamagedXPlane);
    } else if unknown > 0 {
        builder.count_loss(LossKind::UnknownEvents, unknown);
        builder.warn(format!("events that gpuscope does not understand are left out: {unknown} of {sources}"));
    }
    builder.count_loss(LossKind::UnclosedSource, is_cut_short.into());
    builder.count_loss(LossKind::BrokenEvents, broken);
    let origin = builder.link_and_repair();
    let mut trace = MemoryTrace::default();
    xla.finish(&mut trace, origin, &mut builder, &budget)?;
    trace.push_rows(&gpus);
    let host = |name| property::Row {
        name: "host".to_owned(),
        value: String::from_utf8_lossy(name).into_owned(),
        process: None,
    };
    trace.push_rows(fields(&space, 4).next().map(host).as_slice());
    builder.finish(trace, start_time)
}

/// A plane, and the tables that its events refer to.
struct PlaneReader<'f> {
    bytes: &'f [u8],
    name: Cow<'f, str>,
    /// The name of each kind of event, and the whole of its `XEventMetadata`.
    events: FxHashMap<i64, (Cow<'f, str>, &'f [u8])>,
    /// The names of stats, and the texts that stats refer to.
    names: FxHashMap<i64, Cow<'f, str>>,
}

impl<'f> PlaneReader<'f> {
    fn new(bytes: &'f [u8], budget: &Budget) -> Result<Self> {
        const ENTRY_BYTES: usize = 128;
        let mut plane = Self { bytes, name: text(bytes, 2), events: FxHashMap::default(), names: FxHashMap::default() };
        for entry in fields(bytes, 4) {
            plane.events.insert(decode::<MapKey>(entry).key, (text(field(entry, 2), 2), field(entry, 2)));
            budget.charge(ENTRY_BYTES)?;
        }
        for entry in fields(bytes, 5) {
            plane.names.insert(decode::<MapKey>(entry).key, text(field(entry, 2), 2));
            budget.charge(ENTRY_BYTES)?;
        }
        Ok(plane)
    }

    fn stats<'s>(&'s self, stats: impl Iterator<Item = &'s [u8]>) -> Stats<'s> {
        let stat = |bytes: &'s [u8]| {
            let StatValue { metadata, real, unsigned, signed, reference } = decode(bytes);
            let value = match (signed.or(unsigned.map(u64::cast_signed)), reference, real) {
                (Some(integer), ..) => Stat::Integer(integer),
                (_, Some(reference), _) => Stat::Text(Cow::Borrowed(self.names.get(&reference)?)),
                (_, _, Some(real)) => Stat::Text(real.to_string().into()),
                _ => Stat::Text(text(bytes, 5)),
            };
            Some((self.names.get(&metadata)?.as_ref(), value))
        };
        Stats(stats.take(MAX_STATS).filter_map(stat).collect())
    }
}

/// The state of reading one file.
#[derive(Default)]
struct Reader {
    builder: TraceBuilder,
    xla: XlaImporter,
    gpus: Vec<gpu::Row>,
    pid: Option<i64>,
    /// What the times count from, in nanoseconds since 1970.
    start_time: Option<i64>,
    broken: u64,
    /// How many events of devices are not understood, and the first plane that has one.
    unknown: u64,
    unknown_plane: String,
}

impl Reader {
    fn read_properties(&mut self, plane: &PlaneReader, budget: &Budget) -> Result<()> {
        let stats = plane.stats(fields(plane.bytes, 6));
        self.pid = self.pid.or(stats.integer("process_id"));
        self.start_time = self.start_time.or(stats.integer("profile_start_time"));
        if let Plane::Gpu(device) = Plane::of(&plane.name) {
            self.xla.host.is_rocm |= stats.text("device_vendor") == Some("AMD");
            budget.charge(size_of::<gpu::Row>())?;
            let row = gpu::Row {
                device,
                name: stats.text("gpu_device_name").map(str::to_owned),
                sm_count: stats.integer("core_count"),
                total_memory: stats.integer("memory_size"),
                memory_bandwidth: stats.integer("memory_bandwidth"),
                clock_rate: stats.integer("clock_rate").and_then(|kilohertz| kilohertz.checked_mul(1000)),
                compute_major: stats.integer("compute_cap_major"),
                compute_minor: stats.integer("compute_cap_minor"),
                ..Default::default()
            };
            push_checked(&mut self.gpus, row)?;
        } else if plane.name == "/host:metadata" {
            for (name, metadata) in plane.events.values() {
                let is_hlo = |stat: &&[u8]| {
                    plane.names.get(&decode::<StatValue>(stat).metadata).is_some_and(|name| name == "Hlo Proto")
                };
                if let Some(stat) = fields(metadata, 5).find(is_hlo) {
                    self.xla.operators.add_program(name, field(stat, 6), budget)?;
                }
            }
        }
        Ok(())
    }

    fn read_lines(&mut self, plane: &PlaneReader, budget: &Budget) -> Result<()> {
        let kind = Plane::of(&plane.name);
        let pid = self.pid.unwrap_or(DEFAULT_PID).to_string();
        for bytes in fields(plane.bytes, 3).filter(|_| kind != Plane::Other) {
            let line: Line = decode(bytes);
            let name = String::from_utf8_lossy(if line.name.is_empty() { &line.display_name } else { &line.name });
            // Trace JSON also keeps the low half of a line's id.
            let thread = self.builder.threads.identify(pid.as_bytes(), (line.id as u32).to_string().as_bytes());
            if kind == Plane::Host {
                self.builder.threads.name_process(thread.process(), &plane.name);
                self.builder.threads.name_thread(thread, &name);
            }
            let stream = stream_of(&name);
            for bytes in fields(bytes, 4) {
                let Ok(event) = Event::decode(bytes) else {
                    self.broken += 1;
                    continue;
                };
                // The names come after the lines, so a plane that is cut short has lost them.
                let Some((name, metadata)) = plane.events.get(&event.metadata) else {
                    self.broken += 1;
                    continue;
                };
                // An event with a count of occurrences is a sum, and has no start.
                if event.occurrences.is_some() {
                    continue;
                }
                let start = line.timestamp_ns.checked_add(nanoseconds(event.offset_ps));
                // A metadata's fields are searched again for each event, which only a small one may cost.
                let shared = if metadata.len() < 1 << 16 { *metadata } else { &[] };
                let event = XlaEvent {
                    name,
                    times: times(start, Some(nanoseconds(event.duration_ps))),
                    stats: plane.stats(fields(bytes, 4).chain(fields(shared, 5))),
                };
                let is_understood = match (kind, stream) {
                    (Plane::Host, _) => self.xla.host.add(&mut self.builder, thread, &event).map(|()| true)?,
                    (Plane::Gpu(device), Some(stream)) => {
                        self.xla.add_work(&mut self.builder, device, stream, &event)?
                    }
                    (Plane::Gpu(device), None) if event.stats.has("kernel_details") => {
                        self.xla.add_work(&mut self.builder, device, line.id as u32, &event)?
                    }
                    (Plane::Gpu(_), None) => {
                        self.xla.summaries += u64::from(event.times.1 > 0);
                        true
                    }
                    (Plane::OtherDevice | Plane::Other, _) => false,
                };
                if !is_understood && self.unknown == 0 {
                    self.unknown_plane = plane.name.chars().take(40).collect();
                }
                self.unknown += u64::from(!is_understood);
                let texts = event
                    .stats
                    .0
                    .iter()
                    .map(|(name, stat)| name.len() + if let Stat::Text(text) = stat { text.len() } else { 0 });
                budget.charge(256 + name.len() + texts.sum::<usize>() + self.builder.take_demangled_bytes())?;
            }
        }
        Ok(())
    }
}

fn nanoseconds(picoseconds: i64) -> i64 {
    picoseconds.saturating_add(500).div_euclid(1000)
}
