//! Connects the program's processes to the recorder thread, opens and closes files, and counts unrecorded processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use gpuscope_wire::{QueueConsumer, SessionListener};

use crate::convert::recording::Recording;
use crate::launch::program::Program;
use crate::message::{Notification, RecorderCommand, RecorderMessage};
use crate::sink::disk::SharedReport;
use crate::sink::output_plan::{CreatedReport, OutputPlan};
use crate::sink::recorder::Recorder;
use crate::sink::recount;
use crate::sink::report_file::ReportFile;
use crate::sources::coverage::ProcessCoverage;
use crate::sources::coverage::watcher::ProcessWatcher;
use crate::system::mutex::lock;
use crate::{HistoryOptions, PostActions, Problem, RunSummary, RunUpdate};

/// The number of unrecorded processes that get a warning of their own. Any further ones are only counted.
const MAX_NAMED_PROCESSES: usize = 5;

/// The file that is being written.
struct OpenReport {
    shared: SharedReport,
    /// The name that the file had when it was created.
    path: PathBuf,
    post_actions: PostActions,
    /// The number of processes that the file is known to lack.
    missing_processes: usize,
}

/// The supervising thread's side of a recording: the listener for processes, the recorder thread and the open file.
pub struct RecordingSession {
    pub listener: SessionListener,
    report: Option<OpenReport>,
    recorder: Option<JoinHandle<Option<RunSummary>>>,
    /// The summary that the recorder left if it ended early.
    failure: RunSummary,
    messages: Sender<RecorderMessage>,
    notifications: (Sender<Notification>, Receiver<Notification>),
    coverage: ProcessCoverage,
}

impl OpenReport {
    /// Creates the file. Also returns a warning if it did not get the name that was asked for.
    fn create(
        output: OutputPlan,
        pid: u32,
        messages: &Sender<RecorderMessage>,
        notifications: &Sender<Notification>,
    ) -> io::Result<(Self, Option<Problem>)> {
        let post_actions = output.post_actions.clone();
        let inputs = output.inputs.clone();
        let CreatedReport { file, taken, has_replaced } = output.create(pid)?;
        let path = file.first_name().to_owned();
        log::debug!("created {}; replaced an earlier report: {has_replaced}", path.display());
        if has_replaced {
            let _ = notifications.send(Notification::Replaced { report: path.clone(), inputs });
        }
        let moved = taken.map(|wanted| Problem::OutputTaken { wanted, used: path.clone() });
        let shared = SharedReport { file: Arc::new(Mutex::new(file)), messages: messages.clone() };
        Ok((Self { shared, path, post_actions, missing_processes: 0 }, moved))
    }
}

/// Completes the summary with the file's final path, and with a recount of its contents if writing failed.
fn finish_report(file: &mut ReportFile, mut summary: RunSummary, update: &mut impl FnMut(RunUpdate)) -> RunSummary {
    let problem = match file.finalize() {
        Ok(()) => {
            log::debug!("finished {}, with {} bytes", file.path().display(), file.length());
            summary.path = Some(file.path().to_owned());
            summary.bytes = file.length();
            file.last_move()
        }
        Err(cause) => Some(Problem::OutputLost { path: file.first_name().into(), cause: cause.to_string() }),
    };
    if let Some(problem) = problem.filter(|problem| !summary.problems.contains(problem)) {
        update(RunUpdate::Problem(&problem));
        summary.problems.push(problem);
    }
    summary.path.iter().for_each(|path| update(RunUpdate::Written(path)));
    if summary.loss.unclosed {
        (summary.counts, summary.loss) = summary.path.as_deref().and_then(recount::recount).unwrap_or_default();
        summary.loss.unclosed = true;
        summary.duration = file.written_for;
    }
    summary
}

impl RecordingSession {
    pub fn start(
        listener: SessionListener,
        (output, history): (Option<OutputPlan>, Option<HistoryOptions>),
        pid: u32,
        mut recording: Recording,
        queue: Option<QueueConsumer>,
        (messages, inbox): (Sender<RecorderMessage>, Receiver<RecorderMessage>),
    ) -> Self {
        let notifications = mpsc::channel();
        let created = output.map(|output| OpenReport::create(output, pid, &messages, &notifications.0)).transpose();
        let started = created.and_then(|created| {
            let (report, moved) = created.unzip();
            moved.into_iter().flatten().for_each(|problem| recording.report(problem));
            let recorder =
                Recorder::new(listener.control().clone(), recording, queue, history, notifications.0.clone());
            let file = report.as_ref().map(|report| report.shared.clone());
            Ok((std::thread::Builder::new().name("recorder".into()).spawn(move || recorder.run(file, &inbox))?, report))
        });
        if let Err(cause) = &started {
            listener.control().finish();
            let _ = notifications.0.send(Notification::Problem(Problem::WriteFailed(cause.to_string())));
        }
        let (recorder, report) = started.ok().unzip();
        let coverage = ProcessCoverage::new(listener.control().settings());
        Self {
            listener,
            report: report.flatten(),
            recorder,
            failure: RunSummary::default(),
            messages,
            notifications,
            coverage,
        }
    }

    /// Returns the name of the file that is being written.
    pub fn path(&self) -> Option<&Path> {
        self.report.as_ref().map(|report| report.path.as_path())
    }

    /// Starts another file. The file's time zero has passed when this returns.
    pub fn open(&mut self, output: OutputPlan, pid: u32) -> io::Result<()> {
        if self.recorder.is_none() {
            return Err(io::Error::other("an earlier file of this run failed, which ended its recording for good"));
        }
        let (report, moved) = OpenReport::create(output, pid, &self.messages, &self.notifications.0)?;
        let (done, opened) = mpsc::channel();
        let _ = self.messages.send(RecorderMessage::Command(RecorderCommand::Open(report.shared.clone(), done)));
        let _ = opened.recv();
        moved.into_iter().for_each(|problem| self.report(problem));
        self.coverage.restart();
        self.report = Some(report);
        Ok(())
    }

    /// Opens a capture window. Every process that uses CUDA is traced when this returns, unless it does not answer.
    pub fn open_window(&self) {
        self.listener.control().hold_window();
        let (done, followed) = mpsc::channel();
        let _ = self.messages.send(RecorderMessage::Command(RecorderCommand::AwaitCollectors(done)));
        let _ = followed.recv();
    }

    /// Finishes the file. The summary has no path if there was none.
    pub fn close(&mut self, is_last: bool, update: &mut impl FnMut(RunUpdate)) -> RunSummary {
        self.check_coverage();
        let (summary, answer) = mpsc::channel();
        let _ = self.messages.send(RecorderMessage::Command(RecorderCommand::Close { is_last, summary }));
        let summary = answer.recv().unwrap_or_else(|_| {
            self.join_recorder(update);
            self.failure.clone()
        });
        self.notifications.1.try_iter().for_each(|notification| update(notification.update()));
        let Some(OpenReport { shared, post_actions, .. }) = self.report.take() else { return summary };
        let summary = RunSummary { post_actions, may_lack_processes: self.coverage.has_gaps(), ..summary };
        finish_report(&mut lock(&shared.file), summary, update)
    }

    fn join_recorder(&mut self, update: &mut impl FnMut(RunUpdate)) {
        let Some(recorder) = self.recorder.take() else { return };
        self.listener.control().finish();
        self.failure = recorder.join().ok().flatten().unwrap_or_else(|| {
            update(RunUpdate::Problem(&Problem::RecorderFailed));
            let mut summary = RunSummary { problems: vec![Problem::RecorderFailed], ..Default::default() };
            summary.loss.unclosed = true;
            summary
        });
    }

    /// Accepts new processes, and passes on the recorder's notifications.
    pub fn serve(&mut self, update: &mut impl FnMut(RunUpdate)) {
        // Once the recorder has stopped there is nobody to send to, and nothing more to record.
        while let Some(accepted) = self.listener.accept().transpose() {
            let Ok(attachment) = accepted.map_err(|cause| self.report(Problem::ConnectionFailed(cause.to_string())))
            else {
                break;
            };
            self.coverage.note_attached(attachment.pid);
            let _ = self.messages.send(RecorderMessage::Attached(attachment));
        }
        if self.coverage.is_due() {
            self.check_coverage();
        }
        self.notifications.1.try_iter().for_each(|notification| update(notification.update()));
        if self.recorder.as_ref().is_some_and(JoinHandle::is_finished) {
            self.join_recorder(update);
        }
    }

    /// Follows the processes of a new launch.
    pub fn watch(&mut self, watcher: Option<ProcessWatcher>) {
        self.coverage.watch(watcher);
    }

    /// Counts the processes that the file is newly known to lack.
    pub fn check_coverage(&mut self) {
        if self.report.is_none() {
            return self.coverage.restart();
        }
        let problems = self.coverage.check(self.listener.control());
        self.count_missing(problems);
    }

    /// Counts the processes that are still running when the recording ends.
    pub fn count_left_running(&mut self, program: &Program) {
        if self.report.is_some() {
            self.check_coverage();
            let problems = self.coverage.left_running(program);
            self.count_missing(problems);
        }
    }

    fn count_missing(&mut self, problems: Vec<Problem>) {
        let Some(report) = &mut self.report else { return };
        for problem in problems {
            report.missing_processes += 1;
            let unnamed = problem.loss().filter(|_| report.missing_processes > MAX_NAMED_PROCESSES);
            let _ = self.messages.send(unnamed.map_or(RecorderMessage::Problem(problem), RecorderMessage::Lost));
        }
    }

    pub fn sender(&self) -> Sender<RecorderMessage> {
        self.messages.clone()
    }

    pub fn report(&self, problem: Problem) {
        let _ = self.messages.send(RecorderMessage::Problem(problem));
    }
}
