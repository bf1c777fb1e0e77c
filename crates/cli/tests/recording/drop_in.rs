//! gpuscope under the names `nsys` and `ncu`.

use gpuscope_testing::{Outcome, Sandbox, run};

fn with_shims(sandbox: Sandbox) -> Sandbox {
    run(&mut sandbox.gpuscope("shims bin")).exits_with(0).says("export PATH=");
    sandbox
}

fn call(sandbox: &Sandbox, line: &str) -> Outcome {
    let (tool, words) = line.split_once(' ').unwrap();
    let mut command = sandbox.command(sandbox.path("bin").join(tool).to_str().unwrap());
    run(command.args(words.split(' ')))
}

#[test]
fn nsys_finds_the_report_that_it_wrote_and_prints_text_as_it_is() {
    let sandbox = with_shims(Sandbox::new());
    call(&sandbox, "nsys profile -o X.nsys-rep -t cuda,nvtx,cudnn program push a launch =k 2 pop").exits_with(0);
    let flags = "--format csv --output . --force-export=true --force-overwrite=true";
    call(&sandbox, &format!("nsys stats --report nvtx_sum,cuda_gpu_trace {flags} X.nsys-rep")).exits_with(0);
    assert!(std::fs::read_to_string(sandbox.path("X_cuda_gpu_trace.csv")).unwrap().ends_with(",=k\n"));
    call(&sandbox, "nsys export X.nsys-rep").exits_with(0);
    assert_eq!(sandbox.open("X.sqlite").kernels(), ["=k"; 2]);
    call(&sandbox, "nsys analyze X.nsys-rep").exits_with(0).says("gpu_gaps");
    assert!(call(&sandbox, "nsys --version").stdout.starts_with("gpuscope"));
    call(&sandbox, "nsys stats Y.nsys-rep").exits_with(1).says("Y.nsys-rep");
}

#[test]
fn ncu_finds_the_report_that_it_wrote_and_prints_text_as_it_is() {
    let sandbox = with_shims(Sandbox::counting());
    call(&sandbox, "ncu --metrics dram__bytes_read.sum --export X --force-overwrite -- program launch =k 1")
        .exits_with(0);
    let printed = call(&sandbox, "ncu -i X.ncu-rep --csv --page raw --metrics dram__bytes_read.sum");
    assert!(printed.exits_with(0).stdout.contains(",\"=k\","), "{printed:#?}");
}

#[test]
fn ncu_takes_the_flags_and_file_names_of_2026() {
    let sandbox = with_shims(Sandbox::counting());
    let flags = "--clock-control force-boost --communicator shmem --lockstep-kernel-launch --section Tile";
    let outcome =
        call(&sandbox, &format!("ncu {flags} --metrics dram__bytes_read.sum -o X.ncu-repz program launch k 1"));
    assert_eq!(outcome.exits_with(0).stderr.matches("is not supported, and is ignored").count(), 3, "{outcome:#?}");
    assert!(sandbox.path("X.gsrep").exists() && !sandbox.path("clocks.log").exists());
    assert!(call(&sandbox, "ncu -i X.ncu-repz").exits_with(0).stdout.contains("Tile Statistics"));
}

#[test]
fn shims_replace_only_shims() {
    let sandbox = with_shims(with_shims(Sandbox::new()));
    std::fs::remove_file(sandbox.path("bin/ncu")).unwrap();
    std::fs::write(sandbox.path("bin/ncu"), "theirs").unwrap();
    run(&mut sandbox.gpuscope("shims bin")).exits_with(1).says("is no link to gpuscope");
    assert_eq!(std::fs::read_to_string(sandbox.path("bin/ncu")).unwrap(), "theirs");
}

#[test]
fn bash_completes_a_flag() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("script"), run(&mut sandbox.gpuscope("completions bash")).stdout).unwrap();
    let line =
        "source ./script; COMP_WORDS=(gpuscope diff --fa); COMP_CWORD=2; _gpuscope gpuscope --fa diff; echo $COMPREPLY";
    assert_eq!(run(sandbox.command("bash").args(["-c", line])).stdout, "--fail-above\n");
}
