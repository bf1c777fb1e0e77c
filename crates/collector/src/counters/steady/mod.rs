//! Watches the program's launches, so that nothing is measured during start-up, compilation or autotuning.

mod detector;

use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::Mutex;
use std::time::Instant;

use detector::{LaunchPurpose, LaunchSource, ObservedLaunch, SteadyDetector};
use gpuscope_cubin::is_xla_autotuner;
use gpuscope_cuda::{DriverCall, Operation};
use gpuscope_wire::counters::{Request, SteadyRule};
use gpuscope_wire::operators::is_model_loader;
use rustc_hash::FxBuildHasher;

use super::launcher;
use crate::connection::Connection;
use crate::locking::lock;
use crate::operators::Describer;
use crate::python::Interpreter;

/// The calling thread's launch, with its kernel's symbol.
struct CurrentLaunch<'a>(Option<&'a CStr>);

impl LaunchSource for CurrentLaunch<'_> {
    fn is_autotuner_kernel(&self) -> bool {
        self.0.is_some_and(|symbol| is_xla_autotuner(&symbol.to_string_lossy()))
    }

    fn purpose(&self) -> LaunchPurpose {
        let mut purpose = LaunchPurpose::Work;
        for frame in Interpreter::current().into_iter().flat_map(Interpreter::live_frames) {
            if frame.is_tuning() {
                return LaunchPurpose::Tuning;
            } else if is_model_loader(&frame.file(), &frame.function()) {
                purpose = LaunchPurpose::Loading;
            }
        }
        purpose
    }

    fn now(&self) -> Instant {
        Instant::now()
    }
}

/// Where the program is, as far as its loops are concerned.
#[derive(Clone, Copy, Default)]
pub struct LoopState {
    pub is_steady: bool,
    pub is_tuning: bool,
    /// A number that changes when the program launches a new kernel.
    pub stretch: u32,
    /// The correlation id of that launch.
    pub since: u32,
}

/// The detector of this process. Without a [`SteadyRule`] there is none, and every launch counts as steady.
pub struct SteadyWatch(Option<Mutex<SteadyDetector>>);

impl SteadyWatch {
    pub fn new(rule: Option<SteadyRule>) -> Self {
        Self(rule.map(|rule| Mutex::new(SteadyDetector::new(rule.settle))))
    }

    /// Notes a call that is entering, and that no graph is capturing.
    pub fn observe(&self, connection: &Connection, call: &DriverCall, operation: &Operation) {
        let Some(detector) = &self.0 else { return };
        let (key, symbol, is_graph) = match operation {
            Operation::Launch(launch, symbol) => (launch.handle as u64, *symbol, false),
            Operation::LaunchGraph(exec, _) => (FxBuildHasher.hash_one(exec), None, true),
            _ => return,
        };
        let is_describing = Describer::current().and_then(Describer::is_describing);
        let is_recorded = !connection.settings().has_timeline() || connection.control.state().is_capturing();
        let launch = ObservedLaunch {
            key,
            is_graph,
            correlation: call.correlation(),
            is_timed: is_recorded && is_describing != Some(true),
            has_described_steps: is_describing == Some(false),
        };
        let mut detector = lock(detector);
        detector.observe(launch, &CurrentLaunch(symbol));
        let finished_tuning = detector.take_finished_tuning();
        drop(detector);
        if let Some(correlations) = finished_tuning.filter(|_| connection.settings().has_timeline()) {
            let _ = launcher::send_request(connection, &Request::Exclude(correlations));
        }
    }

    pub fn state(&self) -> LoopState {
        let Some(detector) = self.0.as_ref().map(lock) else {
            return LoopState { is_steady: true, ..LoopState::default() };
        };
        let (stretch, since) = detector.stretch();
        LoopState { is_steady: detector.is_steady(), is_tuning: detector.is_tuning(), stretch, since }
    }

    /// Like [`state`](Self::state), after a look at the stack of the calling thread, whose launch is to be measured.
    pub fn confirmed_state(&self, call: &DriverCall) -> LoopState {
        self.0.iter().for_each(|detector| lock(detector).confirm(call.correlation(), &CurrentLaunch(None)));
        self.state()
    }

    /// Makes the loop settle again after a pause of the timeline.
    pub fn wait_for_timed_steps(&self) {
        self.0.iter().for_each(|detector| lock(detector).wait_for_timed_steps());
    }
}
