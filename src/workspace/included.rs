//! The ignored files that `.worktreeinclude` asks to have in each subagent's worktree.
//!
//! It relies on git to match the patterns, in the main checkout.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::git::{git, output};
use crate::core::base::Result;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{open_regular, resolve};
use crate::core::base::text::show;
use crate::core::repo::Repo;
use crate::wording::warn;

const LIST: &str = ".worktreeinclude";

/// Copies those files from the main checkout into the new worktree at `root`.
pub(super) fn copy(repo: &Repo, root: &Path) -> Result<()> {
    let main = repo.main_checkout();
    if repo.bare || !main.join(LIST).is_file() {
        return Ok(());
    }

    let ignored = untracked_matching(repo, &["--exclude-standard", "--directory"])?;
    let listed = untracked_matching(repo, &["--exclude-from", LIST])?;
    for name in listed {
        if !name.ancestors().any(|part| ignored.contains(part)) {
            continue;
        }
        if let Err(error) = copy_file(&main.join(&name), &root.join(&name)) {
            warn(format!("cannot copy {}: {error}", show(&name)));
        }
    }
    Ok(())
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

/// Copies a regular file. It follows no symlink, and replaces nothing.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if !found.is_file() || resolve(to)? != to || to.exists() {
        return Ok(());
    }
    if let Some(dir) = to.parent() {
        fs::create_dir_all(dir)?;
    }

    let mut source = open_regular(from)?;
    let mut copy = File::options()
        .write(true)
        .create_new(true)
        .mode(found.mode() & 0o777)
        .open(to)?;
    io::copy(&mut source, &mut copy)?;
    Ok(())
}
