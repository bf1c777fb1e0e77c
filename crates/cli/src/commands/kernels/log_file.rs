//! Opens the file of `--log-file`, and refuses to overwrite an input or a report with it.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use gpuscope_engine::{OutputKind, OutputTarget, StagedOutput};

use super::Args;

const REPORT_EXTENSIONS: [&str; 5] = ["gsrep", "ncu-rep", "ncu-repz", "nsys-rep", "sqlite"];

/// An open log, which replaces an existing file of its name when it is published.
pub struct LogFile {
    pub file: File,
    /// The pending replacement. It is `None` for a stream, and for a log that is already published.
    staging: Option<StagedOutput>,
}

impl LogFile {
    /// Opens the log. When a program is launched, the log is published at once, so that it can be followed and survives
    /// a crash.
    pub fn open(path: &Path, args: &Args) -> Result<Self> {
        if let Some(stream) = open_stream(path) {
            return Ok(Self {
                file: stream.with_context(|| format!("cannot write {}", path.display()))?,
                staging: None,
            });
        }
        let target = OutputTarget::new(path, OutputKind::File, true, &inputs(args))?;
        let is_report = path.extension().is_some_and(|own| REPORT_EXTENSIONS.iter().any(|known| own == *known));
        ensure!(!is_report, "{} is the name of a report; choose another for --log-file", path.display());
        ensure!(!is_binary(path), "{} exists, and is no log; choose another name for --log-file", path.display());
        let staging = StagedOutput::new(target)?;
        let file = File::create(staging.draft()).with_context(|| format!("cannot write {}", path.display()))?;
        let mut log = Self { file, staging: Some(staging) };
        if !args.program.is_empty() {
            log.publish()?;
        }
        Ok(log)
    }

    pub fn is_out_of_space(error: &io::Error) -> bool {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge)
    }

    pub fn publish(&mut self) -> Result<()> {
        Ok(self.staging.take().map_or(Ok(()), |staging| staging.publish())?)
    }
}

/// Opens a standard stream, a descriptor, a device or a pipe. It returns `None` for the name of an ordinary file.
fn open_stream(path: &Path) -> Option<io::Result<File>> {
    let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc");
    match path.to_str() {
        Some("stdout" | "-" | "/dev/stdout") => Some(io::stdout().as_fd().try_clone_to_owned().map(File::from)),
        Some("stderr" | "/dev/stderr") => Some(io::stderr().as_fd().try_clone_to_owned().map(File::from)),
        _ if is_descriptor || path.exists() && !path.is_file() => Some(File::options().append(true).open(path)),
        _ => None,
    }
}

/// Returns the files that the command reads, and the existing files that the program's arguments name.
fn inputs(args: &Args) -> Vec<PathBuf> {
    let words = args.program.iter().flat_map(|word| {
        let value = word.to_str().and_then(|word| word.split_once('=')).map(|(_, value)| PathBuf::from(value));
        value.into_iter().chain([PathBuf::from(word)])
    });
    let named = args.import.iter().chain(&args.cupti).cloned();
    words.filter(|path| path.is_file()).chain(named).chain(args.config_options().input_files()).collect()
}

fn is_binary(path: &Path) -> bool {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(4096).read_to_end(&mut head)).is_ok() && head.contains(&0)
}
