//! Questions about a repository's worktrees, whoever made them.
//!
//! Any of them may be damaged, so the answers rely on the files on disk and git is never run.

use std::path::{Path, PathBuf};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::{Checkout, CheckoutKind, Repo, Worktree};
use crate::discover;

/// The size limit for a file of one line in an admin dir.
pub(super) const MAX_ADMIN_FILE: u64 = 1 << 20;

/// Which repository has a valid checkout in a directory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occupant {
    ThisRepository,
    OtherRepository,
    /// The directory may still hold files, such as those of a damaged worktree.
    Nobody,
}

pub(super) fn occupant(repo: &Repo, root: &Path) -> Occupant {
    if repo.has_worktree_at(root) {
        return Occupant::ThisRepository;
    }
    // A checkout that cannot be opened is a damaged one, and callers treat its files as work.
    match discover::checkout_at(root).ignore("opening a checkout") {
        Some(Some(_)) => Occupant::OtherRepository,
        Some(None) | None => Occupant::Nobody,
    }
}

/// The roots of all linked worktrees, and of all Jujutsu workspaces but the main one.
pub fn linked_roots(repo: &Repo) -> Result<Vec<PathBuf>> {
    let worktrees = repo.worktrees()?;
    let mut roots: Vec<_> = worktrees.into_iter().map(|found| found.root).collect();

    if let Some(jj) = &repo.jj {
        let mut jj_roots = discover::jj::workspace_roots(jj)?;
        jj_roots.retain(|root| root != repo.main_checkout());
        roots.extend(jj_roots);
    }

    roots.sort();
    roots.dedup();
    Ok(roots)
}

/// The linked worktree of `repo` at `root`. Returns `None` if there is none, or it is damaged.
pub(super) fn valid_checkout(repo: &Repo, root: &Path) -> Option<Checkout> {
    let Some(Some(checkout)) = discover::checkout_at(root).ignore("opening a workspace") else {
        return None;
    };
    if let Some(git_dir) = checkout.git_dir()
        && repo.refs.head(git_dir).is_err()
    {
        return None;
    }

    let is_linked = checkout.repo.common == repo.common && checkout.kind != CheckoutKind::Main;
    (is_linked && !root.is_symlink()).then_some(checkout)
}

/// A stand-in for the damaged worktree at `root`. It has no commit and no index.
pub(super) fn damaged_checkout(repo: &Repo, root: &Path) -> Checkout {
    Checkout {
        repo: repo.clone(),
        root: root.to_owned(),
        kind: CheckoutKind::Linked {
            admin: root.join(".git"),
        },
    }
}

/// The full name of the branch that `checkout` is on.
pub(super) fn branch_of(repo: &Repo, checkout: &Checkout) -> Result<Option<Bytes>> {
    match checkout.git_dir() {
        Some(git_dir) => repo.branch_at(git_dir),
        None => Ok(None),
    }
}

/// The worktrees that git has on record at `path` or below it.
pub(super) fn worktrees_under(repo: &Repo, path: &Path) -> Result<Vec<Worktree>> {
    let mut worktrees = repo.worktrees()?;
    worktrees.retain(|worktree| worktree.root.starts_with(path));
    Ok(worktrees)
}

/// The admin dir that git has on record for `path`.
///
/// If there is none, it is the admin dir of the same name, provided that this names no worktree.
pub(super) fn admin_of(repo: &Repo, path: &Path) -> Result<Option<PathBuf>> {
    let worktrees = repo.worktrees()?;
    let dot_git = path.join(".git");
    for worktree in &worktrees {
        // The root is resolved, so it differs from `path` once a symlink has replaced the
        // workspace. The `gitdir` file still has the path as it was.
        let gitdir = worktree.admin.join("gitdir");
        let recorded = read_if_present(&gitdir, MAX_ADMIN_FILE)
            .context(|| format!("cannot read {}", show(&gitdir)))?;
        let names_path = recorded.is_some_and(|line| line.trim_ascii_end() == of_path(&dot_git));
        if worktree.root == path || names_path {
            return Ok(Some(worktree.admin.clone()));
        }
    }

    let Some(directory_name) = path.file_name() else {
        return Ok(None);
    };
    let admin = repo.common.join("worktrees").join(directory_name);
    let is_in_use = worktrees.iter().any(|worktree| worktree.admin == admin);
    Ok((admin.is_dir() && !is_in_use).then_some(admin))
}
