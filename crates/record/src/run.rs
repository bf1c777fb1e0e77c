//! A launched program, and all that records it.

use std::sync::mpsc;
use std::time::Duration;

use gpuscope_wire::counters::Replay;
use gpuscope_wire::{CaptureTrigger, HANDSHAKE_TIMEOUT, SessionListener};
use nix::sys::signal::Signal;

use crate::convert::Recording;
use crate::coverage::ProcessWatcher;
use crate::gpu_metrics::{CountersInUse, GpuSampler};
use crate::injection::Injection;
use crate::output::Output;
use crate::remote::{Desk, Reply};
use crate::sampling::{Running, Sampler};
use crate::schedule::{Schedule, answer_with};
use crate::session::Session;
use crate::small_pages::SmallPages;
use crate::system_calls::Tracer;
use crate::{Options, Problem, Program, Result, Summary, Update, inherited, python_sampling};

pub struct Run<'a> {
    pub program: Program,
    pub session: Session,
    pub schedule: Schedule<'a>,
    pub counters_in_use: CountersInUse,
    options: &'a Options,
    injection: Injection,
    samplers: ([Option<Running>; 2], Option<GpuSampler>),
    small_pages: Option<SmallPages>,
}

impl<'a> Run<'a> {
    /// This takes over the signals of the calling process and reaps its children.
    pub fn start(
        options: &'a Options,
        listener: SessionListener,
        mut recording: Recording,
        update: &mut impl FnMut(Update),
    ) -> Result<Self> {
        let output = options.output.as_ref().map(|destination| Output::plan(destination, options)).transpose()?;
        let ((injection, queue), control) = (Injection::prepare(options, &listener)?, listener.control().clone());
        injection.problems.iter().for_each(|problem| recording.report(problem.clone()));
        let desk = match options.session.as_ref().map(|name| Desk::open(name, options)).transpose() {
            // A run that records from the start can do without.
            Err(error) if output.is_some() => {
                recording.report(Problem::NoSession(error.to_string()));
                None
            }
            desk => desk?,
        };
        if let Some(desk) = desk.as_ref().filter(|_| output.is_none()) {
            control.close_window();
            update(Update::Idle { session: &desk.name });
        }

        let ((messages, inbox), counters_in_use) = (mpsc::channel(), CountersInUse::default());
        let mut sample_gpus = |patience| {
            let (wanted, numbers) = (options.gpu_metrics.as_ref()?, recording.own_devices());
            GpuSampler::start(wanted, numbers, control.clone(), counters_in_use.clone(), messages.clone(), patience)
                .map_err(|problem| recording.report(problem))
                .ok()
        };
        // That takes a second, which --delay and --duration must not count. A program that opens its own window can
        // start meanwhile, as it gets no further than its handshake.
        let opens_own_window = options.collector.trigger != CaptureTrigger::None;
        let mut gpu_sampler = if opens_own_window { None } else { sample_gpus(Duration::MAX) };
        let mut schedule = Schedule::new(options, desk);
        schedule.follow_options(&control);

        let (mut tracer, mut sampler, mut watcher) = (None, None, None);
        let mut program = Program::launch(options, &injection, |command| {
            tracer = options.system_calls.then(|| Tracer::prepare(command, options, control.clone()));
            let samples = options.sampling_period.is_some() || options.context_switches;
            sampler =
                samples.then(|| Sampler::start(options.sampling_period, options.context_switches, control.clone()));
            // After the sampler, which has the greater need of the memory that a user may lock.
            watcher = ProcessWatcher::start(injection.expected.clone(), &options.collector);
        })?;
        watcher.iter().for_each(|watcher| watcher.set_root(program.pid()));
        let replay = options.collector.counters.as_ref().map(|counters| counters.replay);
        if !replay.is_some_and(|replay| replay.runs_program_again() || replay == Replay::Rotate) {
            inherited::release_descriptors(options.releases_standard_output);
        }
        let small_pages = SmallPages::insist();
        if opens_own_window {
            gpu_sampler = sample_gpus(HANDSHAKE_TIMEOUT / 2);
        }
        let pid = program.pid();
        let mut session = Session::start(listener, output, pid, recording, queue, (messages, inbox));
        session.watch(watcher);
        let reaped = tracer.map(|tracer| tracer?.follow(session.sender())).transpose();
        program.reaped_elsewhere = reaped.map_err(|problem| session.report(problem)).ok().flatten();
        let samplers = [
            sampler.map(|sampler| sampler?.follow(pid, session.sender())),
            options.python_sampling_period.map(|period| python_sampling::start(period, control, session.sender())),
        ];
        let samplers = samplers.map(|started| started?.map_err(|problem| session.report(problem)).ok());
        let samplers = (samplers, gpu_sampler);
        Ok(Self { program, session, schedule, counters_in_use, options, injection, samplers, small_pages })
    }

    /// Launches the program once more, into the same file. Nothing samples it.
    pub fn again(mut self, shuts_down: bool) -> Result<Self> {
        self.samplers = Default::default();
        self.schedule.forget_options();
        if shuts_down {
            self.shut_down();
        }
        self.program.await_ending();
        // Only one can have the signals.
        drop(self.program);
        self.small_pages = None;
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

    /// Returns when the last file is whole; the program may then still be ending.
    pub fn finish(mut self, shuts_down: bool, update: &mut impl FnMut(Update)) -> (Summary, Program) {
        self.samplers = Default::default();
        if !shuts_down {
            self.session.count_left_running(&self.program);
        }
        let mut summary = self.session.close(true, update);
        if shuts_down {
            self.shut_down();
        }
        let reply = || Reply::Ok(answer_with(Some(summary.clone())));
        if self.schedule.awaiting_end.is_some_and(|client| client.send(&reply()).is_ok()) {
            summary.path = None;
        }
        (summary, self.program)
    }
}
