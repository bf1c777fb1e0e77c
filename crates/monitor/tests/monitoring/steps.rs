//! Step times, slow steps and their causes.

use gpuscope_model::tables::{graph_run, kernel, step_time};
use gpuscope_testing::run;

use super::{Monitored, STEP, warm_up};

#[test]
fn an_undisturbed_loop_gives_every_step_and_no_dump() {
    let monitored = Monitored::new();
    monitored
        .run("", &format!("{} await-queue", warm_up()))
        .exits_with(0)
        .says("800 steps of 10.0 ms, and none was slow.");
    assert_eq!(monitored.files("").len(), 1);
    let rows = monitored.only("summary").rows::<step_time::Row>();
    assert_eq!(rows.iter().map(|row| row.steps).sum::<i64>(), 800);
    assert!(rows.iter().filter_map(|row| row.max).all(|time| time.abs_diff(10_000_000) < 10_000), "{rows:?}");
    assert_eq!(monitored.sandbox.stats("monitor_step_sum", &monitored.files("summary")[0]).len(), rows.len());
}

#[test]
fn a_longer_kernel_is_named_in_an_ordinary_report() {
    let monitored = Monitored::new();
    let slow = "queue forward 4000 queue backward 25000 queue update 1000";
    let outcome = monitored.run("--overhead 25", &format!("{} {slow} repeat 5 [ {STEP} ] await-queue", warm_up()));
    let cause = "A longer kernel: backward took 25.0 ms, and takes 5.00 ms in a normal step.";
    outcome
        .exits_with(0)
        .says("step 801 took 30.0 ms, 3.0x the usual 10.0 ms.")
        .says(cause)
        .says("of which 1 was slow");
    let report = monitored.only("slow-step");
    assert!(
        report.loss().is_complete() && report.rows::<kernel::Row>().iter().any(|kernel| kernel.duration == 25_000_000)
    );
    let diagnosis = monitored.analyze(&monitored.files("slow-step")[0]);
    assert!(diagnosis.contains(cause) && diagnosis.contains("A steady step takes 10.0 ms"), "{diagnosis}");
    let export = format!("export -t html -o dump.html {}", monitored.files("slow-step")[0]);
    run(&mut monitored.sandbox.gpuscope(&export)).exits_with(0);
    assert!(std::fs::read_to_string(monitored.sandbox.path("dump.html")).unwrap().contains(cause));
}

#[test]
fn a_host_stall_is_told_from_the_gpus_time() {
    let monitored = Monitored::new();
    let stall = "queue forward 4000 await-queue sleep 150 queue backward 5000 queue update 1000";
    let outcome = monitored.run("", &format!("{} {stall} repeat 5 [ {STEP} ] await-queue", warm_up()));
    outcome.exits_with(0).says("step 801 took").says("A host stall: the program made no CUDA call for");
    monitored.only("slow-step");
}

#[test]
fn after_a_slow_graph_its_kernels_are_traced() {
    let monitored = Monitored::new();
    let steps = |count| format!("repeat {count} [ queue-graph 10000 queue-graph 10000 sleep 10 ]");
    // The loop is confirmed before the slow step, even if a busy machine finds it a second late.
    let script =
        format!("instantiate 1000 repeat 100 [ queue-graph 10000 ] {} queue-graph 50000 await-queue", steps(300));
    let running =
        monitored.start("--overhead 3", &format!("{script} queue-graph 10000 {0} await-queue sleep 300", steps(70)));
    let first = monitored.sandbox.open(&monitored.await_file("slow-step"));
    assert!(first.rows::<graph_run::Row>().iter().any(|run| run.duration == 50_000_000) && first.kernels().is_empty());
    let later = monitored.sandbox.open(monitored.dump().exits_with(0).stdout.trim());
    assert!(later.rows::<kernel::Row>().iter().any(|kernel| kernel.graph_node == Some(1000)));
    running.finish().exits_with(0).says("A graph took longer: a CUDA graph took 50.0 ms");
}

#[test]
fn a_loop_that_the_gpu_bounds_is_traced_within_the_default_budget() {
    let monitored = Monitored::new();
    let running = monitored.start("", "repeat 150 [ queue forward 15000 queue backward 25000 await-queue ]");
    assert!(monitored.sandbox.open(monitored.dump().exits_with(0).stdout.trim()).kernels().contains(&"backward"));
    running.finish().exits_with(0);
}

/// A step that its launches bound.
const LAUNCHES: &str = "launch first 1 repeat 20 [ launch left 1 launch right 2 ] launch last 1 await-queue";

#[test]
fn a_program_that_only_launches_is_never_traced_even_if_it_starts_slowly() {
    let monitored = Monitored::new();
    let script = format!("repeat 30 [ {LAUNCHES} sleep 100 ] repeat 3000 [ {LAUNCHES} sleep 1 ]");
    let running = monitored.start("--overhead 1", &script);
    let dump = monitored.dump();
    let report = monitored.sandbox.open(dump.exits_with(0).says("and no kernels; those need --overhead").stdout.trim());
    assert!(report.kernels().is_empty() && report.api_calls().len() < 3000 * 43);
    let steps = report.rows::<step_time::Row>().iter().map(|row| row.steps).sum::<i64>() - 30;
    assert!((1000..=3000).contains(&steps), "{steps}");
    running.finish().exits_with(0);
}

#[test]
fn where_launches_are_too_costly_a_wait_ends_each_step() {
    let monitored = Monitored::new();
    let script = format!("repeat 3000 [ {LAUNCHES} sleep 1 ]");
    monitored.run("--overhead 0.1", &script).exits_with(0);
    let rows = monitored.only("summary").rows::<step_time::Row>();
    assert_eq!(rows.iter().map(|row| row.steps).sum::<i64>(), 3000);
    // With markers, steps this short would share their times.
    assert!(rows.iter().rev().take(100).all(|row| row.steps == 1), "{rows:?}");
}

#[test]
fn the_layers_of_a_slow_first_step_are_not_taken_for_the_loop() {
    let step = |pause: u32| {
        let layers = format!("repeat 50 [ launch left 1 launch middle 1 launch right 1 sleep {pause} ]");
        format!("launch first 1 {layers} repeat 100 [ launch gradient 2 ] sleep 30 launch adam 1 launch sgemm 1")
    };
    for budget in ["0.5", "2"] {
        let monitored = Monitored::new();
        let outcome =
            monitored.run(&format!("--overhead {budget}"), &format!("{} repeat 100 [ {} ]", step(16), step(0)));
        assert_eq!(monitored.files("").len(), 1, "{outcome:#?}");
        let rows = monitored.only("summary").rows::<step_time::Row>();
        let steps = rows.iter().map(|row| row.steps).sum::<i64>();
        assert!((100..=101).contains(&steps), "{steps}: {outcome:#?}");
    }
}

#[test]
fn a_loop_of_short_steps_is_judged_within_its_first_two_seconds() {
    let monitored = Monitored::new();
    let steps = |count| format!("repeat {count} [ queue first 500 queue second 500 ]");
    // Pauses at equal distances would mark off longer steps.
    let paced = format!("repeat 20 [ {} sleep 20 {} sleep 20 ]", steps(19), steps(21));
    let script = format!("{paced} {} queue first 9000 queue second 500", steps(700));
    monitored.run("", &format!("{script} {} await-queue", steps(5))).exits_with(0).says("step 1,501 took 9.50 ms");
}
