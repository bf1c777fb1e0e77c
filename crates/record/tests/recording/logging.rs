//! `GPUSCOPE_LOG` shows the decisions of the launcher and of the collector, on standard error only.

use gpuscope_testing::{Sandbox, run};

#[test]
fn the_log_goes_to_standard_error_and_only_when_asked_for() {
    let profile = "profile -f -o report program launch k 1 say done";
    let kernels = "kernels -f -o report --metrics sm__inst_executed.sum program launch add 1 show";
    for (sandbox, words, stdout, crates) in [
        (Sandbox::new(), profile, "done\n", &["record", "collector"][..]),
        (Sandbox::counting(), kernels, "1 0 0\n", &["record", "counters", "collector"]),
    ] {
        let quiet = run(&mut sandbox.gpuscope(words));
        assert_eq!(quiet.exits_with(0).stdout, stdout);
        assert!(quiet.stderr.lines().all(|line| line.starts_with("gpuscope: ")), "{quiet:#?}");

        let logged = run(sandbox.gpuscope(words).env("GPUSCOPE_LOG", "debug"));
        assert_eq!(logged.exits_with(0).stdout, stdout);
        logged.says("setting CUDA_INJECTION64_PATH=").says("has connected");
        for name in crates {
            logged.says(&format!("gpuscope_{name}::"));
        }
    }
}
