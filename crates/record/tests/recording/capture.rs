//! When recording starts and stops.

use gpuscope_model::tables::{graph_run, memcpy};
use gpuscope_testing::{Running, Sandbox, record, run};

use crate::on_demand::Server;

const THREE_WINDOWS: &str = "launch before 1 managed profiler-start launch first 1 profiler-stop launch between 1 \
     profiler-start launch second 1 profiler-stop profiler-start launch third 1 profiler-stop launch after 1";

#[test]
fn the_end_of_a_capture_range_does_what_is_asked() {
    let with_end = |end| record(&format!("-c cudaProfilerApi --capture-range-end {end}"), THREE_WINDOWS);
    assert_eq!(with_end("stop").kernels(), ["first"]);
    assert_eq!(with_end("repeat").kernels(), ["first", "second", "third"]);
    assert_eq!(with_end("repeat:2").kernels(), ["first", "second"]);
    let endless = with_end("none");
    assert_eq!(endless.kernels(), ["first", "between", "second", "third", "after"]);
    assert!(endless.rows::<memcpy::Row>().is_empty());
}

#[test]
fn without_a_trigger_the_profiler_calls_change_nothing() {
    assert_eq!(record("", THREE_WINDOWS).kernels().len(), 6);
}

#[test]
fn by_default_the_end_of_the_range_ends_the_program_after_its_last_kernel() {
    let report = record("-c cudaProfilerApi", "profiler-start long-kernel 300 profiler-stop sleep 600000");
    assert_eq!(report.kernels(), ["long"]);
}

#[test]
fn an_nvtx_range_can_be_the_trigger() {
    let script = "push other launch a 1 pop domain d domain-push step launch b 1 domain-pop push step launch c 1 pop";
    let for_range = |range| record(&format!("-c nvtx -p {range} --capture-range-end=repeat"), script);
    assert_eq!(for_range("step").kernels(), ["c"]);
    assert_eq!(for_range("step@d").kernels(), ["b"]);
    let any_domain = for_range("step@*");
    assert_eq!(any_domain.kernels(), ["b", "c"]);
    assert_eq!((any_domain.nvtx("step").len(), any_domain.nvtx("other").len()), (2, 0));
}

#[test]
fn one_process_opens_the_window_for_all() {
    let script = "fork [ profiler-start say open await-input ] await-input launch parent 1 wait";
    let sandbox = Sandbox::new();
    let mut running = Running::start(&mut sandbox.profile("-c cudaProfilerApi", script));
    assert_eq!(running.line(), "open");
    running.finish().exits_with(0);
    assert_eq!(sandbox.report().kernels(), ["parent"]);
}

#[test]
fn a_delay_leaves_out_the_start() {
    let sandbox = Sandbox::new();
    run(&mut sandbox.profile("--delay 600", "launch early 1")).says("before --delay had passed");
    assert!(sandbox.report().kernels().is_empty());
    assert_eq!(record("--delay 0.2", "init sleep 2000 launch late 1").kernels(), ["late"]);
}

#[test]
fn a_duration_ends_the_program_with_the_chosen_signal() {
    let sandbox = Sandbox::new();
    let script = "report-signals launch k 1 sleep 600000 exit 7";
    let outcome = run(&mut sandbox.profile("--duration 1.5 --kill sigint", script));
    assert_eq!(outcome.exits_with(7).has_no_loss().stdout, "INT\n");
    assert_eq!(sandbox.report().kernels(), ["k"]);
}

#[test]
fn kill_none_leaves_the_program_running() {
    let sandbox = Sandbox::new();
    let script = "profiler-start launch inside 1 profiler-stop await-input launch outside 99999 say alive";
    let mut running = Running::start(&mut sandbox.profile("-c cudaProfilerApi --kill none", script));
    gpuscope_testing::eventually(|| running.child.try_wait().unwrap().is_some());
    assert_eq!(running.finish().exits_with(0).stdout, "alive\n");
    assert_eq!(sandbox.report().kernels(), ["inside"]);
}

#[test]
fn runtime_calls_are_traced_in_a_window_that_opens_after_cuda_has_started() {
    let report = record("-c cudaProfilerApi", "launch before 1 profiler-start launch inside 1 profiler-stop");
    assert!(report.api_calls().iter().any(|call| call.starts_with("cudaLaunchKernel")));
}

#[test]
fn a_graph_that_was_made_outside_a_window_is_traced_only_inside() {
    let windows = [
        ("-c cudaProfilerApi --capture-range-end repeat", "profiler-start", "profiler-stop", 2),
        ("-c nvtx -p window --capture-range-end repeat", "push window", "pop", 2),
        ("--delay 2", "sleep 4000", "exit 0", 1),
    ];
    for (flags, open, close, launches) in windows {
        let script = format!("graph 3 {open} graph-again 3 {close} graph 3 {open} graph-again 3 {close} graph-again 3");
        let by_node = record(&format!("{flags} --cuda-graph-trace node"), &script);
        assert_eq!((by_node.kernels().len(), by_node.rows::<graph_run::Row>().len()), (3 * launches, 0), "{flags}");
        let whole = record(&format!("{flags} --cuda-graph-trace graph"), &script);
        assert_eq!((whole.kernels().len(), whole.rows::<graph_run::Row>().len()), (0, launches), "{flags}");
    }
}

#[test]
fn a_graph_that_was_made_before_a_start_is_traced_only_until_the_stop() {
    for (mode, kernels, graph_runs) in [("node", 3, 0), ("graph", 0, 1)] {
        let steps = ["graph 3", "graph-again 3", "graph 3 graph-again 3", "graph-again 3", "graph-again 3"];
        let mut server = Server::start(&format!("launch --cuda-graph-trace {mode}"), &format!("graph-{mode}"), &steps);
        for file in ["first", "second"] {
            server.control(&format!("start -o {file}")).exits_with(0);
            server.step();
            server.control("stop").exits_with(0).has_no_loss();
            server.step();
            let report = server.sandbox.open(&format!("{file}.gsrep"));
            let traced = (report.kernels().len(), report.rows::<graph_run::Row>().len());
            assert_eq!(traced, (kernels, graph_runs), "{mode}, {file}");
        }
        server.running.finish().exits_with(0);
    }
}
