//! `gpuscope monitor`, on the stand-in driver. Its GPU has a queue, so the times of its work are exact on any machine.

mod endings;
mod files;
mod hangs;
mod prometheus;
mod steps;

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use gpuscope_testing::{Outcome, Report, Running, Sandbox, eventually, run};

/// A step of 10 ms. The host is far ahead of the GPU, so its own delays do not show.
const STEP: &str = "queue forward 4000 queue backward 5000 queue update 1000";

/// A loop that is found, and then gives the monitor the time to start CUPTI. The host ends it 3 s ahead of the GPU.
fn warm_up() -> String {
    format!("repeat 300 [ {STEP} ] repeat 250 [ {STEP} {STEP} sleep 10 ]")
}

/// A run of the monitor in a sandbox of its own.
struct Monitored {
    sandbox: Sandbox,
    session: String,
}

impl Monitored {
    fn new() -> Self {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let session = format!("monitored-{}-{}", std::process::id(), RUNS.fetch_add(1, Ordering::Relaxed));
        Self { sandbox: Sandbox::new(), session }
    }

    fn command(&self, flags: &str, program: &str) -> Command {
        self.sandbox.gpuscope(&format!("monitor -o dumps --session-new {} {flags} {program}", self.session))
    }

    fn run(&self, flags: &str, script: &str) -> Outcome {
        run(&mut self.command(flags, &format!("program {script}")))
    }

    /// Starts a script, and returns when it has run. The program then waits for its input.
    fn start(&self, flags: &str, script: &str) -> Running {
        let mut running = Running::start(&mut self.command(flags, &format!("program {script} say done await-input")));
        assert_eq!(running.line(), "done");
        running
    }

    fn dump(&self) -> Outcome {
        run(&mut self.sandbox.gpuscope(&format!("dump --session {}", self.session)))
    }

    /// The files whose names end in this reason, in the order in which they were written.
    fn files(&self, reason: &str) -> Vec<String> {
        let entries = self.sandbox.path("dumps").read_dir().into_iter().flatten();
        let names = entries.map(|entry| format!("dumps/{}", entry.unwrap().file_name().display()));
        let mut names = Vec::from_iter(names.filter(|name| name.ends_with(&format!("{reason}.gsrep"))));
        names.sort();
        names
    }

    fn await_file(&self, reason: &str) -> String {
        eventually(|| !self.files(reason).is_empty());
        self.files(reason).remove(0)
    }

    #[track_caller]
    fn only(&self, reason: &str) -> Report {
        let files = self.files(reason);
        assert_eq!(files.len(), 1, "{files:?}");
        self.sandbox.open(&files[0])
    }

    /// What `analyze` prints, on one line.
    fn analyze(&self, words: &str) -> String {
        let outcome = run(&mut self.sandbox.gpuscope(&format!("analyze {words}")));
        Vec::from_iter(outcome.exits_with(0).stdout.split_whitespace()).join(" ")
    }
}
