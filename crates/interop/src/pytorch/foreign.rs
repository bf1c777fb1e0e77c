//! Counts the events that gpuscope does not understand, and decides whether a trace can do without them.

use std::collections::BTreeMap;

use gpuscope_model::{LossKind, ProcessId};

use super::event::KinetoEvent;
use crate::builder::TraceBuilder;
use crate::{Error, Result};

/// Parts of the names of categories that accelerators use.
const DEVICE_WORDS: [&str; 14] = [
    "gpu",
    "xpu",
    "hpu",
    "npu",
    "tpu",
    "mlu",
    "gcu",
    "mtia",
    "privateuse",
    "kernel",
    "device",
    "memcpy",
    "runtime",
    "collective",
];
/// Only so many pairs of a category and a process are told apart.
const MAX_SOURCES: usize = 256;
const MAX_NAMED: usize = 4;
const MAX_NAME_CHARS: usize = 40;

/// How many intervals there are of each unknown category and process, and whether they look like a device's.
#[derive(Debug, Default)]
pub(super) struct ForeignEvents(BTreeMap<(String, ProcessId), (u64, bool)>);

impl ForeignEvents {
    pub fn add(&mut self, event: &KinetoEvent, process: ProcessId) {
        let category = String::from_iter(event.category_name.chars().take(MAX_NAME_CHARS));
        let lower = category.to_lowercase();
        let is_device = event.arguments.stream.is_some() || DEVICE_WORDS.iter().any(|word| lower.contains(word));
        let mut key = (category, process);
        if self.0.len() >= MAX_SOURCES && !self.0.contains_key(&key) {
            key = (String::new(), ProcessId::default());
        }
        let (count, any_is_device) = self.0.entry(key).or_default();
        (*count, *any_is_device) = (*count + 1, *any_is_device || is_device);
    }

    /// Refuses a trace whose only work on a device may be among these events. Any other trace gets a warning.
    pub fn judge(self, builder: &mut TraceBuilder) -> Result<()> {
        let (mut total, mut sources) = (0, Vec::new());
        for ((category, process), (count, is_device)) in self.0 {
            // A device has a `pid` of its own, on which nothing happens that we know as the host's.
            if is_device || !builder.threads.has_process(process) {
                total += count;
                let source = match builder.threads.process_name(process) {
                    _ if !category.is_empty() => format!("the category {category:?}"),
                    Some(name) => format!("{:?}", String::from_iter(name.chars().take(MAX_NAME_CHARS))),
                    None => "no category".to_owned(),
                };
                if sources.len() < MAX_NAMED && !sources.contains(&source) {
                    sources.push(source);
                }
            }
        }
        let sources = sources.join(", ");
        if total > 0 && !builder.has_gpu_work() {
            return Err(Error::UnknownDeviceEvents { count: total, sources });
        } else if total > 0 {
            builder.count_loss(LossKind::UnknownEvents, total);
            builder.warn(format!("events that gpuscope does not understand are left out: {total} of {sources}"));
        }
        Ok(())
    }
}
