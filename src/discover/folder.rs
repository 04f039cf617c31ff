//! A folder that holds a worktree of each of several repositories, as orchestrators make them.
//!
//! A jail can write in such a folder. So a symlink there is never followed, or one run could hand
//! the next a worktree from anywhere.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::checkout::checkout_at;
use crate::core::base::files::{entries, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::env;

pub struct Folder {
    pub path: PathBuf,
    /// In the order of their names. There is at least one.
    pub worktrees: Vec<Checkout>,
}

/// The folder of worktrees at `dir`, which is known to be in no repository.
///
/// Returns `None` if it has no worktree. One with worktrees that cannot be taken is an error.
pub fn folder_at(dir: &Path) -> Result<Option<Folder>> {
    let path = dir
        .canonicalize()
        .context(|| format!("cannot find {}", show(dir)))?;
    if is_everyones(&path) {
        return Ok(None);
    }

    let mut worktrees = Vec::new();
    let mut misfit = None;
    for root in visible_directories(&path)? {
        match checkout_at(&root) {
            Ok(Some(checkout)) if checkout.kind != CheckoutKind::Main => worktrees.push(checkout),
            Ok(Some(_)) => misfit = Some(format!("{} is a main checkout", show(&root))),
            Ok(None) => misfit = Some(format!("{} is not a worktree", show(&root))),
            Err(error) => misfit = Some(error.message),
        }
    }

    match misfit {
        _ if worktrees.is_empty() => Ok(None),
        None => Ok(Some(Folder { path, worktrees })),
        Some(why) => Err(Error::usage(format!(
            "{} is not in a git repository, and not a folder of worktrees: {why}",
            show(&path)
        ))
        .remedy("name the worktrees:  wtjail --worktree PATH --with PATH -- COMMAND")),
    }
}

/// Whether `dir` holds the home directory, or is open to all as `/tmp` is. If unknown, it is.
fn is_everyones(dir: &Path) -> bool {
    let home = env::directory("HOME").map(|home| resolve(&home).unwrap_or(home));
    let is_sticky = match dir.metadata() {
        Ok(found) => found.permissions().mode() & libc::S_ISVTX != 0,
        Err(_) => true,
    };
    is_sticky || dir.parent().is_none() || home.is_some_and(|home| home.starts_with(dir))
}

fn visible_directories(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in entries(dir)? {
        let path = entry.path();
        let kind = entry
            .file_type()
            .context(|| format!("cannot look at {}", show(&path)))?;
        if kind.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}
