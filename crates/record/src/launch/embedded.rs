//! The libraries that are embedded in this binary, and their unpacking to a folder from which a program can load them.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::Uid;

use crate::{Error, Result};

/// A shared library that is embedded in this binary.
pub struct EmbeddedLibrary {
    bytes: &'static [u8],
    /// The name includes a hash of the content, so that several versions of gpuscope can share a cache.
    pub file_name: &'static str,
}

macro_rules! library {
    ($name:literal) => {
        EmbeddedLibrary {
            bytes: include_bytes!(env!(concat!($name, ".path"))),
            file_name: concat!("libgpuscope-", $name, "-", env!(concat!($name, ".hash")), ".so"),
        }
    };
}

pub static COLLECTOR: EmbeddedLibrary = library!("collector");
pub static PRELOAD: EmbeddedLibrary = library!("preload");
pub static PRELOAD_GRAPHICS: EmbeddedLibrary = library!("preload-graphics");
pub static PRELOAD_MPI: EmbeddedLibrary = library!("preload-mpi");

/// Returns the path of a copy that is known to load. The driver silently ignores a library that does not.
pub fn unpack(library: &EmbeddedLibrary) -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let own =
        [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache")), variable("XDG_RUNTIME_DIR")];
    let own = own.into_iter().flatten().map(|folder| folder.join("gpuscope"));
    let shared = [std::env::temp_dir(), "/dev/shm".into(), "/var/tmp".into()];
    let shared = shared.into_iter().map(|folder| folder.join(format!("gpuscope-{}", Uid::effective())));

    let mut failures = Vec::new();
    for folder in own.chain(shared).filter(|folder| folder.is_absolute()) {
        match unpack_into(&folder, library) {
            Ok(path) => return Ok(path),
            Err(cause) => {
                log::debug!("cannot unpack {} into {}: {cause}", library.file_name, folder.display());
                failures.push(format!("{} ({cause})", folder.display()));
            }
        }
    }
    Err(Error::Collector(failures))
}

fn unpack_into(folder: &Path, library: &EmbeddedLibrary) -> io::Result<PathBuf> {
    if folder.to_string_lossy().contains([' ', ':', ';']) {
        return Err(io::Error::other("LD_PRELOAD cannot hold a path with a space, colon or semicolon"));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let owner = folder.symlink_metadata()?;
    if owner.uid() != Uid::effective().as_raw() || folder.metadata()?.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    let path = folder.join(library.file_name);
    write_unless_equal(&path, library.bytes)?;
    trial::load(&path)?;
    Ok(path)
}

/// Writes a file so that another run, which may be reading it, never sees a part of it.
pub fn write_unless_equal(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if !fs::read(path).is_ok_and(|present| present == bytes) {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path)?;
    }
    Ok(())
}

#[allow(unsafe_code)]
mod trial {
    use std::error::Error;

    pub fn load(library: &std::path::Path) -> std::io::Result<()> {
        // SAFETY: the file is ours, byte for byte, and it is loaded locally, so it interposes no function.
        let loaded = unsafe { libloading::Library::new(library) };
        loaded.map(drop).map_err(|error| std::io::Error::other(error.source().unwrap_or(&error).to_string()))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_tampered_copy_is_replaced() {
        let cache = tempfile::tempdir().unwrap();
        let folder = cache.path().join("gpuscope");
        DirBuilder::new().mode(0o700).create(&folder).unwrap();
        fs::write(folder.join(COLLECTOR.file_name), "not a library").unwrap();
        assert!(fs::read(unpack_into(&folder, &COLLECTOR).unwrap()).unwrap() == COLLECTOR.bytes);
    }

    #[test]
    fn a_folder_that_others_can_write_is_refused() {
        let cache = tempfile::tempdir().unwrap();
        fs::set_permissions(cache.path(), fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(unpack_into(cache.path(), &COLLECTOR).unwrap_err().to_string(), "other users can write to it");
    }
}
