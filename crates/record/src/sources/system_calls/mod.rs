//! Traces the program's system calls with `ptrace`, the only method that needs no privilege and sees static programs
//! too.

mod privilege;
pub(super) mod ptrace;

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};

use gpuscope_wire::{ControlPage, now};
use rustc_hash::FxHashMap;
use syscalls::Sysno;

use crate::message::RecorderMessage;
use crate::sources::data::SystemCall;
use crate::system::procfs;
use crate::{Problem, RunOptions};
use ptrace::{PtraceStop, ResumeMode, SyscallStop};

/// The exit status of the launched process, which the ptrace thread sets when it reaps that process.
pub type ReapedStatus = Arc<OnceLock<ExitStatus>>;

/// The ptrace thread, between its start and the launch of the program.
pub struct SyscallTracer {
    seized: Receiver<std::io::Result<()>>,
    start_sender: Sender<Sender<RecorderMessage>>,
    reaped: ReapedStatus,
}

impl SyscallTracer {
    /// Makes the command's process wait, just before its `exec`, until it is traced.
    pub fn prepare(command: &mut Command, options: &RunOptions, control: Arc<ControlPage>) -> Result<Self, Problem> {
        if privilege::program_gains_privileges(options) {
            return Err(Problem::NoSystemCalls("the program is setuid, and would lose that when traced".to_owned()));
        }
        let failed = |cause: std::io::Error| Problem::NoSystemCalls(cause.to_string());
        let (seized_sender, seized) = mpsc::channel();
        let (start_sender, start_receiver) = mpsc::channel();
        let reaped = ReapedStatus::default();
        let exit_status = reaped.clone();
        let handshake = ptrace::PtraceHandshake::new().map_err(failed)?;
        let tracee = handshake.tracee_end().map_err(failed)?;
        // All requests about a traced thread must come from one thread of ours.
        let trace = move || {
            let (root, is_traced) = handshake.seize();
            let _ = seized_sender.send(is_traced);
            if let Ok(messages) = start_receiver.recv() {
                TraceLoop { control, messages, running: FxHashMap::default() }.run(root, &exit_status);
            }
        };
        std::thread::Builder::new().name("syscalls".into()).spawn(trace).map_err(failed)?;
        tracee.install(command);
        Ok(Self { seized, start_sender, reaped })
    }

    /// Starts tracing once the program has been launched. From then on, only the ptrace thread may wait for processes.
    pub fn attach(self, messages: Sender<RecorderMessage>) -> Result<ReapedStatus, Problem> {
        let seized = self.seized.recv().unwrap_or_else(|ended| Err(std::io::Error::other(ended)));
        seized.map_err(|cause| {
            Problem::NoSystemCalls(format!(
                "ptrace failed: {cause}. Set kernel.yama.ptrace_scope to 1 or less, start a container with `--cap-add \
                 SYS_PTRACE`, and leave out any debugger around gpuscope"
            ))
        })?;
        log::debug!("tracing system calls with ptrace");
        let _ = self.start_sender.send(messages);
        Ok(self.reaped)
    }
}

struct TracedThread {
    pid: u32,
    /// The number and the start time of the system call that the thread is in.
    call: Option<(u64, u64)>,
}

struct TraceLoop {
    control: Arc<ControlPage>,
    messages: Sender<RecorderMessage>,
    running: FxHashMap<u32, TracedThread>,
}

impl TraceLoop {
    /// Traces until no process is left. If the launcher exits first, the kernel detaches every thread.
    fn run(mut self, root: u32, reaped: &ReapedStatus) {
        while let Some((tid, stop)) = ptrace::wait() {
            let resume = match stop {
                PtraceStop::Ended(status) => {
                    self.running.remove(&tid);
                    let _ = (tid == root).then(|| reaped.set(ExitStatus::from_raw(status)));
                    continue;
                }
                PtraceStop::Call => self.syscall_stop(tid),
                PtraceStop::Exec { former_tid } => {
                    let thread = self.running.remove(&former_tid);
                    self.running.extend(thread.map(|thread| (tid, thread)));
                    ResumeMode::With(0)
                }
                PtraceStop::Signal(signal) => ResumeMode::With(signal),
                PtraceStop::Suspended => ResumeMode::WhenContinued,
                PtraceStop::Other => ResumeMode::With(0),
            };
            ptrace::resume(tid, resume);
        }
    }

    fn syscall_stop(&mut self, tid: u32) -> ResumeMode {
        let time = now();
        let is_capturing = self.control.state().is_capturing();
        let thread =
            self.running.entry(tid).or_insert_with(|| TracedThread { pid: procfs::process_of(tid), call: None });
        match ptrace::syscall_stop(tid) {
            Some(SyscallStop::Entry { number, first_argument }) => {
                if number == Sysno::execve.id() as u64 && privilege::exec_gains_privileges(tid, first_argument) {
                    self.running.remove(&tid);
                    return ResumeMode::Untraced;
                }
                thread.call = is_capturing.then(|| (number, now()));
            }
            Some(SyscallStop::Exit) => {
                if let Some((number, start)) = thread.call.take().filter(|_| is_capturing) {
                    let call = SystemCall { pid: thread.pid, tid, number, start, end: time };
                    let _ = self.messages.send(RecorderMessage::SystemCall(call));
                }
            }
            None => {}
        }
        ResumeMode::With(0)
    }
}
