//! The profiled program, as a tree of processes.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid, waitpid};
use nix::unistd::Pid;

use crate::injection::Injection;
use crate::signals::Relay;
use crate::system_calls::Reaped;
use crate::{Error, Options, Result, inherited, procfs};

/// How often the program and its connections are looked after.
pub(crate) const TICK: Duration = Duration::from_millis(5);

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// The run was shut down as asked: the program ended by our signal, or was left running.
    ShutDown,
}

/// The launched program and all its descendants.
pub struct Program {
    child: Child,
    status: Option<ExitStatus>,
    /// A thread that traces the processes gets all their news, and so has to reap them too.
    pub(crate) reaped_elsewhere: Option<Reaped>,
    relay: Relay,
    /// Children that we had before, from a shell that replaced itself with us. They are not ours to wait for or kill.
    inherited: Vec<u32>,
    /// The signal with which the run was shut down.
    sent: Option<Signal>,
    was_signalled: bool,
}

impl Program {
    /// No other process starts between `just_before` and the program.
    pub(crate) fn launch(
        options: &Options,
        injection: &Injection,
        just_before: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let inherited = procfs::descendants(&[]).into_iter().map(|(pid, _)| pid).collect();
        // Orphans then become our children, and stay in sight. Without it, they are only not waited for.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let relay = Relay::start().map_err(Error::Setup)?;
        let mut command = Command::new(&options.program);
        if options.clear_environment {
            command.env_clear();
        }
        if options.hide_output {
            command.stdout(Stdio::null()).stderr(Stdio::null());
        }
        command.args(&options.arguments).envs(options.environment.iter().cloned());
        command.envs(injection.variables.iter().cloned());
        inherited::restore_in(&mut command);
        just_before(&mut command);
        let child =
            command.spawn().map_err(|cause| Error::Launch { program: options.program.clone().into(), cause })?;
        Ok(Self { child, status: None, reaped_elsewhere: None, relay, inherited, sent: None, was_signalled: false })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.status.is_some()
    }

    /// The pid and name of each that is running.
    pub(crate) fn processes(&self) -> Vec<(u32, String)> {
        let excluded: Vec<u32> = self.inherited.iter().copied().chain(self.relay.witness()).collect();
        procfs::descendants(&excluded).into_iter().map(|(pid, task)| (pid, task.name)).collect()
    }

    /// Passes signals on and reaps what has ended. Returns whether a signal came that asks the run to end.
    pub(crate) fn poll(&mut self) -> bool {
        let received = self.relay.take();
        for received in received.iter().filter(|received| !received.reached_group && self.status.is_none()) {
            let _ = kill(Pid::from_raw(self.child.id() as i32), received.signal);
        }
        match &self.reaped_elsewhere {
            Some(reaped) => self.status = reaped.get().copied(),
            None => self.reap(),
        }
        // A hangup under `nohup` is passed on, as the program may have a handler by now, but it ends nothing of ours.
        let is_interrupted = received.iter().any(|received| inherited::is_delivered(received.signal as i32));
        self.was_signalled |= is_interrupted;
        is_interrupted
    }

    fn reap(&mut self) {
        self.status = self.child.try_wait().ok().flatten();
        // Orphans come to the main thread. Our other threads wait for their own children, such as nvdisasm.
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT | WaitPidFlag::__WNOTHREAD;
        let peek = || waitid(Id::All, flags).ok()?.pid();
        while let Some(orphan) = peek().filter(|pid| self.status.is_some() || pid.as_raw() as u32 != self.child.id()) {
            let _ = waitpid(orphan, None);
        }
    }

    /// Whether a signal has come for it, whatever it made of that.
    pub(crate) fn was_signalled(&self) -> bool {
        self.was_signalled
    }

    pub(crate) fn shut_down(&mut self, signal: Option<Signal>) {
        self.sent = signal;
        for (pid, _) in signal.map(|_| self.processes()).unwrap_or_default() {
            let _ = kill(Pid::from_raw(pid as i32), signal);
        }
    }

    /// Waits for the launched process, unless it is to be left running.
    pub fn wait(mut self) -> Ending {
        let ending = self.await_ending();
        inherited::ignore_signals_again();
        ending
    }

    pub(crate) fn await_ending(&mut self) -> Ending {
        self.poll();
        while self.status.is_none() && self.sent.is_some() {
            std::thread::sleep(TICK);
            self.poll();
        }
        match self.status.map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => Ending::Exited(code),
            Some((_, Some(signal))) if self.sent.is_none_or(|sent| sent as i32 != signal) => Ending::Signalled(signal),
            _ => Ending::ShutDown,
        }
    }
}
