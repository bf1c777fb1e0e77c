//! `gpuscope kernels`, on a stand-in whose kernels count as `testing/stand_in/counting/program.c` describes.

mod application_replay;
mod clocks;
mod code;
mod exits;
mod explain;
mod graphs;
mod hazards;
mod releases;
mod replay;
mod rotation;
mod selection;
mod sequences;

use std::process::Command;

use gpuscope_engine::KernelReport;
use gpuscope_kernel::{Launch, Value};
use gpuscope_testing::{Outcome, Sandbox, run};

/// Each of these metrics takes a pass. The last is zero unless the caches were flushed.
const METRICS: [&str; 3] = ["sm__inst_executed.sum", "smsp__inst_executed.sum", "dram__bytes_read.sum"];

fn kernels(sandbox: &Sandbox, words: &str) -> Command {
    sandbox.gpuscope(&format!("kernels {words}"))
}

fn in_three_passes(sandbox: &Sandbox, flags: &str, script: &str) -> Command {
    kernels(sandbox, &format!("-o report --metrics {} {flags} program {script}", METRICS.join(",")))
}

fn launches_in(sandbox: &Sandbox) -> Vec<Launch> {
    let report = KernelReport::open(&sandbox.path("report.gsrep"));
    report.map(|report| report.profile(Default::default(), &|_| false).unwrap().launches).unwrap_or_default()
}

/// The outcome of a collection, and the launches in its report.
struct Measured {
    outcome: Outcome,
    launches: Vec<Launch>,
    /// The number of passes that were started.
    passes: usize,
}

impl Measured {
    fn of(sandbox: &Sandbox, command: &mut Command) -> Self {
        let outcome = run(command);
        let passes = std::fs::read(sandbox.path("passes.log")).unwrap_or_default().len();
        Self { outcome, launches: launches_in(sandbox), passes }
    }

    /// Returns each launch as `NAME=INSTRUCTIONS`. The passes that count the instructions must agree.
    #[track_caller]
    fn counts(&self) -> String {
        let describe = |launch: &Launch| {
            let [first, second, _] = METRICS.map(|metric| launch.metrics.number(metric));
            assert_eq!(first, second, "{:#?}", self.outcome);
            format!("{}={}", launch.row.short_name, first.unwrap())
        };
        self.launches.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    fn values(&self, metric: &str) -> Vec<Option<&Value>> {
        self.launches.iter().map(|launch| launch.metrics.get(metric)).collect()
    }

    fn numbers(&self, metric: &str) -> Vec<f64> {
        self.launches.iter().map(|launch| launch.metrics.number(metric).unwrap_or_else(|| panic!("{metric}"))).collect()
    }
}

fn attempt(flags: &str, script: &str) -> Measured {
    let sandbox = Sandbox::counting();
    Measured::of(&sandbox, &mut in_three_passes(&sandbox, flags, script))
}

/// Collects from a script that must succeed with no warning.
#[track_caller]
fn measure(flags: &str, script: &str) -> Measured {
    let measured = attempt(flags, script);
    assert!(!measured.outcome.exits_with(0).stderr.contains("warning"), "{:#?}", measured.outcome);
    measured
}
