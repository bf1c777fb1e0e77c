//! Hangs, and programs that only have nothing to do.

use gpuscope_model::tables::{last_work, thread_stack};
use gpuscope_testing::{Running, STAND_IN, eventually};
use serde_json::Value;

use super::{Monitored, STEP};

#[test]
fn a_hang_has_the_last_work_and_the_stack() {
    for flags in ["--overhead 25", "--overhead 2"] {
        let monitored = Monitored::new();
        let script =
            "program queue first 1000 sleep 300 queue second 1000 queue endless 999000000 queue never 1 await-queue";
        let running = Running::start(&mut monitored.command(&format!("--hang-after 1 {flags}"), script));
        let file = monitored.await_file("hang");
        let report = monitored.sandbox.open(&file);
        let work = report.only::<last_work::Row>();
        // Without CUPTI, only the launches that have a marker are known to have finished.
        let expected = if flags.ends_with("25") { 1..=1 } else { 1..=2 };
        assert!(expected.contains(&work.candidates.unwrap()), "{work:?}");
        assert_eq!((work.finished.unwrap().as_str(), work.unfinished.unwrap().as_str()), ("second", "endless"));
        assert!(report.loss().is_complete());
        let functions = Vec::from_iter(report.rows::<thread_stack::Row>().into_iter().map(|row| row.function));
        assert!(
            ["standInAwaitQueue", "main"].iter().all(|name| functions.iter().any(|own| own == name)),
            "{functions:?}"
        );
        assert!(monitored.analyze(&file).contains("standInAwaitQueue in libcuda.so.1"));
        running.signal("TERM");
        running.finish().says("has made no progress for").says("The program died of SIGTERM.");
    }
}

#[test]
fn a_program_that_goes_on_is_not_harmed() {
    let monitored = Monitored::new();
    let outcome = monitored
        .run("--hang-after 1", "init sleep 300 queue long 5000000 await-queue queue next 1 sleep 600 say whole");
    assert_eq!(outcome.exits_with(0).says("the program has gone on, after").stdout, "whole\n");
    monitored.only("hang");
}

#[test]
fn a_server_without_requests_is_neither_hung_nor_slow() {
    let monitored = Monitored::new();
    let request = format!("repeat 100 [ {STEP} ] repeat 60 [ {STEP} sleep 5 ] await-queue");
    monitored.run("--hang-after 1.5", &format!("{request} sleep 2500 {request} sleep 5000")).exits_with(0);
    assert_eq!(monitored.files(""), monitored.files("summary"));
}

/// Builds the program whose rank 1 skips a collective.
fn with_ranks() -> Monitored {
    let monitored = Monitored::new();
    let wheels = std::env::var("GPUSCOPE_CUDA_WHEELS").unwrap();
    let include = format!("{}/nvidia/cu13/include", wheels.rsplit(':').next().unwrap());
    let driver = STAND_IN.join("libcuda.so.1");
    assert!(
        monitored.sandbox.compile("skipped_collective", &format!("cc -isystem {include} {} -ldl", driver.display()))
    );
    monitored
}

const SKIPPED: &str = "Rank 1 never entered ncclAllReduce of 4 B (number 50 of communicator 0xb), in which rank 0 waits. It went on \
                       to ncclAllReduce of 4.10 kB (number 51 of communicator 0xa).";

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn the_rank_that_skipped_a_collective_is_named() {
    let monitored = with_ranks();
    std::fs::write(
        monitored.sandbox.path("job"),
        "exec 3<&0; ./skipped_collective 0 <&3 & ./skipped_collective 1; wait",
    )
    .unwrap();
    let running = Running::start(&mut monitored.command("--hang-after 1", "sh job"));
    monitored.await_file("hang");
    let document: Value = serde_json::from_str(&monitored.analyze("-f json dumps")).unwrap();
    let suspects = document["monitor"]["hang"]["suspects"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(suspects.iter().map(|own| (own["rank"].as_u64(), own["cause"].as_str()))),
        [(Some(1), Some("never-entered"))]
    );
    running.finish().says(SKIPPED);
}

#[test]
#[ignore = "needs NVTX's headers; scripts/test runs it"]
fn the_dumps_of_several_monitors_are_read_together() {
    let monitored = with_ranks();
    let start = |rank| {
        Running::start(
            &mut monitored.sandbox.gpuscope(&format!("monitor -o dumps --hang-after 1 ./skipped_collective {rank}")),
        )
    };
    let first = start(0);
    let alone = monitored.analyze(&monitored.await_file("hang"));
    assert!(alone.contains("No dump here has member 1 of the communicator"), "{alone}");
    let second = start(1);
    eventually(|| monitored.files("hang").len() == 2);
    let together = monitored.analyze("dumps");
    assert!(together.contains(SKIPPED) && !together.contains("Rank 0 never"), "{together}");
    assert!(
        together.contains("backward finished last, and ncclDevKernel_AllReduce_Sum_f32_RING_LL did not finish"),
        "{together}"
    );
    _ = [first, second].map(Running::finish);
}
