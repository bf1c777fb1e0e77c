//! The code that a report keeps, so that its reader needs nothing else.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use gpuscope_kernel::Value;
use gpuscope_testing::{Outcome, Running, Sandbox, eventually, run};

use super::{METRICS, Measured, kernels};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cubin/tests/fixtures");
/// The registers of `nested` in `lines.sm_90.cubin`, and of `plain` in `uses.sm_90.cubin`.
const REGISTERS: [&str; 2] = ["12", "8"];

/// Returns a command that collects source counters, with an nvdisasm that prints what the real one did for
/// `lines.sm_90.cubin`.
fn recording(sandbox: &Sandbox, cubin: &str, registers: &str, words: &str) -> Command {
    let nvdisasm = sandbox.path("nvdisasm");
    std::fs::write(&nvdisasm, "#!/bin/sh\nexec cat \"$FIXTURES/lines.sm_90.sass\"\n").unwrap();
    std::fs::set_permissions(&nvdisasm, PermissionsExt::from_mode(0o755)).unwrap();
    let flags = format!("-o report --section SourceCounters --metrics {} --import-source yes {words}", METRICS[0]);
    let mut command = kernels(sandbox, &flags);
    command.env("STAND_IN_CUBIN", format!("{FIXTURES}/{cubin}.sm_90.cubin")).env("STAND_IN_REGISTERS", registers);
    command.env("FIXTURES", FIXTURES).env("GPUSCOPE_NVDISASM", nvdisasm);
    command
}

fn record(sandbox: &Sandbox, cubin: &str, kernel: &str, registers: &str) -> Outcome {
    run(&mut recording(sandbox, cubin, registers, &format!("program launch {kernel} 2")))
}

fn source_page(sandbox: &Sandbox) -> Outcome {
    run(sandbox.gpuscope("kernels -i report -c 1 --page source --print-source sass").env("GPUSCOPE_NVDISASM", "./none"))
}

#[test]
fn instructions_and_their_inlined_lines_are_read_without_nvdisasm() {
    let sandbox = Sandbox::counting();
    let recorded = record(&sandbox, "lines", "nested", REGISTERS[0]);
    recorded.exits_with(0);
    let page = source_page(&sandbox);
    let load = page.exits_with(0).stdout.lines().find(|line| line.contains("LDG.E"));
    let load = load.unwrap_or_else(|| panic!("{recorded:#?} {page:#?}"));
    assert!(load.contains("lines.cu:2 in lines.cu:3 in lines.cu:6"), "{page:#?}");
}

#[test]
fn what_ends_the_program_does_not_end_nvdisasm() {
    for by_ctrl_c in [false, true] {
        let sandbox = Sandbox::counting();
        let words = "-c 2 --kill yes program launch nested 1 await-input launch nested 10000000000";
        let mut command = recording(&sandbox, "lines", REGISTERS[0], words);
        let slow = "#!/bin/sh\n: > started; sleep 1; exec cat \"$FIXTURES/lines.sm_90.sass\"\n";
        std::fs::write(sandbox.path("nvdisasm"), slow).unwrap();
        let running = Running::start(&mut command);
        eventually(|| sandbox.path("started").exists());
        if by_ctrl_c {
            running.signal_group("INT");
        }
        let recorded = running.finish();
        assert!(!recorded.stderr.contains("the SASS disassembly"), "{recorded:#?}");
        assert!(source_page(&sandbox).exits_with(0).stdout.contains("LDG.E"), "{recorded:#?}");
    }
}

#[test]
fn code_without_lines_names_the_compilers_flag() {
    let sandbox = Sandbox::counting();
    record(&sandbox, "uses", "plain", REGISTERS[1]).exits_with(0);
    let page = run(&mut sandbox.gpuscope("kernels -i report --page source"));
    assert!(page.exits_with(0).stderr.contains("-lineinfo"), "{page:#?}");
}

#[test]
fn the_cubin_of_another_kernel_of_that_name_is_not_taken() {
    let sandbox = Sandbox::counting();
    let recorded = record(&sandbox, "lines", "nested", "72");
    assert!(recorded.exits_with(0).stderr.contains("cannot be told from another"), "{recorded:#?}");
    assert!(source_page(&sandbox).exits_with(1).stderr.contains("it holds no code"));
}

#[test]
fn each_instruction_gets_its_counts_and_samples_also_in_a_kernel_that_ran_before() {
    let sandbox = Sandbox::counting();
    let words = "-s 2 program launch nested 6 show";
    let measured = Measured::of(&sandbox, &mut recording(&sandbox, "lines", REGISTERS[0], words));
    assert_eq!(measured.outcome.exits_with(0).stdout, "6 0 0\n");
    assert_eq!(measured.numbers("inst_executed"), [3.0, 4.0, 5.0, 6.0]);
    assert_eq!(measured.numbers("smsp__pcsamp_sample_count"), [1503.0, 1504.0, 1505.0, 1506.0]);

    let page = run(&mut sandbox.gpuscope("kernels -i report -c 1 --page source --print-source sass --csv"));
    let mut rows = csv::Reader::from_reader(page.exits_with(0).stdout.as_bytes());
    let rows: Vec<HashMap<String, String>> = rows.deserialize().take(3).map(Result::unwrap).collect();
    let column = |name: &str| Vec::from_iter(rows.iter().map(|row| row[name].as_str()));
    assert_eq!((column("Executed"), column("Samples")), (vec!["", "3", ""], vec!["1", "1", "4"]), "{page:#?}");
}

#[test]
fn what_is_missing_of_the_instructions_is_named_and_the_rest_is_kept() {
    let sandbox = Sandbox::counting();
    let mut failing = recording(&sandbox, "lines", REGISTERS[0], "program launch nested 2");
    let measured = Measured::of(&sandbox, failing.env("STAND_IN_FAILS_SAMPLING", "1"));
    assert!(measured.outcome.exits_with(0).stderr.contains("lacks the PC samples"), "{:#?}", measured.outcome);
    assert_eq!(measured.numbers("inst_executed"), [1.0, 2.0]);

    let words = "-f --replay-mode application program launch nested 2";
    let outcome = run(&mut recording(&sandbox, "lines", REGISTERS[0], words));
    assert!(outcome.exits_with(0).stderr.contains("need gpuscope's own kernel replay"), "{outcome:#?}");
}

#[test]
fn processes_that_share_a_gpu_both_get_their_samples() {
    let sandbox = Sandbox::counting();
    let words = "program fork [ launch nested 3 ] launch nested 3 wait";
    let measured = Measured::of(&sandbox, &mut recording(&sandbox, "lines", REGISTERS[0], words));
    let mut samples = measured.numbers("smsp__pcsamp_sample_count");
    samples.sort_by(f64::total_cmp);
    assert_eq!(samples, [1501.0, 1501.0, 1502.0, 1502.0, 1503.0, 1503.0], "{:#?}", measured.outcome);
}

#[test]
fn the_program_goes_on_when_another_tool_takes_the_counters_from_the_sampler() {
    let sandbox = Sandbox::counting();
    let mut command = recording(&sandbox, "lines", REGISTERS[0], "program launch nested 3 show");
    let outcome = run(command.env("STAND_IN_STEALS_COUNTERS", "1"));
    assert_eq!(outcome.exits_with(0).stdout, "3 0 0\n");
    assert!(outcome.stderr.contains("CUPTI has shut down"), "{outcome:#?}");
}

#[test]
fn a_later_context_gets_samples_and_a_warning_for_its_counts() {
    let sandbox = Sandbox::counting();
    let words = "program launch nested 1 end-context launch nested 1";
    let measured = Measured::of(&sandbox, &mut recording(&sandbox, "lines", REGISTERS[0], words));
    assert!(measured.outcome.exits_with(0).stderr.contains("only one context"), "{:#?}", measured.outcome);
    assert_eq!(measured.values("inst_executed"), [Some(&Value::Integer(1)), None]);
    assert_eq!(measured.numbers("smsp__pcsamp_sample_count").len(), 2);
}
