//! The ignored files that `.worktreeinclude` asks to have in each new worktree.
//!
//! It relies on git to match the patterns, in the main checkout.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::copy::Copier;
use super::git::{git, output};
use super::probe::has_no_symlinks;
use crate::core::base::Result;
use crate::core::base::bytes::as_path;
use crate::core::base::text::show;
use crate::core::repo::{Checkout, Repo};
use crate::status::is_ignored;
use crate::wording::warn;

pub(super) const LIST: &str = ".worktreeinclude";

/// Copies those files from the main checkout. Returns the ones that `checkout` does not ignore.
pub(super) fn copy(repo: &Repo, checkout: &Checkout, copier: &mut Copier) -> Result<Vec<PathBuf>> {
    let main = repo.main_checkout();
    if repo.bare || !main.join(LIST).is_file() {
        return Ok(Vec::new());
    }

    let ignored = untracked_matching(repo, &["--exclude-standard", "--directory"])?;
    let mut tops = HashSet::new();
    for name in untracked_matching(repo, &["--exclude-from", LIST])? {
        let Some(top) = name.ancestors().find(|part| ignored.contains(*part)) else {
            continue;
        };
        tops.insert(top.to_owned());
        if let Err(error) = copy_one(&main.join(&name), &checkout.root.join(&name), copier) {
            warn(format!("cannot copy {}: {error}", show(&name)));
        }
    }

    tops.retain(|top| !matches!(is_ignored(checkout, top), Ok(true)));
    Ok(tops.into_iter().collect())
}

/// The main checkout's untracked paths that match the patterns which `options` name.
fn untracked_matching(repo: &Repo, options: &[&str]) -> Result<HashSet<PathBuf>> {
    let mut list = git(repo)?;
    list.args(["ls-files", "-z", "--others", "--ignored"]);
    list.args(options);
    let printed = output(&mut list)?;

    let names = printed
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty());
    Ok(names.map(|name| as_path(name).into()).collect())
}

/// Copies a file or a symlink, and follows none. Git lists another repository as a directory.
fn copy_one(from: &Path, to: &Path, copier: &mut Copier) -> io::Result<()> {
    let Some(dir) = to.parent().filter(|dir| has_no_symlinks(dir)) else {
        return Ok(());
    };
    if from.symlink_metadata()?.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(dir)?;
    copier.copy_tree(from, to)
}
