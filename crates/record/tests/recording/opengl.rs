//! OpenGL through EGL and GLX, on Mesa's software driver.

use gpuscope_model::tables::{graphics_work, khr_debug, opengl_call};
use gpuscope_testing::{Sandbox, program, run};

use crate::graphics::{
    Display, WORKLOADS, assert_has_rows_of_nsys, assert_ranges, assert_whole, by_range, frames, printed,
    record_unchanged, with_program, workloads,
};

fn with_frames() -> Option<Sandbox> {
    with_program(&format!("{WORKLOADS}/opengl_frames"), "-lEGL -lOpenGL")
}

fn with_cases() -> Option<Sandbox> {
    with_program("opengl_cases", "-lEGL -lGL -lX11")
}

/// How many times each group was timed on the GPU, also if it took no time.
fn gpu_groups(sandbox: &Sandbox, names: &[&str]) -> Vec<usize> {
    let report = sandbox.report();
    let labels =
        Vec::from_iter(report.rows::<graphics_work::Row>().iter().filter_map(|work| Some(report.text(work.text?))));
    names.iter().map(|name| labels.iter().filter(|label| *label == name).count()).collect()
}

#[test]
fn calls_and_groups_have_their_known_counts_which_are_those_of_nsys() {
    let Some(sandbox) = with_frames() else { return };
    assert_whole(&record_unchanged(&sandbox, "", "-t opengl-annotations", "./opengl_frames 10 64 2"));
    assert_has_rows_of_nsys(&sandbox, "opengl");
    assert_ranges(&sandbox, "opengl_khr_range_sum", &[("frame", 10), ("pass", 20), ("shade", 10)]);
    assert_eq!(gpu_groups(&sandbox, &["frame", "pass", "shade"]), [10, 20, 10]);
    assert_eq!(frames(&sandbox).len(), 10);
    let filtered = sandbox.stats("opengl_khr_gpu_range_sum", "--filter-steps 3-6 report.gsrep");
    assert_eq!(filtered.iter().find(|row| row["Range"] == "shade").unwrap()["Instances"], "4");
}

#[test]
fn a_group_lies_within_the_programs_own_query_and_holds_its_work() {
    let Some(sandbox) = with_frames() else { return };
    let outcome = record_unchanged(&sandbox, "", "-t opengl-annotations", "./opengl_frames 10 64 1");
    let [total, least] =
        ["Total Time (ns)", "Min (ns)"].map(|column| by_range(&sandbox, "opengl_khr_gpu_range_sum", column)["shade"]);
    // No core computes the shader's 262,144 sines faster.
    assert!(total <= 1.001 * printed(&outcome, "shade_ns") && least > 20_000.0, "{total} {least} {outcome:?}");
}

#[test]
fn the_flags_choose_groups_and_workloads() {
    let Some(sandbox) = with_frames() else { return };
    for (flags, has_work, groups) in
        [("-t opengl", true, 0), ("-t opengl-annotations --opengl-gpu-workload=false", false, 9)]
    {
        assert_whole(&record_unchanged(&sandbox, "", flags, "./opengl_frames 3 64 1"));
        assert_eq!(
            (!workloads(&sandbox).is_empty(), sandbox.report().rows::<khr_debug::Row>().len()),
            (has_work, groups)
        );
    }
}

#[test]
fn queries_buffers_lists_and_errors_are_as_without_us() {
    let Some(sandbox) = with_cases() else { return };
    let outcome = record_unchanged(&sandbox, "", "-t opengl-annotations", "./opengl_cases state");
    assert_whole(&outcome);
    assert!(outcome.stdout.contains("bound 1, results 7 4096") && !outcome.stdout.contains("error 2:"));
    assert_ranges(&sandbox, "opengl_khr_range_sum", &[("clear", 5), ("42", 4), ("unclosed", 1)]);
    assert_eq!(gpu_groups(&sandbox, &["clear", ""]), [5, 4]);
}

#[test]
fn each_context_of_opengl_es_is_timed_up_to_the_exit() {
    let Some(sandbox) = with_cases() else { return };
    assert_whole(&record_unchanged(&sandbox, "", "-t opengl-annotations", "./opengl_cases embedded"));
    assert_eq!(gpu_groups(&sandbox, &["other", "own"]), [1, 3]);
}

#[test]
fn windows_of_glx_are_timed() {
    let Some(sandbox) = with_cases() else { return };
    let Some(display) = Display::start(&sandbox) else { return };
    assert_whole(&record_unchanged(&sandbox, &display.variable, "-t opengl-annotations", "./opengl_cases windows"));
    assert_eq!(gpu_groups(&sandbox, &["window"]), [24]);
    let report = sandbox.report();
    let count = |name| report.rows::<opengl_call::Row>().iter().filter(|call| report.text(call.name) == name).count();
    assert_eq!(["glXSwapBuffers", "glClear"].map(count), [24, 24]);

    // A frame has both windows, and the pause is idle time in the seventh.
    let frames = frames(&sandbox);
    let number = |step: usize, column: &str| frames[step][column].parse::<f64>().unwrap();
    assert_eq!(frames.len(), 12);
    assert!(number(6, "Duration (ns)") * (1.0 - number(6, "GPU Busy (%)") / 100.0) > 290e6, "{frames:?}");
    let gaps = run(&mut sandbox.gpuscope("analyze -f csv -r gpu_gaps:gap=290 report.gsrep"));
    assert!(gaps.exits_with(0).stdout.lines().any(|line| line.starts_with("1,")), "{gaps:?}");
    let analysis = run(&mut sandbox.gpuscope("analyze report.gsrep"));
    assert!(
        analysis.exits_with(0).stdout.contains("A steady step takes") && !analysis.stdout.contains("CUDA"),
        "{analysis:?}"
    );
}

#[test]
fn libraries_that_are_opened_at_run_time_are_recorded_and_are_not_there_before() {
    let Some(sandbox) = with_frames() else { return };
    let words = format!("python3 {}", program("opengl_loaded.py").display());
    let outcome = record_unchanged(&sandbox, "", "-t opengl-annotations,nvvideo", &words);
    assert_whole(&outcome);
    assert!(outcome.stdout.starts_with("before loading: [False, False, True]"), "{outcome:#?}");
    assert_eq!(gpu_groups(&sandbox, &["loaded"]), [3]);
}

#[test]
fn a_sanitizer_still_finds_the_next_definitions() {
    let Some(sandbox) = with_program(&format!("{WORKLOADS}/opengl_frames"), "-fsanitize=address -lEGL -lOpenGL") else {
        return;
    };
    record_unchanged(&sandbox, "ASAN_OPTIONS=detect_leaks=0", "-t opengl-annotations,osrt", "./opengl_frames 2 64 1");
    assert_eq!(gpu_groups(&sandbox, &["shade"]), [2]);
}
