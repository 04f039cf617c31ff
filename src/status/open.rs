//! Opening a checkout with the settings that git would use there, and finding its commit.

use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::includes;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::{Checkout, CheckoutKind, open_git_dir};
use crate::discover::jj::View;

/// The repository as `checkout` sees it.
pub fn open_repository(checkout: &Checkout) -> Result<gix::Repository> {
    let git_dir = dir_of_index(checkout).unwrap_or(&checkout.repo.common);
    let mut repo = open_git_dir(git_dir)?;

    if checkout.root.is_dir() {
        repo.set_workdir(Some(checkout.root.clone()))
            .context(|| format!("cannot read {}", show(&checkout.root)))?;
    }
    includes::follow(checkout, &mut repo)?;
    Ok(repo)
}

/// Where the index of `checkout` belongs. A Jujutsu checkout may have no place for one.
pub fn index_path(checkout: &Checkout) -> Option<PathBuf> {
    Some(dir_of_index(checkout)?.join("index"))
}

fn dir_of_index(checkout: &Checkout) -> Option<&Path> {
    if checkout.repo.bare {
        checkout.admin()
    } else {
        checkout.git_dir()
    }
}

/// The commit that a checkout's files started from. Under Jujutsu that is the parent of the
/// working-copy commit.
pub fn tip_of(checkout: &Checkout) -> Result<Option<ObjectId>> {
    let repo = &checkout.repo;

    // Jujutsu keeps git's HEAD at that parent, but only in a main checkout that the two share.
    let is_head_current = checkout.kind == CheckoutKind::Main && !repo.bare;
    if let Some(jj) = &repo.jj
        && !is_head_current
    {
        return parent_of_working_copy(checkout, jj);
    }

    let git_dir = checkout.git_dir().unwrap_or(&repo.common);
    repo.refs.head_id(git_dir)
}

fn parent_of_working_copy(checkout: &Checkout, jj: &Path) -> Result<Option<ObjectId>> {
    let working_copy = View::of(&checkout.root, jj)?.working_copy;
    let objects = checkout.repo.open()?;
    let commit = objects
        .find_commit(working_copy)
        .context(|| "cannot read the working-copy commit")?;

    let parent = commit.parent_ids().next();
    Ok(parent.map(|parent| parent.detach()))
}
