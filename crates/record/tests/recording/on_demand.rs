//! `launch`, `start`, `stop`, `cancel`, `shutdown` and `sessions list`.

use std::io::Write;
use std::time::Duration;

use gpuscope_model::Loss;
use gpuscope_model::tables::{context, gpu, os_call, process, stream};
use gpuscope_testing::{Outcome, Running, Sandbox, eventually, run};

/// A program that takes a step for each line of input, and says `done`.
pub struct Server {
    pub sandbox: Sandbox,
    pub running: Running,
    name: String,
}

impl Server {
    pub fn start(command: &str, name: &str, steps: &[&str]) -> Self {
        let sandbox = Sandbox::new();
        let name = format!("{name}-{}", std::process::id());
        let script = steps.join(" say done await-input ");
        let line = format!("{command} --session-new {name} program {script} say done await-input");
        let mut running = Running::start(&mut sandbox.gpuscope(&line));
        assert_eq!(running.line(), "done");
        Self { sandbox, running, name }
    }

    pub fn step(&mut self) {
        self.running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        assert_eq!(self.running.line(), "done");
    }

    pub fn control(&self, words: &str) -> Outcome {
        run(&mut self.sandbox.gpuscope(&format!("{words} --session {}", self.name)))
    }

    fn state(&self) -> Option<String> {
        let list = run(&mut self.sandbox.gpuscope("sessions list")).stdout;
        Some(list.lines().find(|line| line.contains(&self.name))?.split_whitespace().nth(2)?.to_owned())
    }
}

#[test]
fn the_commands_of_start_run_for_that_file_alone() {
    let server = Server::start("launch", "commands", &["init"]);
    let list = run(&mut server.sandbox.gpuscope("sessions list -f json")).stdout;
    assert!(list.starts_with("[{") && list.contains(&format!(r#""name":"{}""#, server.name)), "{list}");
    let mut start = server.sandbox.gpuscope(&format!("start -o first --session {}", server.name));
    start.args(["--after-collection-start=touch started", "--after-report-ready=echo ready in $NSYS_SESSION_NAME"]);
    run(&mut start).exits_with(0);
    eventually(|| server.sandbox.path("started").exists());
    server.control("stop").exits_with(0).says(&format!("ready in {}", server.name));
    server.control("start -o second").exits_with(0);
    assert!(!server.control("stop").exits_with(0).stderr.contains("ready in"));
    server.running.finish().exits_with(0);
}

#[test]
fn each_window_is_a_whole_file_of_its_own() {
    let steps = [
        "domain loader name-thread main launch unseen 1",
        "domain-push load launch a 2 sleep 1 domain-pop push open",
        "pop launch unseen 1 sleep 1",
        "domain-push load launch a 1 long-kernel 300 sleep 1 domain-pop",
    ];
    let mut server = Server::start("launch -t cuda,nvtx,osrt", "windows", &steps);
    assert_eq!(server.state().unwrap(), "Launched");
    server.control("stop").exits_with(1).says("not recording");
    for (file, kernels) in [("first", ["a", "a"]), ("second", ["a", "long"])] {
        server.control(&format!("start -o {file} --export sqlite")).exits_with(0);
        server.control("start -o other").exits_with(1).says("already recording");
        assert_eq!(server.state().unwrap(), "Collection");
        server.step();
        server.control("stop").exits_with(0).says("2 kernels").has_no_loss();
        let report = server.sandbox.open(&format!("{file}.gsrep"));
        assert_eq!((report.kernels(), report.loss()), (kernels.to_vec(), Loss::default()));
        assert_eq!(report.only::<process::Row>().name.as_deref(), Some("program"));
        let _: (gpu::Row, context::Row, stream::Row) = (report.only(), report.only(), report.only());
        assert_eq!(report.rows::<os_call::Row>().iter().filter(|call| report.text(call.name) == "usleep").count(), 1);
        assert_eq!((report.nvtx("main").len(), report.closed("open")), (1, vec![false; usize::from(file == "first")]));
        assert!(
            server.sandbox.stats("nvtx_sum", &format!("{file}.sqlite")).iter().any(|row| row["Range"] == "loader:load")
        );
        if file == "first" {
            server.step();
        }
    }
    server.control("start -o first").exits_with(1).says("exists already");
    server.control("start -o third").exits_with(0);
    server.control("cancel").exits_with(0);
    assert!(!server.sandbox.path("third.gsrep").exists());
    server.control("shutdown").exits_with(0);
    eventually(|| server.state().is_none());
    server.control("stop").exits_with(1).says("no run named");
    server.running.finish().exits_with(0);
}

#[test]
fn start_returns_only_once_the_program_is_traced() {
    let mut server = Server::start("launch", "suspended", &["launch unseen 1", "launch a 1"]);
    server.running.signal_children("STOP");
    let mut start = Running::start(&mut server.sandbox.gpuscope(&format!("start -o late --session {}", server.name)));
    std::thread::sleep(Duration::from_millis(500));
    let early_exit = start.child.try_wait().unwrap();
    server.running.signal_children("CONT");
    assert_eq!(early_exit, None);
    start.finish().exits_with(0);
    server.step();
    server.running.finish().exits_with(0).has_no_loss();
    assert_eq!(server.sandbox.open("late.gsrep").kernels(), ["a"]);
}

#[test]
fn a_start_can_wait_for_the_programs_own_range() {
    let range = |kernel| format!("launch unseen 1 profiler-start launch {kernel} 1 profiler-stop launch unseen 1");
    let mut server = Server::start("launch", "range", &[&range("unseen"), &range("a"), &range("b")]);
    server.control("start -c nvtx").exits_with(1).says("-p RANGE");
    for kernel in ["a", "b"] {
        server.control(&format!("start -c cudaProfilerApi -o {kernel}")).exits_with(0);
        assert_eq!(server.state().unwrap(), "Waiting");
        server.step();
        eventually(|| server.state().unwrap() == "Launched");
        assert_eq!(server.sandbox.open(&format!("{kernel}.gsrep")).kernels(), [kernel]);
    }
    server.running.finish().exits_with(0).says("b.gsrep");
}

#[test]
fn stop_ends_a_profile_early_and_the_programs_end_ends_a_window() {
    let mut server = Server::start("profile -o report --duration 600", "early", &["launch a 1", "launch b 1"]);
    server.control("stop").exits_with(0).says("report.gsrep");
    server.control("start -o last").exits_with(0);
    server.step();
    run(&mut server.sandbox.gpuscope(&format!("launch --session-new {} true", server.name)))
        .exits_with(1)
        .says("another run");
    server.running.finish().exits_with(0).says("last.gsrep").has_no_loss();
    assert_eq!([server.sandbox.report().kernels(), server.sandbox.open("last.gsrep").kernels()], [["a"], ["b"]]);
}
