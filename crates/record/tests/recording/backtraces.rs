//! Tying a kernel to the code that launched it.

use gpuscope_model::tables::{api_call, call_frame};
use gpuscope_testing::{Sandbox, program, python_versions, record, run};

#[test]
fn each_kernel_has_its_python_line() {
    for python in python_versions() {
        let sandbox = Sandbox::new();
        let mut command =
            sandbox.gpuscope(&format!("profile -o report --python-backtrace cuda --export sqlite {python}"));
        run(command.arg(program("launches.py"))).exits_with(0).has_no_loss();
        let rows = sandbox.stats("cuda_kern_origin_sum", "report.gsrep");
        let describe = |row: &std::collections::BTreeMap<String, String>| {
            format!(
                "{} {} {} {}",
                row["Name"],
                row["Place"].rsplit('/').next().unwrap(),
                row["Function"],
                row["Instances"]
            )
        };
        let mut found = Vec::from_iter(rows.iter().map(describe));
        found.sort();
        let expected =
            ["line_14 launches.py:14 forward 3", "line_19 launches.py:19 <module> 1", "line_9 launches.py:9 步骤 1"];
        assert_eq!(found, expected, "{python}");
        assert_eq!(sandbox.stats("cuda_kern_origin_sum", "report.sqlite"), rows);
        let lines = Vec::from_iter(sandbox.report().rows::<call_frame::Row>().iter().map(|frame| frame.line.unwrap()));
        assert_eq!(lines, [14, 18, 9, 15, 15, 18, 19], "{python}");
    }
}

#[test]
fn the_chosen_calls_have_native_stacks_without_our_frames() {
    let report = record("--cudabacktrace=kernel,sync:60000000000", "launch a 2 sync copy 8");
    let calls = report.rows::<api_call::Row>();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.callchain)), [Some(1), Some(1), None, None]);
    let frames = report.rows::<call_frame::Row>();
    assert!(frames.iter().any(|frame| report.text(frame.symbol) == "main"));
    assert!(report.text(frames[0].module).ends_with("libcuda.so.1"));
}
