//! All that one checkout holds beyond its commit, whatever its index says not to look at.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use gix::ObjectId;
use gix::index::Entry;

use super::compare::{compare, tip_of};
use super::content::Untracked;
use super::deep;
use super::files::Scrutiny;
use super::versions::{Blob, Versions};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::read_at_most;
use crate::core::base::{Result, lock};
use crate::core::repo::Checkout;

/// A write that a kill cuts off ends at a multiple of this.
const PAGE: u64 = 4096;

pub enum Uncommitted {
    /// What is in the working tree.
    File,
    /// A version that is in neither the commit nor the working tree.
    Staged(ObjectId),
    Deletion,
    /// The file is the first pages of the committed one, or is empty.
    Truncation,
}

pub struct Inventory {
    /// By their paths from the root. One can come twice.
    pub uncommitted: Vec<(Bytes, Uncommitted)>,
    /// The directories that the index has as submodules. They have not been looked into.
    pub submodules: Vec<PathBuf>,
}

/// Ignored files, and the worktrees that git has on record, are left out. What cannot be read is an error.
pub fn inventory(checkout: &Checkout) -> Result<Inventory> {
    let submodules = Mutex::new(Vec::new());
    let submodule_id = |root: &Path, entry: &Entry| {
        lock(&submodules).push(root.to_owned());
        Ok(crate::discover::checkout_at(root)?
            .map(|inner| tip_of(&inner))
            .transpose()?
            .flatten()
            .unwrap_or(entry.id))
    };
    let mut uncommitted = Vec::new();
    for (path, versions) in compare(
        checkout,
        tip_of(checkout)?,
        Scrutiny::Complete,
        Untracked::Read,
        &submodule_id,
    )? {
        let Versions {
            committed,
            staged,
            file,
        } = versions;
        let in_tree = match file {
            _ if file == committed => None,
            None => Some(Uncommitted::Deletion),
            Some(_)
                if committed
                    .is_some_and(|whole| is_start_of(checkout, &path, whole) == Some(true)) =>
            {
                Some(Uncommitted::Truncation)
            }
            Some(_) => Some(Uncommitted::File),
        };
        let in_index = (staged != committed && staged != file).then(|| {
            staged.map_or(Uncommitted::Deletion, |staged| {
                Uncommitted::Staged(staged.id)
            })
        });
        uncommitted.extend(
            in_tree
                .into_iter()
                .chain(in_index)
                .map(|what| (path.clone(), what)),
        );
    }
    Ok(Inventory {
        uncommitted,
        submodules: std::mem::take(&mut lock(&submodules)),
    })
}

/// `None` where it plainly is not, or cannot be read.
fn is_start_of(checkout: &Checkout, path: &Bytes, whole: Blob) -> Option<bool> {
    let file = deep::open_file(&checkout.root.join(path.as_path())).ok()?;
    let length = Some(file.metadata().ok()?.len()).filter(|length| length.is_multiple_of(PAGE))?;
    let whole = checkout
        .repo
        .open()
        .ok()?
        .find_blob(whole.id)
        .ok()?
        .take_data();
    Some(length < whole.len() as u64 && whole.starts_with(&read_at_most(file, length).ok()?))
}
