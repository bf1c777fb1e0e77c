//! Moves a finished draft to its destination, and replaces what is there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::OutputTarget;
use crate::ErrorCause;

/// Gives a draft the permissions of the output that it replaces, and syncs it to disk before the old output is removed.
pub(super) fn prepare(draft: &Path, destination: &Path) -> io::Result<()> {
    let Ok(old) = destination.metadata() else { return Ok(()) };
    sync(draft)?;
    if old.is_dir() == draft.is_dir() { fs::set_permissions(draft, old.permissions()) } else { Ok(()) }
}

fn sync(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        path.read_dir()?.try_for_each(|entry| sync(&entry?.path()))
    } else {
        File::open(path)?.sync_data()
    }
}

/// Moves the draft. The old output ends up beside the draft, or back at the destination after a failure.
pub(super) fn move_to_destination(draft: &Path, destination: &Path, target: &OutputTarget) -> Result<(), ErrorCause> {
    // Another writer may have taken the destination while the draft was written.
    target.check_replaceable(destination)?;
    destination.parent().map(fs::create_dir_all).transpose()?;
    if !target.overwrite {
        return publish_new(draft, destination);
    } else if draft.is_dir() {
        return Ok(replace_folder(draft, destination)?);
    }
    Ok(rename_after_removing(draft, destination, target.side_files(destination))?)
}

/// Gives the draft its name without replacing anything. It fails if another writer has taken the name.
fn publish_new(draft: &Path, destination: &Path) -> Result<(), ErrorCause> {
    // Unlike a rename, a link replaces nothing. Folders and some file systems have no links.
    let claimed = fs::hard_link(draft, destination).or_else(|error| {
        if destination.symlink_metadata().is_ok() { Err(error) } else { fs::rename(draft, destination) }
    });
    claimed.map_err(|error| if destination.symlink_metadata().is_ok() { ErrorCause::Exists } else { error.into() })
}

fn replace_folder(draft: &Path, destination: &Path) -> io::Result<()> {
    let exchange = || renameat_with(CWD, draft, CWD, destination, RenameFlags::EXCHANGE);
    // NFS cannot exchange two names, so the old folder is moved away first.
    fs::rename(draft, destination)
        .or_else(|_| exchange())
        .or_else(|_| rename_after_removing(draft, destination, vec![destination.into()]))
}

fn rename_after_removing(draft: &Path, destination: &Path, old_paths: Vec<PathBuf>) -> io::Result<()> {
    let mut moved = Vec::new();
    let move_away = |(index, path): (usize, PathBuf)| {
        let away = draft.with_file_name(format!("replaced-{index}"));
        match fs::rename(&path, &away) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map(|()| moved.push((away, path))),
        }
    };
    let renamed =
        old_paths.into_iter().enumerate().try_for_each(move_away).and_then(|()| fs::rename(draft, destination));
    if renamed.is_err() {
        moved.iter().for_each(|(away, path)| _ = fs::rename(away, path));
    }
    renamed
}
