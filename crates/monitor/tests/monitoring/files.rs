//! Dumps on request, what they keep, and their limits.

use gpuscope_model::tables::{nvtx, session};
use gpuscope_testing::{Running, run};

use super::Monitored;

#[test]
fn a_dump_has_the_last_seconds_with_all_their_names() {
    let monitored = Monitored::new();
    let script =
        "domain loader push whole launch early 1 sleep 4000 domain-push late launch recent 2 domain-pop sleep 400";
    let running = monitored.start("--keep 2 --overhead 25", script);
    let report = monitored.sandbox.open(monitored.dump().exits_with(0).stdout.trim());
    assert_eq!(
        (report.kernels(), report.closed("late"), report.closed("whole")),
        (vec!["recent"; 2], vec![true], vec![false])
    );
    assert_eq!((report.nvtx("loader").len(), report.nvtx("whole")[0].start), (1, 0));
    let duration = report.only::<session::Row>().duration.unwrap();
    assert!(duration >= 2_000_000_000 && report.rows::<nvtx::Row>().iter().all(|row| row.start <= duration));
    assert!(report.loss().is_complete());
    let list = run(&mut monitored.sandbox.gpuscope("sessions list")).stdout;
    assert!(list.lines().any(|line| line.contains(&monitored.session) && line.contains("Monitoring")), "{list}");
    run(&mut monitored.sandbox.gpuscope(&format!("stop --session {}", monitored.session)))
        .exits_with(1)
        .says("gpuscope dump");
    running.finish().exits_with(0);
}

#[test]
fn a_folder_with_one_dump_of_each_run_gives_their_accounts() {
    let monitored = Monitored::new();
    for runs in 1..=2 {
        monitored.run("--overhead 25", "launch k 1 sleep 500 exit 3").exits_with(3);
        let kernels = |file: &String| monitored.sandbox.open(file).kernels().len();
        assert_eq!(Vec::from_iter(monitored.files("").iter().map(kernels)), vec![1; runs]);
        for (flags, is_job) in [("", false), ("--job", true)] {
            let text = monitored.analyze(&format!("{flags} dumps"));
            assert_eq!(text.matches("The program exited with 3.").count(), runs, "{text}");
            let json: serde_json::Value =
                serde_json::from_str(&monitored.analyze(&format!("-f json {flags} dumps"))).unwrap();
            assert_eq!((json["monitor"]["dumps"].as_array().unwrap().len(), json["job"].is_object()), (runs, is_job));
        }
    }
}

#[test]
fn only_its_own_oldest_dumps_are_deleted() {
    let monitored = Monitored::new();
    let running = monitored.start("--max-size 1M --overhead 25", "repeat 4 [ marks 50000 sleep 200 ]");
    let dump = || std::path::PathBuf::from(monitored.dump().exits_with(0).stdout.trim());
    let (replaced, oldest, foreign) = (dump(), dump(), monitored.sandbox.path("dumps/other-001-request.gsrep"));
    std::fs::copy(&oldest, &foreign).unwrap();
    std::fs::write(&replaced, "the user's own").unwrap();
    let size = oldest.metadata().unwrap().len();
    let later = Vec::from_iter((0..(1 << 20) / size + 2).map(|_| dump()));
    assert!(!oldest.exists() && foreign.exists() && replaced.exists() && later.last().unwrap().exists());
    assert!(later.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum::<u64>() <= 1 << 20);
    running.finish().exits_with(0);
}

#[test]
fn a_dump_that_cannot_be_written_leaves_the_program_and_the_monitor_running() {
    let monitored = Monitored::new();
    let running = monitored.start("", "launch one 1");
    std::fs::write(monitored.sandbox.path("dumps"), "").unwrap();
    monitored.dump().exits_with(1).says("exists");
    std::fs::remove_file(monitored.sandbox.path("dumps")).unwrap();
    monitored.dump().exits_with(0);
    running.finish().exits_with(0).says("no file was written for that");
}

#[test]
fn a_bad_folder_is_refused_before_the_program_starts() {
    let monitored = Monitored::new();
    let outcome = monitored.run("-o /proc/none", "say started");
    assert_eq!(outcome.exits_with(1).says("cannot write to the folder /proc/none").stdout, "");
}

#[test]
fn only_a_monitor_has_dumps() {
    let monitored = Monitored::new();
    let command = format!("launch --session-new {} program say done await-input", monitored.session);
    let mut running = Running::start(&mut monitored.sandbox.gpuscope(&command));
    assert_eq!(running.line(), "done");
    monitored.dump().exits_with(1).says("only a run of `gpuscope monitor`");
    running.finish().exits_with(0);
}
