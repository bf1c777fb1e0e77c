//! What the tests of Vulkan, OpenGL and video share. They run on Mesa's software drivers.

use std::collections::BTreeMap;
use std::process::Command;

use gpuscope_model::tables::graphics_work;
use gpuscope_testing::{Outcome, Running, Sandbox, executable, program, run, skip};

pub const WORKLOADS: &str = "../../../gpu/workloads";

/// A sandbox with one compiled program, if the machine has the headers for it.
pub fn with_program(name: &str, flags: &str) -> Option<Sandbox> {
    Some(Sandbox::new()).filter(|sandbox| sandbox.compile(name, &format!("cc {flags}")))
}

fn command(sandbox: &Sandbox, variables: &str, words: &str) -> Command {
    let mut command = sandbox.command("env");
    command.args(variables.split_whitespace()).args(words.split_whitespace());
    command
}

/// Records a command that must succeed, and print what it prints without gpuscope apart from its times.
#[track_caller]
pub fn record_unchanged(sandbox: &Sandbox, variables: &str, flags: &str, words: &str) -> Outcome {
    let bare = run(&mut command(sandbox, variables, words));
    let recorded =
        run(&mut command(sandbox, variables, &format!("{} profile -f true -o report {flags} {words}", executable())));
    let untimed = |outcome: &Outcome| {
        Vec::from_iter(outcome.exits_with(0).stdout.lines().filter(|line| !line.contains("_ns ")).map(str::to_owned))
    };
    assert_eq!(untimed(&recorded), untimed(&bare), "{recorded:#?}");
    recorded
}

#[track_caller]
pub fn assert_whole(outcome: &Outcome) {
    assert!(!outcome.has_no_loss().stderr.contains("warning"), "{outcome:#?}");
}

/// The number that a workload printed after a word.
pub fn printed(outcome: &Outcome, word: &str) -> f64 {
    outcome.stdout.split_whitespace().skip_while(|own| *own != word).nth(1).unwrap().parse().unwrap()
}

/// Asserts that the report has each row that the real nsys gave for `NAME.sql`.
pub fn assert_has_rows_of_nsys(sandbox: &Sandbox, name: &str) {
    let read = |extension| std::fs::read_to_string(program(&format!("{name}.{extension}"))).unwrap();
    let ours = run(sandbox.gpuscope("query -f csv").arg("--").arg(read("sql")).arg("report.gsrep"));
    for row in read("csv").lines() {
        assert!(ours.exits_with(0).stdout.lines().any(|own| own == row), "no {row} in {}", ours.stdout);
    }
}

/// A column of a report of ranges, by the range.
pub fn by_range(sandbox: &Sandbox, report: &str, column: &str) -> BTreeMap<String, f64> {
    sandbox
        .stats(report, "report.gsrep")
        .iter()
        .map(|row| (row["Range"].clone(), row[column].parse().unwrap()))
        .collect()
}

#[track_caller]
pub fn assert_ranges(sandbox: &Sandbox, report: &str, expected: &[(&str, u32)]) {
    let expected = expected.iter().map(|(range, count)| ((*range).to_owned(), f64::from(*count)));
    assert_eq!(by_range(sandbox, report, "Instances"), BTreeMap::from_iter(expected), "{report}");
}

/// The GPU's work that is no label.
pub fn workloads(sandbox: &Sandbox) -> Vec<graphics_work::Row> {
    sandbox.report().rows::<graphics_work::Row>().into_iter().filter(|work| work.text.is_none()).collect()
}

/// The rows of `step_sum` that are frames.
pub fn frames(sandbox: &Sandbox) -> Vec<BTreeMap<String, String>> {
    sandbox.stats("step_sum", "report.gsrep").into_iter().filter(|row| row["Loop"] == "frame").collect()
}

/// An X server of the test's own, with no screen.
pub struct Display {
    server: Running,
    pub variable: String,
}

impl Display {
    pub fn start(sandbox: &Sandbox) -> Option<Self> {
        if sandbox.command("Xvfb").arg("-help").output().is_err() {
            skip("there is no Xvfb");
            return None;
        }
        let mut server = Running::start(sandbox.command("Xvfb").args("-displayfd 1 -nolisten tcp -noreset".split(' ')));
        Some(Self { variable: format!("DISPLAY=:{}", server.line()), server })
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.server.signal("TERM");
        self.server.child.wait().unwrap();
    }
}

#[test]
fn a_run_without_these_sources_gets_none_of_their_libraries() {
    let sandbox = Sandbox::new();
    let variables = |flags: &str| run(&mut sandbox.gpuscope(&format!("profile -f true -o report {flags} env"))).stdout;
    let [default, vulkan, opengl] = ["", "-t vulkan", "-t opengl"].map(variables);
    let has =
        |variables: &str| [".data:/usr/local/share:/usr/share\n", "LD_PRELOAD="].map(|own| variables.contains(own));
    assert_eq!([has(&default), has(&vulkan), has(&opengl)], [[false, false], [true, false], [false, true]]);
}
