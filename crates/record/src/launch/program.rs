//! Launches the profiled program, and waits for its tree of processes.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::Pid;

use super::inherited;
use super::injection::Injection;
use super::signals::SignalRelay;
use crate::sources::system_calls::ReapedStatus;
use crate::system::procfs;
use crate::{Error, Result, RunOptions};

/// How often the launcher polls the program and its connections.
pub const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The way in which the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramExit {
    Exited(i32),
    Signalled(i32),
    /// The run was shut down as asked: the program ended by our signal, or was left running.
    ShutDown,
}

/// The launched program and all its descendants.
pub struct Program {
    child: Child,
    status: Option<ExitStatus>,
    /// The exit status from the ptrace thread, if there is one. That thread receives every wait status, so it has to
    /// reap the processes too.
    pub(crate) reaped_elsewhere: Option<ReapedStatus>,
    relay: SignalRelay,
    /// The children that this process had before, from a shell that called `exec` on us. They are not ours to wait for
    /// or kill.
    inherited: Vec<u32>,
    /// The signal with which the run was shut down.
    sent: Option<Signal>,
    was_signalled: bool,
}

impl Program {
    /// Starts the program. No other process starts between the call of `just_before` and the program.
    pub(crate) fn launch(
        options: &RunOptions,
        injection: &Injection,
        just_before: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let inherited = procfs::descendants(&[]).into_iter().map(|(pid, _)| pid).collect();
        // As a subreaper we become the parent of orphans, and can wait for them. If this fails, they are not waited
        // for.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let relay = SignalRelay::start().map_err(Error::Setup)?;
        let mut command = Command::new(&options.program);
        if options.clear_environment {
            command.env_clear();
        }
        if options.hide_output {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        command.args(&options.arguments).envs(options.environment.iter().cloned());
        command.envs(injection.variables.iter().cloned());
        for (name, value) in &injection.variables {
            log::debug!("setting {name}={}", value.display());
        }
        inherited::restore_in(&mut command);
        just_before(&mut command);
        let child =
            command.spawn().map_err(|cause| Error::Launch { program: options.program.clone().into(), cause })?;
        log::debug!("launched process {}: {}", child.id(), options.command_line().escape_debug());
        Ok(Self { child, status: None, reaped_elsewhere: None, relay, inherited, sent: None, was_signalled: false })
    }

    /// Returns the pid of the launched process.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.status.is_some()
    }

    /// Returns the pid and name of each of the program's processes that is running.
    pub(crate) fn processes(&self) -> Vec<(u32, String)> {
        let excluded: Vec<u32> = self.inherited.iter().copied().chain(self.relay.sentinel()).collect();
        procfs::descendants(&excluded).into_iter().map(|(pid, task)| (pid, task.name)).collect()
    }

    /// Forwards signals and reaps the processes that have exited. Returns whether a signal came that asks the run to
    /// end.
    pub(crate) fn poll(&mut self) -> bool {
        let received = self.relay.take();
        for received in received.iter().filter(|received| !received.reached_group && self.status.is_none()) {
            log::debug!("forwarding {} to the program", received.signal);
            let _ = kill(Pid::from_raw(self.child.id() as i32), received.signal);
        }
        match &self.reaped_elsewhere {
            Some(reaped) => self.status = reaped.get().copied(),
            None => self.reap(),
        }
        // A hangup under `nohup` is forwarded, as the program may have a handler by now, but it does not end the run.
        let is_interrupted = received.iter().any(|received| inherited::is_delivered(received.signal as i32));
        self.was_signalled |= is_interrupted;
        is_interrupted
    }

    fn reap(&mut self) {
        self.status = self.child.try_wait().ok().flatten();
        // Orphans are reparented to the main thread. Our other threads wait for their own children, such as nvdisasm.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WNOTHREAD;
        let peek = || waitid(Id::All, flags).ok()?.pid();
        while let Some(orphan) = peek().filter(|pid| self.status.is_some() || pid.as_raw() as u32 != self.child.id()) {
            let _ = waitpid(orphan, None);
        }
    }

    /// Returns whether the program was sent a signal that asks it to end, whether or not it did end.
    pub fn was_signalled(&self) -> bool {
        self.was_signalled
    }

    pub(crate) fn shut_down(&mut self, signal: Option<Signal>) {
        log::debug!("shutting the run down, with the signal {signal:?}");
        self.sent = signal;
        for (pid, _) in signal.map(|_| self.processes()).unwrap_or_default() {
            let _ = kill(Pid::from_raw(pid as i32), signal);
        }
    }

    /// Waits for the launched process, unless it is to be left running.
    pub fn wait(mut self) -> ProgramExit {
        let exit = self.wait_for_exit();
        inherited::ignore_signals_again();
        exit
    }

    /// Waits as [`wait`](Self::wait) does, but keeps forwarding signals afterwards.
    pub fn wait_for_exit(&mut self) -> ProgramExit {
        self.poll();
        while self.status.is_none() && self.sent.is_some() {
            std::thread::sleep(POLL_INTERVAL);
            self.poll();
        }
        match self.status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => ProgramExit::Exited(code),
            Some((_, Some(signal))) if self.sent.is_none_or(|sent| sent as i32 != signal) => {
                ProgramExit::Signalled(signal)
            }
            _ => ProgramExit::ShutDown,
        }
    }
}
