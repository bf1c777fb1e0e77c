//! Estimates beside measured speed-ups, on an H100's recordings of the pairs of kernels in `gpu/workloads`.

use gpuscope_fixtures::{FAULTS, HELD_OUT_FAULTS, TestFolder, edited_planted};
use serde_json::Value;

use crate::advice::kernel;

/// Returns the faulty kernels whose rule does not come first with an estimate within `tolerance` of the measured gain.
fn misses(report: &[u8], pairs: usize, tolerance: f64) -> Vec<String> {
    let folder = TestFolder::with_trace("");
    std::fs::write(folder.path("pairs.gsrep"), report).unwrap();
    let document = folder.json("analyze pairs.gsrep");
    let names = document["kernels"].as_array().unwrap().iter().map(|kernel| kernel["name"].as_str().unwrap());
    let mut faults = Vec::from_iter(names.filter_map(|name| name.strip_prefix("void ")?.split_once("<1>")));
    faults.sort();
    assert_eq!(faults.len(), pairs);
    let is_missed = |fault: &&str| {
        let [faulty, fixed] = [1, 0].map(|side| kernel(&document, &format!(" {fault}<{side}>")));
        let measured = faulty["duration_ns"].as_f64().unwrap() / fixed["duration_ns"].as_f64().unwrap();
        let first = &faulty["findings"][0];
        first["rule"] != fault.split("__").next().unwrap().replace('_', "-")
            || !(1.0 / tolerance..tolerance).contains(&(first["speedup"].as_f64().unwrap() / measured))
    };
    faults.into_iter().map(|(fault, _)| fault).filter(is_missed).map(str::to_owned).collect()
}

#[test]
fn each_rules_estimate_is_near_the_measured_gain() {
    assert_eq!(misses(FAULTS, 15, 1.6), [""; 0]);
}

#[test]
fn the_held_out_faults_are_missed_only_where_the_benchmarks_say() {
    let published = ["atomic_contention__dot", "barrier_stall__normalize", "fp64__sigmoid"];
    assert_eq!(misses(HELD_OUT_FAULTS, 10, 1.5), published);
}

fn with_only_launch_statistics(edit: &str) -> Value {
    let others = "SELECT id FROM named WHERE name NOT LIKE 'launch%' AND name NOT LIKE 'device%'";
    edited_planted(&format!("DELETE FROM GPUSCOPE_COUNTER WHERE metric IN ({others}); {edit}"))
        .json("analyze edited.sqlite")
}

#[test]
fn launch_statistics_alone_show_the_faults_of_a_launch() {
    let document = with_only_launch_statistics("");
    for (name, rule) in [("small_grid", "small-grid"), ("matmul_6x6", "partial-warps")] {
        let first = &kernel(&document, name)["findings"][0];
        assert_eq!(first["rule"], rule);
        assert!(first["message"].as_str().unwrap().ends_with("the gain is an upper bound."), "{first}");
    }
    // 36 threads fill two warps.
    let gain = kernel(&document, "matmul_6x6")["findings"][0]["speedup"].as_f64().unwrap();
    assert!((gain - 64.0 / 36.0).abs() < 0.01, "{gain}");
    assert_eq!(kernel(&document, "vector_add")["findings"], Value::Array(Vec::new()));
}

#[test]
fn occupancy_is_calculated_where_it_was_not_collected() {
    let registers = "SELECT id FROM named WHERE name = 'launch__registers_per_thread'";
    let edit = format!("UPDATE GPUSCOPE_COUNTER SET integer = 128 WHERE metric IN ({registers})");
    let document = with_only_launch_statistics(&edit);
    let first = &kernel(&document, "vector_add")["findings"][0];
    // 65,536 registers hold 16 of an SM's 64 warps.
    assert!(first["message"].as_str().unwrap().starts_with("An SM holds only 25% of the warps"), "{first}");
}
