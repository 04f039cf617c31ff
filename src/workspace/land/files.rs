//! Replacing the files that a landing changes in a checkout.
//!
//! Git's own checkout would overwrite an ignored file, leave half a file after a kill, and run a
//! filter's script just after the worker's version had replaced it. So git writes the new files
//! elsewhere first, and this module moves them in.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, open_regular};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::status::{Blob, sha256};
use crate::wording::warn;
use crate::workspace::probe::has_no_symlinks;

/// The change to one path, as it is recorded.
#[derive(Deserialize, Serialize)]
pub(super) struct Placement {
    pub path: Bytes,
    becomes: Becomes,
    /// The file that was found there, and was shown to be the committed one. No other is replaced.
    found: Option<FileStamp>,
    /// Its SHA-256, which tells whether it was edited once its stamp has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hash: Option<String>,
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

/// What came of one placement.
#[derive(PartialEq)]
enum Placed {
    Done,
    /// The operator has changed the file since it was looked at, so it stays.
    Edited,
}

/// Moves the files from `staged` into the checkout at `root`. It returns how many were left as they
/// are because they had been edited. It goes on after a failure, and returns the first one.
///
/// It can be run again after a kill or a failure, since a file that is done has left `staged`.
pub(super) fn place(placements: &[Placement], staged: &Path, root: &Path) -> Result<usize> {
    // Removals go first, since a file may take the place of a directory, or the other way round.
    let (removals, others): (Vec<_>, Vec<_>) = placements
        .iter()
        .partition(|placement| placement.becomes == Becomes::Nothing);

    let mut edited = 0;
    let mut failure = None;
    for placement in removals.iter().chain(&others) {
        let path = show(root.join(placement.path.as_path()));
        let placed = placement.apply(staged, root);
        match placed.context(|| format!("cannot write {path}")) {
            Ok(Placed::Done) => {}
            Ok(Placed::Edited) => {
                edited += 1;
                warn(format!(
                    "{path} was left as it is, so git shows it as changed: \
                     it was changed during the landing"
                ));
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }

    for removal in removals {
        remove_emptied_dirs(root, removal.path.as_path());
    }
    failure.map_or(Ok(edited), Err)
}

/// The most room that `placements` need at any moment, in bytes.
pub(super) fn room_needed(placements: &[Placement], staged: &Path) -> u64 {
    let mut growth = 0;
    let mut largest_replaced = 0;
    for placement in placements {
        let staged = staged.join(placement.path.as_path()).symlink_metadata();
        let new = staged.map_or(0, |found| found.len());
        let old = placement.found.as_ref().map_or(0, |stamp| stamp.1);

        growth += new.saturating_sub(old);
        // The old file goes only once the new one is whole.
        largest_replaced = largest_replaced.max(new.min(old));
    }
    growth + largest_replaced
}

impl Placement {
    /// `found` is what the checkout has at `path` now.
    pub fn new(path: Bytes, becomes: Becomes, found: Option<&Metadata>) -> Self {
        Self {
            path,
            becomes,
            found: found.and_then(FileStamp::of),
            hash: None,
        }
    }

    /// Whether a file or a symlink is there now.
    pub fn replaces_a_file(&self) -> bool {
        self.found.is_some()
    }

    /// Call it while the file in the checkout at `root` is still the one that was found.
    pub fn note_content(&mut self, root: &Path) {
        let file = root.join(self.path.as_path());
        let hash = hash_of(&file);
        let stamp = file.symlink_metadata().ok();
        if stamp.as_ref().and_then(FileStamp::of) == self.found {
            self.hash = hash;
        }
    }

    fn apply(&self, staged: &Path, root: &Path) -> io::Result<Placed> {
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
            return Ok(Placed::Done);
        }

        let current = to.symlink_metadata().if_present()?;
        let current_file = current.as_ref().and_then(FileStamp::of);
        let is_other_file = current_file.is_some()
            && current_file != self.found
            && (self.hash.is_none() || hash_of(&to) != self.hash);
        // A kill may have come between placing the file and taking it out of `staged`.
        if is_other_file && self.becomes == Becomes::File && are_alike(&from, &to) {
            fs::remove_file(&from)?;
            return Ok(Placed::Done);
        }
        if !has_no_symlinks(dir) || is_other_file {
            return Ok(Placed::Edited);
        }

        if self.becomes == Becomes::File {
            if current.is_some_and(|current| current.is_dir()) {
                remove_empty_tree(&to)?;
            }
            fs::create_dir_all(dir)?;
            move_atomically(&from, &to)?;
            return Ok(Placed::Done);
        }
        if current_file.is_some() {
            fs::remove_file(&to)?;
        }
        if self.becomes == Becomes::Submodule {
            fs::create_dir_all(&to)?;
        }
        Ok(Placed::Done)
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

fn are_alike(one: &Path, other: &Path) -> bool {
    if one.is_symlink() || other.is_symlink() {
        return one.read_link().ok() == other.read_link().ok();
    }
    hash_of(one).is_some_and(|one| Some(one) == hash_of(other))
}

/// Returns `None` unless a regular file is there, and can be read.
fn hash_of(path: &Path) -> Option<String> {
    if path.is_symlink() {
        return None;
    }
    open_regular(path).and_then(sha256).ok()
}

/// Moves a file or a symlink so that `to` is never half written.
///
/// It is made anew beside `to`, as git would make it, so it takes that directory's group and ACL.
fn move_atomically(from: &Path, to: &Path) -> io::Result<()> {
    // The name is always the same, so that the next try replaces what a kill left.
    let draft = to.with_file_name(".wtjail-landing.lock");
    fs::remove_file(&draft).if_present()?;

    if let Err(error) = make_like(from, &draft).and_then(|()| fs::rename(&draft, to)) {
        fs::remove_file(&draft).ignore("removing a draft");
        return Err(error);
    }
    fs::remove_file(from)
}

fn make_like(model: &Path, new: &Path) -> io::Result<()> {
    if let Ok(target) = model.read_link() {
        return symlink(target, new);
    }

    let mut content = File::open(model)?;
    let is_executable = content.metadata()?.mode() & 0o100 != 0;
    let mut options = File::options();
    options.write(true).create_new(true);
    options.mode(if is_executable { 0o777 } else { 0o666 });
    io::copy(&mut content, &mut options.open(new)?)?;
    Ok(())
}
