//! Passes cubins to the launcher through a folder, as a framework's cubins take hundreds of megabytes and the launcher
//! needs few of them.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit};

const MAX_BYTES: u64 = 64 << 20;

fn path(folder: &Path, name: u64) -> PathBuf {
    folder.join(format!("{name:016x}.cubin"))
}

/// Writes a cubin to the folder, and returns its name, which is a hash of its content.
pub fn store(folder: &Path, cubin: &[u8]) -> Option<u64> {
    // A write past the limit would kill the program.
    let (file_limit, _) = getrlimit(Resource::RLIMIT_FSIZE).ok()?;
    if cubin.len() as u64 > file_limit.min(MAX_BYTES) {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(cubin);
    let name = hasher.finish();
    let path = path(folder, name);
    // Another process may be storing the same cubin.
    let partial = path.with_extension(std::process::id().to_string());
    let write = || std::fs::write(&partial, cubin).and_then(|()| std::fs::rename(&partial, &path));
    (path.exists() || write().is_ok()).then_some(name)
}

pub fn read(folder: &Path, name: u64) -> std::io::Result<Vec<u8>> {
    std::fs::read(path(folder, name))
}
