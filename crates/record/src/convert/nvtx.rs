//! Converts NVTX events, and pairs the starts and ends of ranges.

use std::collections::BTreeMap;

use gpuscope_cuda::sys;
use gpuscope_model::codes::nvtx_event;
use gpuscope_model::tables::nvtx;
use gpuscope_model::{ProcessId, StringId};
use gpuscope_wire::records::{NvtxEnd, NvtxEvent, RegisteredString, nvtx_kind};
use rustc_hash::FxHashMap;

use super::recording::Recording;
use super::values::{lossy, nonzero};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RangeKey {
    /// A pushed range is keyed by its depth, so that a dropped record cannot mispair the ranges after it.
    Pushed {
        tid: u32,
        domain: u32,
        depth: u64,
    },
    Started(u64),
    DeferredPush {
        tid: u32,
        domain: u32,
        number: u64,
    },
    DeferredStart {
        domain: u32,
        id: u64,
    },
}

/// The NVTX state of one process.
pub struct NvtxConverter {
    process: ProcessId,
    /// The open ranges. One without a row was not recorded, and is only kept so that its end can be matched.
    open: BTreeMap<RangeKey, Option<nvtx::Row>>,
    registered: FxHashMap<u32, StringId>,
    /// The JSON payload of the next event.
    payload: Option<String>,
}

impl NvtxConverter {
    pub fn new(process: ProcessId) -> Self {
        Self { process, open: BTreeMap::new(), registered: FxHashMap::default(), payload: None }
    }

    pub fn open(&self) -> impl Iterator<Item = &nvtx::Row> {
        self.open.values().flatten()
    }

    pub fn take_open(&mut self) -> impl Iterator<Item = nvtx::Row> {
        std::mem::take(&mut self.open).into_values().flatten()
    }

    pub fn expect_payload(&mut self, json: &[u8]) {
        self.payload = Some(lossy(json));
    }

    pub fn register(&mut self, string: RegisteredString, text: &[u8], recording: &mut Recording) {
        self.registered.insert(string.id, recording.strings.intern(&lossy(text)));
    }

    pub fn event(&mut self, event: NvtxEvent, text: &[u8], recording: &mut Recording) {
        let NvtxEvent { kind, tid, domain, key, registered, .. } = event;
        let event_type = match kind {
            nvtx_kind::PUSH | nvtx_kind::DEFERRED_PUSH => nvtx_event::PUSH_POP_RANGE,
            nvtx_kind::START | nvtx_kind::DEFERRED_START => nvtx_event::START_END_RANGE,
            nvtx_kind::DOMAIN_CREATE => nvtx_event::DOMAIN_CREATE,
            nvtx_kind::DOMAIN_DESTROY => nvtx_event::DOMAIN_DESTROY,
            nvtx_kind::CATEGORY_NAME => nvtx_event::CATEGORY_NAME,
            nvtx_kind::THREAD_NAME => nvtx_event::THREAD_NAME,
            nvtx_kind::UNRECORDED_DEFERRED_PUSH => {
                self.open.insert(RangeKey::DeferredPush { tid, domain, number: key }, None);
                return;
            }
            _ => nvtx_event::MARK,
        };
        let has_id = event_type == nvtx_event::START_END_RANGE && key < nvtx_kind::FIRST_GENERATED_KEY;
        let row = nvtx::Row {
            start: recording.clock.report_time(event.time),
            event_type,
            thread: self.process.thread(tid),
            text: (!text.is_empty()).then(|| lossy(text)),
            registered_text: self.registered.get(&registered).copied(),
            domain: Some(domain.into()),
            range_id: has_id.then_some(key as i64),
            category: nonzero(event.category.into()),
            color: (event.has_color != 0).then_some(event.color.into()),
            payload_json: self.payload.take(),
            ..payload(event.payload_type.into(), event.payload)
        };
        let key = self.key(kind, tid, domain, key);
        if event.is_update != 0 {
            key.and_then(|key| self.open.get_mut(&key)?.as_mut()).into_iter().zip([row]).for_each(update);
            return;
        }
        recording.summary.counts.nvtx_events += u64::from(key.is_some() || event_type == nvtx_event::MARK);
        recording.pending.nvtx.extend(match key {
            Some(key) => self.open.insert(key, Some(row)).flatten(),
            None => Some(row),
        });
    }

    /// Returns `None` for an event that is not a range.
    fn key(&self, kind: u8, tid: u32, domain: u32, key: u64) -> Option<RangeKey> {
        let deferred = |number| RangeKey::DeferredPush { tid, domain, number };
        match kind {
            nvtx_kind::PUSH => Some(RangeKey::Pushed { tid, domain, depth: key }),
            nvtx_kind::START => Some(RangeKey::Started(key)),
            nvtx_kind::DEFERRED_START => Some(RangeKey::DeferredStart { domain, id: key }),
            nvtx_kind::DEFERRED_PUSH if key == 0 => {
                Some(*self.open.range(deferred(0)..=deferred(u64::MAX)).next_back()?.0)
            }
            nvtx_kind::DEFERRED_PUSH => Some(deferred(key)),
            _ => None,
        }
    }

    pub fn end(&mut self, end: NvtxEnd, recording: &mut Recording) {
        let NvtxEnd { kind, time, tid, domain, key } = end;
        if let Some(open) = self.key(kind, tid, domain, key).and_then(|key| self.open.remove(&key)?) {
            let duration = Some((recording.clock.report_time(time) - open.start).max(0));
            let end_thread = (open.event_type == nvtx_event::START_END_RANGE).then(|| self.process.thread(tid));
            recording.pending.nvtx.push(nvtx::Row { duration, end_thread, ..open });
        }
    }
}

/// Applies the attributes that the program gives at a range's end. They replace those of the start, and add to the
/// payload.
fn update((range, later): (&mut nvtx::Row, nvtx::Row)) {
    if later.text.is_some() {
        (range.text, range.registered_text) = (later.text, None);
    }
    range.category = later.category.or(range.category);
    range.color = later.color.or(range.color);
    range.payload_json = match (range.payload_json.take(), later.payload_json) {
        (Some(first), Some(second)) => {
            let members = |json: &str| serde_json::from_str::<serde_json::Map<_, _>>(json).unwrap_or_default();
            Some(serde_json::Value::from_iter(members(&first).into_iter().chain(members(&second))).to_string())
        }
        (first, second) => first.or(second),
    };
}

fn payload(payload_type: u32, bits: u64) -> nvtx::Row {
    let mut row = nvtx::Row::default();
    match payload_type {
        sys::NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 => row.payload_u64 = Some(bits as i64),
        sys::NVTX_PAYLOAD_TYPE_INT64 => row.payload_i64 = Some(bits as i64),
        sys::NVTX_PAYLOAD_TYPE_DOUBLE => row.payload_f64 = Some(f64::from_bits(bits)),
        sys::NVTX_PAYLOAD_TYPE_UNSIGNED_INT32 => row.payload_u32 = Some((bits as u32).into()),
        sys::NVTX_PAYLOAD_TYPE_INT32 => row.payload_i32 = Some((bits as i32).into()),
        sys::NVTX_PAYLOAD_TYPE_FLOAT => row.payload_f32 = Some(f32::from_bits(bits as u32).into()),
        _ => {}
    }
    row
}
