//! Programs that are built against NVTX's own headers. Where nsys 2025.3 ignores a call, the headers say what is right.

use std::fmt::Write;

use gpuscope_model::codes::nvtx_event::{MARK, PUSH_POP_RANGE, START_END_RANGE};
use gpuscope_model::tables::nvtx;
use gpuscope_testing::{Outcome, Report, Sandbox, run};

use crate::parallel::assert_as_in_nsys;

/// Returns the folder with the headers of the newest release.
pub fn include_folder() -> String {
    let wheels = std::env::var("GPUSCOPE_CUDA_WHEELS").unwrap();
    format!("{}/nvidia/cu13/include", wheels.rsplit(':').next().unwrap())
}

fn record(flags: &str, part: &str) -> (Sandbox, Outcome) {
    let sandbox = Sandbox::new();
    assert!(sandbox.compile("annotations", &format!("cc -isystem {} -ldl", include_folder())));
    let outcome = run(&mut sandbox.gpuscope(&format!("profile -o report -t nvtx {flags} ./annotations {part}")));
    outcome.exits_with(0);
    (sandbox, outcome)
}

#[track_caller]
fn only(report: &Report, label: &str) -> nvtx::Row {
    let mut rows = report.nvtx(label);
    assert_eq!(rows.len(), 1, "{label}");
    rows.remove(0)
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn ranges_that_end_with_a_payload_have_the_counts_that_nsys_gives() {
    let (sandbox, outcome) = record("", "");
    outcome.has_no_loss();
    assert_as_in_nsys(&sandbox, "nvtx", "annotations");
    let report = sandbox.report();
    assert_eq!(only(&report, "init").payload_json.unwrap(), r#"{"communicator":77,"ranks":2}"#);
    assert_eq!((report.closed("deferred"), report.closed("batched")), (vec![true], vec![true, true]));
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn a_payload_can_hold_the_message_and_the_end_of_a_range_can_replace_it() {
    let (sandbox, outcome) = record("", "payloads");
    assert_eq!(outcome.has_no_loss().stdout, "depths 0 1 1, enabled 1\n");
    let report = sandbox.report();
    for label in ["mark", "attached", "registered", "terminated", "counted", "pointed to", "步骤", "bare string"] {
        assert_eq!(only(&report, label).event_type, MARK);
    }
    for label in ["request", "outer", "renamed", "started", "Acquire lock", "Fail to acquire lock"] {
        assert_eq!(report.closed(label), [true], "{label}");
    }
    assert!(report.nvtx("before").is_empty() && report.nvtx("superseded").is_empty());
    let attributes = |label| {
        let row = only(&report, label);
        (row.event_type, row.category.unwrap(), row.color.unwrap(), row.payload_json.unwrap())
    };
    assert_eq!(attributes("outer"), (PUSH_POP_RANGE, 4, 0xff00_ff00, r#"{"value":2}"#.to_owned()));
    assert_eq!(attributes("renamed"), (PUSH_POP_RANGE, 7, 3, r#"{"value":5}"#.to_owned()));
    assert_eq!(attributes("started"), (START_END_RANGE, 5, 1, r#"{"value":3}"#.to_owned()));
    assert_eq!(only(&report, "Release lock").domain, only(&report, "library").domain);
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn deferred_ranges_are_put_on_our_clock_or_counted_as_dropped() {
    let report = record("", "clocks").0.report();
    let start = only(&report, "tool clock").start;
    for label in ["tool clock", "real time", "timer", "sync points", "factor", "push and pop", "start and end"] {
        let range = only(&report, label);
        assert_eq!(range.duration, Some(10_000_000), "{label}");
        // The program reads the real time and the monotonic one in two calls, and may be preempted between them.
        let tolerance = if label == "real time" { 1_000_000_000 } else { 100_000 };
        assert!(range.start > 0 && (range.start - start).abs() < tolerance, "{label}");
    }
    let report = record("", "unknown-clock").0.report();
    assert!(report.nvtx("unplaced").is_empty());
    assert_eq!(report.loss().dropped_records, 1);
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn a_range_that_is_open_at_the_edge_of_a_capture_window_is_paired_with_its_own_end() {
    let report = record("-c nvtx -p window --capture-range-end repeat", "windows").0.report();
    assert!(report.nvtx("earlier").is_empty() && report.nvtx("between").is_empty());
    assert_eq!([report.closed("window"), report.closed("inside")], [[true, true]; 2]);
    assert!(report.nvtx("inside").iter().all(|range| range.duration >= Some(10_000_000)));
}

#[test]
#[ignore = "needs NVTX's headers, which scripts/test fetches"]
fn every_slot_that_opens_closes_or_marks_is_filled() {
    let header = |name| std::fs::read_to_string(format!("{}/nvtx3/{name}", include_folder())).unwrap();
    let headers = ["nvtxDetail/nvtxTypes.h", "nvToolsExtPayload.h"].map(header).concat();
    let words = std::collections::BTreeSet::from_iter(headers.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let mut slots = String::new();
    for word in words {
        if let Some(name) = word.strip_prefix("NVTX3EXT_CBID_") {
            writeln!(slots, "PAYLOAD({name})").unwrap();
        } else if let Some((module, name)) = word.strip_prefix("NVTX_CBID_").and_then(|rest| rest.split_once('_'))
            && !["INVALID", "SIZE", "FORCE_INT"].contains(&name)
        {
            writeln!(slots, "MODULE({module}, {name})").unwrap();
        }
    }
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("slots.h"), slots).unwrap();
    let compiler = format!("cc -isystem {} -I {} -ldl", include_folder(), sandbox.path("").display());
    assert!(sandbox.compile("nvtx_slots", &compiler));
    let outcome = run(&mut sandbox.gpuscope("profile -o report -t nvtx ./nvtx_slots"));
    // These name objects of CUDA, OpenCL or the system, or only make NVTX load the tool.
    let names_an_object = |slot: &&str| slot.starts_with("NameCu") || slot.starts_with("NameCl");
    let empty = Vec::from_iter(outcome.exits_with(0).stdout.lines().filter(|slot| !names_an_object(slot)));
    assert_eq!(empty, ["DomainResourceCreate", "DomainResourceDestroy", "Initialize"]);
}
