//! Runs the program as often as its passes need.

use std::sync::{Arc, Mutex, mpsc};

use gpuscope_wire::counters::Replay;
use gpuscope_wire::{ChannelListener, SessionListener};

use super::clocks::Keeper;
use super::code::Gatherer;
use super::desk::Desk;
use super::rotation::Rotator;
use super::server::Server;
use super::{Choice, Meter, Mismatch, Progress, evaluator, lock};
use crate::convert::Recording;
use crate::recorder::{Message, Order};
use crate::run::Run;
use crate::supervisor::supervise;
use crate::{Ending, Error, Options, Problem, Result, Summary, Update, doctor};

/// How many turns may wait for their values before the program is held up.
const BACKLOG: usize = 8;

#[derive(Debug)]
pub struct Collected {
    pub summary: Summary,
    /// How the last run ended.
    pub ending: Ending,
    /// The launches that the filter saw.
    pub offered: u64,
    pub mismatch: Option<Mismatch>,
    /// A run failed or was interrupted, and passes were left to do.
    pub was_cut_short: bool,
}

/// `options` must have counter settings. Like [`record`](crate::record), this takes over the process's signals.
pub fn collect(
    options: &Options,
    mut choice: Choice,
    meter: impl Meter,
    mut update: impl FnMut(Update),
) -> Result<Collected> {
    let listener = SessionListener::new(options.collector.clone()).map_err(Error::Setup)?;
    let channels = ChannelListener::new(listener.address()).map_err(Error::Setup)?;
    let keeper = choice.clock_keeper.take().map(Keeper::start).transpose()?.map(Mutex::new);
    let is_forbidden = doctor::counters_are_forbidden();
    if is_forbidden {
        update(Update::Problem(&Problem::CountersForbidden));
    }
    let mut update = |news: Update| {
        if !(is_forbidden && matches!(news, Update::Problem(Problem::CountersForbidden))) {
            update(news);
        }
    };

    let settings = options.collector.counters.clone().unwrap_or_default();
    let (control, mut recording) = (listener.control().clone(), Recording::start(options));
    let observations = (settings.replay == Replay::Rotate).then(Arc::default);
    recording.observations.clone_from(&observations);
    let run = Run::start(options, listener, recording, &mut update)?;
    if settings.replay == Replay::Rotate && !choice.pacing.is_some_and(|pacing| pacing.reruns) {
        crate::inherited::release_descriptors(false);
    }
    let (to_evaluator, inbox) = mpsc::sync_channel(BACKLOG);
    let (wants_trace, meter) = (meter.wants_launch_facts(), Mutex::new(meter));
    let server = Server {
        desk: Mutex::new(Desk::new(choice.filter.clone(), settings.replay.runs_program_again())),
        meter: &meter,
        wants_trace,
        setups: Mutex::default(),
        turns: Default::default(),
        rotator: observations.map(|observations| {
            Rotator::new(control, observations, run.counters_in_use.clone(), choice.pacing, choice.filter.clone())
        }),
        keeper,
        evaluator: to_evaluator,
        recorder: run.session.sender(),
    };
    let (run, last) = std::thread::scope(|scope| {
        let (recorder, meter) = (run.session.sender(), &meter);
        let code = settings.code_folder.map(|folder| Gatherer::new(folder, choice.code.clone()));
        scope.spawn(move || evaluator::run(inbox, meter, code, settings.profiles_instructions, recorder));
        Runs { options, choice: &choice, server, channels }.run_all(run, &mut update)
    })?;
    let (summary, program) = run.finish(last.shuts_down, &mut update);
    let Last { was_cut_short, desk: Desk { offered, mismatch, .. }, .. } = last;
    Ok(Collected { summary, ending: program.wait(), offered, mismatch, was_cut_short })
}

struct Runs<'a, M> {
    options: &'a Options,
    choice: &'a Choice,
    server: Server<'a, M>,
    channels: ChannelListener,
}

/// How things stand after the last run.
struct Last {
    shuts_down: bool,
    was_cut_short: bool,
    desk: Desk,
}

impl<M: Meter> Runs<'_, M> {
    fn run_all<'r>(self, mut run: Run<'r>, update: &mut impl FnMut(Update)) -> Result<(Run<'r>, Last)> {
        let mut is_first = true;
        let (shuts_down, was_cut_short) = loop {
            let shuts_down = self.run(&mut run, update);
            let mut desk = lock(&self.server.desk);
            desk.omissions().into_iter().for_each(|problem| run.session.report(problem));
            let has_failed = !shuts_down && run.program.await_ending() != Ending::Exited(0);
            let may_go_on = !run.program.was_signalled() && (!has_failed || self.choice.ignore_exit_code);
            let next = match &self.server.rotator {
                Some(rotator) => {
                    let (done, drained) = mpsc::channel();
                    let _ = self.server.recorder.send(Message::Order(Order::Drain(done)));
                    let _ = drained.recv();
                    rotator.omissions().into_iter().for_each(|problem| run.session.report(problem));
                    let is_allowed = may_go_on && !shuts_down && std::mem::take(&mut is_first);
                    is_allowed.then(|| rotator.prepare_rerun()).flatten().map(|launches| Progress::Rerun { launches })
                }
                None if !may_go_on => break (shuts_down, desk.has_passes_left()),
                None => desk.next_run().map(|(pass, passes)| Progress::Run { pass, passes }),
            };
            let Some(next) = next else { break (shuts_down, false) };
            self.server.tell(next);
            run = run.again(shuts_down)?;
        };
        let desk = self.server.desk.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        Ok((run, Last { shuts_down, was_cut_short, desk }))
    }

    /// Returns whether the program is to be shut down.
    fn run(&self, run: &mut Run, update: &mut impl FnMut(Update)) -> bool {
        let Self { options, choice, server, channels } = self;
        lock(&server.desk).only_pid = choice.only_launched_process.then(|| run.program.pid());
        std::thread::scope(|scope| {
            scope.spawn(|| server.serve(channels));
            let shuts_down = supervise(options, run, update, |is_due| match &server.rotator {
                Some(rotator) => rotator.advance(is_due) || choice.kill_when_done && rotator.is_done(),
                None => choice.kill_when_done && lock(&server.desk).is_done(),
            });
            while channels.wake().is_err() {
                std::thread::sleep(crate::program::TICK);
            }
            shuts_down
        })
    }
}
