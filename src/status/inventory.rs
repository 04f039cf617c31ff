//! All that one checkout holds beyond its commit, whatever its index says not to look at.
//!
//! Removing a workspace relies on this list, so what cannot be read is an error and is not skipped.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gix::ObjectId;
use gix::index::Entry;

use super::compare::compare;
use super::content::Untracked;
use super::deep;
use super::files::Scrutiny;
use super::open::tip_of;
use super::versions::{Blob, Versions};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::read_at_most;
use crate::core::base::{Result, lock};
use crate::core::repo::Checkout;
use crate::discover::checkout_at;

/// A write that a kill cuts off ends at a multiple of this.
const PAGE: u64 = 4096;

#[derive(Debug, PartialEq)]
pub enum Uncommitted {
    /// The file in the working tree is new or changed.
    File,
    /// The index has a version that is in neither the commit nor the working tree.
    Staged(ObjectId),
    Deletion,
    /// The file is the first pages of the committed one, or is empty.
    Truncation,
}

pub struct Inventory {
    /// Paths from the root. A path comes twice if its file and its staged version both differ.
    pub uncommitted: Vec<(Bytes, Uncommitted)>,
    /// The directories that the index has as submodules. They have not been looked into.
    pub submodules: Vec<PathBuf>,
}

/// Ignored files, and the worktrees that git has on record, are left out.
pub fn inventory(checkout: &Checkout) -> Result<Inventory> {
    let submodules = Mutex::new(Vec::new());
    let note_submodule = |root: &Path, entry: &Entry| {
        lock(&submodules).push(root.to_owned());
        submodule_commit(root, entry)
    };
    let dirty = compare(
        checkout,
        tip_of(checkout)?,
        Scrutiny::Complete,
        Untracked::ReadWhere(&|_| false),
        &note_submodule,
    )?;

    let mut uncommitted = Vec::new();
    for (path, versions) in dirty {
        if let Some(change) = in_working_tree(checkout, &path, versions) {
            uncommitted.push((path.clone(), change));
        }
        if let Some(change) = only_in_index(versions) {
            uncommitted.push((path, change));
        }
    }

    Ok(Inventory {
        uncommitted,
        submodules: std::mem::take(&mut lock(&submodules)),
    })
}

/// The commit that a submodule has checked out, or the staged one if it has none.
fn submodule_commit(root: &Path, entry: &Entry) -> Result<ObjectId> {
    let Some(submodule) = checkout_at(root)? else {
        return Ok(entry.id);
    };
    Ok(tip_of(&submodule)?.unwrap_or(entry.id))
}

fn in_working_tree(checkout: &Checkout, path: &Bytes, versions: Versions) -> Option<Uncommitted> {
    if versions.file == versions.committed {
        return None;
    }
    if versions.file.is_none() {
        return Some(Uncommitted::Deletion);
    }

    // A file that cannot be shown to be a truncation counts as work.
    match versions.committed {
        Some(whole) if is_truncation(checkout, path, whole) == Some(true) => {
            Some(Uncommitted::Truncation)
        }
        _ => Some(Uncommitted::File),
    }
}

fn only_in_index(versions: Versions) -> Option<Uncommitted> {
    if versions.staged == versions.committed || versions.staged == versions.file {
        return None;
    }
    match versions.staged {
        Some(staged) => Some(Uncommitted::Staged(staged.id)),
        None => Some(Uncommitted::Deletion),
    }
}

/// Whether the file at `path` is the first pages of `whole`. `None` if either cannot be read.
fn is_truncation(checkout: &Checkout, path: &Bytes, whole: Blob) -> Option<bool> {
    let file = deep::open_file(&checkout.root.join(path.as_path())).ok()?;
    let length = file.metadata().ok()?.len();
    if !length.is_multiple_of(PAGE) {
        return Some(false);
    }

    let objects = checkout.repo.open().ok()?;
    let whole = objects.find_blob(whole.id).ok()?.take_data();
    if length >= whole.len() as u64 {
        return Some(false);
    }

    let start = read_at_most(file, length).ok()?;
    Some(whole.starts_with(&start))
}
