//! The program's system calls, through `ptrace`, the one way that needs no privilege and sees static programs too.

mod privilege;
mod ptrace;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use gpuscope_wire::{ControlPage, now};
use ptrace::{Resume, Step, Stop};
use rustc_hash::FxHashMap;
use syscalls::Sysno;

use crate::recorder::Message;
use crate::{Options, Problem, procfs};

/// How the launched process ended, once it has.
pub type Reaped = Arc<OnceLock<ExitStatus>>;

pub struct SystemCall {
    pub pid: u32,
    pub tid: u32,
    pub number: u64,
    pub start: u64,
    pub end: u64,
}

pub struct Tracer {
    seized: Receiver<std::io::Result<()>>,
    go_on: Sender<Sender<Message>>,
    reaped: Reaped,
}

impl Tracer {
    /// Makes the command's process wait, just before its `exec`, until it is traced.
    pub fn prepare(command: &mut Command, options: &Options, control: Arc<ControlPage>) -> Result<Self, Problem> {
        if privilege::program_gains(options) {
            return Err(Problem::NoSystemCalls("the program is setuid, and would lose that when traced".to_owned()));
        }
        let failed = |cause: std::io::Error| Problem::NoSystemCalls(cause.to_string());
        let ((tell, seized), (go_on, told), reaped) = (mpsc::channel(), mpsc::channel(), Reaped::default());
        let (meeting, ending) = (ptrace::Meeting::new().map_err(failed)?, reaped.clone());
        let guest = meeting.invitation().map_err(failed)?;
        // All requests about a traced thread must come from one thread of ours.
        let trace = move || {
            let (root, is_traced) = meeting.seize();
            let _ = tell.send(is_traced);
            if let Ok(messages) = told.recv() {
                Threads { control, messages, running: FxHashMap::default() }.follow(root, &ending);
            }
        };
        std::thread::Builder::new().name("syscalls".into()).spawn(trace).map_err(failed)?;
        guest.attend(command);
        Ok(Self { seized, go_on, reaped })
    }

    /// For when the program has started. From here on, only the tracer may wait for processes.
    pub fn follow(self, messages: Sender<Message>) -> Result<Reaped, Problem> {
        let seized = self.seized.recv().unwrap_or_else(|ended| Err(std::io::Error::other(ended)));
        seized.map_err(|cause| {
            Problem::NoSystemCalls(format!(
                "ptrace failed: {cause}. Set kernel.yama.ptrace_scope to 1 or less, start a container with `--cap-add \
                 SYS_PTRACE`, and leave out any debugger around gpuscope"
            ))
        })?;
        let _ = self.go_on.send(messages);
        Ok(self.reaped)
    }
}

struct Thread {
    pid: u32,
    /// The number and the start of the call that it is in.
    call: Option<(u64, u64)>,
}

struct Threads {
    control: Arc<ControlPage>,
    messages: Sender<Message>,
    running: FxHashMap<u32, Thread>,
}

impl Threads {
    /// It runs as long as we do. The kernel then lets go of every thread.
    fn follow(mut self, root: u32, reaped: &Reaped) {
        while let Some((tid, stop)) = ptrace::wait() {
            let resume = match stop {
                Stop::Ended(status) => {
                    self.running.remove(&tid);
                    let _ = (tid == root).then(|| reaped.set(ExitStatus::from_raw(status)));
                    continue;
                }
                Stop::Call => self.step(tid),
                Stop::Exec { former_tid } => {
                    let thread = self.running.remove(&former_tid);
                    self.running.extend(thread.map(|thread| (tid, thread)));
                    Resume::With(0)
                }
                Stop::Signal(signal) => Resume::With(signal),
                Stop::Suspended => Resume::WhenContinued,
                Stop::Other => Resume::With(0),
            };
            ptrace::resume(tid, resume);
        }
    }

    fn step(&mut self, tid: u32) -> Resume {
        let (time, is_capturing) = (now(), self.control.state().is_capturing());
        let thread = self.running.entry(tid).or_insert_with(|| Thread { pid: procfs::process_of(tid), call: None });
        match ptrace::step(tid) {
            Some(Step::Entry { number, first_argument }) => {
                if number == Sysno::execve.id() as u64 && privilege::exec_gains(tid, first_argument) {
                    self.running.remove(&tid);
                    return Resume::Untraced;
                }
                thread.call = is_capturing.then(|| (number, now()));
            }
            Some(Step::Exit) => {
                if let Some((number, start)) = thread.call.take().filter(|_| is_capturing) {
                    let call = SystemCall { pid: thread.pid, tid, number, start, end: time };
                    let _ = self.messages.send(Message::Called(call));
                }
            }
            None => {}
        }
        Resume::With(0)
    }
}
