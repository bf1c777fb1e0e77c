//! CUDA graphs.

use super::{attempt, measure};

const GRAPH: &str = "launch a 1 graph [ b zero c waits d ] show";

#[test]
fn each_node_sees_the_work_of_those_before_it() {
    for replay in ["kernel", "application"] {
        let measured = measure(&format!("--replay-mode {replay}"), GRAPH);
        assert_eq!(measured.counts(), "a=1 b=2 c=1 waits=1 d=2", "{replay}");
        assert!(measured.outcome.stdout.lines().all(|line| line == "2 1 0"), "{replay}");
        assert_eq!(measure(&format!("--replay-mode {replay} -k d"), GRAPH).counts(), "d=2");
    }
}

#[test]
fn a_graph_can_be_measured_as_a_whole() {
    for replay in ["kernel", "application"] {
        let measured = measure(&format!("--replay-mode {replay} --graph-profiling graph"), GRAPH);
        assert_eq!(measured.counts(), "a=1 graph=6", "{replay}");
        assert!(measured.outcome.stdout.lines().all(|line| line == "2 1 0"), "{replay}");
    }
}

#[test]
fn a_graph_that_calls_the_host_runs_once_in_each_run() {
    let skipped = attempt("", "graph [ a host a ] show");
    assert_eq!(
        skipped.outcome.says("skipped 2 × a: its graph has side effects that cannot be undone").stdout,
        "host\n2 0 0\n"
    );
    let whole = measure("--graph-profiling graph --replay-mode application", "graph [ a host a ]");
    assert_eq!((&*whole.counts(), whole.outcome.stdout), ("graph=3", "host\n".repeat(3)));
}

#[test]
fn a_capture_is_left_alone() {
    let measured = attempt("", "begin-capture launch-captured a launch b 1 end-capture launch c 1");
    assert_eq!(measured.counts(), "c=2");
    assert!(!measured.outcome.exits_with(0).says("skipped 1 × b: a graph was being captured").stderr.contains("× a"));
}
