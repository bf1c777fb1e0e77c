//! Finds out whether a program gains privileges on `exec`. The kernel withholds them from a traced one, so we detach
//! from it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use super::ptrace::has_capabilities;
use crate::RunOptions;

fn gains_privileges(file: &Path) -> bool {
    let is_marked = || file.metadata().is_ok_and(|file| file.mode() & 0o6000 != 0) || has_capabilities(file);
    !Uid::effective().is_root() && is_marked()
}

/// Returns whether the program to launch is setuid, setgid or has file capabilities.
pub fn program_gains_privileges(options: &RunOptions) -> bool {
    if options.program.as_bytes().contains(&b'/') {
        return gains_privileges(options.program.as_ref());
    }
    let folders = options.variable("PATH".as_ref()).unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(&options.program));
    candidates.find(|file| file.is_file()).is_some_and(|file| gains_privileges(&file))
}

/// Returns the same for a thread that is about to call `execve` with the path at this address.
pub fn exec_gains_privileges(tid: u32, path: u64) -> bool {
    let file = || -> Option<PathBuf> {
        let mut bytes = [0; 4096];
        File::open(format!("/proc/{tid}/mem")).ok()?.read_at(&mut bytes, path).ok()?;
        let path = OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes());
        Some(Path::new(&format!("/proc/{tid}/cwd")).join(path))
    };
    file().is_some_and(|file| gains_privileges(&file))
}
