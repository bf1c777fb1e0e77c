//! Connects the program's processes to the recorder, and notices those that stay away.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use gpuscope_wire::{QueueConsumer, SessionListener};

use crate::convert::Recording;
use crate::counters::lock;
use crate::coverage::{Coverage, ProcessWatcher};
use crate::output::{Created, Output, ReportFile, SharedReport, recount};
use crate::recorder::{Alert, Message, Order, Recorder};
use crate::{Problem, Program, Summary, Update};

/// Any further processes that a file lacks are only counted.
const MAX_NAMED_PROCESSES: usize = 5;

/// The file that is being written.
struct Report {
    shared: SharedReport,
    /// The name that it was given.
    path: PathBuf,
    wishes: Vec<String>,
    /// How many processes it is known to lack.
    missing_processes: usize,
}

pub struct Session {
    pub listener: SessionListener,
    report: Option<Report>,
    recorder: Option<JoinHandle<Option<Summary>>>,
    /// What the recorder had when it ended before its time.
    failure: Summary,
    messages: Sender<Message>,
    alerts: (Sender<Alert>, Receiver<Alert>),
    coverage: Coverage,
}

impl Report {
    /// Also returns what the user has to hear about its name.
    fn create(
        output: Output,
        pid: u32,
        messages: &Sender<Message>,
        alerts: &Sender<Alert>,
    ) -> io::Result<(Self, Option<Problem>)> {
        let (wishes, inputs) = (output.wishes.clone(), output.inputs.clone());
        let Created { file, taken, has_replaced } = output.create(pid)?;
        let path = file.first_name().to_owned();
        if has_replaced {
            let _ = alerts.send(Alert::Replaced { report: path.clone(), inputs });
        }
        let moved = taken.map(|wanted| Problem::OutputTaken { wanted, used: path.clone() });
        let shared = SharedReport { file: Arc::new(Mutex::new(file)), messages: messages.clone() };
        Ok((Self { shared, path, wishes, missing_processes: 0 }, moved))
    }
}

/// Completes the summary with where the file is in the end, and with what it holds if its writing failed.
fn conclude(file: &mut ReportFile, mut summary: Summary, update: &mut impl FnMut(Update)) -> Summary {
    let problem = match file.settle() {
        Ok(()) => {
            (summary.path, summary.bytes) = (Some(file.path().to_owned()), file.length());
            file.last_move()
        }
        Err(cause) => Some(Problem::OutputLost { path: file.first_name().into(), cause: cause.to_string() }),
    };
    if let Some(problem) = problem.filter(|problem| !summary.problems.contains(problem)) {
        update(Update::Problem(&problem));
        summary.problems.push(problem);
    }
    summary.path.iter().for_each(|path| update(Update::Written(path)));
    if summary.loss.unclosed {
        (summary.counts, summary.loss) = summary.path.as_deref().and_then(recount).unwrap_or_default();
        (summary.loss.unclosed, summary.duration) = (true, file.written_for);
    }
    summary
}

impl Session {
    pub fn start(
        listener: SessionListener,
        output: Option<Output>,
        pid: u32,
        mut recording: Recording,
        queue: Option<QueueConsumer>,
        (messages, inbox): (Sender<Message>, Receiver<Message>),
    ) -> Self {
        let alerts = mpsc::channel();
        let created = output.map(|output| Report::create(output, pid, &messages, &alerts.0)).transpose();
        let started = created.and_then(|created| {
            let (report, moved) = created.unzip();
            moved.into_iter().flatten().for_each(|problem| recording.report(problem));
            let recorder = Recorder::new(listener.control().clone(), recording, queue, alerts.0.clone());
            let file = report.as_ref().map(|report| report.shared.clone());
            Ok((std::thread::Builder::new().name("recorder".into()).spawn(move || recorder.run(file, &inbox))?, report))
        });
        if let Err(cause) = &started {
            listener.control().finish();
            let _ = alerts.0.send(Alert::Problem(Problem::WriteFailed(cause.to_string())));
        }
        let ((recorder, report), coverage) = (started.ok().unzip(), Coverage::new(listener.control().settings()));
        Self { listener, report: report.flatten(), recorder, failure: Summary::default(), messages, alerts, coverage }
    }

    /// The file that is being written.
    pub fn path(&self) -> Option<&Path> {
        self.report.as_ref().map(|report| report.path.as_path())
    }

    /// Starts another file. Its time zero has passed when this returns.
    pub fn open(&mut self, output: Output, pid: u32) -> io::Result<()> {
        if self.recorder.is_none() {
            return Err(io::Error::other("an earlier file of this run failed, which ended its recording for good"));
        }
        let (report, moved) = Report::create(output, pid, &self.messages, &self.alerts.0)?;
        let (done, opened) = mpsc::channel();
        let _ = self.messages.send(Message::Order(Order::Open(report.shared.clone(), done)));
        let _ = opened.recv();
        moved.into_iter().for_each(|problem| self.report(problem));
        self.coverage.restart();
        self.report = Some(report);
        Ok(())
    }

    /// Finishes the file. The summary has no path if there was none.
    pub fn close(&mut self, is_last: bool, update: &mut impl FnMut(Update)) -> Summary {
        self.check_coverage();
        let (summary, answer) = mpsc::channel();
        let _ = self.messages.send(Message::Order(Order::Close { is_last, summary }));
        let summary = answer.recv().unwrap_or_else(|_| {
            self.join_recorder(update);
            self.failure.clone()
        });
        self.alerts.1.try_iter().for_each(|alert| update(alert.update()));
        let Some(Report { shared, wishes, .. }) = self.report.take() else { return summary };
        let summary = Summary { wishes, may_lack_processes: self.coverage.has_gaps(), ..summary };
        conclude(&mut lock(&shared.file), summary, update)
    }

    fn join_recorder(&mut self, update: &mut impl FnMut(Update)) {
        let Some(recorder) = self.recorder.take() else { return };
        self.listener.control().finish();
        self.failure = recorder.join().ok().flatten().unwrap_or_else(|| {
            update(Update::Problem(&Problem::RecorderFailed));
            let mut summary = Summary { problems: vec![Problem::RecorderFailed], ..Default::default() };
            summary.loss.unclosed = true;
            summary
        });
    }

    pub fn serve(&mut self, update: &mut impl FnMut(Update)) {
        // Once the recorder has stopped there is nobody to send to, and nothing more to record.
        while let Some(accepted) = self.listener.accept().transpose() {
            let Ok(attachment) = accepted.map_err(|cause| self.report(Problem::ConnectionFailed(cause.to_string())))
            else {
                break;
            };
            self.coverage.note_attached(attachment.pid);
            let _ = self.messages.send(Message::Attached(attachment));
        }
        if self.coverage.is_due() {
            self.check_coverage();
        }
        self.alerts.1.try_iter().for_each(|alert| update(alert.update()));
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

    /// For a recording that ends before all the program's processes have.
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
            let _ = self.messages.send(unnamed.map_or(Message::Problem(problem), Message::Lost));
        }
    }

    pub fn sender(&self) -> Sender<Message> {
        self.messages.clone()
    }

    pub fn report(&self, problem: Problem) {
        let _ = self.messages.send(Message::Problem(problem));
    }
}
