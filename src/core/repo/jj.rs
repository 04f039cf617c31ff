//! How a Jujutsu workspace links to its repository.
//!
//! The answers come from jj's own files. Running `jj` would snapshot the working copy, and read
//! settings that a jail may have written.

use std::fs;
use std::path::{Path, PathBuf};

use super::git_file::read_link_file;
use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};

/// The directories of `.jj/repo` that every jj command writes.
pub const SHARED_STATE: [&str; 4] = ["index", "op_store", "op_heads", "store/extra"];

/// The main `.jj/repo` of the workspace at `root`, or `None` if `root` is no workspace.
pub fn repo_of(root: &Path) -> Result<Option<PathBuf>> {
    let link = root.join(".jj/repo");
    let failed = || format!("cannot read {}", show(&link));
    match fs::metadata(&link).if_present().context(failed)? {
        Some(found) if found.is_dir() => Ok(Some(link)),
        Some(_) => follow(&link).map(Some),
        None => Ok(None),
    }
}

/// The root of the workspace that holds the main `.jj/repo`.
pub fn main_root(repo: &Path) -> &Path {
    repo.ancestors().nth(2).unwrap_or(repo)
}

/// The git dir that stores the repository's commits.
pub fn git_dir(repo: &Path) -> Result<PathBuf> {
    follow(&repo.join("store/git_target"))
}

fn follow(link: &Path) -> Result<PathBuf> {
    if let Some(target) = read_link_file(link)?
        && let Ok(resolved) = fs::canonicalize(target)
    {
        return Ok(resolved);
    }

    let link = show(link);
    let message = format!("the Jujutsu workspace is broken: {link} leads nowhere");
    let remedy = "make it again from the main checkout:  jj workspace add PATH";
    Err(Error::repository(message).remedy(remedy))
}
