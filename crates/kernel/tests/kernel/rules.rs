//! Each built-in rule on a launch with its fault, and the rules that users write.

use gpuscope_fixtures::{TestFolder, edited_planted, ncu_folder};

use crate::advice::kernel;

const WAVES: &str = "launch__waves_per_multiprocessor";

/// The rule, its kernel in `planted`, and for a fault that none of those has, the counters that give it one.
type Fixture = (&'static str, &'static str, &'static [(&'static str, f64)]);

const FIXTURES: [Fixture; 15] = [
    ("uncoalesced-global", "scale_strided", &[]),
    ("bank-conflicts", "transpose<0>", &[]),
    ("fp64", "polynomial<double>", &[]),
    ("divergence", "branchy<0>", &[]),
    ("atomic-contention", "sum_one_address", &[]),
    ("local-memory", "local_array", &[]),
    ("small-grid", "small_grid", &[]),
    ("partial-warps", "matmul_6x6", &[]),
    ("tail-wave", "branchy<5>", &[(WAVES, 1.1), ("launch__grid_size", 1162.0)]),
    (
        "low-occupancy",
        "scale_coalesced",
        &[("sm__maximum_warps_per_active_cycle_pct", 25.0), ("launch__registers_per_thread", 128.0)],
    ),
    ("no-tensor-cores", "matmul_tiled", &[]),
    ("barrier-stall", "sum_by_warp", &[("smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio", 200.0)]),
    ("memory-latency", "scale_coalesced", &[]),
    ("cache-misses", "scale_strided", &[]),
    ("imbalance", "sum_by_warp", &[]),
];

#[test]
fn each_rule_says_what_its_snapshot_does() {
    let folder = edited_planted("");
    let listed = folder.succeed("kernels --list-rules").stdout;
    assert_eq!(listed.lines().count() - 2, FIXTURES.len(), "{listed}");
    for (rule, name, counters) in FIXTURES {
        std::fs::copy(folder.path("edited.sqlite"), folder.path("one.sqlite")).unwrap();
        // The report has `transpose<(int)0>`.
        let pattern = name.replace('<', "<%");
        let others = format!("GPUSCOPE_PROFILED_LAUNCH WHERE demangled_name NOT LIKE '%{pattern}(%'");
        folder.edit("one.sqlite", &format!("DELETE FROM {others}"));
        for (metric, value) in counters {
            let metric = format!("(SELECT id FROM StringIds WHERE value = '{metric}')");
            let update = format!("UPDATE GPUSCOPE_COUNTER SET integer = NULL, real = {value} WHERE metric = {metric}");
            folder.edit("one.sqlite", &update);
        }
        let page = folder.succeed(&format!("analyze -r {rule} one.sqlite")).stdout;
        let (_, advice) = page.split_once("\n\n").unwrap_or_else(|| panic!("{rule} found nothing: {page}"));
        assert!(advice.contains(&format!("1. {rule}: about")), "{advice}");
        assert!(folder.succeed(&format!("analyze --help-rules {rule}")).stdout.contains("Model:"), "{rule}");
        insta::assert_snapshot!(rule, advice);
    }
}

#[test]
fn timeline_rules_are_listed_and_explained_beside_the_others() {
    let folder = TestFolder::with_trace("");
    let listed = folder.succeed("analyze --list-rules").stdout;
    let timeline = Vec::from_iter(listed.lines().filter(|line| line.ends_with("(timeline)")));
    assert_eq!(timeline.len(), gpuscope_timeline::rules::ALL.len(), "{listed}");
    assert!(["gpu_gaps[", "fp64 -- ", "cuda-graphs -- "].iter().all(|rule| listed.contains(rule)), "{listed}");
    for id in timeline.iter().filter_map(|line| line.split_whitespace().next()) {
        let help = folder.succeed(&format!("analyze --help-rules {id}")).stdout;
        let has_kernel_rule = FIXTURES.iter().any(|(rule, ..)| *rule == id);
        assert_eq!(help.matches("Model:").count(), 1 + usize::from(has_kernel_rule), "{help}");
    }
}

fn with_rules(rules: &[(&str, &str)]) -> TestFolder {
    let folder = ncu_folder();
    std::fs::create_dir(folder.path("rules")).unwrap();
    for (name, script) in rules {
        std::fs::write(folder.path(&format!("rules/{name}.rhai")), script).unwrap();
    }
    folder
}

#[test]
fn a_users_rule_gets_an_estimate_that_stops_at_the_roof() {
    let script = "//! Mine\n#{ message: kernel.name, time: 0.0, evidence: [\"launch__block_size\"] }";
    let folder = with_rules(&[("mine", script)]);
    let document = folder.json("analyze --rule-folder rules -r mine planted");
    // L2 as a whole was at 68.74% of its peak, of which 85% can be had; 2.5 of the 55.008 µs stay.
    let expected = 55.008 / (2.5 + 52.508 * 68.74 / 85.0);
    let finding = &kernel(&document, "scale_coalesced")["findings"][0];
    assert!((finding["speedup"].as_f64().unwrap() - expected).abs() < 0.01, "{finding}");
    assert_eq!(finding["evidence"]["launch__block_size"], 256.0);
    assert!(folder.succeed("analyze --rule-folder rules --list-rules").stdout.contains("mine -- Mine"));
}

#[test]
fn two_faults_that_hide_each_other_are_estimated_together() {
    let rule = |roof| format!("#{{ message: \"\", roofs: #{{ {roof} }} }}");
    let folder = with_rules(&[("a", &rule("sm: 0.1, fma: 1.0")), ("b", &rule("fma: 0.1"))]);
    let document = folder.json("analyze --rule-folder rules -r a,b planted");
    let findings = &kernel(&document, "polynomial<float>")["findings"];
    assert_eq!((&findings[0]["together_with"], &findings[1]["together_with"]), (&"b".into(), &"a".into()));
}

#[test]
fn a_broken_rule_is_named_with_its_line_and_the_others_run() {
    let cases = [
        ("syntax", "let a = 1;\nlet = ;", "syntax.rhai:2"),
        ("endless", "\n\nloop {}", "endless.rhai:3: the rule took more than"),
        ("greedy", "let s = \"x\";\nloop { s += s; }", "greedy.rhai:2"),
        ("deep", "fn f() { f() }\nf()", "deep.rhai:"),
        ("imports", "import \"rules/syntax\" as other;", "imports.rhai:1"),
        ("evaluates", "eval(\"1\")", "evaluates.rhai:1"),
        ("opens", "open_file(\"planted\")", "opens.rhai:1"),
        ("throws", "\nthrow \"no\";", "throws.rhai:2: no"),
        ("misspelt", "\n#{ message: \"\", time: 0.5, fixx: \"\" }", "misspelt.rhai:2: a finding has no `fixx`"),
        ("roofless", "kernel.roof(\"l3\")", "there is no roof `l3`"),
    ];
    let folder = with_rules(&cases.map(|(name, script, _)| (name, script)));
    let output = folder.succeed("analyze --rule-folder rules planted");
    for (name, _, message) in cases {
        assert_eq!(output.stderr.matches(message).count(), 1, "{name}: {}", output.stderr);
    }
    assert_eq!(output.stdout, folder.succeed("analyze planted").stdout);
}
