//! Replacing the files that a landing changes in a checkout.
//!
//! Git's own checkout would overwrite an ignored file, leave half a file after a kill, and run a
//! filter's script just after the worker's version had replaced it. So git writes the new files
//! elsewhere first, and this module moves them in.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::status::Blob;
use crate::wording::warn;
use crate::workspace::probe::has_no_symlinks;

/// The change to one path, as it is recorded.
#[derive(Deserialize, Serialize)]
pub(super) struct Placement {
    pub path: Bytes,
    becomes: Becomes,
    /// The file that was found there, and was shown to be the committed one. No other is replaced.
    found: Option<FileStamp>,
}

/// What the new commit has at a path.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Becomes {
    Nothing,
    File,
    Submodule,
}

impl Becomes {
    pub fn of(new: Option<Blob>) -> Self {
        match new {
            None => Self::Nothing,
            Some(blob) if blob.is_submodule() => Self::Submodule,
            Some(_) => Self::File,
        }
    }
}

/// A file's inode, its size, and its ctime in seconds and nanoseconds.
#[derive(Deserialize, PartialEq, Serialize)]
struct FileStamp(u64, u64, i64, i64);

impl FileStamp {
    /// Returns `None` for a directory, which is never removed with anything in it.
    fn of(found: &Metadata) -> Option<Self> {
        if found.is_dir() {
            return None;
        }
        Some(Self(
            found.ino(),
            found.size(),
            found.ctime(),
            found.ctime_nsec(),
        ))
    }
}

/// Moves the files from `staged` into the checkout at `root`.
///
/// It can be run again after a kill, since a file that is done has left `staged`.
pub(super) fn place(placements: &[Placement], staged: &Path, root: &Path) {
    // Removals go first, since a file may take the place of a directory, or the other way round.
    let (removals, others): (Vec<_>, Vec<_>) = placements
        .iter()
        .partition(|placement| placement.becomes == Becomes::Nothing);
    for placement in removals.iter().chain(&others) {
        if let Err(error) = placement.apply(staged, root) {
            let path = show(root.join(placement.path.as_path()));
            warn(format!(
                "{path} was left as it is, so git shows it as changed: {error}"
            ));
        }
    }

    for removal in removals {
        remove_emptied_dirs(root, removal.path.as_path());
    }
}

impl Placement {
    /// `found` is what the checkout has at `path` now.
    pub fn new(path: Bytes, becomes: Becomes, found: Option<&Metadata>) -> Self {
        Self {
            path,
            becomes,
            found: found.and_then(FileStamp::of),
        }
    }

    fn apply(&self, staged: &Path, root: &Path) -> io::Result<()> {
        let from = staged.join(self.path.as_path());
        let to = root.join(self.path.as_path());
        let dir = to.parent().unwrap_or(root);

        let is_done = match self.becomes {
            Becomes::File => from.symlink_metadata().if_present()?.is_none(),
            // The file went with its directory, if a symlink has already replaced that.
            Becomes::Nothing => !has_no_symlinks(dir),
            Becomes::Submodule => false,
        };
        if is_done {
            return Ok(());
        }

        let current = to.symlink_metadata().if_present()?;
        let current_file = current.as_ref().and_then(FileStamp::of);
        let is_other_file = current_file.is_some() && current_file != self.found;
        if !has_no_symlinks(dir) || is_other_file {
            return Err(io::Error::other("it was changed during the landing"));
        }

        if self.becomes == Becomes::File {
            if current.is_some_and(|current| current.is_dir()) {
                remove_empty_tree(&to)?;
            }
            fs::create_dir_all(dir)?;
            return move_atomically(&from, &to);
        }
        if current_file.is_some() {
            fs::remove_file(&to)?;
        }
        if self.becomes == Becomes::Submodule {
            fs::create_dir_all(&to)?;
        }
        Ok(())
    }
}

/// Removes the directories at and above the relative path `removed`, as far as they are empty.
fn remove_emptied_dirs(root: &Path, removed: &Path) {
    for ancestor in removed.ancestors() {
        if ancestor.as_os_str().is_empty() {
            return;
        }
        let dir = root.join(ancestor);
        if dir.is_dir() && has_no_symlinks(&dir) && fs::remove_dir(&dir).is_err() {
            return;
        }
    }
}

/// Removes a tree of directories, and fails if there is a file in it.
fn remove_empty_tree(dir: &Path) -> io::Result<()> {
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_empty_tree(&entry.path())?;
        }
    }
    fs::remove_dir(dir)
}

/// Moves a file or a symlink, even to another file system, so that `to` is never half written.
fn move_atomically(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        renamed => return renamed,
    }

    // The name is always the same, so that the next try replaces what a kill left.
    let draft = to.with_file_name(".wtjail-landing.lock");
    fs::remove_file(&draft).if_present()?;
    if let Ok(target) = from.read_link() {
        symlink(target, &draft)?;
    } else {
        fs::copy(from, &draft)?;
    }
    fs::rename(draft, to)?;
    fs::remove_file(from)
}
