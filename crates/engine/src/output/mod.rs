//! The one way in which commands write files. An output is written as a draft in a hidden folder near its destination,
//! and moved there once it is complete.

mod replace;
mod target;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::scratch::ScratchFolder;
use crate::{Error, ErrorCause, Result};
pub use target::{OutputKind, OutputTarget};

/// An output that is being written. If it is dropped before it is published, nothing has changed.
pub struct StagedOutput {
    folder: ScratchFolder,
    target: OutputTarget,
}

impl StagedOutput {
    /// Fails if the output cannot be written, so that this is known before any long work.
    pub fn new(target: OutputTarget) -> Result<Self> {
        let near = match &target.destination {
            Some(destination) => {
                destination.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(destination).to_owned()
            }
            None => std::env::temp_dir(),
        };
        Ok(Self { folder: ScratchFolder::new_in(&near).map_err(|cause| Error::new(&target.name, cause))?, target })
    }

    /// A folder for intermediate files, on the file system of the output.
    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The output's name, as it was given.
    pub fn output(&self) -> &Path {
        &self.target.name
    }

    /// Returns the path to write the output to.
    pub fn draft(&self) -> PathBuf {
        self.folder().join("draft")
    }

    /// Moves the draft to its destination, or copies it to standard output.
    pub fn publish(&self) -> Result<()> {
        let published = match &self.target.destination {
            Some(destination) => {
                replace::prepare(&self.draft(), destination).map_err(ErrorCause::from).and_then(|()| {
                    self.folder.uninterrupted(|| replace::move_to_destination(&self.draft(), destination, &self.target))
                })
            }
            None => self.copy_to_standard_output().map_err(ErrorCause::from),
        };
        published.map_err(|cause| Error::new(self.output(), cause))
    }

    fn copy_to_standard_output(&self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        match io::copy(&mut File::open(self.draft())?, &mut out).and_then(|_| out.flush()) {
            // The reader has all that it wants, as with `head`.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }
}
