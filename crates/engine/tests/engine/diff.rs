//! Tests of `gpuscope diff` on reports with known differences.

use gpuscope_fixtures::{Program, TestFolder, edited_planted, ncu_folder, records, run};
use serde_json::{Value, json};

/// Writes `NAME.sqlite` with only these kernels. Each has a name, a grid size and the microseconds of each launch.
fn write_timeline(folder: &TestFolder, name: &str, kernels: &[(&str, u32, &[u32])]) {
    let file = format!("{name}.sqlite");
    std::fs::copy(folder.path("trace.sqlite"), folder.path(&file)).unwrap();
    let mut sql = "CREATE TEMP TABLE one AS SELECT * FROM CUPTI_ACTIVITY_KIND_KERNEL LIMIT 1;
                   DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL;"
        .to_owned();
    for (id, (kernel, grid, times)) in (9000..).zip(kernels) {
        sql.push_str(&format!("INSERT INTO StringIds VALUES ({id}, '{kernel}');"));
        for time in *times {
            sql.push_str(&format!(
                "UPDATE one SET start = end, end = end + 1000 * {time}, gridX = {grid},
                     demangledName = {id}, shortName = {id}, mangledName = {id};
                 INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL SELECT * FROM one;"
            ));
        }
    }
    folder.edit(&file, &sql);
}

fn two_runs() -> TestFolder {
    let folder = TestFolder::with_trace("");
    let (steady, noisy): (&[u32], &[u32]) = (&[99, 100, 101], &[70, 100, 130]);
    write_timeline(&folder, "a", &[("k", 1, steady), ("k", 2, steady), ("noisy", 1, noisy), ("old", 1, &[400])]);
    let (slower, noisier): (&[u32], &[u32]) = (&[119, 120, 121], &[90, 120, 150]);
    write_timeline(&folder, "b", &[("k", 1, steady), ("k", 2, slower), ("noisy", 1, noisier), ("=new", 4, &[100])]);
    folder
}

/// Returns the name, status and change of each kernel.
fn kernel_changes(document: &Value) -> Vec<Value> {
    let kernels = document["changes"].as_array().unwrap().iter().filter(|change| change["kind"] == "kernel");
    kernels.map(|change| json!([change["name"], change["status"], change["change_percent"]])).collect()
}

#[test]
fn launch_shapes_are_compared_separately_and_noise_is_not_a_change() {
    let expected = [
        json!(["old", "vanished", null]),
        json!(["=new", "appeared", null]),
        json!(["k", "slower", 20.0]),
        json!(["noisy", "same", 20.0]),
        json!(["k", "same", 0.0]),
    ];
    let folder = two_runs();
    assert_eq!(kernel_changes(&folder.json("diff a.sqlite b.sqlite")), expected);
    folder.succeed("export -t gsrep -o b.gsrep b.sqlite");
    assert_eq!(kernel_changes(&folder.json("diff a.sqlite b.gsrep")), expected);
    assert_eq!(records(&folder.succeed("diff a.sqlite b.sqlite -f csv").stdout)[1]["Name After"], "'=new");
}

#[test]
fn the_user_pairs_kernels_whose_names_differ() {
    let folder = two_runs();
    assert!(folder.succeed("diff a.sqlite b.sqlite").stdout.contains("--pair"));
    assert_eq!(
        kernel_changes(&folder.json("diff a.sqlite b.sqlite --pair old=regex:new"))[0],
        json!(["=new", "faster", -75.0])
    );
    assert!(folder.fail("diff a.sqlite b.sqlite --pair oold=k").contains("the first report has no kernel"));
}

#[test]
fn the_exit_code_is_three_only_for_a_real_change_over_the_limit() {
    let folder = two_runs();
    let code = |flags| folder.command(&format!("diff {flags}")).output().unwrap().status.code();
    assert_eq!(code("a.sqlite b.sqlite --fail-above 15"), Some(3));
    assert_eq!(code("a.sqlite b.sqlite --fail-above 25%"), Some(0));
    assert_eq!(code("a.sqlite a.sqlite --fail-above 0"), Some(0));
    assert_eq!((code("a.sqlite b.sqlite"), code("a.sqlite none --fail-above 1")), (Some(0), Some(1)));
    let errors = run(&mut folder.command("diff a.sqlite b.sqlite --fail-above 15")).stderr;
    assert!(errors.contains("k: +20.0%") && !errors.contains("noisy"), "{errors}");
}

#[test]
fn a_repair_shows_its_gain_and_the_finding_that_it_fixed() {
    let document = ncu_folder().json("diff planted planted --pair transpose<0>=transpose<1>");
    let change = &document["changes"][0];
    assert_eq!((&change["status"], &change["fixed_findings"]), (&"faster".into(), &json!(["bank-conflicts"])));
    assert!((change["change_percent"].as_f64().unwrap() + 50.0).abs() < 2.0, "{change}");
    let back = ncu_folder().json("diff planted planted --pair transpose<1>=transpose<0>");
    assert_eq!(back["changes"][0]["new_findings"], json!(["bank-conflicts"]));
}

#[test]
fn other_gpus_clocks_and_kinds_of_report_get_a_warning() {
    let folder = ncu_folder();
    assert!(folder.succeed("diff planted sharpen").stderr.contains("the GPUs differ: NVIDIA H100"));
    assert!(folder.succeed("diff planted trace.sqlite").stderr.contains("one report is a timeline"));
    assert_eq!(folder.succeed("diff planted planted").stderr, "");
    let slow = edited_planted(
        "UPDATE GPUSCOPE_COUNTER SET integer = 2 * integer, real = 2 * real
         WHERE metric = (SELECT id FROM named WHERE name = 'gpu__time_duration.sum')",
    );
    assert!(slow.succeed("diff planted edited.sqlite").stderr.contains("the clocks differ"));
}

/// Returns a folder with `a.gsrep` and `b.gsrep`, each with a number of steps, of microseconds for a matrix product, and
/// of microseconds on the host before a step.
fn two_trainings(runs: [(usize, i64, i64); 2]) -> TestFolder {
    let folder = TestFolder::with_trace("");
    for (name, (steps, product_time, host_time)) in ["a.gsrep", "b.gsrep"].into_iter().zip(runs) {
        let mut program = Program { product_time, ..Program::started() };
        for _ in 0..steps {
            program.work(host_time);
            program.train(2);
            program.sync();
        }
        std::fs::copy(program.save().path("run.gsrep"), folder.path(name)).unwrap();
    }
    folder
}

#[test]
fn a_faster_run_of_more_steps_is_no_regression() {
    let folder = two_trainings([(10, 1000, 0), (50, 500, 0)]);
    let document = folder.json("diff a.gsrep b.gsrep --fail-above 1");
    // A step has 20 matrix products, and 28 other kernels of 10 µs.
    assert_eq!(document["kernel_time"]["before_ns"], 20_280_000.0);
    assert_eq!(document["kernel_time"]["after_ns"], 10_280_000.0);
    let step = &document["step_time"];
    assert_eq!(
        (&step["status"], &step["before_steps"], &step["after_steps"]),
        (&json!("faster"), &json!(10), &json!(50))
    );
    assert!((step["change_percent"].as_f64().unwrap() + 49.3).abs() < 0.1, "{step}");
    let first = &document["changes"][0];
    assert_eq!((&first["name"], &first["after"]["count_per_step"]), (&json!("nt_gemm_0"), &json!(6.0)));
    assert!(!document["changes"].to_string().contains("uniform_kernel"));
}

#[test]
fn a_step_that_got_slower_on_the_host_is_a_regression() {
    let folder = two_trainings([(50, 100, 0), (10, 100, 1000)]);
    let output = run(&mut folder.command("diff a.gsrep b.gsrep --fail-above 20"));
    assert!(!output.succeeded && output.stderr.contains("the time of a step: +43."), "{}", output.stderr);
    let with_one_step = two_trainings([(10, 100, 0), (1, 100, 0)]).json("diff a.gsrep b.gsrep");
    assert_eq!(with_one_step["step_time"], Value::Null);
    assert!(with_one_step["warnings"][0].as_str().unwrap().contains("only the first report has a loop"));
}
