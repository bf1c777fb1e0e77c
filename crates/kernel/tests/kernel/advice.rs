//! Advice on ncu's recording of `gpu/workloads/kernels.cu`, whose faults are known and whose repairs were timed.

use gpuscope_fixtures::{column, edited_planted, ncu_folder, records};
use serde_json::Value;

/// The kernel, its fault, the line of that, and its repaired twin.
const PLANTED: [(&str, &str, u64, Option<&str>); 8] = [
    ("scale_strided", "uncoalesced-global", 65, Some("scale_coalesced")),
    ("transpose<0>", "bank-conflicts", 79, Some("transpose<1>")),
    ("polynomial<double>", "fp64", 86, Some("polynomial<float>")),
    ("branchy<0>", "divergence", 95, Some("branchy<5>")),
    ("sum_one_address", "atomic-contention", 108, Some("sum_by_warp")),
    ("local_array", "local-memory", 103, None),
    ("small_grid", "small-grid", 118, None),
    ("matmul_6x6", "partial-warps", 26, None),
];

#[track_caller]
pub fn kernel<'d>(document: &'d Value, name: &str) -> &'d Value {
    let is_named = |kernel: &&Value| kernel["name"].as_str().unwrap().contains(&format!("{name}("));
    document["kernels"].as_array().unwrap().iter().find(is_named).unwrap()
}

pub fn assert_faults_are_named(document: &Value) {
    for (name, rule, _, twin) in PLANTED {
        let (faulty, first) = (kernel(document, name), &kernel(document, name)["findings"][0]);
        assert_eq!(first["rule"], rule, "{name}");
        let Some(twin) = twin.map(|twin| kernel(document, twin)) else { continue };
        let measured = faulty["duration_ns"].as_f64().unwrap() / twin["duration_ns"].as_f64().unwrap();
        let error = first["speedup"].as_f64().unwrap() / measured;
        assert!((1.0 / 1.5..1.5).contains(&error), "{name}: {} for {measured}", first["speedup"]);
        assert_ne!(twin["findings"][0]["rule"], rule, "the twin of {name}");
    }
    let at_roof = kernel(document, "vector_add");
    assert_eq!((&at_roof["bound"], &at_roof["at_roof"]), (&"memory".into(), &true.into()));
    assert_eq!(at_roof["findings"], Value::Array(Vec::new()));
}

#[test]
fn each_planted_fault_comes_first_with_its_line_and_about_the_measured_gain() {
    let document = ncu_folder().json("analyze planted");
    assert_faults_are_named(&document);
    for (name, _, line, _) in PLANTED {
        let source = &kernel(&document, name)["findings"][0]["source"];
        assert_eq!((&source["file"], &source["line"]), (&"kernels.cu".into(), &line.into()), "{name}");
    }
}

#[test]
fn the_faults_are_named_without_the_counts_of_each_instruction() {
    let folder = edited_planted(
        "DELETE FROM GPUSCOPE_COUNTER_INSTANCE; DELETE FROM GPUSCOPE_COUNTER WHERE metric IN
         (SELECT id FROM named WHERE name LIKE '%memory\\_l%' ESCAPE '\\' OR name LIKE 'sass%' OR name LIKE '%pcsamp%')",
    );
    let document = folder.json("analyze edited.sqlite");
    assert_faults_are_named(&document);
    for (name, _, line, _) in PLANTED {
        let source = &kernel(&document, name)["findings"][0]["source"];
        assert!(source.is_null() || source["line"] == line, "{name}: {source}");
    }
}

#[test]
fn a_numba_kernel_is_told_of_its_python_line() {
    let finding = &ncu_folder().json("analyze sharpen")["kernels"][0]["findings"][0];
    assert_eq!((&finding["rule"], &finding["source"]["file"]), (&"uncoalesced-global".into(), &"sharpen.py".into()));
    assert_eq!(finding["source"]["line"], 13);
    assert!(finding["source"]["text"].as_str().unwrap().starts_with("around = image[row - 1, col]"), "{finding}");
}

#[test]
fn a_symptom_comes_after_its_cause_although_it_promises_more() {
    let document = ncu_folder().json("analyze planted");
    let findings = &kernel(&document, "matmul_6x6")["findings"];
    assert_eq!((&findings[1]["rule"], &findings[1]["cause"]), (&"no-tensor-cores".into(), &findings[0]["rule"]));
    assert!(findings[1]["speedup"].as_f64() > findings[0]["speedup"].as_f64());
    assert_eq!(kernel(&document, "transpose<0>")["findings"][0]["next_roof"], "dram");
}

#[test]
fn the_summary_has_each_launch_by_the_time_saved() {
    let rows = records(&ncu_folder().succeed("analyze -f csv planted").stdout);
    let saved = Vec::from_iter(column(&rows, "Saved (ns)").iter().map(|time| time.parse().unwrap_or(0)));
    assert!(rows.len() == 20 && saved[0] > 2_000_000 && saved.is_sorted_by(|a, b| a >= b), "{saved:?}");
    let strided = rows.iter().find(|row| row["ID"] == "7").unwrap();
    let facts = ["Duration (ns)", "Memory (%)", "Registers", "Grid", "Block"].map(|heading| strided[heading].as_str());
    assert_eq!(facts, ["400704", "86.4", "16", "65536", "256"]);
}

#[test]
fn a_rule_that_lacks_its_metrics_names_the_section() {
    let folder = edited_planted(
        "DELETE FROM GPUSCOPE_COUNTER WHERE metric IN (SELECT id FROM named WHERE name LIKE '%stalled%')",
    );
    let notes = folder.succeed("analyze edited.sqlite").stderr;
    assert!(notes.contains("--section WarpStateStats to check for barrier-stall, memory-latency"), "{notes}");
}

#[test]
fn the_details_page_has_the_advice_unless_rules_are_off() {
    let folder = ncu_folder();
    let page = |flags| folder.succeed(&format!("kernels -i planted -k scale_strided {flags}")).stdout;
    assert!(page("").contains("1. uncoalesced-global") && !page("--apply-rules no").contains("uncoalesced-global"));
}
