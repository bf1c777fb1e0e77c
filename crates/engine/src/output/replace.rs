//! Puts a finished draft in the place of an output.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Target;
use crate::Cause;

/// Gives a draft the permissions of what it replaces, and makes sure that it is on disk before that is given up.
pub(super) fn prepare(draft: &Path, place: &Path) -> io::Result<()> {
    let Ok(old) = place.metadata() else { return Ok(()) };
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

/// What was there ends up beside the draft. After a failure it is back in its place.
pub(super) fn move_into_place(draft: &Path, place: &Path, target: &Target) -> Result<(), Cause> {
    // The place may have been taken while the draft was written.
    target.check_replaceable(place)?;
    place.parent().map(fs::create_dir_all).transpose()?;
    if !target.overwrite {
        return claim(draft, place);
    } else if draft.is_dir() {
        return Ok(replace_folder(draft, place)?);
    }
    Ok(rename_after_removing(draft, place, target.side_files(place))?)
}

/// Fails if another writer has taken the name.
fn claim(draft: &Path, place: &Path) -> Result<(), Cause> {
    // Unlike a rename, a link replaces nothing. Folders and some file systems have no links.
    let claimed = fs::hard_link(draft, place)
        .or_else(|error| if place.symlink_metadata().is_ok() { Err(error) } else { fs::rename(draft, place) });
    claimed.map_err(|error| if place.symlink_metadata().is_ok() { Cause::Exists } else { error.into() })
}

fn replace_folder(draft: &Path, place: &Path) -> io::Result<()> {
    let exchange = || renameat_with(CWD, draft, CWD, place, RenameFlags::EXCHANGE);
    // NFS cannot exchange two names, so the old folder is moved away first.
    fs::rename(draft, place)
        .or_else(|_| exchange())
        .or_else(|_| rename_after_removing(draft, place, vec![place.into()]))
}

fn rename_after_removing(draft: &Path, place: &Path, obstacles: Vec<PathBuf>) -> io::Result<()> {
    let mut moved = Vec::new();
    let move_away = |(index, path): (usize, PathBuf)| {
        let away = draft.with_file_name(format!("replaced-{index}"));
        match fs::rename(&path, &away) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result.map(|()| moved.push((away, path))),
        }
    };
    let renamed = obstacles.into_iter().enumerate().try_for_each(move_away).and_then(|()| fs::rename(draft, place));
    if renamed.is_err() {
        moved.iter().for_each(|(away, path)| _ = fs::rename(away, path));
    }
    renamed
}
