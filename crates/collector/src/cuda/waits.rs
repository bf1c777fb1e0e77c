//! Times the program's waits for the GPU from callbacks on those few functions.
//!
//! CUPTI has records for them, but to make those it hooks every function of the driver. On a PyTorch model that costs
//! more than all our other tracing together.

use std::cell::Cell;
use std::sync::Mutex;

use gpuscope_cuda::{Context, DriverCall, EventHandle, Stream, Wait, sys};
use gpuscope_wire::records::{ABSENT, Synchronization, Work};
use rustc_hash::FxHashMap;

use super::Tracer;
use crate::locking::lock;

thread_local! {
    /// The correlation id of the wait that this thread is in, and its start.
    static ENTERED: Cell<Option<(u32, u64)>> = const { Cell::new(None) };
}

/// Times synchronization calls. It holds the last event id that it assigned, and the ids of the live events that have
/// been waited for.
#[derive(Default)]
pub struct SyncTimer(Mutex<(u32, FxHashMap<EventHandle, u32>)>);

impl SyncTimer {
    pub fn observe(&self, tracer: &Tracer, call: &DriverCall) {
        if let Some(event) = call.destroyed_event() {
            call.is_entering().then(|| lock(&self.0).1.remove(&event));
        } else if call.is_entering() {
            ENTERED.set(Some((call.correlation(), gpuscope_wire::now())));
        } else if let Some((_, start)) =
            ENTERED.take().filter(|(id, _)| *id == call.correlation() && call.has_succeeded())
        {
            self.record(tracer, call, start, gpuscope_wire::now());
        }
    }

    fn record(&self, tracer: &Tracer, call: &DriverCall, start: u64, end: u64) -> Option<()> {
        let (sync_type, (context, stream), event) = match call.wait()? {
            Wait::ForContext(context) => {
                (sys::CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE, (context, ABSENT), None)
            }
            Wait::ForEvent(event) => {
                (sys::CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE, (call.context()?, ABSENT), Some(event))
            }
            Wait::ForStream(stream) => {
                (sys::CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE, locate(tracer, call, stream)?, None)
            }
            Wait::StreamForEvent(stream, event) => {
                (sys::CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT, locate(tracer, call, stream)?, Some(event))
            }
        };
        let context = tracer.cupti.context_id(context).ok()?;
        let work = Work { start, end, device: ABSENT, context, stream, correlation: call.correlation() };
        // It is not known which recording of the event was waited for, so `event_sync` is zero.
        let (event, event_sync) = event.map_or((ABSENT, ABSENT.into()), |event| (self.number(event), 0));
        tracer.connection.send(&Synchronization { work, sync_type, event, event_sync }, b"").then_some(())
    }

    fn number(&self, event: EventHandle) -> u32 {
        let (last, numbers) = &mut *lock(&self.0);
        *numbers.entry(event).or_insert_with(|| {
            *last = last.wrapping_add(1);
            *last
        })
    }
}

/// A stream's context, which is usually the current one, and the stream's id.
fn locate(tracer: &Tracer, call: &DriverCall, stream: Stream) -> Option<(Context, u32)> {
    let within = |context| Some((context, tracer.cupti.stream_id(context, stream).ok()?));
    call.context().and_then(within).or_else(|| within(tracer.driver.context_of(stream).ok()?))
}
