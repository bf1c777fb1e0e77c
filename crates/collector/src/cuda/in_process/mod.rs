//! Shares CUPTI with a profiler inside the program, such as `torch.profiler`.
//!
//! CUPTI serves only one subscriber. So that profiler's calls are redirected to the collector, CUPTI records what
//! either of them wants, and each gets the records that it asked for.

mod clock;
mod history;
mod hooks;
mod hooks_v2;
mod install;
mod output_buffers;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuscope_cuda::{
    Activity, ApiDomain, CALLBACK_DOMAINS, Callback, CuptiClient, CuptiSwitch, RawCallback, RawRecord, Result,
};
use gpuscope_wire::records::problem;
use rustc_hash::FxHashMap;

use self::clock::ProfilerClock;
use self::history::SwitchHistory;
pub use self::install::install_hooks;
use self::output_buffers::OutputBuffers;
use super::Tracer;
use crate::locking::lock;
use crate::{code_location, threads};

/// The state of a profiler inside the program, for which the collector stands in as CUPTI.
#[derive(Default)]
pub struct InProcessProfiler {
    is_attached: AtomicBool,
    /// The profiler's callback, and the user data to pass to it.
    subscriber: Mutex<Option<(Option<Callback>, usize)>>,
    history: Mutex<SwitchHistory>,
    clock: Mutex<ProfilerClock>,
    output_buffers: OutputBuffers,
}

impl InProcessProfiler {
    pub fn is_attached(&self) -> bool {
        self.is_attached.load(Ordering::Acquire)
    }

    /// Reports the profiler to the launcher, once. `code` is an address in its library.
    fn attach(&self, tracer: &Tracer, code: usize) {
        if !self.is_attached.swap(true, Ordering::AcqRel) {
            tracer.connection.report(problem::SHARED, &code_location::file_name(code));
        }
    }

    pub fn count_dropped(&self, records: usize) {
        if records > 0 && self.is_recording() {
            self.output_buffers.count_dropped(records);
        }
    }

    fn is_recording(&self) -> bool {
        lock(&self.history).switched_on().next().is_some()
    }

    fn set_records(&self, tracer: &Tracer, switch: CuptiSwitch, on: bool) -> Result<()> {
        let before = gpuscope_wire::now();
        tracer.subscription.switch(CuptiClient::InProcess, switch, on)?;
        lock(&self.history).note(switch, on, if on { before } else { gpuscope_wire::now() });
        Ok(())
    }

    /// Switches an activity kind. Disabling a whole API would disable the collector's functions too, so each function
    /// is switched by itself.
    fn set_kind(&self, tracer: &Tracer, kind: u32, on: bool) -> Result<()> {
        let Some(domain) = ApiDomain::of_kind(kind).filter(|_| tracer.cupti.selects_api_functions()) else {
            return self.set_records(tracer, CuptiSwitch::Kind(kind), on);
        };
        let mut functions = tracer.cupti.api_functions(domain).into_iter();
        functions.try_for_each(|(id, _)| self.set_records(tracer, CuptiSwitch::Function(domain, id), on))
    }

    fn unsubscribe(&self, tracer: &Tracer) {
        CALLBACK_DOMAINS.for_each(|domain| tracer.subscription.switch_domain(CuptiClient::InProcess, domain, false));
        *lock(&self.subscriber) = None;
    }

    /// Does for the profiler what `cuptiFinalize` would, and leaves CUPTI running.
    fn finalize(&self, tracer: &Tracer) -> Result<()> {
        self.unsubscribe(tracer);
        self.output_buffers.deliver();
        let switches: Vec<_> = lock(&self.history).switched_on().collect();
        let stopped = switches.into_iter().try_for_each(|switch| self.set_records(tracer, switch, false));
        *lock(&self.clock) = ProfilerClock::default();
        stopped
    }

    /// Passes a callback on to the profiler.
    pub fn notify(&self, tracer: &Tracer, callback: &RawCallback) {
        let subscriber = *lock(&self.subscriber);
        if let Some((Some(function), data)) = subscriber.filter(|_| !tracer.is_worker(threads::current_tid())) {
            // SAFETY: the profiler has subscribed with this function and data.
            unsafe { callback.pass_to(function, data) };
        }
    }

    /// Gives the profiler the records that it has asked for. Returns all records but those that only it wanted.
    pub fn distribute_records<'a>(&self, tracer: &Tracer, records: Vec<(&'a [u8], Activity<'a>)>) -> Vec<Activity<'a>> {
        let calls: FxHashMap<u32, u64> = records
            .iter()
            .filter_map(|(_, activity)| match activity {
                Activity::Api(_, call) => Some((call.correlationId, call.start)),
                _ => None,
            })
            .collect();
        let mut theirs = Vec::new();
        let mut ours = Vec::new();
        let history = lock(&self.history);
        for (bytes, activity) in records {
            let is_workers = matches!(activity, Activity::Api(_, call) if tracer.is_worker(call.threadId));
            if let Some(record) = RawRecord::new(bytes).filter(|_| !is_workers) {
                // Work belongs to the time of its launch, however long it then waits.
                let time = record.correlation().and_then(|id| calls.get(&id).copied()).or(record.start());
                let mut switches = record.function().into_iter().chain([CuptiSwitch::Kind(record.kind())]);
                if switches.any(|switch| history.was_on(switch, time)) {
                    theirs.push(record);
                    if !tracer.was_tracing(record.kind(), time) {
                        continue;
                    }
                }
            }
            ours.push(activity);
        }
        drop(history);
        if !theirs.is_empty() {
            let clock = *lock(&self.clock);
            self.output_buffers.put(&theirs, clock.conversion());
        }
        ours
    }
}
