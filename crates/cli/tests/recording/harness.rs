use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use gpuscope_model::tables::{api_call, kernel, nvtx, session};
use gpuscope_model::{Loss, Row, StringId, Strings, Trace};
use signal_hook::consts::{SIGHUP, SIGINT};
use signal_hook::flag::register_conditional_default;
use tempfile::TempDir;

pub const GPUSCOPE: &str = env!("CARGO_BIN_EXE_gpuscope");

const DRIVER_FLAGS: &str = "-shared -Wl,-soname,libcuda.so.1";
const CUPTI_FLAGS: &str = "-shared -Wl,-soname,libcupti.so.13 libcuda.so.1";

/// A folder with `libcuda.so.1`, `libcupti.so.13`, `program`, `program-with-cupti` and `hot`.
pub static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    build(
        "stand_in",
        &[
            ("driver.c", "libcuda.so.1", DRIVER_FLAGS),
            ("cupti.c", "libcupti.so.13", CUPTI_FLAGS),
            ("program.c", "program", "-Wl,-z,relro,-z,now libcuda.so.1"),
            ("../programs/hot.c", "hot", "-fomit-frame-pointer"),
            ("program.c", "program-with-cupti", "-Wl,--no-as-needed libcuda.so.1 libcupti.so.13"),
        ],
    )
});

/// The same for a GPU that runs kernels and counts.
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

/// Takes the source, the output and the flags of each.
fn build(name: &str, targets: &[(&str, &str, &str)]) -> PathBuf {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recording").join(name);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    for (source, output, flags) in targets {
        // Test runners that use a process for each test build side by side.
        let partial = folder.join(format!("{output}.{}", std::process::id()));
        let mut compiler = Command::new("cc");
        compiler
            .current_dir(&folder)
            .args("-O1 -Wall -Wextra -Werror -fPIC -pthread".split(' '))
            .arg(sources.join(source));
        assert!(compiler.args(flags.split(' ')).args(["-ldl", "-o"]).arg(&partial).status().unwrap().success());
        std::fs::rename(partial, folder.join(output)).unwrap();
    }
    folder
}

pub struct Sandbox(TempDir, &'static Path);

impl Sandbox {
    pub fn new() -> Self {
        Self::with(&STAND_IN)
    }

    pub fn counting() -> Self {
        Self::with(&COUNTING_STAND_IN)
    }

    fn with(stand_in: &'static Path) -> Self {
        // Tests in the background or under nohup ignore these, and their programs would inherit that; a handler is reset.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            _ = [SIGINT, SIGHUP].map(|signal| register_conditional_default(signal, Arc::new(true.into())).unwrap())
        });
        Self(TempDir::new().unwrap(), stand_in)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs in the sandbox, in a process group of its own, with the stand-ins on its paths.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).process_group(0).env_clear();
        command.env("PATH", format!("{}:/usr/bin:/bin", self.1.display())).env("LD_LIBRARY_PATH", self.1);
        command.env("XDG_CACHE_HOME", self.path("cache"));
        command.env("STAND_IN_CUBIN", concat!(env!("CARGO_MANIFEST_DIR"), "/../cubin/tests/fixtures/uses.sm_90.cubin"));
        command
    }

    pub fn gpuscope(&self, words: &str) -> Command {
        let mut command = self.command(GPUSCOPE);
        command.args(words.split_whitespace());
        command
    }

    /// Builds one of `programs`, as `./NAME`. False, with a note, on a machine that lacks what it takes.
    pub fn compile(&self, name: &str, compiler: &str) -> bool {
        let (compiler, flags) = compiler.split_once(' ').unwrap_or((compiler, ""));
        let mut command = Command::new(compiler);
        command.arg(program(&format!("{name}.c"))).args("-O1 -Wall -Wextra -Werror -pthread".split(' '));
        let built = command.args(flags.split_whitespace()).arg("-o").arg(self.path(name)).output();
        let is_built = built.as_ref().is_ok_and(|built| built.status.success());
        if !is_built {
            assert!(compiler != "cc" || !flags.is_empty(), "{built:?}");
            skip(&format!("{compiler} {flags} cannot build {name}.c: {built:?}"));
        }
        is_built
    }

    /// The rows of a report, by their headings.
    pub fn stats(&self, report: &str, file: &str) -> Vec<BTreeMap<String, String>> {
        let csv = run(&mut self.gpuscope(&format!("stats -f csv -r {report} {file}"))).exits_with(0).stdout.clone();
        csv::Reader::from_reader(csv.as_bytes()).into_deserialize().map(Result::unwrap).collect()
    }

    /// The count of each name in a summary of `report.gsrep`.
    pub fn counts(&self, report: &str) -> BTreeMap<String, u64> {
        let count = |row: &BTreeMap<String, String>| {
            ["Num Calls", "Count", "Instances"].iter().find_map(|name| row.get(*name)?.parse().ok())
        };
        self.stats(report, "report.gsrep").iter().map(|row| (row["Name"].clone(), count(row).unwrap())).collect()
    }

    pub fn profile(&self, flags: &str, script: &str) -> Command {
        self.gpuscope(&format!("profile -o report {flags} program {script}"))
    }

    /// For a script that calls CUPTI itself.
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

pub fn program(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recording/programs").join(file)
}

/// A test cannot run on this machine. In CI every one must.
pub fn skip(cause: &str) {
    assert!(std::env::var_os("GPUSCOPE_NEEDS_ALL").is_none(), "{cause}");
    eprintln!("skipped: {cause}");
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn exits_with(&self, code: i32) -> &Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }
}

pub fn run(command: &mut Command) -> Outcome {
    Running::start(command).finish()
}

/// Records a script that must succeed with no warning and no loss.
#[track_caller]
pub fn record(flags: &str, script: &str) -> Report {
    let sandbox = Sandbox::new();
    let outcome = run(&mut sandbox.profile(flags, script));
    outcome.exits_with(0).says("nothing lost");
    assert!(!outcome.stderr.contains("warning"), "{outcome:#?}");
    let report = sandbox.report();
    assert_eq!(report.loss(), Loss::default());
    report
}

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

    /// The names of the kernels, in the order in which they ran.
    pub fn kernels(&self) -> Vec<&str> {
        let mut kernels = self.rows::<kernel::Row>();
        kernels.sort_by_key(|kernel| kernel.start);
        kernels.iter().map(|kernel| self.text(kernel.short_name)).collect()
    }

    pub fn api_calls(&self) -> Vec<&str> {
        self.rows::<api_call::Row>().iter().map(|call| self.text(call.name)).collect()
    }

    /// For each range with this label, whether it ends before the recording does.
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
