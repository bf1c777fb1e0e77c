//! Makes each signal reach the program exactly as often as it would without us.
//!
//! The program shares our process group, so it gets Ctrl-C and other signals to the group by itself. Only a signal that
//! was sent to us alone has to be forwarded. To tell the two apart we keep a sentinel process in the group: a `cat`
//! that is killed by any signal to the group.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::SigSet;
use nix::sys::signal::Signal::{self, SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::system::mutex::lock;

/// The pid of the latest sentinel process. It is locked while one starts.
static SENTINEL_PID: Mutex<u32> = Mutex::new(0);

const FORWARDED: [Signal; 6] = [SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM];
/// How long to wait for the sentinel process to die of a signal that we got too.
const SENTINEL_TIMEOUT: Duration = Duration::from_millis(100);

/// A signal that the launcher has received on behalf of the program.
pub struct ReceivedSignal {
    pub signal: Signal,
    /// Whether the signal went to the whole process group, so that the program got it too.
    pub reached_group: bool,
}

/// Receives the signals that are meant for the program, and finds out which of them must be forwarded.
pub struct SignalRelay {
    signals: Signals,
    sentinel: Option<Child>,
}

impl SignalRelay {
    pub fn start() -> io::Result<Self> {
        let handled = SigSet::from_iter(FORWARDED.into_iter().chain([SIGQUIT, SIGXFSZ, SIGCHLD]));
        let signals = Signals::new(handled.iter().map(|signal| signal as i32))?;
        // The program gets the original mask and dispositions back, and decides for itself when to take a signal.
        handled.thread_unblock()?;
        Ok(Self { signals, sentinel: spawn_sentinel() })
    }

    pub fn sentinel(&self) -> Option<u32> {
        self.sentinel.as_ref().map(Child::id)
    }

    /// Returns the signals for the program that have come since the last call.
    pub fn take(&mut self) -> Vec<ReceivedSignal> {
        let pending = self.signals.pending().filter_map(|signal| Signal::try_from(signal).ok());
        let pending: Vec<Signal> = pending.filter(|signal| FORWARDED.contains(signal) || *signal == SIGQUIT).collect();
        if pending.is_empty() {
            return Vec::new();
        }
        let had_sentinel = self.sentinel.is_some();
        let killed_sentinel = self.sentinel_was_killed();
        // Without a sentinel process, SIGINT and SIGQUIT most likely come from the terminal, which signals the group.
        let reached_group = |signal| killed_sentinel || (!had_sentinel && matches!(signal, SIGINT | SIGQUIT));
        pending.into_iter().map(|signal| ReceivedSignal { signal, reached_group: reached_group(signal) }).collect()
    }

    fn sentinel_was_killed(&mut self) -> bool {
        let deadline = Instant::now() + SENTINEL_TIMEOUT;
        while let Some(sentinel) = &mut self.sentinel {
            match sentinel.try_wait() {
                Ok(None) if Instant::now() > deadline => break,
                Ok(None) => std::thread::sleep(Duration::from_millis(1)),
                // An error means that it was reaped along with the program's processes.
                ended => {
                    self.sentinel = spawn_sentinel();
                    return !matches!(ended, Ok(Some(status)) if status.signal().is_none());
                }
            }
        }
        false
    }
}

/// Starts a sentinel process. It exits when we do, as its standard input then closes.
fn spawn_sentinel() -> Option<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "ulimit -c 0; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut pid = lock(&SENTINEL_PID);
    shell.spawn().ok().inspect(|child| *pid = child.id())
}

/// Returns whether this is our sentinel process, which is no part of the program.
pub fn is_sentinel(pid: u32) -> bool {
    *lock(&SENTINEL_PID) == pid
}

/// Parses a signal's number, or a name such as `sigterm`.
pub fn signal_number(text: &str) -> Option<i32> {
    let signal = text.parse::<i32>().map_or_else(|_| text.to_ascii_uppercase().parse(), Signal::try_from);
    signal.ok().map(|signal| signal as i32)
}

/// Ends this process by a signal, so that our parent sees the same wait status as it would for the program.
pub fn exit_by_signal(signal: i32) -> ! {
    // The program's core dump is the one that matters, and ours could overwrite it.
    let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0);
    let _ = nix::sys::prctl::set_dumpable(false);
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}
