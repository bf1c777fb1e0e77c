//! Progress markers: CUDA events of ours in the program's streams, which give GPU times without CUPTI's tracing.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use gpuscope_cuda::{Context, Driver, Stream, TimingEvent};
use gpuscope_wire::now;
use gpuscope_wire::records::MarkerReached;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::connection::Connection;
use crate::locking::lock;

/// A context has at most this many events. While all are waiting for the GPU, launches get no markers.
const MAX_EVENTS: usize = 8192;
/// How long the end of a context waits for a poll that is using its events. A poll takes microseconds.
const POLL_TIMEOUT: Duration = Duration::from_secs(1);

/// Where a marker goes, and the launch that it belongs to.
#[derive(Clone, Copy)]
pub struct MarkerPosition {
    pub context: Context,
    pub stream: Stream,
    /// The stream's [identity](Stream::identity).
    pub stream_id: u64,
    pub correlation: u32,
    /// One of the [`marker`](gpuscope_wire::monitor::marker) bits.
    pub side: u8,
}

/// A marker that the GPU is not known to have reached.
struct PendingMarker {
    event: TimingEvent,
    position: MarkerPosition,
    /// The last time at which the GPU had not reached it.
    not_before: u64,
}

/// When the GPU has reached a marker, on the host's clock and on its own. Both are zero if its work has failed.
#[derive(Clone, Copy, Default)]
struct MarkerTime {
    host: u64,
    gpu: u64,
}

#[derive(Default)]
struct ContextEvents {
    created: usize,
    free: Vec<TimingEvent>,
    pending: Vec<PendingMarker>,
    /// The last marker that was reached, with its time. Later ones are timed from it.
    reference: Option<(TimingEvent, MarkerTime)>,
}

/// The markers of this process.
#[derive(Default)]
pub struct ProgressMarkers {
    contexts: Mutex<FxHashMap<Context, ContextEvents>>,
    /// Whether a thread polls the markers. Until then, none is recorded.
    has_poller: AtomicBool,
    is_polling: AtomicBool,
    /// The number of contexts that are waiting for a poll to end.
    ending_contexts: AtomicU32,
}

impl ProgressMarkers {
    /// Prepares the calling thread for [`poll`](Self::poll).
    pub fn become_poller(&self, driver: &Driver) {
        if !self.has_poller.load(Ordering::Relaxed) && driver.ignore_captures_of_other_threads().is_ok() {
            self.has_poller.store(true, Ordering::Release);
        }
    }

    /// Records a marker from within the program's launch call, and returns whether that worked.
    pub fn record(&self, driver: &Driver, position: MarkerPosition) -> bool {
        let Some(event) =
            self.has_poller.load(Ordering::Acquire).then(|| self.take_event(driver, position.context)).flatten()
        else {
            return false;
        };
        let not_before = now();
        // SAFETY: the program's call is using this context and stream, and the event is of that context.
        let is_recorded = unsafe { driver.record_event(&event, position.stream) }.is_ok();
        if let Some(events) = lock(&self.contexts).get_mut(&position.context) {
            match is_recorded {
                true => events.pending.push(PendingMarker { event, position, not_before }),
                false => events.free.push(event),
            }
        }
        is_recorded
    }

    fn take_event(&self, driver: &Driver, context: Context) -> Option<TimingEvent> {
        let mut contexts = lock(&self.contexts);
        let events = contexts.entry(context).or_default();
        if !events.free.is_empty() || events.created == MAX_EVENTS {
            return events.free.pop();
        }
        events.created += 1;
        drop(contexts);
        driver.create_timing_event().ok()
    }

    /// Forgets the events of a context that is about to end, once no poll is using them.
    pub fn forget(&self, connection: &Connection, context: Context) {
        self.ending_contexts.fetch_add(1, Ordering::SeqCst);
        let deadline = Instant::now() + POLL_TIMEOUT;
        while self.is_polling.load(Ordering::SeqCst) && Instant::now() < deadline {
            std::thread::yield_now();
        }
        let pending = lock(&self.contexts).remove(&context).map(|events| events.pending);
        self.ending_contexts.fetch_sub(1, Ordering::SeqCst);
        pending.iter().flatten().for_each(|marker| _ = report(connection, marker, MarkerTime::default()));
    }

    /// Tells the launcher of each marker that the GPU has reached.
    pub fn poll(&self, driver: &Driver, connection: &Connection) {
        self.is_polling.store(true, Ordering::SeqCst);
        let contexts = Vec::from_iter(lock(&self.contexts).keys().copied());
        for context in contexts.into_iter().take_while(|_| self.ending_contexts.load(Ordering::SeqCst) == 0) {
            // The lock is not held across the driver's calls, so that no launch waits for them.
            let take = |events: &mut ContextEvents| ContextEvents {
                pending: std::mem::take(&mut events.pending),
                reference: events.reference.take(),
                ..ContextEvents::default()
            };
            let Some(mut polled) = lock(&self.contexts).get_mut(&context).map(take) else { continue };
            if !polled.pending.is_empty() {
                let _ = driver.in_context(context, || polled.report_reached(driver, connection));
            }
            if let Some(events) = lock(&self.contexts).get_mut(&context) {
                events.pending.splice(..0, polled.pending);
                events.free.append(&mut polled.free);
                events.reference = polled.reference;
            }
        }
        self.is_polling.store(false, Ordering::SeqCst);
    }
}

impl ContextEvents {
    fn report_reached(&mut self, driver: &Driver, connection: &Connection) {
        let mut busy_streams = FxHashSet::default();
        for mut marker in std::mem::take(&mut self.pending) {
            let time = (!busy_streams.contains(&marker.position.stream_id)).then(|| self.time_of(driver, &mut marker));
            match time.flatten().filter(|time| report(connection, &marker, *time)) {
                Some(MarkerTime { host: 0, .. }) => self.free.push(marker.event),
                Some(time) => self.free.extend(self.reference.replace((marker.event, time)).map(|(event, _)| event)),
                None => {
                    busy_streams.insert(marker.position.stream_id);
                    self.pending.push(marker);
                }
            }
        }
    }

    /// Returns `None` for a marker that the GPU has not reached.
    fn time_of(&self, driver: &Driver, marker: &mut PendingMarker) -> Option<MarkerTime> {
        let asked = now();
        // SAFETY: the end of the context waits for the poll.
        match unsafe { driver.has_reached(&marker.event) } {
            Ok(true) => {}
            Ok(false) => {
                marker.not_before = asked;
                return None;
            }
            Err(_) => return Some(MarkerTime::default()),
        }
        let from_reference = self.reference.as_ref().and_then(|(event, MarkerTime { host, gpu })| {
            // SAFETY: as above.
            let elapsed = unsafe { driver.time_between(event, &marker.event) }.ok()?;
            Some([host, gpu].map(|time| time.saturating_add_signed(elapsed)))
        });
        let [host, gpu] = from_reference.unwrap_or([marker.not_before; 2]);
        // The true time lies between these two, which keeps the GPU's clock from drifting away from the host's.
        Some(MarkerTime { host: host.clamp(marker.not_before, now()), gpu })
    }
}

fn report(connection: &Connection, marker: &PendingMarker, time: MarkerTime) -> bool {
    let MarkerPosition { correlation, side, .. } = marker.position;
    connection.send(&MarkerReached { correlation, side, time: time.host, gpu_time: time.gpu }, b"")
}
