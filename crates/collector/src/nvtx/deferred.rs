//! Events that the program submits after they happened, with their own timestamps.

use std::sync::atomic::{AtomicU64, Ordering};

use gpuscope_cuda::sys::{self, NvtxEventBatch};
use gpuscope_wire::now;
use gpuscope_wire::records::{NvtxEnd, NvtxEvent, nvtx_kind};

use super::clocks::{self, Conversion};
use super::events::{self, Domain, id_of};
use super::message::Message;
use super::payloads::{PayloadContents, Timestamp};
use super::schemas::Element;
use crate::connection::Connection;
use crate::threads;

/// Sends the deferred events of one NVTX call.
pub struct DeferredSubmission<'a> {
    connection: &'a Connection,
    domain: Domain,
    scope: u64,
    /// Each time domain is compared with our clock once, so that the events keep their order.
    conversions: Vec<(u64, Option<Conversion>)>,
}

impl<'a> DeferredSubmission<'a> {
    pub fn new(connection: &'a Connection, domain: Domain) -> Self {
        Self { connection, domain, scope: 0, conversions: Vec::new() }
    }

    /// # Safety
    /// The batch must be as NVTX documents it.
    pub unsafe fn batch(mut self, batch: &NvtxEventBatch) {
        let Some(Element::Nested(schema)) = Element::of(id_of(self.domain), batch.eventSchemaId) else { return };
        self.scope = batch.scope;
        let bytes_at = |address: usize, size| match address {
            0 => &[][..],
            // SAFETY: the caller vouches for the addresses and the sizes.
            _ => unsafe { std::slice::from_raw_parts(address as _, size) },
        };
        let events = bytes_at(batch.events, batch.size);
        let shared = bytes_at(batch.flexData, batch.flexDataOffset + batch.flexDataSize);
        let mut rest = events;
        while !rest.is_empty() {
            let mut contents = PayloadContents::default();
            let base = if shared.is_empty() { rest } else { shared };
            // SAFETY: the caller vouches for the pointers in each event.
            let size = unsafe { contents.read_struct(schema, rest, base, &[events, shared]) };
            match size.filter(|size| *size > 0).and_then(|size| rest.get(size..)) {
                Some(later) => rest = later,
                None => return self.count_dropped(),
            }
            self.event(contents);
        }
    }

    /// Sends one event. If its times cannot be converted to the collector's clock, it is counted as dropped.
    pub fn event(&mut self, contents: PayloadContents) {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(nvtx_kind::FIRST_GENERATED_KEY);
        let scope = contents.scope.unwrap_or(self.scope);
        let [begin, end] = [contents.begin, contents.end].map(|time| time.map(|time| self.convert(time, scope)));
        if [begin, end].contains(&Some(None)) || matches!((begin, end), (Some(begin), Some(end)) if end < begin) {
            return self.count_dropped();
        }
        let connection = self.connection;
        let begin = begin.flatten();
        let end = end.flatten();
        let (first, last) = (begin.or(end).unwrap_or_else(now), end.or(begin).unwrap_or_else(now));
        let generated = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        let chosen = contents.range_id.unwrap_or(0);
        let (kind, key, begins, ends) = match contents.kind {
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_COUNTER_GROUP => return,
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSH => (nvtx_kind::DEFERRED_PUSH, generated, true, false),
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_POP => (nvtx_kind::DEFERRED_PUSH, 0, false, true),
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_START => (nvtx_kind::DEFERRED_START, chosen, true, false),
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_END => (nvtx_kind::DEFERRED_START, chosen, false, true),
            _ if begin.is_none() || end.is_none() => (nvtx_kind::MARK, 0, true, false),
            sys::NVTX_PAYLOAD_SCHEMA_FLAG_RANGE_PUSHPOP => (nvtx_kind::PUSH, generated, true, true),
            _ => (nvtx_kind::START, generated, true, true),
        };
        let tid = contents.tid.unwrap_or_else(|| threads::register_current(connection));
        let message = Message::from_contents(contents);
        let event = NvtxEvent { kind, tid, time: first, key, ..Default::default() };
        let is_recorded = match begins {
            true => connection.control.state().is_capturing() && events::send(connection, event, self.domain, &message),
            false => true,
        };
        if ends && is_recorded {
            let end = NvtxEnd { kind, time: last, tid, domain: id_of(self.domain), key };
            events::send_end(connection, end, self.domain, Some(&message).filter(|_| !begins));
        } else if kind == nvtx_kind::DEFERRED_PUSH && !is_recorded && !connection.control.state().finished {
            // Its pop must not close a range of an earlier capture window.
            let domain = id_of(self.domain);
            connection.send(&NvtxEvent { kind: nvtx_kind::UNRECORDED_DEFERRED_PUSH, domain, ..event }, b"");
        }
    }

    fn convert(&mut self, time: Timestamp, scope: u64) -> Option<u64> {
        let domain = id_of(self.domain);
        let id = time.time_domain.unwrap_or_else(|| clocks::of_scope(domain, scope));
        let conversion = match self.conversions.iter().find(|(known, _)| *known == id) {
            Some((_, conversion)) => *conversion,
            None => {
                let conversion = clocks::conversion(domain, id);
                self.conversions.push((id, conversion));
                conversion
            }
        };
        // A time that is not on the clock that the program states would stretch the whole timeline.
        const TOLERANCE_NS: u64 = 1_000_000_000;
        u64::try_from(conversion?.apply(time.ticks)).ok().filter(|time| *time < now() + TOLERANCE_NS)
    }

    fn count_dropped(&self) {
        if self.connection.control.state().is_capturing() {
            self.connection.count_dropped(1);
        }
    }
}
