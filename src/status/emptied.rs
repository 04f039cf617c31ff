//! Whether a checkout has lost all of its files. Only the names at its top are looked at.

use std::fs;
use std::path::Path;

use super::open::{open_repository, tip_of};
use crate::core::base::bytes::as_path;
use crate::core::base::files::is_absent;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::Checkout;

/// Whether nothing of the commit is left, beyond the dotfiles at the top that `rm -r *` spares.
pub fn is_emptied(checkout: &Checkout) -> Result<bool> {
    let mut names = committed_names(checkout)?;
    if names.is_empty() {
        return Ok(false);
    }

    let is_dotfile = |name: &Vec<u8>| name.starts_with(b".");
    if !names.iter().all(is_dotfile) {
        names.retain(|name| !is_dotfile(name));
    }

    let is_left = |name: &Vec<u8>| may_hold_something(&checkout.root.join(as_path(name)));
    Ok(!names.iter().any(is_left))
}

/// The names at the top of the commit that is checked out.
fn committed_names(checkout: &Checkout) -> Result<Vec<Vec<u8>>> {
    let repo = open_repository(checkout)?;
    let Some(tip) = tip_of(checkout)? else {
        return Ok(Vec::new());
    };

    let failed = || format!("cannot read the commit of {}", show(&checkout.root));
    let commit = repo.find_commit(tip).context(failed)?;
    let tree = commit.tree().context(failed)?;

    let mut names = Vec::new();
    for entry in tree.iter() {
        names.push(entry.context(failed)?.filename().to_vec());
    }
    Ok(names)
}

/// It is false only if `path` is known to be missing, or is an empty directory.
fn may_hold_something(path: &Path) -> bool {
    if let Ok(mut entries) = fs::read_dir(path) {
        return entries.next().is_some();
    }
    match path.symlink_metadata() {
        Ok(_) => true,
        Err(error) => !is_absent(&error),
    }
}
