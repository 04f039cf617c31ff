//! A whole checkout against a commit, submodules included.
//!
//! It joins two comparisons: the commit against the index, and the index against the working tree.

use std::fs;
use std::path::Path;

use gix::ObjectId;
use gix::index::{Entry, State};

use super::content::{SubmoduleId, Untracked};
use super::files::{Scrutiny, TreeWalk, Unstaged};
use super::hashes::{HashCaching, Hashes};
use super::index::read_index;
use super::open::{index_path, open_repository, tip_of};
use super::staged;
use super::versions::{DirtyPaths, Versions};
use super::walk::find_unstaged;
use crate::core::base::files::IfPresent;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::Checkout;
use crate::discover::checkout_at;

const MAX_SUBMODULE_DEPTH: usize = 16;

/// Every path of the main checkout that differs from `commit`. Untracked files are read only if
/// the hash cache does not have them.
pub fn dirty_paths(
    main: &Checkout,
    commit: Option<ObjectId>,
    caching: HashCaching,
) -> Result<DirtyPaths> {
    let hashes = Hashes::load(&main.repo.common, caching);
    let dirty = differences(main, commit, Untracked::Cached(&hashes))?;
    hashes.store();
    Ok(dirty)
}

/// Every path of `checkout` that differs from `commit`, staged or not. Ignored files and nested
/// worktrees are left out.
pub fn differences(
    checkout: &Checkout,
    commit: Option<ObjectId>,
    untracked: Untracked<'_>,
) -> Result<DirtyPaths> {
    let outermost = |root: &Path, entry: &Entry| submodule_state(root, entry, 0);
    compare(checkout, commit, Scrutiny::AsGit, untracked, &outermost)
}

pub fn compare(
    checkout: &Checkout,
    commit: Option<ObjectId>,
    scrutiny: Scrutiny,
    untracked: Untracked<'_>,
    submodule_id: SubmoduleId<'_>,
) -> Result<DirtyPaths> {
    let repo = open_repository(checkout)?;
    let tree = match commit {
        Some(commit) => Some(tree_of(checkout, &repo, commit)?),
        None => None,
    };
    let index = index_of(checkout, &repo, tree, scrutiny)?;

    let mut dirty = staged::compare(&repo, &index, tree)?;
    if scrutiny == Scrutiny::Complete && is_only_admin_dir_left(checkout)? {
        for versions in dirty.values_mut() {
            versions.file = versions.committed;
        }
        return Ok(dirty);
    }

    // A file that was taken out of the index is untracked, and must be compared with the commit's.
    let is_wanted = |path: &[u8]| {
        dirty.contains_key(path) || matches!(untracked, Untracked::ReadWhere(also) if also(path))
    };
    let untracked = match untracked {
        Untracked::ReadWhere(_) => Untracked::ReadWhere(&is_wanted),
        other => other,
    };
    let walk = TreeWalk {
        checkout,
        index: &index,
        scrutiny,
        untracked,
        submodule_id,
    };
    let unstaged = find_unstaged(walk, &repo.into_sync())?;
    add_unstaged(&mut dirty, unstaged);

    if checkout.repo.jj.is_some() && scrutiny == Scrutiny::AsGit {
        forget_staging(&mut dirty);
    }
    Ok(dirty)
}

fn unreadable(checkout: &Checkout) -> String {
    format!("cannot read the git state of {}", show(&checkout.root))
}

fn tree_of(checkout: &Checkout, repo: &gix::Repository, commit: ObjectId) -> Result<ObjectId> {
    let failed = || unreadable(checkout);
    let commit = repo.find_commit(commit).context(failed)?;
    Ok(commit.tree_id().context(failed)?.detach())
}

/// The checkout's index, or one that is made from `tree` where the checkout has none.
fn index_of(
    checkout: &Checkout,
    repo: &gix::Repository,
    tree: Option<ObjectId>,
    scrutiny: Scrutiny,
) -> Result<State> {
    if let Some(path) = index_path(checkout) {
        // A `git checkout` that was killed has written no index yet, and its files must still be
        // told from new ones.
        let is_unwritten = scrutiny == Scrutiny::Complete && matches!(path.try_exists(), Ok(false));
        if !is_unwritten {
            return read_index(&path, repo.object_hash());
        }
    }

    let Some(tree) = tree else {
        return Ok(State::new(repo.object_hash()));
    };
    let made = repo.index_from_tree(&tree);
    Ok(made.context(|| unreadable(checkout))?.into())
}

/// Whether the worktree is gone from its path, so that whatever is there now is not its content.
fn is_only_admin_dir_left(checkout: &Checkout) -> Result<bool> {
    if checkout.root.is_symlink() {
        return Ok(true);
    }
    let git_file = fs::metadata(checkout.root.join(".git"))
        .if_present()
        .context(|| format!("cannot read {}", show(&checkout.root)))?;
    Ok(git_file.is_none())
}

fn add_unstaged(dirty: &mut DirtyPaths, unstaged: Vec<Unstaged>) {
    // A map is built much faster from nearly sorted paths at once than by inserting each.
    let mut joined: DirtyPaths = unstaged
        .into_iter()
        .map(|Unstaged { path, staged, file }| {
            let versions = match dirty.remove(&path) {
                Some(known) => Versions { file, ..known },
                None => Versions {
                    committed: staged,
                    staged,
                    file,
                },
            };
            (path, versions)
        })
        .collect();
    dirty.append(&mut joined);
}

/// Jujutsu has no staging. Git's index, where there is one, only saves reading every file.
fn forget_staging(dirty: &mut DirtyPaths) {
    dirty.retain(|_, versions| versions.file != versions.committed);
    for versions in dirty.values_mut() {
        versions.staged = versions.committed;
    }
}

/// The submodule's commit if it is clean or not checked out, and otherwise a hash of how it
/// differs.
fn submodule_state(root: &Path, entry: &Entry, depth: usize) -> Result<ObjectId> {
    let submodule = match checkout_at(root) {
        Ok(Some(submodule)) if depth < MAX_SUBMODULE_DEPTH => submodule,
        Ok(_) => return Ok(entry.id),
        // It may hold any amount of work, so it must not pass for clean.
        Err(error) => return hash_state(entry, &error.message),
    };

    let head = tip_of(&submodule)?;
    let deeper = |root: &Path, entry: &Entry| submodule_state(root, entry, depth + 1);
    let dirty = compare(&submodule, head, Scrutiny::AsGit, Untracked::Read, &deeper)?;
    if let Some(head) = head
        && dirty.is_empty()
    {
        return Ok(head);
    }

    // Snapshots store this hash, so the text must stay the same from one release to the next.
    let files: Vec<_> = dirty
        .iter()
        .map(|(path, versions)| (path, String::from(versions.fingerprint())))
        .collect();
    hash_state(entry, &format!("{head:?} {files:?}"))
}

fn hash_state(entry: &Entry, state: &str) -> Result<ObjectId> {
    gix::objs::compute_hash(entry.id.kind(), gix::objs::Kind::Blob, state.as_bytes())
        .context(|| "cannot hash a submodule's state")
}
