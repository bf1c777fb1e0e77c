//! Decides when recording starts and stops: by the clock, by the program's triggers, and on request.

use std::time::Instant;

use gpuscope_wire::{CaptureTrigger, Channel, ControlPage};

use super::remote::{ControlReply, ControlRequest, ControlResult, ControlServer, TriggeredCapture};
use super::session::RecordingSession;
use crate::sink::output_plan::OutputPlan;
use crate::{Destination, Observation, RunOptions, RunSummary, RunUpdate};

/// Opens and closes the capture windows and files of a run, and decides when to shut it down.
pub struct CaptureSchedule<'a> {
    options: &'a RunOptions,
    server: Option<ControlServer>,
    launched: Instant,
    /// Whether the run's options still apply. They govern the file that the run starts with, and no later one.
    options_apply: bool,
    capturing_since: Option<Instant>,
    triggered: Option<TriggeredCapture>,
    /// The command that waits for the open file's first window, and the number of windows before that file.
    after_start: Option<(String, u32)>,
    /// The signal for the program at a shutdown.
    pub kill: Option<i32>,
    /// The connection of the client that asked for the shutdown, which gets the last summary.
    pub shutdown_client: Option<Channel>,
}

impl<'a> CaptureSchedule<'a> {
    pub fn new(options: &'a RunOptions, server: Option<ControlServer>) -> Self {
        Self {
            options,
            server,
            launched: Instant::now(),
            options_apply: options.output.is_some() && options.collector.has_timeline(),
            capturing_since: None,
            triggered: None,
            after_start: options.output.as_ref().and_then(|output| Some((output.post_actions.after_start.clone()?, 0))),
            kill: options.kill,
            shutdown_client: None,
        }
    }

    /// Opens the first window once the delay has passed. Returns whether the options say that it is time to shut down.
    pub fn apply_options(&mut self, control: &ControlPage) -> bool {
        let options = self.options;
        let is_due = options.collector.trigger == CaptureTrigger::None && self.launched.elapsed() >= options.delay;
        if self.options_apply && is_due && control.state().windows == 0 && !control.state().finished {
            log::debug!("opening the capture window, {:?} after the start", self.launched.elapsed());
            control.hold_window();
        }
        if !self.options_apply || control.state().windows == 0 {
            return false;
        }
        let elapsed = self.capturing_since.get_or_insert_with(Instant::now).elapsed();
        options.duration.is_some_and(|duration| elapsed >= duration)
            || (options.shut_down_after_windows && control.windows_used_up())
    }

    pub fn stop_applying_options(&mut self) {
        self.options_apply = false;
    }

    /// Serves waiting requests and applies the options. Returns whether it is time to shut down.
    pub fn advance(&mut self, session: &mut RecordingSession, pid: u32, update: &mut impl FnMut(RunUpdate)) -> bool {
        let control = session.listener.control().clone();
        if let Some((command, _)) = self.after_start.take_if(|(_, earlier)| control.state().windows > *earlier) {
            update(RunUpdate::CaptureStarted { command: &command });
        }
        if let Some(triggered) = self.triggered.filter(|_| control.windows_used_up()) {
            log::debug!("the last capture window has closed");
            if triggered.shuts_down {
                return true;
            }
            let summary = self.stop(session, update);
            update(RunUpdate::Finished(&summary));
        }
        while let Some((request, channel)) = self.server.as_ref().and_then(ControlServer::take) {
            log::debug!("control request: {request:?}");
            if let ControlRequest::ShutDown { kill } = request {
                self.kill = kill;
                self.shutdown_client = Some(channel);
                return true;
            }
            if let (ControlRequest::Dump, Some(history)) = (&request, &self.options.history) {
                let _ = history.observer.send(Observation::DumpRequested(Box::new(move |dump| {
                    let reply: ControlResult =
                        dump.map(|(path, account)| ControlReply { path: Some(path), account, ..Default::default() });
                    let _ = channel.send(&reply);
                })));
                continue;
            }
            let reply: ControlResult = self.execute(request, session, pid, update).map(|finished| ControlReply {
                pid,
                command: self.options.command_line(),
                age: self.launched.elapsed(),
                is_monitor: self.options.history.is_some(),
                is_capturing: control.state().is_capturing(),
                path: session.path().and_then(|path| std::path::absolute(path).ok()),
                ..reply_with(finished)
            });
            // If the client has gone, the summary is shown on the run's own terminal.
            if let (Err(_), Ok(ControlReply { finished: Some(summary), .. })) = (channel.send(&reply), &reply) {
                update(RunUpdate::Finished(summary));
            }
        }
        self.apply_options(&control)
    }

    fn execute(
        &mut self,
        request: ControlRequest,
        session: &mut RecordingSession,
        pid: u32,
        update: &mut impl FnMut(RunUpdate),
    ) -> Result<Option<RunSummary>, String> {
        match (request, session.path()) {
            (ControlRequest::Start { .. } | ControlRequest::Stop | ControlRequest::Cancel, _)
                if self.options.history.is_some() =>
            {
                Err("it is a monitor, which always records; use `gpuscope dump`".to_owned())
            }
            (ControlRequest::Dump, _) => {
                Err("only a run of `gpuscope monitor` has dumps; use `start` and `stop`".to_owned())
            }
            (ControlRequest::Start { .. }, Some(path)) => Err(format!("it is already recording to {}", path.display())),
            (ControlRequest::Start { destination, triggered }, None) => {
                self.start(&destination, triggered, session, pid).map(|()| None)
            }
            (ControlRequest::Stop | ControlRequest::Cancel, None) => Err("it is not recording".to_owned()),
            (ControlRequest::Stop, _) => Ok(Some(self.stop(session, update))),
            (ControlRequest::Cancel, _) => {
                let removed = self.stop(session, update).path.map(std::fs::remove_file).transpose();
                removed.map(|_| None).map_err(|cause| format!("the file cannot be deleted: {cause}"))
            }
            (ControlRequest::Describe | ControlRequest::ShutDown { .. }, _) => Ok(None),
        }
    }

    fn start(
        &mut self,
        destination: &Destination,
        triggered: Option<TriggeredCapture>,
        session: &mut RecordingSession,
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
        let output = OutputPlan::plan(destination, self.options).map_err(|error| error.to_string())?;
        session.open(output, pid).map_err(|cause| format!("the file cannot be made: {cause}"))?;
        let control = session.listener.control();
        self.after_start = destination.post_actions.after_start.clone().zip(Some(control.state().windows));
        control.allow_windows(triggered.map_or(Some(1), |triggered| triggered.windows));
        if triggered.is_none() {
            session.open_window();
        }
        self.triggered = triggered;
        Ok(())
    }

    fn stop(&mut self, session: &mut RecordingSession, update: &mut impl FnMut(RunUpdate)) -> RunSummary {
        self.stop_applying_options();
        self.triggered = None;
        log::debug!("closing the capture window");
        session.listener.control().close_window();
        session.close(false, update)
    }
}

/// Returns a reply with the summary of a finished file. The path is made absolute, as the client has another working
/// folder.
pub fn reply_with(finished: Option<RunSummary>) -> ControlReply {
    let finished = finished
        .and_then(|summary| Some(RunSummary { path: std::path::absolute(summary.path.as_ref()?).ok(), ..summary }));
    let warnings = finished.iter().flat_map(|summary| &summary.problems).map(ToString::to_string).collect();
    ControlReply { finished, warnings, ..ControlReply::default() }
}
