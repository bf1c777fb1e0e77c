//! Makes each signal reach the program exactly as often as it would without us.
//!
//! The program shares our process group, so it gets Ctrl-C and other signals to the group by itself. Only one sent to
//! us alone has to be passed on. To tell them apart we keep a witness in the group: a `cat` that such signals kill.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::counters::lock;

/// The pid of the latest sentinel process. It is locked while one starts.
static SENTINEL: Mutex<u32> = Mutex::new(0);

const PASSED_ON: [Signal; 6] = [SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM];
/// How long the witness has to die of a signal that we got too.
const WITNESS_PATIENCE: Duration = Duration::from_millis(100);

pub struct Received {
    pub signal: Signal,
    /// The program got it too.
    pub reached_group: bool,
}

pub struct Relay {
    signals: Signals,
    witness: Option<Child>,
}

impl Relay {
    pub fn start() -> io::Result<Self> {
        let handled = SigSet::from_iter(PASSED_ON.into_iter().chain([SIGQUIT, SIGXFSZ, SIGCHLD]));
        let signals = Signals::new(handled.iter().map(|signal| signal as i32))?;
        // The program gets the original mask and dispositions back, and decides for itself when to take a signal.
        handled.thread_unblock()?;
        Ok(Self { signals, witness: spawn_witness() })
    }

    pub fn witness(&self) -> Option<u32> {
        self.witness.as_ref().map(Child::id)
    }

    /// The signals that are meant for the program and have come since the last call.
    pub fn take(&mut self) -> Vec<Received> {
        let pending = self.signals.pending().filter_map(|signal| Signal::try_from(signal).ok());
        let pending: Vec<Signal> = pending.filter(|signal| PASSED_ON.contains(signal) || *signal == SIGQUIT).collect();
        if pending.is_empty() {
            return Vec::new();
        }
        let (had_witness, witnessed) = (self.witness.is_some(), self.witness_was_killed());
        // With no witness, the keyboard is the likeliest source of its two signals.
        let reached_group = |signal| witnessed || (!had_witness && matches!(signal, SIGINT | SIGQUIT));
        pending.into_iter().map(|signal| Received { signal, reached_group: reached_group(signal) }).collect()
    }

    fn witness_was_killed(&mut self) -> bool {
        let deadline = Instant::now() + WITNESS_PATIENCE;
        while let Some(witness) = &mut self.witness {
            match witness.try_wait() {
                Ok(None) if Instant::now() > deadline => break,
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                // An error means that it was reaped along with the program's processes.
                ended => {
                    self.witness = spawn_witness();
                    return !matches!(ended, Ok(Some(status)) if status.signal().is_none());
                }
            }
        }
        false
    }
}

/// It ends when we do, as its input closes.
fn spawn_witness() -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -c 0; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut pid = lock(&SENTINEL);
    shell.spawn().ok().inspect(|child| *pid = child.id())
}

/// Whether this is our own process that tells signals apart, and none of the program's.
pub fn is_sentinel(pid: u32) -> bool {
    *lock(&SENTINEL) == pid
}

/// Takes a number, or a name such as `sigterm`.
pub fn signal_number(text: &str) -> Option<i32> {
    let signal = text.parse::<i32>().map_or_else(|_| text.to_ascii_uppercase().parse(), Signal::try_from);
    signal.ok().map(|signal| signal as i32)
}

/// Ends this process by a signal, so that our parent sees what it would have seen of the program.
pub fn exit_by_signal(signal: i32) -> ! {
    // The program's core is the one that matters, and ours could overwrite it.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = nix::sys::prctl::set_dumpable(false);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
