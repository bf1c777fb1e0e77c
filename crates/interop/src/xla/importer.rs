//! Fills the tables from the events of XLA's profiler.

use gpuscope_memory::Budget;
use gpuscope_model::{LossKind, MemoryTrace, ThreadId};
use serde_json::{Map, Value};

use super::event::{Plane, Stat, Stats, XlaEvent, stream_of};
use super::gpu_work;
use super::host::HostEvents;
use super::operators::XlaOperators;
use crate::builder::TraceBuilder;
use crate::{Error, Result};

/// XLA writes at most this many events to trace JSON, and drops the later ones.
const MAX_JSON_EVENTS: u64 = 1_000_000;

/// Collects the rows that only XLA's traces have. All others go to the [`TraceBuilder`].
#[derive(Default)]
pub(crate) struct XlaImporter {
    pub(super) host: HostEvents,
    pub(super) operators: XlaOperators,
    json_events: u64,
    /// How many intervals a GPU has on lines that are no streams.
    pub(super) summaries: u64,
}

impl XlaImporter {
    /// Adds an event of trace JSON, whose `args` are a JSON object. Returns false if it is not one that we understand.
    pub fn add_json(
        &mut self,
        builder: &mut TraceBuilder,
        thread: ThreadId,
        name: &str,
        times: (i64, i64),
        args: &str,
    ) -> Result<bool> {
        let args: Map<String, Value> = serde_json::from_str(args).unwrap_or_default();
        let stats = args.iter().filter_map(|(name, value)| {
            let text = value.as_str().map(|text| Stat::Text(text.into()));
            Some((name.as_str(), text.or(value.as_i64().map(Stat::Integer))?))
        });
        // The name of an event such as `model/dense/MatMul:MatMul` is shortened for display.
        let name = args.get("long_name").and_then(Value::as_str).unwrap_or(name);
        let event = XlaEvent { name, times, stats: Stats(stats.collect()) };
        match Plane::of(builder.threads.process_name(thread.process()).unwrap_or_default()) {
            Plane::Host => self.host.add(builder, thread, &event)?,
            Plane::Gpu(device) => {
                let has_details =
                    ["kernel_details", "memcpy_details", "memset_details"].iter().any(|stat| event.stats.has(stat));
                match builder.threads.thread_name(thread).map(stream_of) {
                    Some(Some(stream)) => return self.add_json_work(builder, device, stream, &event),
                    _ if has_details => return self.add_json_work(builder, device, thread.tid(), &event),
                    Some(None) => self.summaries += u64::from(times.1 > 0),
                    None => return Ok(false),
                }
            }
            Plane::OtherDevice | Plane::Other => return Ok(false),
        }
        self.json_events += 1;
        Ok(true)
    }

    fn add_json_work(
        &mut self,
        builder: &mut TraceBuilder,
        device: u32,
        stream: u32,
        event: &XlaEvent,
    ) -> Result<bool> {
        self.json_events += 1;
        self.add_work(builder, device, stream, event)
    }

    /// Adds an event of a stream. Returns false if it may be work that we do not understand.
    pub(super) fn add_work(
        &mut self,
        builder: &mut TraceBuilder,
        device: u32,
        stream: u32,
        event: &XlaEvent,
    ) -> Result<bool> {
        match gpu_work::add(builder, device, stream, event)? {
            Some(work) => self.operators.add(work, event).map(|()| true),
            None => Ok(!event.stats.0.is_empty() || event.times.1 == 0),
        }
    }

    pub fn finish(
        self,
        trace: &mut MemoryTrace,
        origin: i64,
        builder: &mut TraceBuilder,
        budget: &Budget,
    ) -> Result<()> {
        if self.summaries > 0 && !builder.has_gpu_work() {
            return Err(Error::UnknownDeviceEvents {
                count: self.summaries,
                sources: "a GPU's lines that are no streams".to_owned(),
            });
        }
        if self.json_events == MAX_JSON_EVENTS {
            builder.count_loss(LossKind::UnclosedSource, 1);
            builder.warn(
                "XLA keeps only the first 1,000,000 events in trace JSON; the .xplane.pb file has all".to_owned(),
            );
        }
        self.host.finish(trace, origin)?;
        self.operators.finish(trace, origin, builder, budget)
    }
}
