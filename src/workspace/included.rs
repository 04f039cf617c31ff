//! The ignored files that `.worktreeinclude` asks to have in each subagent's worktree.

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

/// Copies them from the main checkout into the new worktree at `root`.
pub fn copy(repo: &Repo, root: &Path) -> Result<()> {
    let main = repo.main_checkout();
    if repo.bare || !main.join(LIST).is_file() {
        return Ok(());
    }
    let untracked = |options: &[&str]| -> Result<HashSet<PathBuf>> {
        let names = output(
            git(repo)?
                .args(["ls-files", "-z", "--others", "--ignored"])
                .args(options),
        )?;
        Ok(names
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
            .map(|name| as_path(name).into())
            .collect())
    };
    let ignored = untracked(&["--exclude-standard", "--directory"])?;
    for name in untracked(&["--exclude-from", LIST])? {
        if name.ancestors().any(|part| ignored.contains(part))
            && let Err(error) = copy_file(&main.join(&name), &root.join(&name))
        {
            warn(format!("cannot copy {}: {error}", show(&name)));
        }
    }
    Ok(())
}

/// It follows no symlink, and replaces nothing.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let found = from.symlink_metadata()?;
    if !found.is_file() || resolve(to)? != to || to.exists() {
        return Ok(());
    }
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut source = open_regular(from)?;
    io::copy(
        &mut source,
        &mut File::options()
            .write(true)
            .create_new(true)
            .mode(found.mode() & 0o777)
            .open(to)?,
    )
    .map(drop)
}
