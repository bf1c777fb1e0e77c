//! Decides when recording starts and stops: by the clock, by the program's triggers, and on request.

use std::time::Instant;

use gpuscope_wire::{CaptureTrigger, Channel, ControlPage};

use crate::output::Output;
use crate::remote::{Desk, Reply};
use crate::session::Session;
use crate::{Answer, Destination, Options, Request, Summary, Triggered, Update};

pub struct Schedule<'a> {
    options: &'a Options,
    desk: Option<Desk>,
    launched: Instant,
    /// The options govern the file that the run starts with, and no later one.
    follows_options: bool,
    capturing_since: Option<Instant>,
    triggered: Option<Triggered>,
    /// The signal for the program at a shutdown.
    pub kill: Option<i32>,
    /// Whoever asked for the shutdown.
    pub awaiting_end: Option<Channel>,
}

impl<'a> Schedule<'a> {
    pub fn new(options: &'a Options, desk: Option<Desk>) -> Self {
        let (launched, follows_options) =
            (Instant::now(), options.output.is_some() && options.collector.has_timeline());
        let (capturing_since, triggered, awaiting_end) = Default::default();
        Self { options, desk, launched, follows_options, capturing_since, triggered, kill: options.kill, awaiting_end }
    }

    /// Returns whether the options say that it is time to shut down.
    pub fn follow_options(&mut self, control: &ControlPage) -> bool {
        let options = self.options;
        let is_due = options.collector.trigger == CaptureTrigger::None && self.launched.elapsed() >= options.delay;
        if self.follows_options && is_due && control.state().windows == 0 && !control.state().finished {
            control.hold_window();
        }
        if !self.follows_options || control.state().windows == 0 {
            return false;
        }
        let elapsed = self.capturing_since.get_or_insert_with(Instant::now).elapsed();
        options.duration.is_some_and(|duration| elapsed >= duration)
            || (options.shut_down_after_windows && control.windows_used_up())
    }

    pub fn forget_options(&mut self) {
        self.follows_options = false;
    }

    /// Returns whether it is time to shut down.
    pub fn advance(&mut self, session: &mut Session, pid: u32, update: &mut impl FnMut(Update)) -> bool {
        let control = session.listener.control().clone();
        if let Some(triggered) = self.triggered.filter(|_| control.windows_used_up()) {
            if triggered.shuts_down {
                return true;
            }
            let summary = self.stop(session, update);
            update(Update::Finished(&summary));
        }
        while let Some((request, channel)) = self.desk.as_ref().and_then(Desk::take) {
            if let Request::ShutDown { kill } = request {
                (self.kill, self.awaiting_end) = (kill, Some(channel));
                return true;
            }
            let reply: Reply = self.carry_out(request, session, pid, update).map(|finished| Answer {
                pid,
                command: self.options.command_line(),
                age: self.launched.elapsed(),
                is_capturing: control.state().is_capturing(),
                path: session.path().and_then(|path| std::path::absolute(path).ok()),
                ..answer_with(finished)
            });
            // With nobody left to tell, the run's own terminal hears of the file.
            if let (Err(_), Ok(Answer { finished: Some(summary), .. })) = (channel.send(&reply), &reply) {
                update(Update::Finished(summary));
            }
        }
        self.follow_options(&control)
    }

    fn carry_out(
        &mut self,
        request: Request,
        session: &mut Session,
        pid: u32,
        update: &mut impl FnMut(Update),
    ) -> Result<Option<Summary>, String> {
        match (request, session.path()) {
            (Request::Start { .. }, Some(path)) => Err(format!("it is already recording to {}", path.display())),
            (Request::Start { destination, triggered }, None) => {
                self.start(&destination, triggered, session, pid).map(|()| None)
            }
            (Request::Stop | Request::Cancel, None) => Err("it is not recording".to_owned()),
            (Request::Stop, _) => Ok(Some(self.stop(session, update))),
            (Request::Cancel, _) => {
                let removed = self.stop(session, update).path.map(std::fs::remove_file).transpose();
                removed.map(|_| None).map_err(|cause| format!("the file cannot be deleted: {cause}"))
            }
            (Request::Describe | Request::ShutDown { .. }, _) => Ok(None),
        }
    }

    fn start(
        &mut self,
        destination: &Destination,
        triggered: Option<Triggered>,
        session: &mut Session,
        pid: u32,
    ) -> Result<(), String> {
        match (triggered.map(|triggered| triggered.by_nvtx), &self.options.collector.trigger) {
            (None, _) | (Some(true), CaptureTrigger::NvtxRange { .. }) | (Some(false), CaptureTrigger::ProfilerApi) => {
            }
            (Some(true), _) => return Err("-c nvtx needs a run that was launched with -p RANGE".to_owned()),
            (Some(false), _) => {
                return Err("-c cudaProfilerApi needs a run that was launched with -t cuda and no -p".to_owned());
            }
        }
        let output = Output::plan(destination, self.options).map_err(|error| error.to_string())?;
        session.open(output, pid).map_err(|cause| format!("the file cannot be made: {cause}"))?;
        let control = session.listener.control();
        control.allow_windows(triggered.map_or(Some(1), |triggered| triggered.windows));
        if triggered.is_none() {
            control.hold_window();
        }
        self.triggered = triggered;
        Ok(())
    }

    fn stop(&mut self, session: &mut Session, update: &mut impl FnMut(Update)) -> Summary {
        self.forget_options();
        self.triggered = None;
        session.listener.control().close_window();
        session.close(false, update)
    }
}

/// Its path is made to hold in any folder.
pub fn answer_with(finished: Option<Summary>) -> Answer {
    let finished = finished
        .and_then(|summary| Some(Summary { path: std::path::absolute(summary.path.as_ref()?).ok(), ..summary }));
    let warnings = finished.iter().flat_map(|summary| &summary.problems).map(ToString::to_string).collect();
    Answer { finished, warnings, ..Answer::default() }
}
