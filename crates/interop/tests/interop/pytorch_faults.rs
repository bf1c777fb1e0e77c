//! Tests of traces with broken events, wrong times, or the events of unknown devices.

use gpuscope_fixtures::{column, read_fixture, records};

use crate::pytorch::{TRACE, folder_with, gzip, with_events};

/// The start and duration of all GPU work, in microseconds, and the warnings.
fn gpu_times(trace: impl AsRef<[u8]>) -> (Vec<(i64, i64)>, String) {
    let output = folder_with(trace).succeed("stats -f csv -r cuda_gpu_trace torch.json");
    let rows = records(&output.stdout);
    let numbers = |name| column(&rows, name).into_iter().map(|cell| cell.parse::<i64>().unwrap() / 1000);
    let warnings = output.stderr.lines().filter(|line| line.contains("warning"));
    (numbers("Start (ns)").zip(numbers("Duration (ns)")).collect(), Vec::from_iter(warnings).join("\n"))
}

/// The name, start and duration of a call, and the start and duration of its kernel.
type Call = (&'static str, i64, i64, Option<(i64, i64)>);

fn launches(calls: &[Call]) -> String {
    let mut events = vec![r#"{"ph": "X", "cat": "Trace", "name": "all", "ts": 0, "dur": 90000}"#.to_owned()];
    for (id, (name, start, duration, kernel)) in calls.iter().enumerate() {
        let event = |category: &str, name: &str, (start, duration): (i64, i64)| {
            format!(
                r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 1, "tid": 1, "ts": {start}, "dur": {duration},
                    "args": {{"device": 0, "stream": 7, "correlation": {id}}}}}"#
            )
        };
        events.push(event("cuda_runtime", name, (*start, *duration)));
        events.extend(kernel.map(|times| event("kernel", "k", times)));
    }
    format!("[{}]", events.join(","))
}

const LAUNCH: &str = "cudaLaunchKernel";
const SYNC: &str = "cudaDeviceSynchronize";

#[test]
fn what_can_be_read_of_an_event_with_an_empty_value_is_kept() {
    let trace = read_fixture("pytorch", "empty-arg-value.json");
    let (work, warnings) = gpu_times(&trace);
    assert_eq!(work.len(), 60);
    assert!(warnings.contains("1 event is broken"), "{warnings}");
    let sql = "SELECT duration, value ->> 'Process Group Name', value ->> 'Group size' FROM GPUSCOPE_OPERATOR
               JOIN StringIds s ON s.id = details";
    assert_eq!(folder_with(trace).query("torch.json", sql), ["10000,3,2"]);
}

#[test]
fn a_broken_event_keeps_its_name_and_times_and_harms_no_other() {
    let expected = gpu_times(TRACE).0;
    for (name, args) in [
        (r#"Library("a", "b")"#, ""),
        (r#"{"device": "cpu", "dtype": "f"}(12): run"#, ""),
        (r#"one " quote"#, ""),
        (r"C:\folder\", ""),
        ("open list", r#""Input Dims": [[1, 2], "x": 1"#),
        ("quote in a list", r#""Concrete Inputs": ["a"b", ""]"#),
        ("no colon", r#""a" 1"#),
        ("open object", r#""a": {"b": 1"#),
    ] {
        let event = format!(
            r#"{{"ph": "X", "cat": "user_annotation", "name": "{name}", "pid": 237, "tid": 237,
                "ts": 1798176809661007, "dur": 2, "args": {{{args}}}}}"#
        );
        let (before, after) = TRACE.rsplit_once(']').unwrap();
        for trace in [with_events(&event), format!("{before}, {event}]{after}")] {
            let (work, warnings) = gpu_times(&trace);
            assert_eq!(work, expected, "{name}");
            assert!(warnings.contains("1 event is broken"), "{name}: {warnings}");
            let sql = format!("SELECT end - start FROM NVTX_EVENTS WHERE start = 7000 AND text = '{name}'");
            assert_eq!(folder_with(trace).query("torch.json", &sql), ["2000"], "{name}");
        }
    }
}

#[test]
fn a_stray_closing_bracket_does_not_end_the_events() {
    for event in [r#"{"ph": "i"}]"#, r#"{"ph": "i"}]}"#] {
        let (work, warnings) = gpu_times(with_events(event));
        assert!(work.len() == 4 && warnings.contains("1 event is broken"), "{warnings}");
    }
}

#[test]
fn a_broken_header_loses_no_event() {
    let (work, warnings) = gpu_times(TRACE.replace(r#""schemaVersion": 1"#, r#""traceName": "C:\runs\", "x": ,"#));
    assert_eq!(work, gpu_times(TRACE).0);
    assert!(warnings.contains("broken"), "{warnings}");
}

#[test]
fn a_file_that_is_cut_short_keeps_its_whole_events() {
    let cut = &TRACE.as_bytes()[..TRACE.find("Memset (Device)").unwrap()];
    let whole_gzip = gzip(TRACE.as_bytes());
    for bytes in [cut.to_vec(), [&gzip(cut), &whole_gzip[..12]].concat()] {
        let (work, warnings) = gpu_times(bytes);
        assert_eq!(work.len(), 3);
        assert!(warnings.contains("was cut short"), "{warnings}");
    }
}

#[test]
fn a_gpu_clock_that_is_early_is_shifted() {
    let trace = read_fixture("pytorch", "gpu-clock-early-phases.json");
    let (work, warnings) = gpu_times(&trace);
    // The file's clock is 3 ms early: the first kernel starts at 3,020 µs.
    assert!((6010..=6030).contains(&work[0].0), "{work:?}");
    assert!(warnings.contains("the clock of GPU 0 was off") && warnings.contains("ms later"), "{warnings}");
    let folder = folder_with(trace);
    folder.succeed("export -t gsrep torch.json");
    assert!(folder.succeed("analyze torch.gsrep").stderr.contains("the clock of GPU 0 was off"));
}

#[test]
fn a_gpu_clock_that_is_late_is_shifted() {
    let step = |at| [(LAUNCH, at, 5, Some((at + 2010, 900))), (SYNC, at + 10, 905, None)];
    let (work, warnings) = gpu_times(launches(&[step(1000), step(5000), step(9000)].concat()));
    assert_eq!(work, [(1010, 900), (5010, 900), (9010, 900)]);
    assert!(warnings.contains("2.000 ms earlier"), "{warnings}");
}

#[test]
fn a_gpu_clock_that_drifts_is_shifted_between_waits() {
    for rate in [-100, 100] {
        let step = |at: i64| [(LAUNCH, at, 5, Some((at + 10 + at / rate, 900))), (SYNC, at + 10, 905, None)];
        let (work, warnings) = gpu_times(launches(&[10_000, 30_000, 50_000].map(step).concat()));
        for ((start, _), truth) in work.iter().zip([10_010, 30_010, 50_010]) {
            assert!((start - truth).abs() <= 5, "{work:?}");
        }
        assert!(work.len() == 3 && warnings.contains("the clock drifts"), "{warnings}");
    }
}

#[test]
fn one_wrong_start_moves_nothing() {
    let kernels = [1010, 2010, 100, 4010];
    let calls = Vec::from_iter((1..).zip(kernels).map(|(at, start)| (LAUNCH, at * 1000, 5, Some((start, 9)))));
    assert_eq!(gpu_times(launches(&calls)), (vec![(100, 9), (1010, 9), (2010, 9), (4010, 9)], String::new()));
}

#[test]
fn a_kernel_that_overruns_its_stream_or_its_wait_is_invalid() {
    let (work, warnings) = gpu_times(read_fixture("pytorch", "kernel-overruns-its-stream.json"));
    assert_eq!(Vec::from_iter(work.iter().map(|(_, duration)| *duration)), [6; 59]);
    assert!(warnings.contains("1 kernel lasts beyond") && warnings.contains("1 event has invalid times"), "{warnings}");

    let launch = |at, duration| (LAUNCH, at, 5, Some((at + 10, duration)));
    let (work, _) = gpu_times(launches(&[launch(100, 9), launch(200, 9), launch(300, 50_000), (SYNC, 400, 5, None)]));
    assert_eq!(work, [(110, 9), (210, 9)]);
}

#[test]
fn overlaps_that_really_happen_are_left_alone() {
    let dependent =
        [(LAUNCH, 10, 5, Some((20, 5000))), (LAUNCH, 20, 5, Some((30, 5010))), (LAUNCH, 30, 5, Some((5030, 9)))];
    let graph = [(20, 5000), (30, 9), (50, 9)].map(|times| ("cudaGraphLaunch", times.0 - 10, 5, Some(times)));
    let other_gpu = [(LAUNCH, 10, 5, Some((20, 5000))), (LAUNCH, 20, 5, Some((5020, 5000))), (SYNC, 30, 8, None)];
    for calls in [dependent, graph, other_gpu] {
        let expected = Vec::from_iter(calls.iter().filter_map(|call| call.3));
        assert_eq!(gpu_times(launches(&calls)), (expected, String::new()));
    }
}

#[test]
fn the_events_of_an_unknown_device_refuse_a_file_that_has_no_other_work() {
    let host = r#"{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 5, "tid": 5, "ts": 1, "dur": 9}"#;
    let other = |category: &str, pid| {
        format!(r#"{{"ph": "X", {category} "name": "x", "pid": {pid}, "tid": 1, "ts": 2, "dur": 3}}"#)
    };
    let tpu = r#"{"ph": "M", "name": "process_name", "pid": 3, "args": {"name": "/device:TPU:0"}}"#;
    for (events, reason) in [
        (other(r#""cat": "mtia_ccp_events","#, 0), "mtia_ccp_events"),
        (other(r#""cat": "xpu_runtime","#, 5), "xpu_runtime"),
        (other(r#""cat": "ops","#, 0), "ops"),
        (format!("{tpu}, {}", other("", 3)), "/device:TPU:0"),
    ] {
        let error = folder_with(format!("[{host}, {events}]")).fail("analyze torch.json");
        assert!(error.contains("does not understand") && error.contains(reason), "{error}");
        let (work, warnings) = gpu_times(with_events(&events));
        assert!(work.len() == 4 && warnings.contains(reason), "{warnings}");
    }
    let cpu_only = folder_with(format!("[{host}, {}]", other(r#""cat": "log","#, 5)));
    assert!(!cpu_only.succeed("stats -r nvtx_sum torch.json").stderr.contains("warning"));
}
