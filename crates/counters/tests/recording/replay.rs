//! Kernel replay: every pass sees the same memory, and the program sees one run.

use gpuscope_kernel::Value;
use gpuscope_testing::{Sandbox, run};

use super::{METRICS, Measured, attempt, in_three_passes, kernels, measure};

const ALL_KINDS: &str = "free memory managed launch add 2 launch waits 2 launch direct 1 show";

#[test]
fn memory_is_restored_wherever_it_is_saved() {
    for limits in
        ["", "--save-on-device 0", "--save-on-device 0 --save-on-host 0", "--save-on-device 4M --save-on-host 1K"]
    {
        let measured = measure(limits, ALL_KINDS);
        assert_eq!(measured.counts(), "add=1 add=2 waits=1 waits=2 direct=1", "{limits}");
        assert_eq!((&*measured.outcome.stdout, measured.passes), ("2 2 1\n", 15), "{limits}");
    }
}

#[test]
fn a_kernel_prints_once() {
    let measured = measure("", "launch prints 1 graph [ prints ] show");
    assert_eq!((&*measured.counts(), &*measured.outcome.stdout), ("prints=1 prints=2", "printed\nprinted\n2 0 0\n"));
}

#[test]
fn a_kernel_prints_once_on_any_thread_and_the_program_keeps_its_text() {
    let measured = measure("", "launch prints-on-threads 1 show");
    assert_eq!((&*measured.counts(), &*measured.outcome.stdout), ("prints=1", "own\nprinted\n1 0 0\n"));
}

#[test]
fn cupti_replays_what_we_cannot_save() {
    let sandbox = Sandbox::counting();
    let mut no_room = in_three_passes(&sandbox, "--save-on-device 0 --save-on-host 0", "launch add 1 show");
    let no_room = Measured::of(&sandbox, no_room.env("TMPDIR", "absent"));
    assert_eq!((&*no_room.counts(), no_room.passes), ("add=1", 1));
    no_room.outcome.says("caches were not flushed between the passes of add");
}

#[test]
fn caches_are_flushed_unless_that_is_turned_off() {
    for replay in ["kernel", "application"] {
        let with = |control| measure(&format!("--replay-mode {replay} --cache-control {control}"), "launch add 2");
        let (cold, warm) = (with("all"), with("none"));
        assert_eq!((cold.numbers(METRICS[2]), warm.numbers(METRICS[2])), (vec![1.0, 2.0], vec![0.0, 0.0]), "{replay}");
        assert_eq!(warm.counts(), "add=1 add=2");
    }
}

#[test]
fn the_kernel_module_flushes_the_caches_unless_it_refuses() {
    let measure_with = |variable, replay, script| {
        let sandbox = Sandbox::counting();
        assert!(sandbox.compile("kernel_module", "cc -shared -fPIC"));
        let mut command = in_three_passes(&sandbox, &format!("--replay-mode {replay}"), script);
        Measured::of(&sandbox, command.env("LD_PRELOAD", sandbox.path("kernel_module")).env(variable, "1"))
    };
    assert_eq!(measure_with("WILLING", "kernel", "launch add 2").numbers(METRICS[2]), [1.0, 2.0]);
    assert_eq!(measure_with("STAND_IN_REFUSES_FLUSH", "kernel", "launch add 2").numbers(METRICS[2]), [1.0, 2.0]);
    // Our own kernels would need memory to read.
    let full = "fill-memory launch add 2";
    assert_eq!(measure_with("WILLING", "application", full).numbers(METRICS[2]), [1.0, 2.0]);
    assert_eq!(measure_with("STAND_IN_REFUSES_FLUSH", "application", full).numbers(METRICS[2]), [0.0, 0.0]);
}

#[test]
fn launches_share_a_single_pass() {
    let sandbox = Sandbox::counting();
    let script = "launch add 70 zero launch add 2 show";
    let measured =
        Measured::of(&sandbox, &mut kernels(&sandbox, &format!("-o report --metrics {} program {script}", METRICS[0])));
    assert_eq!(measured.numbers(METRICS[0]), Vec::from_iter((1..=70).chain(1..=2).map(f64::from)));
    // A slow machine may end a batch early.
    assert!((3..10).contains(&measured.passes), "{}", measured.passes);
}

#[test]
fn other_threads_wait_while_one_is_measured() {
    let measured =
        measure("-k add", "init thread [ launch waits 2000 ] thread [ launch add 5 ] launch add 5 join show");
    assert_eq!(measured.outcome.stdout, "10 2000 0\n");
    assert_eq!(measured.counts(), Vec::from_iter((1..=10).map(|count| format!("add={count}"))).join(" "));
}

#[test]
fn processes_take_turns_at_the_counters() {
    let measured = measure("", "fork [ launch a 4 ] fork [ launch b 4 ] launch c 4 wait");
    let mut counts: Vec<String> = measured.counts().split(' ').map(str::to_owned).collect();
    counts.sort();
    assert_eq!(counts.join(" "), "a=1 a=2 a=3 a=4 b=1 b=2 b=3 b=4 c=1 c=2 c=3 c=4");
}

#[test]
fn a_launch_that_fails_fails_for_the_program_alone() {
    for replay in ["kernel", "application"] {
        let measured = attempt(&format!("--replay-mode {replay}"), "launch add 1 launch-wrongly bad launch add 1");
        measured.outcome.exits_with(0).says("bad was not measured");
        assert_eq!(measured.counts(), "add=1 add=2");
    }
}

#[test]
fn the_limit_of_shared_memory_is_left_out_where_the_carve_out_is_not_known() {
    let limit = "launch__occupancy_limit_shared_mem";
    for (metrics, is_given) in [(METRICS[0].to_owned(), false), (format!("{},{limit}", METRICS[0]), true)] {
        let sandbox = Sandbox::counting();
        let mut command = kernels(&sandbox, &format!("-o report --metrics {metrics} program launch-wide waits"));
        let measured = Measured::of(&sandbox, &mut command);
        measured.outcome.exits_with(0);
        assert_eq!(measured.launches[0].metrics.number(limit).is_some(), is_given, "{metrics}");
    }
}

#[test]
fn launch_statistics_and_occupancy_come_from_the_driver_and_the_cubin() {
    // 72 registers are 2,304 a warp, so a scheduler holds 7 warps and an SM 3 blocks of 8, of the 4 that each has to run.
    let measured = measure("", "launch-wide waits");
    for (metric, value) in [
        ("launch__thread_count", 528.0 * 256.0),
        ("launch__barrier_count", 3.0),
        ("launch__shared_mem_config_size", 32768.0),
        ("launch__occupancy_limit_registers", 3.0),
        ("launch__waves_per_multiprocessor", 4.0 / 3.0),
        ("sm__maximum_warps_per_active_cycle_pct", 37.5),
        ("profiler__replayer_passes", 3.0),
    ] {
        assert_eq!(measured.numbers(metric), [value], "{metric}");
    }
}

#[test]
fn forbidden_counters_leave_times_and_occupancy() {
    for replay in ["kernel", "application"] {
        let sandbox = Sandbox::counting();
        let mut command = in_three_passes(&sandbox, &format!("--replay-mode {replay}"), "launch add 3 show");
        let measured = Measured::of(&sandbox, command.env("STAND_IN_FORBIDS_COUNTERS", "1"));
        assert!(measured.outcome.exits_with(0).stderr.lines().next().unwrap().contains("ERR_NVGPUCTRPERM"));
        assert_eq!(measured.outcome.stdout, "3 0 0\n");
        assert_eq!(measured.numbers("gpu__time_duration.sum"), [1000.0, 2000.0, 3000.0]);
        assert_eq!(measured.numbers("sm__maximum_warps_per_active_cycle_pct"), [37.5; 3]);
        assert_eq!(measured.values(METRICS[0]), [Some(&Value::Missing("counters forbidden".into())); 3]);
    }
}

#[test]
fn without_a_file_the_details_are_printed_and_nothing_is_left() {
    let sandbox = Sandbox::counting();
    std::fs::create_dir(sandbox.path("scratch")).unwrap();
    let outcome = run(kernels(&sandbox, "--log-file log program launch add 1 show").env("TMPDIR", "scratch"));
    assert_eq!((&*outcome.exits_with(0).stdout, &*outcome.stderr), ("1 0 0\n", ""));
    let log = std::fs::read_to_string(sandbox.path("log")).unwrap();
    assert!(log.contains("measured launch 0, add") && log.contains("Theoretical Occupancy"), "{log}");
    assert_eq!(sandbox.path("scratch").read_dir().unwrap().count(), 0);
}
