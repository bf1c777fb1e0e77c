//! Launches that a replay could not undo, or whose replay would undo the writes of others, run just once.

use gpuscope_kernel::Value;
use gpuscope_testing::Sandbox;

use super::{METRICS, Measured, attempt, in_three_passes, measure};

const PASSES: &str = "profiler__replayer_passes";
/// Each kind of memory that others can use, with the words for it in the warning.
const KINDS: [(&str, &str); 14] = [
    ("pinned", "pinned host memory"),
    ("registered", "pinned host memory"),
    ("exported", "shared with another process"),
    ("imported", "shared with another process"),
    ("pageable", "pageable host memory"),
    ("other-gpu", "the memory of another GPU"),
    ("other-gpu-mapped", "the memory of another GPU"),
    ("multicast:group", "shared with another process or device"),
    ("multicast:address", "shared with another process or device"),
    ("multicast:address-v2", "shared with another process or device"),
    ("multicast:handle", "shared with another process or device"),
    ("multicast:handle-v2", "shared with another process or device"),
    ("gpudirect:dma-buf", "shared with another process or device"),
    ("gpudirect:sync-memops", "shared with another process or device"),
];

#[test]
fn a_kernel_that_can_reach_the_memory_of_others_runs_once_and_gets_one_pass() {
    for (kind, reason) in KINDS {
        let script = "launch add 1 launch direct 1 launch indirect 1 launch plain 1 show";
        let measured = attempt("", &format!("memory {kind} {script}"));
        measured.outcome.exits_with(0).says("3 launches (direct, indirect, plain)").says(reason);
        assert_eq!(measured.outcome.stdout, "1 0 3\n", "{kind}");
        assert_eq!(measured.numbers(PASSES), [3.0, 1.0, 1.0, 1.0], "{kind}");
        assert_eq!(measured.numbers(METRICS[0]), [1.0, 1.0, 2.0, 3.0], "{kind}");
        assert_eq!(measured.values(METRICS[1])[1..], [Some(&Value::Missing("not replayed".into())); 3], "{kind}");
    }
}

#[test]
fn a_kernel_that_may_wait_is_timed_once_it_has_finished_alone() {
    let measured = attempt("", "memory exported launch direct 2");
    assert_eq!(measured.values("gpu__time_duration.sum"), [None, Some(&Value::Integer(2000))]);
}

#[test]
fn the_writes_of_another_thread_process_or_device_are_kept() {
    let peers = ["pinned thread", "managed thread", "registered process", "exported process", "imported process"];
    // A process stands for the other GPU or the network card.
    let devices = ["other-gpu process", "multicast:handle process", "gpudirect:dma-buf process"];
    for (kind, peer) in peers.iter().chain(&devices).map(|both| both.split_once(' ').unwrap()) {
        // Without room of our own, CUPTI's replay would restore that memory too.
        for flags in ["", "--save-on-device 0 --save-on-host 0"] {
            let sandbox = Sandbox::counting();
            let script = format!("memory {kind} peer {peer} launch add 2 launch indirect 2 stop-peer show");
            let measured = Measured::of(&sandbox, in_three_passes(&sandbox, flags, &script).env("TMPDIR", "absent"));
            assert_eq!(measured.outcome.stdout, "lost 0\n2 0 2\n", "{kind} {flags}");
            let unrelated = if flags.is_empty() { 3.0 } else { 1.0 };
            assert_eq!(measured.numbers(PASSES), [unrelated, unrelated, 1.0, 1.0], "{kind} {flags}");
        }
    }
}

#[test]
fn memory_that_nobody_else_can_use_is_replayed() {
    for (kind, flags, peer) in [
        ("device", "", ""),
        ("mapped", "", ""),
        ("managed", "", ""),
        ("managed", "--replay-despite managed", "thread [ sleep 60000 ]"),
        ("pinned", "--replay-despite pageable,pinned", ""),
    ] {
        let measured = measure(flags, &format!("memory {kind} {peer} launch direct 1 launch indirect 1 show"));
        assert_eq!((&*measured.counts(), &*measured.outcome.stdout), ("direct=1 indirect=2", "0 0 2\n"), "{kind}");
    }
}

#[test]
fn without_a_list_of_its_arguments_a_kernel_runs_once() {
    let sandbox = Sandbox::counting();
    let mut command = in_three_passes(&sandbox, "", "memory pinned launch direct 1 show");
    let measured = Measured::of(&sandbox, command.env("STAND_IN_CANNOT_LIST_ARGUMENTS", "1"));
    assert_eq!(measured.outcome.says("arguments that the driver cannot list").stdout, "0 0 1\n");
    assert_eq!(measured.numbers(METRICS[0]), [1.0]);
}

#[test]
fn nothing_is_replayed_once_a_kernel_has_used_the_device_heap() {
    let measured = attempt("", "launch add 1 launch allocates 1 launch add 1");
    measured.outcome.says("2 launches (allocates, add)").says("calls malloc");
    assert_eq!((measured.numbers(METRICS[0]), measured.numbers(PASSES)), (vec![1.0, 2.0, 3.0], vec![3.0, 1.0, 1.0]));
    assert_eq!(measure("--replay-mode application", "launch allocates 1").counts(), "allocates=1");
}

#[test]
fn the_nodes_of_a_graph_that_cannot_be_undone_run_once() {
    let script = "graph [ a indirect b ] show";
    let by_node = attempt("", &format!("memory pageable {script}"));
    assert_eq!(by_node.outcome.stdout, "2 0 1\n");
    assert_eq!((by_node.numbers(METRICS[0]), by_node.numbers(PASSES)), (vec![1.0, 1.0, 2.0], vec![3.0, 1.0, 3.0]));

    let declined = attempt("", &format!("memory exported {script}"));
    assert_eq!(declined.outcome.says("indirect was not measured").says("--graph-profiling graph").stdout, "2 0 1\n");
    for kind in ["pageable", "exported"] {
        let whole = attempt("--graph-profiling graph", &format!("memory {kind} {script}"));
        assert_eq!((&*whole.outcome.stdout, whole.numbers(METRICS[0])), ("2 0 1\n", vec![4.0]), "{kind}");
    }
}

#[test]
fn a_kernel_that_waits_for_the_program_does_not_hang_it() {
    let round = "set-flag 0 launch spins 1 launch beside 1 set-flag 1 launch after 1";
    let measured = attempt("", &format!("memory pinned repeat 2 [ {round} ] show"));
    measured
        .outcome
        .exits_with(0)
        .says("spins was not measured")
        .says("skipped 1 × spins")
        .says("beside was not measured");
    assert_eq!((&*measured.counts(), &*measured.outcome.stdout), ("after=2 after=4", "4 0 1\n"));
}

#[test]
fn rotation_counts_a_kernel_on_shared_memory_only_if_it_finishes_alone() {
    let free = attempt("--replay-mode rotate", "memory pinned set-flag 1 repeat 100 [ launch spins 1 ]");
    assert_eq!(free.counts(), "spins=1");
    let waiting =
        attempt("--replay-mode rotate", "memory pinned repeat 100 [ set-flag 0 launch spins 1 set-flag 1 ] show");
    assert_eq!((&*waiting.outcome.exits_with(0).stdout, waiting.passes), ("0 0 1\n", 0));
}

#[test]
fn collectives_are_never_replayed() {
    for kernel in ["ncclSymDevKernel_AllReduce_AGxLL_R", "allreduce_fusion_kernel_oneshot", "userbuffers_fp16_sum"] {
        let measured = attempt("", &format!("launch {kernel} 1 show"));
        assert_eq!((&*measured.outcome.says("a collective waits").stdout, measured.passes), ("1 0 0\n", 0));
    }
}
