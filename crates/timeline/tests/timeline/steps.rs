//! Tests of what `gpuscope analyze` says about the steps and phases of simulated programs.

use gpuscope_fixtures::Program;
use serde_json::{Value, json};

fn analyze(program: Program) -> Value {
    program.save().json("analyze run.gsrep")
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_slow_step_has_its_cause() {
    let mut program = Program::started();
    for index in 0..60 {
        match index {
            10 => program.call("cudaMalloc_v3020", 60_000),
            20 => program.call("cuLibraryLoadData", 50_000),
            30 => program.range("save_plot", |program| program.work(40_000)),
            50 => program.range("_compile.compile_inner (dynamo_timed)", |program| program.work(20_000)),
            _ => {}
        }
        program.copy_in();
        program.train(3);
        program.kernel("all_reduce", if index == 40 { 30_100 } else { 100 });
        program.read_back(4);
    }
    let analysis = analyze(program);
    let outliers = analysis["steady"]["steps"]["outliers"].as_array().unwrap();
    let found = outliers.iter().map(|step| {
        let [cause] = &step["causes"].as_array().unwrap()[..] else { panic!("{step}") };
        json!([step["index"], cause["kind"], (cause["added_ns"].as_f64().unwrap() / 1e6).round(), cause["name"]])
    });
    let expected = [
        json!([10, "allocation", 60.0, null]),
        json!([20, "module-load", 50.0, null]),
        json!([30, "host-work", 40.0, "save_plot"]),
        json!([40, "longer-kernel", 30.0, "all_reduce"]),
        json!([50, "compilation", 20.0, null]),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!(analysis["steady"]["steps"]["count"], 59);
    let compilation = &analysis["set_apart"][1];
    assert_eq!((&compilation["kind"], &compilation["time_ns"]), (&json!("compilation"), &json!(20_000_000)));
}

#[test]
fn a_graph_that_is_traced_by_node_is_not_compared_with_one_that_is_traced_whole() {
    let mut program = Program::started();
    for index in 0..60 {
        program.copy_in();
        program.timed_graph(&[("attention", 900), ("gather", if index == 50 { 5100 } else { 100 })], index >= 40);
        program.kernels("argmax");
        program.read_back(4);
    }
    let steps = &analyze(program)["steady"]["steps"];
    let cause = json!({"kind": "longer-kernel", "added_ns": 5_000_000, "name": "gather"});
    assert_eq!((&steps["outlier_count"], &steps["outliers"][0]["causes"]), (&json!(1), &json!([cause])));
}

#[test]
fn a_server_has_its_steps_by_kind_and_a_prefill_is_no_slow_decode() {
    let mut program = Program::started();
    for index in 0..22 {
        let is_prefill = index % 11 == 5;
        program.product_time = if is_prefill { 1000 } else { 100 };
        let name =
            if is_prefill { "execute_context_2(900)_generation_0(0)" } else { "execute_context_0(0)_generation_8(8)" };
        program.range(name, |program| {
            program.forward(4);
            program.sync();
        });
    }
    let analysis = analyze(program);
    let kinds = analysis["serving"].as_array().unwrap().iter();
    let kinds =
        kinds.map(|steps| json!([steps["kind"], steps["count"], steps["prefill_tokens"], steps["decode_tokens"]]));
    assert_eq!(Vec::from_iter(kinds), [json!(["prefill", 2, 900.0, 0.0]), json!(["decode", 20, 0.0, 8.0])]);
    assert_eq!(analysis["steady"]["steps"]["outlier_count"], 0);
    assert_eq!(names(&analysis["phases"]), ["decode", "prefill"]);
}

#[test]
fn operators_are_no_phases_and_the_steps_of_the_profiler_are_one() {
    let mut program = Program::started();
    program.range("aten::zeros", |program| program.kernels("fill"));
    program.range("cub::DeviceScan::ExclusiveScan", |program| program.kernels("scan"));
    program.range("Optimizer.step#AdamW.step", |program| program.range("closure", |program| program.work(10)));
    for index in 0..4 {
        program.range(&format!("ProfilerStep#{index}"), |program| program.train(2));
    }
    let analysis = analyze(program);
    assert_eq!(names(&analysis["phases"]), ["closure", "ProfilerStep#"]);
    let phase = &analysis["phases"][1];
    assert_eq!(
        (&phase["ranges"], &phase["steps"]["median_ns"]),
        (&json!(4), &analysis["steady"]["steps"]["median_ns"])
    );
    assert!(phase["wall_ns"].as_i64() <= analysis["run"]["wall_ns"].as_i64());
}

#[test]
fn a_filter_of_steps_gives_the_diagnosis_of_those_steps() {
    let mut program = Program::started();
    for index in 0..30 {
        program.work(if index >= 25 { 50_000 } else { 0 });
        program.train(3);
        program.sync();
    }
    let folder = program.save();
    let bound = |flags: &str| folder.json(&format!("analyze run.gsrep {flags}"))["steady"]["bound"].clone();
    assert_eq!([bound("--filter-steps 5-9"), bound("--filter-steps 27")], ["gpu", "host"]);
}

#[test]
fn without_a_loop_an_autotuners_waits_and_samples_give_no_finding() {
    let findings = |range: &str| {
        let mut program = Program::started();
        let sampled_work = |program: &mut Program, function: &str, samples: i64| {
            (1..samples).for_each(|sample| program.trace.cpu_sample(function, program.host + sample * 1000));
            program.work(samples * 1000);
        };
        program.range(range, |program| {
            for candidate in 0..6 {
                sampled_work(program, "prepare_candidate", 30);
                program.kernel(&format!("candidate_{candidate}"), 30_000);
                program.sync();
            }
        });
        program.kernels("first");
        sampled_work(&mut program, "load_data", 100);
        program.kernels("second");
        analyze(program)["run"]["findings"].to_string()
    };
    let (of_user, of_autotuner) = (findings("search"), findings("CachingAutotuner.benchmark_all_configs"));
    assert!(of_user.contains("needless-syncs") && of_user.contains("prepare_candidate"), "{of_user}");
    assert!(!of_autotuner.contains("needless-syncs") && !of_autotuner.contains("prepare_candidate"), "{of_autotuner}");
    assert!(of_autotuner.contains("load_data"), "{of_autotuner}");
}
