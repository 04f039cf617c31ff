//! From a common dir back to its main checkout, which git does not record for `--separate-git-dir`.
//!
//! This is a search of likely places. A directory that cannot be read is skipped, and if nothing is
//! found, the caller says that the main checkout is unknown.

use std::path::{Path, PathBuf};
use std::{env, fs};

use gix::discover::path::from_gitdir_file;

use crate::core::base::bytes::as_path;

/// A symlink in the common dir, to where the main checkout was last seen.
pub const MAIN_CHECKOUT_LINK: &str = "wtjail/main-checkout";

/// How many neighbouring directories are tried before the checkout counts as unknown.
const MAX_NEIGHBOURS: usize = 2000;

pub fn find(common: &Path, config: &gix::config::File, worktree: &Path) -> Option<PathBuf> {
    if let Some(configured) = config.string("core.worktree") {
        return fs::canonicalize(common.join(as_path(&configured))).ok();
    }
    if common.ends_with(".git") {
        return common.parent().map(Path::to_owned);
    }

    if let Ok(remembered) = fs::read_link(common.join(MAIN_CHECKOUT_LINK))
        && let Some(root) = confirm(&remembered, common)
    {
        return Some(root);
    }

    let current_dir = env::current_dir().ok();
    let starts = [worktree, common].into_iter().chain(current_dir.as_deref());
    for dir in starts.flat_map(Path::ancestors) {
        if let Some(root) = confirm(dir, common) {
            return Some(root);
        }
    }

    find_among_neighbours(common, worktree)
}

/// Looks beside the worktree and the common dir, and then beside their parents.
fn find_among_neighbours(common: &Path, worktree: &Path) -> Option<PathBuf> {
    let parents = [worktree.parent(), common.parent()];
    let grandparents = parents.map(|parent| parent?.parent());

    let mut tried = 0;
    for dir in parents.into_iter().chain(grandparents).flatten() {
        let Ok(listing) = fs::read_dir(dir) else {
            continue;
        };
        for entry in listing.flatten() {
            if let Some(root) = confirm(&entry.path(), common) {
                return Some(root);
            }
            tried += 1;
            if tried == MAX_NEIGHBOURS {
                return None;
            }
        }
    }
    None
}

/// Returns `dir`, resolved, if its `.git` leads to `common`.
fn confirm(dir: &Path, common: &Path) -> Option<PathBuf> {
    let mut git_dir = dir.join(".git");
    if git_dir.is_file() {
        git_dir = from_gitdir_file(&git_dir).ok()?;
    }
    if fs::canonicalize(git_dir).ok()? != common {
        return None;
    }
    fs::canonicalize(dir).ok()
}
