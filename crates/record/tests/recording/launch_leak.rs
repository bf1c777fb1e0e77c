//! The workaround for the leak of CUPTI 13.0 to 13.3, which the stand-in CUPTI has too.

use gpuscope_testing::{Release, Sandbox, run};

const LAUNCHES: usize = 100_000;
const WARNING: &str = "CUPTI 13.0 leaks";

/// Returns the bytes by which the program's heap grows at each launch after a graph, and the number of warnings.
fn leak_under(sandbox: &Sandbox, command: &str, is_known_build: bool) -> (usize, usize) {
    let script = format!("instantiate 3 launch k 1 say-heap launch k {LAUNCHES} say-heap queue-graph 1 instantiate 3");
    let mut command = sandbox.gpuscope(&format!("{command} program {script}"));
    let outcome = run(command.envs((!is_known_build).then_some(("STAND_IN_UNKNOWN_BUILD", "1"))));
    let heap = Vec::from_iter(outcome.exits_with(0).stdout.lines().map(|line| line.parse::<usize>().unwrap()));
    // The collector's other allocations add a little.
    (heap[1].saturating_sub(heap[0]) / LAUNCHES / 8 * 8, outcome.stderr.matches(WARNING).count())
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_known_build_does_not_grow_the_program_and_keeps_its_graphs_intact() {
    for command in ["monitor", "launch", "profile -c cudaProfilerApi"] {
        assert_eq!(leak_under(&Sandbox::new(), command, true), (0, 0), "{command}");
    }
}

#[test]
fn another_build_leaks_and_a_long_run_is_told_once() {
    for (command, warnings) in [("monitor", 1), ("launch", 1), ("profile -c cudaProfilerApi", 0)] {
        assert_eq!(leak_under(&Sandbox::new(), command, false), (32, warnings), "{command}");
    }
    let outcome = run(Sandbox::new().gpuscope("launch program launch k 1").env("STAND_IN_UNKNOWN_BUILD", "1"));
    assert!(!outcome.exits_with(0).stderr.contains(WARNING), "{outcome:#?}");
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
fn a_later_release_gives_no_warning() {
    assert_eq!(leak_under(&Sandbox::new().of_release(Release::NEWEST), "launch", false), (0, 0));
}
