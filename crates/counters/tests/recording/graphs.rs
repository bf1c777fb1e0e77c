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

#[test]
#[cfg(target_arch = "x86_64")]
fn launches_after_a_graph_do_not_grow_the_program() {
    const LAUNCHES: usize = 100_000;
    let script = format!("graph [ a:1 ] launch k:0 {LAUNCHES} say-heap launch k:0 {LAUNCHES} say-heap graph [ a:1 ]");
    for command in ["kernels -o report -k a", "explain -o report --settle 1000"] {
        let words = format!("{command} --metrics {} program {script}", super::METRICS[0]);
        let outcome = gpuscope_testing::run(&mut gpuscope_testing::Sandbox::counting().gpuscope(&words));
        let heap = Vec::from_iter(outcome.exits_with(0).stdout.lines().filter_map(|line| line.parse::<usize>().ok()));
        // The leak is 32 bytes a launch, and the collector's other allocations add a little.
        assert!(heap[1].saturating_sub(heap[0]) / LAUNCHES < 8, "{command}: {heap:?}");
    }
}
