//! Starts and finishes a run: the launched program and everything that records it.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use gpuscope_wire::{CaptureTrigger, HANDSHAKE_TIMEOUT, SessionListener};
use nix::sys::signal::Signal;

use super::remote::{ControlResult, ControlServer};
use super::schedule::{CaptureSchedule, reply_with};
use super::session::RecordingSession;
use crate::convert::recent_work::RecentWork;
use crate::convert::recording::Recording;
use crate::launch::huge_pages::HugePagesOff;
use crate::launch::inherited;
use crate::launch::injection::Injection;
use crate::launch::program::Program;
use crate::sink::output_plan::OutputPlan;
use crate::sources::coverage::watcher::ProcessWatcher;
use crate::sources::cpu_sampling::CpuSampler;
use crate::sources::gpu_metrics::GpuSampler;
use crate::sources::gpu_metrics::context::PmSamplingLock;
use crate::sources::sampler_thread::SamplerThread;
use crate::sources::system_calls::SyscallTracer;
use crate::sources::{gpu_memory, python_sampling};
use crate::{Problem, RecorderHandle, Result, RunOptions, RunSummary, RunUpdate};

/// A launched program, with its recorder, its samplers and its capture schedule.
pub struct Run<'a> {
    pub program: Program,
    pub(super) session: RecordingSession,
    pub(super) schedule: CaptureSchedule<'a>,
    pub pm_sampling_lock: PmSamplingLock,
    pub(super) options: &'a RunOptions,
    injection: Injection,
    samplers: ([Option<SamplerThread>; 2], Option<GpuSampler>),
    huge_pages_off: Option<HugePagesOff>,
}

impl<'a> Run<'a> {
    /// Launches the program. If there is `recent_work`, the recorder keeps it up to date.
    ///
    /// This takes over the signals of the calling process and reaps its children.
    pub fn start(
        options: &'a RunOptions,
        listener: SessionListener,
        recent_work: Option<Arc<Mutex<RecentWork>>>,
        update: &mut impl FnMut(RunUpdate),
    ) -> Result<Self> {
        let mut recording = Recording::start(options, recent_work);
        let output = options.output.as_ref().map(|destination| OutputPlan::plan(destination, options)).transpose()?;
        let (injection, queue) = Injection::prepare(options, &listener)?;
        let control = listener.control().clone();
        log::debug!("the injected libraries get {:?}", options.collector);
        injection.problems.iter().for_each(|problem| recording.report(problem.clone()));
        let server = match options.session.as_ref().map(|name| ControlServer::open(name, options)).transpose() {
            // A run that records from the start works without a control socket.
            Err(error) if output.is_some() || options.history.is_some() => {
                recording.report(Problem::NoSession(error.to_string()));
                None
            }
            server => server?,
        };
        server.iter().for_each(|server| update(RunUpdate::Listening { session: &server.name }));
        if options.history.is_some() {
            control.hold_window();
            server.iter().for_each(|server| update(RunUpdate::Monitoring { session: &server.name }));
        } else if let Some(server) = server.as_ref().filter(|_| output.is_none()) {
            control.close_window();
            update(RunUpdate::Idle { session: &server.name });
        }

        let (messages, inbox) = mpsc::channel();
        if options.collector.memory || options.collector.monitor {
            gpu_memory::start(recording.gpu_numbers(), control.clone(), messages.clone());
        }
        let pm_sampling_lock = PmSamplingLock::default();
        let mut sample_gpus = |timeout| {
            let wanted = options.gpu_metrics.as_ref()?;
            let numbers = recording.gpu_numbers();
            GpuSampler::start(wanted, numbers, control.clone(), pm_sampling_lock.clone(), messages.clone(), timeout)
                .map_err(|problem| recording.report(problem))
                .ok()
        };
        // Starting GPU metrics takes a second, which --delay and --duration must not count. Otherwise the program
        // can start meanwhile, as it blocks in its handshake.
        let is_timed = !options.delay.is_zero() || options.duration.is_some();
        let starts_meanwhile =
            options.collector.trigger != CaptureTrigger::None || (options.collector.counters.is_some() && !is_timed);
        let mut gpu_sampler = if starts_meanwhile { None } else { sample_gpus(Duration::MAX) };
        let mut schedule = CaptureSchedule::new(options, server);
        schedule.apply_options(&control);

        let mut tracer = None;
        let mut sampler = None;
        let mut watcher = None;
        let mut program = Program::launch(options, &injection, |command| {
            tracer = options.system_calls.then(|| SyscallTracer::prepare(command, options, control.clone()));
            let samples = options.sampling_period.is_some() || options.context_switches;
            sampler =
                samples.then(|| CpuSampler::start(options.sampling_period, options.context_switches, control.clone()));
            // This comes after the sampler, which has the greater need of the memory that a user may lock.
            if options.history.is_none() {
                watcher = ProcessWatcher::start(injection.expected.clone(), &options.collector);
            }
        })?;
        watcher.iter().for_each(|watcher| watcher.set_root(program.pid()));
        if !options.may_relaunch {
            inherited::release_descriptors(options.releases_standard_output);
        }
        let huge_pages_off = HugePagesOff::new();
        if starts_meanwhile {
            gpu_sampler = sample_gpus(HANDSHAKE_TIMEOUT / 2);
        }
        let pid = program.pid();
        let mut session = RecordingSession::start(
            listener,
            (output, options.history.clone()),
            pid,
            recording,
            queue,
            (messages, inbox),
        );
        session.watch(watcher);
        let reaped = tracer.map(|tracer| tracer?.attach(session.sender())).transpose();
        program.reaped_elsewhere = reaped.map_err(|problem| session.report(problem)).ok().flatten();
        let samplers = [
            sampler.map(|sampler| sampler?.attach(pid, session.sender())),
            python_sampling::Mode::of(options).map(|mode| python_sampling::start(mode, control, session.sender())),
        ];
        let samplers = samplers.map(|started| started?.map_err(|problem| session.report(problem)).ok());
        let samplers = (samplers, gpu_sampler);
        Ok(Self { program, session, schedule, pm_sampling_lock, options, injection, samplers, huge_pages_off })
    }

    /// Returns a handle that adds rows and problems to the report.
    pub fn recorder(&self) -> RecorderHandle {
        RecorderHandle(self.session.sender())
    }

    /// Launches the program once more, and records it into the same file. No sampler runs for it. With `shuts_down`,
    /// the previous launch is shut down first.
    pub fn relaunch(mut self, shuts_down: bool) -> Result<Self> {
        self.samplers = Default::default();
        self.schedule.stop_applying_options();
        if shuts_down {
            self.shut_down();
        }
        self.program.wait_for_exit();
        // Only one `Program` at a time can handle the signals.
        drop(self.program);
        self.huge_pages_off = None;
        inherited::rewind_inputs();
        self.session.check_coverage();
        let mut watcher = None;
        self.program = Program::launch(self.options, &self.injection, |_| {
            watcher = ProcessWatcher::start(self.injection.expected.clone(), &self.options.collector);
        })?;
        watcher.iter().for_each(|watcher| watcher.set_root(self.program.pid()));
        self.session.watch(watcher);
        Ok(self)
    }

    fn shut_down(&mut self) {
        self.program.shut_down(self.schedule.kill.and_then(|signal| Signal::try_from(signal).ok()));
    }

    /// Returns when the last file is complete. The program may then still be exiting.
    pub fn finish(mut self, shuts_down: bool, update: &mut impl FnMut(RunUpdate)) -> (RunSummary, Program) {
        self.samplers = Default::default();
        if !shuts_down {
            self.session.count_left_running(&self.program);
        }
        let mut summary = self.session.close(true, update);
        if shuts_down {
            self.shut_down();
        }
        let reply = || ControlResult::Ok(reply_with(Some(summary.clone())));
        if self.schedule.shutdown_client.is_some_and(|client| client.send(&reply()).is_ok()) {
            summary.path = None;
        }
        (summary, self.program)
    }
}
