//! Jujutsu workspaces: how they link to their repository, and what they have checked out.
//!
//! The answers come from jj's own files. Running `jj` would snapshot the working copy and read settings that a jail
//! may have written.

use std::fs;
use std::path::{Path, PathBuf};

use super::git_file::read_link_file;
use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};

/// The directories of `.jj/repo` that every jj command writes.
pub const SHARED_STATE: [&str; 4] = ["index", "op_store", "op_heads", "store/extra"];

/// The main `.jj/repo` of the workspace at `root`, if that is one.
pub fn repo_of(root: &Path) -> Result<Option<PathBuf>> {
    let link = root.join(".jj/repo");
    match fs::metadata(&link)
        .if_present()
        .context(|| format!("cannot read {}", show(&link)))?
    {
        Some(found) if found.is_dir() => Ok(Some(link)),
        Some(_) => follow(&link).map(Some),
        None => Ok(None),
    }
}

pub fn main_root(repo: &Path) -> &Path {
    repo.ancestors().nth(2).unwrap_or(repo)
}

pub fn git_dir(repo: &Path) -> Result<PathBuf> {
    follow(&repo.join("store/git_target"))
}

fn follow(link: &Path) -> Result<PathBuf> {
    read_link_file(link)?
        .and_then(|target| fs::canonicalize(target).ok())
        .ok_or_else(|| {
            Error::repository(format!(
                "the Jujutsu workspace is broken: {} leads nowhere",
                show(link)
            ))
            .remedy("make it again from the main checkout:  jj workspace add PATH")
        })
}
