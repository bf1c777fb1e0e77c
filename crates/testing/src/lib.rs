//! The harness for the tests that run the `gpuscope` executable on a program, in `record`, `counters` and `cli`.
//!
//! `stand_in/` has the C sources of a driver and a CUPTI that need no GPU, and `programs/` has programs to record.

mod compiler;
mod releases;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

pub use gpuscope_fixtures::{NEWEST_CUDA, cuda_wheels, executable, python_versions};
use gpuscope_model::tables::{api_call, kernel, nvtx, session};
use gpuscope_model::{Loss, Row, StringId, Strings, Trace};
use signal_hook::consts::{SIGHUP, SIGINT};
use signal_hook::flag::register_conditional_default;
use tempfile::TempDir;

use crate::compiler::{CUPTI_FLAGS, DRIVER_FLAGS, c_compiler, compile_into};
pub use crate::releases::Release;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Returns cargo's folder for the current profile, such as `target/debug`. Tests are in its subfolder `deps`.
fn profile_folder() -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
}

/// Whether the stand-ins are built for another processor, as by `scripts/test-arm`.
fn is_cross_build() -> bool {
    std::env::var_os("TARGET_CC").is_some()
}

/// A folder with `libcuda.so.1`, `libcupti.so.13`, `program`, `program-with-cupti`, the stand-ins for PyTorch's GPU code,
/// and `hot`.
pub static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    build(
        "stand_in",
        &[
            ("driver.c", "libcuda.so.1", DRIVER_FLAGS),
            ("cupti.c", "libcupti.so.13", CUPTI_FLAGS),
            ("program.c", "program", "-Wl,-z,relro,-z,now libcuda.so.1"),
            ("pytorch.c", "libpytorch_stand_in.so", "-shared libcuda.so.1"),
            ("allocator.c", "libc10_stand_in.so", "-shared -DPROFILER"),
            ("allocator.c", "libc10_cuda.so", "-shared libcuda.so.1 libc10_stand_in.so"),
            ("../programs/hot.c", "hot", "-fomit-frame-pointer"),
            ("program.c", "program-with-cupti", "-Wl,--no-as-needed libcuda.so.1 libcupti.so.13"),
        ],
    )
});

/// A folder with the stand-ins for a GPU that runs kernels and has counters, and their `program`.
static COUNTING_STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    build(
        "stand_in/counting",
        &[
            ("driver.c", "libcuda.so.1", DRIVER_FLAGS),
            ("cupti.c", "libcupti.so.13", CUPTI_FLAGS),
            ("nvidia.c", "libnvperf_host.so", "-shared"),
            ("nvidia.c", "libnvperf_target.so", "-shared"),
            ("nvidia.c", "libnvidia-ml.so.1", "-shared"),
            ("program.c", "program", "libcuda.so.1"),
        ],
    )
});

/// Compiles the stand-ins in the folder `name`. Each target is a source file, an output file and compiler flags.
fn build(name: &str, targets: &[(&str, &str, &str)]) -> PathBuf {
    let sources = Path::new(ROOT).join(name);
    // The stand-ins of a cross compiler must not replace those that other tests are using.
    let folder = profile_folder().join(if is_cross_build() { "cross" } else { "" }).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    for (source, output, flags) in targets {
        compile_into(&folder, &sources.join(source), output, flags);
    }
    folder
}

/// A temporary working folder, and the stand-ins that commands in it find.
pub struct Sandbox(TempDir, PathBuf);

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// Creates a sandbox with the stand-ins for timelines.
    pub fn new() -> Self {
        Self::with(&STAND_IN)
    }

    /// Creates a sandbox with the stand-ins for counters.
    pub fn counting() -> Self {
        Self::with(&COUNTING_STAND_IN)
    }

    fn with(stand_in: &Path) -> Self {
        // Tests in the background or under nohup ignore these, and their programs would inherit that; a handler is reset.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            _ = [SIGINT, SIGHUP].map(|signal| register_conditional_default(signal, Arc::new(true.into())).unwrap())
        });
        Self(TempDir::new().unwrap(), stand_in.to_owned())
    }

    /// Leaves the stand-ins only the functions of a release. That needs `GPUSCOPE_CUDA_WHEELS`.
    pub fn of_release(self, release: Release) -> Self {
        let folder = self.path("stand-ins");
        std::fs::create_dir(&folder).unwrap();
        for entry in self.1.read_dir().unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name())).unwrap();
        }
        let is_counting = self.1.ends_with("counting");
        release.build(&Path::new(ROOT).join(if is_counting { "stand_in/counting" } else { "stand_in" }), &folder);
        Self(self.0, folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Returns a command that runs in the sandbox, in a process group of its own, with the stand-ins on its paths.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).process_group(0).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.1.display())).env("LD_LIBRARY_PATH", &self.1);
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.env("STAND_IN_CUBIN", concat!(env!("CARGO_MANIFEST_DIR"), "/../cubin/tests/fixtures/uses.sm_90.cubin"));
        command
    }

    pub fn gpuscope(&self, words: &str) -> Command {
        let mut command = self.command(executable());
        command.args(words.split_whitespace());
        command
    }

    /// Builds one of `programs`, as `./NAME`. Returns false, and says that it skips, if the machine lacks the compiler.
    pub fn compile(&self, name: &str, compiler: &str) -> bool {
        let (compiler, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
        let file_name = name.rsplit('/').next().unwrap_or(name);
        let mut command = if compiler == "cc" { c_compiler() } else { Command::new(compiler) };
        command.arg(program(&format!("{name}.c"))).args("-O1 -Wall -Wextra -Werror -pthread".split(' '));
        let built = command.args(flags.split_whitespace()).arg("-o").arg(self.path(file_name)).output();
        let is_built = built.as_ref().is_ok_and(|built| built.status.success());
        if !is_built {
            assert!(compiler != "cc" || !flags.is_empty(), "{built:?}");
            skip(&format!("{compiler} {flags} cannot build {name}.c: {built:?}"));
        }
        is_built
    }

    /// Returns the rows of a statistics report, each as a map from heading to value.
    pub fn stats(&self, report: &str, file: &str) -> Vec<BTreeMap<String, String>> {
        let csv = run(&mut self.gpuscope(&format!("stats -f csv -r {report} {file}"))).exits_with(0).stdout.clone();
        csv::Reader::from_reader(csv.as_bytes()).into_deserialize().map(Result::unwrap).collect()
    }

    /// Returns the count of each name in a summary of `report.gsrep`.
    pub fn counts(&self, report: &str) -> BTreeMap<String, u64> {
        let count = |row: &BTreeMap<String, String>| {
            ["Num Calls", "Count", "Instances"].iter().find_map(|name| row.get(*name)?.parse().ok())
        };
        self.stats(report, "report.gsrep").iter().map(|row| (row["Name"].clone(), count(row).unwrap())).collect()
    }

    /// Returns a command that records a script of the stand-in's program to `report.gsrep`.
    pub fn profile(&self, flags: &str, script: &str) -> Command {
        self.gpuscope(&format!("profile -o report {flags} program {script}"))
    }

    /// Does what [`profile`](Self::profile) does, for a script that calls CUPTI itself.
    pub fn profile_with_cupti(&self, flags: &str, script: &str) -> Command {
        self.gpuscope(&format!("profile -o report {flags} program-with-cupti {script}"))
    }

    pub fn open(&self, name: &str) -> Report {
        let trace = gpuscope_engine::open(&self.path(name)).unwrap();
        Report { strings: Strings::load(trace.as_ref()).unwrap(), trace }
    }

    pub fn report(&self) -> Report {
        self.open("report.gsrep")
    }

    /// Reads the file while it is being recorded, until it shows something.
    pub fn await_report(&self, shows: impl Fn(&Report) -> bool) {
        eventually(|| gpuscope_engine::open(&self.path("report.gsrep")).is_ok() && shows(&self.report()));
    }
}

/// Returns the path of a file in `programs`.
pub fn program(file: &str) -> PathBuf {
    Path::new(ROOT).join("programs").join(file)
}

/// Says that a test cannot run on this machine. With `GPUSCOPE_NEEDS_ALL`, as in CI, that is a failure.
pub fn skip(cause: &str) {
    assert!(std::env::var_os("GPUSCOPE_NEEDS_ALL").is_none(), "{cause}");
    eprintln!("skipped: {cause}");
}

/// Waits until a condition holds, and fails after a minute.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The exit status and the output of a finished command.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that standard error contains this text.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// Asserts that the summary reports no loss. An emulator has no perf events, without which a loss cannot be ruled out.
    #[track_caller]
    pub fn has_no_loss(&self) -> &Self {
        self.says(if is_cross_build() { "no known loss" } else { "nothing lost" })
    }

    #[track_caller]
    pub fn exits_with(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// Records a script that must succeed with no warning and no loss.
#[track_caller]
pub fn record(flags: &str, script: &str) -> Report {
    let sandbox = Sandbox::new();
    let outcome = run(&mut sandbox.profile(flags, script));
    outcome.exits_with(0).has_no_loss();
    assert!(!outcome.stderr.contains("warning"), "{outcome:#?}");
    let report = sandbox.report();
    assert_eq!(report.loss(), Loss::default());
    report
}

/// A command that has been started, with pipes for its standard streams.
pub struct Running {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    pub fn signal(&self, name: &str) {
        signal(name, &self.child.id().to_string());
    }

    pub fn signal_group(&self, name: &str) {
        signal(name, &format!("-{}", self.child.id()));
    }

    /// Signals the processes that the command has started, such as the program under gpuscope.
    pub fn signal_children(&self, name: &str) {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.child.id())).unwrap();
        let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok());
        signal(name, &String::from_iter(lists));
    }

    /// Closes the program's input, and waits for all that holds its output.
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let mut stdout = String::new();
        self.stdout.read_to_string(&mut stdout).unwrap();
        let output = self.child.wait_with_output().unwrap();
        Outcome { status: output.status, stdout, stderr: String::from_utf8(output.stderr).unwrap() }
    }
}

fn signal(name: &str, target: &str) {
    assert!(Command::new("sh").args(["-c", "kill -s $0 -- $1", name, target]).status().unwrap().success());
}

/// An open report.
pub struct Report {
    trace: Box<dyn Trace>,
    strings: Strings,
}

impl Report {
    pub fn rows<R: Row>(&self) -> Vec<R> {
        self.trace.rows().unwrap()
    }

    #[track_caller]
    pub fn only<R: Row>(&self) -> R {
        let mut rows = self.rows();
        assert_eq!(rows.len(), 1, "rows of {}", R::TABLE.name);
        rows.remove(0)
    }

    pub fn text(&self, id: StringId) -> &str {
        self.strings.text(id)
    }

    pub fn loss(&self) -> Loss {
        Loss::load(self.trace.as_ref()).unwrap()
    }

    /// Returns the names of the kernels, in the order in which they ran.
    pub fn kernels(&self) -> Vec<&str> {
        let mut kernels = self.rows::<kernel::Row>();
        kernels.sort_by_key(|kernel| kernel.start);
        kernels.iter().map(|kernel| self.text(kernel.short_name)).collect()
    }

    pub fn api_calls(&self) -> Vec<&str> {
        self.rows::<api_call::Row>().iter().map(|call| self.text(call.name)).collect()
    }

    /// Returns for each range with this label whether it ends before the recording does.
    pub fn closed(&self, label: &str) -> Vec<bool> {
        let end = self.rows::<session::Row>().pop().unwrap().duration.unwrap();
        self.nvtx(label).iter().map(|range| range.start + range.duration.unwrap() < end).collect()
    }

    pub fn nvtx(&self, label: &str) -> Vec<nvtx::Row> {
        let has_label =
            |row: &nvtx::Row| row.text.as_deref().or(row.registered_text.map(|id| self.text(id))) == Some(label);
        self.rows().into_iter().filter(has_label).collect()
    }
}
