//! The `.nsys-rep` file. Its format is not documented, so the user's own nsys converts it.

use std::ffi::OsString;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::SqliteExport;
use crate::{Error, Result};

/// The first bytes of a `.nsys-rep`, and of the `.qdrep` before it.
pub const REPORT_MAGIC: &[u8] = b"NVIDIA Tegra Profiler Report";

/// This variable is set for the nsys that gpuscope runs. A gpuscope that sees it was started by an "nsys" that is only
/// a wrapper.
const CONVERTING: &str = "GPUSCOPE_RUNNING_NSYS";
/// Without this flag nsys leaves out the payloads of NVTX ranges, in which NCCL names its communicators.
const WITH_PAYLOADS: &str = "--include-json";

/// Converts a report in `folder`, which must be private and empty, and opens the result. The open file outlives the
/// folder.
pub fn open_report(path: &Path, folder: &Path) -> Result<SqliteExport> {
    let no_nsys = || Error::NoNsys { command: export_command(path) };
    let nsys = find_nsys().ok_or_else(no_nsys)?;
    // nsys goes by the extension, and takes some characters in a name for its own patterns.
    let extension = path.extension().filter(|extension| *extension == "qdrep").unwrap_or("nsys-rep".as_ref());
    let input = folder.join("report").with_extension(extension);
    let output = folder.join("report.sqlite");
    symlink(path.canonicalize()?, &input)?;

    log::debug!("converting {} with {}", path.display(), nsys.display());
    let export = |flags: &[&str]| {
        let mut command = Command::new(&nsys);
        command.args(["export", "--type", "sqlite", "--output"]).arg(&output).args(flags).arg(&input);
        command.env(CONVERTING, "1").stdin(Stdio::null()).output().map_err(|error| Error::NsysFailed(error.to_string()))
    };
    let mut ran = export(&[WITH_PAYLOADS, "true"])?;
    // An older nsys names the flag that it does not know.
    if !ran.status.success() && String::from_utf8_lossy(&ran.stderr).contains(WITH_PAYLOADS) {
        ran = export(&[])?;
    }
    if !ran.status.success() || !output.exists() {
        let message =
            last_line(&ran.stderr).or_else(|| last_line(&ran.stdout)).unwrap_or_else(|| ran.status.to_string());
        if message.starts_with("gpuscope:") {
            return Err(no_nsys());
        }
        return Err(Error::NsysFailed(message.replace(&*input.to_string_lossy(), &path.to_string_lossy())));
    }
    SqliteExport::open(&output)
}

fn find_nsys() -> Option<PathBuf> {
    if std::env::var_os(CONVERTING).is_some() {
        return None;
    }
    let identity = |file: &std::fs::Metadata| (file.dev(), file.ino());
    let this_program = std::env::current_exe().and_then(std::fs::metadata).ok().as_ref().map(identity);
    let is_nsys = |candidate: &PathBuf| {
        let runnable = |file: &std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        candidate.metadata().is_ok_and(|file| runnable(&file) && Some(identity(&file)) != this_program)
            && candidate.canonicalize().is_ok_and(|target| !target.ends_with("gpuscope"))
    };
    let search_path: OsString = std::env::var_os("PATH")?;
    std::env::split_paths(&search_path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("nsys"))
        .find(is_nsys)
}

fn export_command(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c));
    let word = if is_plain { path.into_owned() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!("nsys export --type sqlite {WITH_PAYLOADS} true {word}")
}

fn last_line(output: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(output);
    text.split(['\n', '\r']).map(str::trim).rfind(|line| !line.is_empty()).map(str::to_owned)
}
