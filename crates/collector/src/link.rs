//! This process's connection to the launcher, and all state that a forked child must not inherit.

use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use gpuscope_wire::records::{Encoded, Fixed, Problem};
use gpuscope_wire::{ControlPage, RingProducer, SESSION_VARIABLE, Settings};

use crate::counters::{Profiler, Scope, ToolThreads};
use crate::cuda::Tracer;
use crate::exit::ExitState;

/// How long a full ring may hold up a thread, once, before records are dropped.
const PATIENCE: Duration = Duration::from_millis(500);

/// Null until first use, and again in a forked child: its copies of our locks may be held by threads that are gone.
static SLOT: AtomicPtr<OnceLock<Option<Link>>> = AtomicPtr::new(std::ptr::null_mut());

pub struct Link {
    pub control: ControlPage,
    pub pid: u32,
    /// Differs from that of every ancestor's link, and is never zero.
    pub generation: u32,
    /// The most that one write should carry: well under the ring's size, so that it fits once that is drained.
    pub chunk_bytes: usize,
    /// Where the launcher listens.
    pub session: Vec<u8>,
    /// At most one of these two is ever set.
    pub tracer: OnceLock<Tracer>,
    pub profiler: OnceLock<Profiler>,
    pub scope: Scope,
    pub tool_threads: ToolThreads,
    pub exit: ExitState,
    /// The number of the capture window that this process keeps open, or zero.
    pub held_window: AtomicU32,
    producer: Mutex<RingProducer>,
    congested: AtomicBool,
}

impl Link {
    /// Connects on first use. `None` if there is no launcher to talk to.
    pub fn get() -> Option<&'static Self> {
        let mut slot = SLOT.load(Ordering::Acquire);
        if slot.is_null() {
            let fresh = Box::into_raw(Box::default());
            slot = SLOT
                .compare_exchange(slot, fresh, Ordering::AcqRel, Ordering::Acquire)
                .map_or_else(|won| won, |_| fresh);
        }
        // SAFETY: slots are leaked.
        unsafe { &*slot }.get_or_init(Self::connect).as_ref()
    }

    /// The link, if this very process has made one. Safe in a signal handler.
    pub fn current() -> Option<&'static Self> {
        // SAFETY: slots are leaked.
        unsafe { SLOT.load(Ordering::Acquire).as_ref() }?.get()?.as_ref()
    }

    fn connect() -> Option<Self> {
        static GENERATIONS: AtomicU32 = AtomicU32::new(0);
        extern "C" fn forget_parents_link() {
            SLOT.store(std::ptr::null_mut(), Ordering::Release);
        }

        let generation = GENERATIONS.fetch_add(1, Ordering::Relaxed) + 1;
        if generation == 1 {
            std::panic::set_hook(Box::new(|_| {}));
            // SAFETY: the handler only stores to an atomic, and this library is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(forget_parents_link)) };
        }
        let session = std::env::var_os(SESSION_VARIABLE)?.into_vec();
        let (control, producer) = gpuscope_wire::attach(&session).ok()?;
        Some(Self {
            control,
            pid: std::process::id(),
            generation,
            chunk_bytes: producer.capacity() / 16,
            session,
            tracer: OnceLock::new(),
            profiler: OnceLock::new(),
            scope: Scope::default(),
            tool_threads: ToolThreads::default(),
            exit: ExitState::default(),
            held_window: AtomicU32::new(0),
            producer: Mutex::new(producer),
            congested: AtomicBool::new(false),
        })
    }

    pub fn settings(&self) -> &Settings {
        self.control.settings()
    }

    /// Returns whether the record went out.
    pub fn send<R: Fixed>(&self, record: &R, text: &[u8]) -> bool {
        self.send_encoded(&Encoded::new(record, text).parts(), 1, || true)
    }

    pub fn report(&self, kind: u8, details: &str) {
        self.send(&Problem { kind }, details.as_bytes());
    }

    /// Sends whole records, or counts them as dropped. A full ring is waited for only while `may_wait` holds.
    pub fn send_encoded(&self, parts: &[&[u8]], records: u64, may_wait: impl Fn() -> bool) -> bool {
        let mut waiting_since = None;
        while !lock(&self.producer).try_write(parts) {
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if waited > PATIENCE || self.congested.load(Ordering::Relaxed) || !may_wait() {
                self.congested.store(true, Ordering::Relaxed);
                self.count_dropped(records);
                return false;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        self.congested.store(false, Ordering::Relaxed);
        true
    }

    pub fn count_dropped(&self, records: u64) {
        lock(&self.producer).count_dropped(records);
    }
}

/// Locks, also after a panic: nothing that we guard is left half changed in a way that matters more than the trace.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
