//! This process's connection to the launcher.

use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use gpuscope_wire::monitor::StepBoundary;
use gpuscope_wire::records::{Encoded, Fixed, Problem};
use gpuscope_wire::{ControlPage, RingProducer, SESSION_VARIABLE, Settings};

use crate::fork_local::ForkLocal;
use crate::locking::lock;
use crate::logging;

/// How long a full ring may block a thread, once, before records are dropped.
const FULL_RING_TIMEOUT: Duration = Duration::from_millis(500);

static CURRENT: ForkLocal<Option<Connection>> = ForkLocal::new();

/// The shared memory through which this process sends records and reads the launcher's commands. A forked child makes
/// its own.
pub struct Connection {
    pub control: ControlPage,
    pub pid: u32,
    /// A number that differs from that of every ancestor process's connection, and is never zero.
    pub generation: u32,
    /// The most bytes that one write should carry. It is well under the ring's size, so that it fits a drained ring.
    pub chunk_bytes: usize,
    /// The address at which the launcher listens.
    pub session: Vec<u8>,
    /// The number of the capture window that this process keeps open, or zero.
    pub held_window: AtomicU32,
    /// Completes when the GPUs' properties have been sent.
    pub devices_described: Once,
    producer: Mutex<RingProducer>,
    congested: AtomicBool,
}

impl Connection {
    /// Connects on first use. Returns `None` if there is no launcher.
    pub fn get() -> Option<&'static Self> {
        CURRENT.get_or_init(Self::connect).as_ref()
    }

    /// The connection, if this very process has made one. This is safe in a signal handler.
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()?.as_ref()
    }

    fn connect() -> Option<Self> {
        static GENERATIONS: AtomicU32 = AtomicU32::new(0);

        let generation = GENERATIONS.fetch_add(1, Ordering::Relaxed) + 1;
        if generation == 1 {
            std::panic::set_hook(Box::new(|_| {}));
            logging::init();
        }
        let session = std::env::var_os(SESSION_VARIABLE)?.into_vec();
        let attached = gpuscope_wire::attach(&session);
        let (control, producer) =
            attached.inspect_err(|error| log::debug!("cannot reach the launcher: {error}")).ok()?;
        if control.settings().memory {
            // The program's own threads write the records of memory, in steps that are timed.
            producer.populate();
        }
        log::debug!("connected to the launcher, with a ring of {} bytes", producer.capacity());
        Some(Self {
            control,
            pid: std::process::id(),
            generation,
            chunk_bytes: producer.capacity() / 16,
            session,
            held_window: AtomicU32::new(0),
            devices_described: Once::new(),
            producer: Mutex::new(producer),
            congested: AtomicBool::new(false),
        })
    }

    pub fn settings(&self) -> &Settings {
        self.control.settings()
    }

    /// Sends one record, and returns whether it was sent.
    pub fn send<R: Fixed>(&self, record: &R, text: &[u8]) -> bool {
        self.send_encoded(&Encoded::new(record, text).parts(), 1, || true)
    }

    /// Tells the launcher of a [problem](gpuscope_wire::records::problem), which it explains to the user.
    pub fn report(&self, kind: u8, details: &str) {
        log::debug!("reporting a problem of kind {kind}: {details}");
        self.send(&Problem { kind }, details.as_bytes());
    }

    /// Sends whole records, or counts them as dropped. A full ring is waited for only while `may_wait` holds, and never
    /// by a program that is monitored.
    pub fn send_encoded(&self, parts: &[&[u8]], records: u64, may_wait: impl Fn() -> bool) -> bool {
        let mut waiting_since = None;
        while !lock(&self.producer).try_write(parts) {
            let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
            if waited > FULL_RING_TIMEOUT
                || self.congested.load(Ordering::Relaxed)
                || self.settings().monitor
                || !may_wait()
            {
                self.congested.store(true, Ordering::Relaxed);
                self.count_dropped(records);
                return false;
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        self.congested.store(false, Ordering::Relaxed);
        true
    }

    pub fn step_boundary(&self) -> StepBoundary {
        lock(&self.producer).step_boundary()
    }

    pub fn count_dropped(&self, records: u64) {
        lock(&self.producer).count_dropped(records);
    }
}
