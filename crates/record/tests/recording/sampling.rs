//! Samples and context switches of real programs, from the real kernel.

use std::collections::BTreeMap;

use gpuscope_model::tables::{context_switch, cpu_sample, process, thread};
use gpuscope_testing::{Sandbox, program, python_versions, run, skip};

/// Samples a command. Returns `None` where the kernel forbids sampling; the run must then have said so, and survived.
fn sampled(flags: &str, command: &[&str]) -> Option<Sandbox> {
    let sandbox = Sandbox::new();
    let outcome = run(sandbox.gpuscope(&format!("profile -o report -t none -s process-tree {flags}")).args(command));
    let is_forbidden = outcome.exits_with(7).stderr.contains("there are no CPU samples");
    if is_forbidden {
        skip(&outcome.stderr);
    }
    (!is_forbidden).then_some(sandbox)
}

/// Returns for each function the number of samples in which it was running, and in which it was on the stack.
fn functions(sandbox: &Sandbox, file: &str) -> BTreeMap<String, (u32, u32)> {
    let csv = run(&mut sandbox.gpuscope(&format!("stats -f csv -r cpu_sample_sum {file}"))).stdout;
    let rows = csv::Reader::from_reader(csv.as_bytes()).into_deserialize::<(f64, u32, f64, u32, String, String)>();
    rows.map(Result::unwrap).map(|(_, running, _, on_stack, _, name)| (name, (running, on_stack))).collect()
}

#[test]
fn each_thread_and_child_has_its_functions_with_whole_stacks() {
    let Some(sandbox) = sampled("--sampling-frequency 200", &["sh", "-c", "hot; exit $?"]) else { return };
    let found = functions(&sandbox, "report.gsrep");
    assert!(found["hot"].0 > found["warm"].0.max(found["forked"].0), "{found:?}");
    assert_eq!(found["recurse"], (0, found["hot"].1));

    run(&mut sandbox.gpuscope("export -t folded report.gsrep")).exits_with(0);
    let folded = std::fs::read_to_string(sandbox.path("report.folded")).unwrap();
    for stack in [";main;recurse;recurse;recurse;hot ", ";worker;warm ", ";main;forked "] {
        assert!(folded.contains(stack), "{stack}: {folded}");
    }
    let report = sandbox.report();
    assert!(report.rows::<thread::Row>().iter().any(|thread| report.text(thread.name) == "worker"));
    assert_eq!(report.rows::<process::Row>().iter().filter(|row| row.name.as_deref() == Some("hot")).count(), 2);

    run(&mut sandbox.gpuscope("export -t sqlite report.gsrep")).exits_with(0);
    assert_eq!(functions(&sandbox, "report.sqlite"), found);
}

#[test]
fn short_lived_threads_and_processes_are_sampled_in_proportion_to_their_time() {
    for kind in ["threads", "processes"] {
        let sandbox = Sandbox::new();
        assert!(sandbox.compile("short", "cc"));
        let program = sandbox.path("short");
        let Some(sandbox) = sampled("", &[program.to_str().unwrap(), kind]) else { return };
        let found = functions(&sandbox, "report.gsrep");
        let [short, long] = ["short_lived", "long_lived"].map(|name| f64::from(found[name].1));
        assert!((0.35..0.65).contains(&(short / (short + long))), "{kind}: {found:?}");
    }
}

#[test]
fn nothing_is_sampled_outside_the_capture_window() {
    let Some(sandbox) = sampled("--delay 600", &["hot"]) else { return };
    assert_eq!(sandbox.report().rows::<cpu_sample::Row>(), []);
    run(&mut sandbox.gpuscope("export -t folded report.gsrep")).exits_with(1).says("-s process-tree");
}

#[test]
fn samples_come_beside_cuda_and_each_process_is_named_once() {
    let script = "program push step launch a 1 pop; hot";
    let Some(sandbox) = sampled("-t cuda,nvtx --sampling-frequency 200", &["sh", "-c", script]) else { return };
    assert_eq!(sandbox.report().kernels(), ["a"]);
    let processes = sandbox.report().rows::<process::Row>();
    assert_eq!(processes.iter().filter(|row| row.name.as_deref() == Some("program")).count(), 1);
    assert!(functions(&sandbox, "report.gsrep").contains_key("hot"));
}

#[test]
fn a_thread_that_sleeps_ten_times_leaves_its_cpu_as_often() {
    let sleeper = ["python3", "-c", "import time; [time.sleep(0.02) for _ in range(10)]; exit(7)"];
    let Some(sandbox) = sampled("-s none --cpuctxsw process-tree", &sleeper) else { return };
    let runs = sandbox.report().rows::<context_switch::Row>();
    let slept = runs
        .windows(2)
        .filter(|pair| pair[0].state == Some(0) && pair[0].is_in == 0 && pair[1].start - pair[0].start > 19_000_000);
    assert!(slept.count() >= 10);
    let [thread] = &sandbox.stats("cpu_switch_sum", "report.gsrep")[..] else { panic!() };
    let number = |column: &str| thread[column].parse::<i64>().unwrap();
    assert!(number("Runs") - number("Preempted") >= 9 && thread["Name"] == "python3", "{thread:?}");
    assert!(number("On CPU (ns)") + 190_000_000 < runs.last().unwrap().start - runs[0].start);
    assert_eq!(sandbox.report().rows::<cpu_sample::Row>(), []);
}

#[test]
fn the_hot_python_function_leads_and_a_sleeping_one_is_absent() {
    python_versions().iter().for_each(|python| sample_python(python));
}

fn sample_python(python: &str) {
    eprintln!("testing {python}");
    let sandbox = Sandbox::new();
    let mut command = sandbox.gpuscope("profile -o report -t none --python-sampling=true sh -c");
    let outcome = run(command.arg(format!("{python} $0; true")).arg(program("hot.py")));
    if outcome.exits_with(0).stderr.contains("there are no Python samples") {
        return skip(&outcome.stderr);
    }
    let rows = sandbox.stats("python_sample_sum", "report.gsrep");
    let samples = |name: &str| {
        rows.iter().find(|row| row["Function"] == name).map_or(0, |row| row["Total Samples"].parse().unwrap())
    };
    assert_eq!(rows[0]["Function"], "hot (hot.py)");
    assert!(
        samples("main (hot.py)") >= samples("hot (hot.py)")
            && samples("asleep (hot.py)") * 10 < samples("hot (hot.py)"),
        "{rows:#?}"
    );
    run(&mut sandbox.gpuscope("export -t folded report.gsrep")).exits_with(0);
    assert!(
        std::fs::read_to_string(sandbox.path("report.folded"))
            .unwrap()
            .contains("<module> (hot.py);main (hot.py);hot (hot.py) ")
    );
    run(&mut sandbox.gpuscope("export -t sqlite report.gsrep")).exits_with(0);
    assert_eq!(sandbox.stats("python_sample_sum", "report.sqlite"), rows);
}
