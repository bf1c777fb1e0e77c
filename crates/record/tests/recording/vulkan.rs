//! The Vulkan layer, on Mesa's software driver and under Khronos's validation layer.

use std::collections::BTreeSet;
use std::io::Write;

use gpuscope_model::tables::{gpu, graphics_work, process, vulkan_call};
use gpuscope_testing::{Outcome, Running, Sandbox, run, skip};

use crate::graphics::{
    Display, WORKLOADS, assert_has_rows_of_nsys, assert_ranges, assert_whole, by_range, frames, printed,
    record_unchanged, with_program, workloads,
};

/// The validation layer prints what it finds, and the loader says which layers it has put in which order.
const VALIDATION: &str = "VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LOADER_DEBUG=layer";

/// Records a command under the validation layer, which must be below ours and so see all that we do.
#[track_caller]
fn record_validated(sandbox: &Sandbox, variables: &str, flags: &str, words: &str) -> Outcome {
    let outcome = record_unchanged(sandbox, &format!("{VALIDATION} {variables}"), flags, words);
    assert!(!outcome.stdout.contains("Validation"), "{}", outcome.stdout);
    let (_, layers) = outcome.stderr.rsplit_once("vkCreateDevice layer callstack").unwrap();
    assert!(layers.split_once("VK_LAYER_GPUSCOPE_trace").unwrap().1.contains("VK_LAYER_KHRONOS_validation"));
    outcome
}

/// Records a case with queries reset on the GPU, and then on the host.
fn case(name: &str) -> impl Iterator<Item = (Sandbox, Outcome)> {
    ["", "HOST_RESET=1"].into_iter().filter_map(move |variables| {
        let sandbox = with_program("vulkan_cases", "-lvulkan")?;
        let outcome = record_validated(&sandbox, variables, "-t vulkan-annotations", &format!("./vulkan_cases {name}"));
        Some((sandbox, outcome))
    })
}

fn with_frames() -> Option<Sandbox> {
    with_program(&format!("{WORKLOADS}/vulkan_frames"), "-lvulkan")
}

fn with_tools() -> Option<Sandbox> {
    let sandbox = Some(Sandbox::new()).filter(|sandbox| sandbox.command("vulkaninfo").arg("--help").output().is_ok());
    sandbox.is_none().then(|| skip("there is no vulkaninfo"));
    sandbox
}

/// Asserts that each workload lies between its submission and the end of the wait that follows.
fn assert_on_our_clock(sandbox: &Sandbox) {
    let report = sandbox.report();
    let calls = report.rows::<vulkan_call::Row>();
    for work in workloads(sandbox) {
        let submit = calls.iter().position(|call| call.correlation == work.correlation).unwrap();
        let wait = calls[submit..].iter().find(|call| report.text(call.name).contains("Wait"));
        assert!(calls[submit].start - 1_000_000 <= work.start, "{work:?} {:?}", calls[submit]);
        assert!(wait.is_none_or(|wait| work.start + work.duration <= wait.start + wait.duration + 1_000_000));
    }
}

#[test]
fn calls_and_labels_have_their_known_counts_which_are_those_of_nsys() {
    let Some(sandbox) = with_frames() else { return };
    assert_whole(&record_validated(&sandbox, "", "-t vulkan-annotations", "./vulkan_frames 10 64 2"));
    assert_has_rows_of_nsys(&sandbox, "vulkan");
    let counts = sandbox.counts("vulkan_api_sum");
    assert_eq!(["vkCreateInstance", "vkResetFences", "vkCreateQueryPool"].map(|name| counts[name]), [1, 10, 1]);
    for report in ["vulkan_marker_sum", "vulkan_gpu_marker_sum"] {
        assert_ranges(&sandbox, report, &[("frame", 10), ("pass", 20), ("copy", 10)]);
    }
    assert_eq!(workloads(&sandbox).len(), 10);
    assert_on_our_clock(&sandbox);
    assert!(sandbox.report().only::<gpu::Row>().name.is_some_and(|name| !name.is_empty()));
}

#[test]
fn a_program_that_presents_nothing_has_its_steps_from_repetition() {
    let Some(sandbox) = with_frames() else { return };
    // Among few frames, a busy machine's stalls can be evenly spaced by chance, and then mark the steps.
    assert_whole(&record_unchanged(&sandbox, "", "-t vulkan-annotations", "./vulkan_frames 300 64 2"));
    assert_eq!(sandbox.stats("step_sum", "report.gsrep").iter().filter(|row| row["Ops"] == "1").count(), 300);
}

#[test]
fn a_label_lies_within_the_programs_own_queries_and_holds_its_work() {
    let Some(sandbox) = with_frames() else { return };
    let outcome = record_unchanged(&sandbox, "", "-t vulkan-annotations", "./vulkan_frames 10 2048 1");
    let [total, least] =
        ["Total Time (ns)", "Min (ns)"].map(|column| by_range(&sandbox, "vulkan_gpu_marker_sum", column)["copy"]);
    // No CPU copies the image's 16 MiB faster.
    assert!(total <= 1.001 * printed(&outcome, "copy_ns") && least > 100_000.0, "{total} {least} {outcome:?}");
}

#[test]
fn the_flags_choose_labels_and_workloads() {
    let Some(sandbox) = with_program("vulkan_cases", "-lvulkan") else { return };
    for (flags, work, labels) in [
        ("-t vulkan", 16, 0),
        ("-t vulkan-annotations --vulkan-gpu-workload batch", 6, 211),
        ("-t vulkan-annotations --vulkan-gpu-workload false", 0, 0),
    ] {
        assert_whole(&record_validated(&sandbox, "", flags, "./vulkan_cases reuse"));
        assert_eq!(
            (workloads(&sandbox).len(), sandbox.report().rows::<graphics_work::Row>().len()),
            (work, work + labels)
        );
    }
}

#[test]
fn each_run_of_a_command_buffer_has_its_labels() {
    for (sandbox, outcome) in case("reuse") {
        assert_whole(&outcome);
        let long = "é".repeat(150);
        assert_ranges(&sandbox, "vulkan_marker_sum", &[("across", 1), ("many", 40), (&long, 1), ("queue", 1)]);
        assert_ranges(&sandbox, "vulkan_gpu_marker_sum", &[("across", 5), ("many", 200), (&long, 5), ("queue", 1)]);
        let total = by_range(&sandbox, "vulkan_gpu_marker_sum", "Total Time (ns)");
        assert!(total["many"] < total["across"] && total["across"] + total[&long] < total["queue"], "{total:?}");
    }
}

#[test]
fn labels_are_timed_in_every_kind_of_render_pass() {
    for (sandbox, outcome) in case("passes") {
        assert_whole(&outcome);
        let report = sandbox.report();
        let labels =
            Vec::from_iter(report.rows::<graphics_work::Row>().iter().filter_map(|work| Some(report.text(work.text?))));
        assert_eq!(labels, [&["views"; 20][..], &["secondary", "around", "suspending", "resuming"]].concat());
        // No timestamp may come between the two command buffers that share a render pass.
        assert_eq!(workloads(&sandbox).len(), 2);
    }
}

#[test]
fn a_label_that_cannot_be_timed_is_left_out_with_a_warning() {
    for (sandbox, outcome) in case("untimed") {
        outcome.says("no timestamp is allowed").says("SIMULTANEOUS_USE_BIT").says("submitted again while it was still");
        assert_ranges(&sandbox, "vulkan_gpu_marker_sum", &[("timed", 1), ("twice", 1)]);
    }
}

#[test]
fn work_that_waits_for_the_host_is_not_waited_for() {
    for (sandbox, outcome) in case("held") {
        assert_whole(&outcome);
        assert_ranges(&sandbox, "vulkan_gpu_marker_sum", &[("early", 1), ("late", 1)]);
        record_validated(&sandbox, "", "-t vulkan", "./vulkan_cases abandoned");
        assert_eq!(sandbox.report().loss().unfinished_processes, 1);
    }
}

#[test]
fn vulkan_1_0_is_timed_up_to_the_exit() {
    for (sandbox, outcome) in case("oldest") {
        assert_whole(&outcome);
        assert_ranges(&sandbox, "vulkan_gpu_marker_sum", &[("last", 1)]);
        assert_on_our_clock(&sandbox);
    }
}

#[test]
fn each_child_is_recorded_and_one_without_the_layer_is_named() {
    let Some(sandbox) = with_frames() else { return };
    let script =
        "./vulkan_frames 3 64 1 & ./vulkan_frames 4 64 1; wait; XDG_DATA_DIRS=/usr/share ./vulkan_frames 300 64 1";
    let outcome = run(sandbox.gpuscope("profile -o report -t vulkan sh -c").arg(script));
    outcome.exits_with(0).says("lacks any Vulkan calls").says("XDG_DATA_DIRS");
    assert_eq!((sandbox.counts("vulkan_api_sum")["vkQueueSubmit"], workloads(&sandbox).len()), (7, 7));
    let named =
        sandbox.report().rows::<process::Row>().into_iter().filter(|row| row.name.as_deref() == Some("vulkan_frames"));
    assert_eq!(BTreeSet::from_iter(named.map(|row| row.process)).len(), 2);
}

#[test]
fn a_window_has_the_labels_of_command_buffers_that_were_recorded_before_it() {
    let Some(sandbox) = with_program("vulkan_cases", "-lvulkan") else { return };
    let session = format!("vulkan-{}", std::process::id());
    let mut launch =
        sandbox.gpuscope(&format!("launch -t vulkan-annotations --session-new {session} ./vulkan_cases on-demand"));
    let mut running = Running::start(launch.env("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation"));
    assert_eq!(running.line(), "ready");
    for (control, submissions) in [("start -o report", 2), ("stop", 3), ("cancel", 1)] {
        for _ in 0..submissions {
            running.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
            assert_eq!(running.line(), "ready");
        }
        run(&mut sandbox.gpuscope(&format!("{control} --session {session}")));
    }
    assert!(!running.finish().exits_with(0).stdout.contains("Validation"));
    assert_ranges(&sandbox, "vulkan_gpu_marker_sum", &[("kept", 3)]);
}

#[test]
fn vulkaninfo_records_and_lists_the_same_gpus() {
    let Some(sandbox) = with_tools() else { return };
    let bare = run(&mut sandbox.command("vulkaninfo"));
    let recorded = run(&mut sandbox.gpuscope("profile -o report -t vulkan-annotations vulkaninfo"));
    let gpus = |outcome: &Outcome| {
        outcome.exits_with(0).stdout.split_once("Device Properties and Extensions").unwrap().1.to_owned()
    };
    assert_eq!(gpus(recorded.has_no_loss()), gpus(&bare));
    let counts = sandbox.counts("vulkan_api_sum");
    assert_eq!([counts["vkCreateInstance"], counts["vkCreateDevice"]], [1, counts["vkDestroyDevice"]]);
}

#[test]
fn each_frame_of_vkcube_is_timed() {
    let Some(sandbox) = with_tools() else { return };
    let Some(display) = Display::start(&sandbox) else { return };
    assert_whole(&record_validated(&sandbox, &display.variable, "-t vulkan-annotations", "vkcube --c 20"));
    assert_eq!((sandbox.counts("vulkan_api_sum")["vkQueuePresentKHR"], workloads(&sandbox).len()), (20, 21));
    let steps = frames(&sandbox);
    assert_eq!(Vec::from_iter(steps.iter().map(|step| &*step["Ops"])), [&["2"][..], &["1"; 19]].concat());
}
