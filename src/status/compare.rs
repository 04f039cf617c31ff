//! A whole checkout against a commit, submodules included.

use std::collections::BTreeMap;
use std::path::Path;

use gix::ObjectId;
use gix::index::Entry;

use super::content::{SubmoduleId, Untracked};
use super::files::Scrutiny;
use super::ignores::Ignores;
use super::versions::Versions;
use super::{files, includes, staged};
use crate::core::base::bytes::{Bytes, as_path, of_path};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::{Checkout, CheckoutKind, open_git_dir, refuse_special};
use crate::discover::jj::View;

const MAX_SUBMODULE_DEPTH: usize = 16;

/// The commit that a checkout's files started from. Under Jujutsu that is the parent of the working-copy commit.
pub fn tip_of(checkout: &Checkout) -> Result<Option<ObjectId>> {
    let repo = &checkout.repo;
    match (&repo.jj, checkout.git_dir()) {
        // Jujutsu keeps git's HEAD there itself, but only in a main checkout that the two share.
        (Some(jj), _) if checkout.kind != CheckoutKind::Main || repo.bare => {
            let working_copy = View::of(&checkout.root, jj)?.working_copy;
            let objects = repo.open()?;
            let parent = objects
                .find_commit(working_copy)
                .context(|| "cannot read the working-copy commit")?
                .parent_ids()
                .next();
            Ok(parent.map(|parent| parent.detach()))
        }
        (_, git_dir) => repo.refs.head_id(git_dir.unwrap_or(&repo.common)),
    }
}

/// Every path of `checkout` that differs from `commit`, staged or not. Ignored files and nested worktrees are left out.
pub fn differences(
    checkout: &Checkout,
    commit: Option<ObjectId>,
    untracked: Untracked<'_>,
) -> Result<BTreeMap<Bytes, Versions>> {
    compare(
        checkout,
        commit,
        Scrutiny::AsGit,
        untracked,
        &|root, entry| submodule_id(root, entry, 0),
    )
}

/// Whether nothing of the commit is left, beyond the dotfiles at the top that `rm -r *` spares.
pub fn is_emptied(checkout: &Checkout) -> Result<bool> {
    let (repo, failed) = (open(checkout)?.0, || {
        format!("cannot read the commit of {}", show(&checkout.root))
    });
    let Some(tip) = tip_of(checkout)? else {
        return Ok(false);
    };
    let tree = repo
        .find_commit(tip)
        .context(failed)?
        .tree()
        .context(failed)?;
    let names: Vec<_> = tree
        .iter()
        .flatten()
        .map(|entry| entry.filename().to_vec())
        .collect();
    let has_others = names.iter().any(|name| !name.starts_with(b"."));
    let is_left = |name: &Vec<u8>| {
        let path = checkout.root.join(as_path(name));
        std::fs::read_dir(&path).map_or_else(
            |_| path.symlink_metadata().is_ok(),
            |mut entries| entries.next().is_some(),
        )
    };
    Ok(!names.is_empty()
        && !names
            .iter()
            .filter(|name| !(has_others && name.starts_with(b".")))
            .any(is_left))
}

/// Whether git's ignore rules cover what is at the relative `path`.
pub fn is_ignored(checkout: &Checkout, path: &Path) -> Result<bool> {
    let (repo, _) = open(checkout)?;
    let is_dir = checkout
        .root
        .join(path)
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir());
    let index = gix::index::State::new(repo.object_hash());
    Ignores::new(&checkout.root, &repo, &index)?.covers(of_path(path), is_dir)
}

/// The repository as `checkout` sees it, and the directory of its index if it has one.
pub(crate) fn open(checkout: &Checkout) -> Result<(gix::Repository, Option<&Path>)> {
    let git_dir = checkout
        .git_dir()
        .filter(|_| !checkout.repo.bare || checkout.admin().is_some());
    let mut repo = open_git_dir(git_dir.unwrap_or(&checkout.repo.common))?;
    if checkout.root.is_dir() {
        repo.set_workdir(Some(checkout.root.clone()))
            .context(|| format!("cannot read {}", show(&checkout.root)))?;
    }
    includes::follow(checkout, &mut repo)?;
    Ok((repo, git_dir))
}

pub(crate) fn compare(
    checkout: &Checkout,
    commit: Option<ObjectId>,
    scrutiny: Scrutiny,
    untracked: Untracked<'_>,
    submodule_id: SubmoduleId<'_>,
) -> Result<BTreeMap<Bytes, Versions>> {
    let failed = || format!("cannot read the git state of {}", show(&checkout.root));
    let (repo, git_dir) = open(checkout)?;
    let tree = commit
        .map(|id| {
            repo.find_commit(id)
                .context(failed)?
                .tree_id()
                .map(|id| id.detach())
                .context(failed)
        })
        .transpose()?;
    // A checkout that was killed has no index yet, and its files are still to be told from new ones.
    let index = git_dir.map(|git_dir| git_dir.join("index"));
    let index = index
        .filter(|index| scrutiny == Scrutiny::AsGit || !matches!(index.try_exists(), Ok(false)));
    let index = match (index, tree) {
        (Some(index), _) => read_index(&index, repo.object_hash())?,
        (None, Some(tree)) => repo.index_from_tree(&tree).context(failed)?.into(),
        (None, None) => gix::index::State::new(repo.object_hash()),
    };
    let mut found = staged::compare(&repo, &index, tree)?;
    if scrutiny == Scrutiny::Complete
        && (checkout.root.is_symlink() || !checkout.root.join(".git").exists())
    {
        // Only the admin dir is left.
        found
            .values_mut()
            .for_each(|versions| versions.file = versions.committed);
        return Ok(found);
    }
    let matters = |path: &[u8]| {
        found.contains_key(path) || matches!(untracked, Untracked::ReadOnly(also) if also(path))
    };
    let untracked = if matches!(untracked, Untracked::ReadOnly(_)) {
        Untracked::ReadOnly(&matters)
    } else {
        untracked
    };
    let in_tree = files::compare(
        checkout,
        repo.into_sync(),
        &index,
        submodule_id,
        scrutiny,
        untracked,
    )?;
    let with_commit = |(path, staged, file): files::Difference| {
        let versions = Versions {
            file,
            ..found.remove(&path).unwrap_or(Versions {
                committed: staged,
                staged,
                file,
            })
        };
        (path, versions)
    };
    let mut in_tree = in_tree.into_iter().map(with_commit).collect();
    found.append(&mut in_tree);
    if checkout.repo.jj.is_some() && scrutiny == Scrutiny::AsGit {
        // Jujutsu has no staging: git's index, where there is one, only saves reading every file.
        found.retain(|_, versions| versions.file != versions.committed);
        found
            .values_mut()
            .for_each(|versions| versions.staged = versions.committed);
    }
    Ok(found)
}

pub(crate) fn read_index(path: &Path, hash: gix::hash::Kind) -> Result<gix::index::State> {
    let failed = || format!("cannot read {}", show(path));
    match crate::core::base::files::open_regular(path) {
        Err(error) if crate::core::base::files::is_absent(&error) => {
            return Ok(gix::index::State::new(hash));
        }
        opened => drop(opened.context(failed)?),
    }
    // A split index names a second file beside it, which gix opens.
    let beside = std::fs::read_dir(path.parent().unwrap_or(path))
        .context(failed)?
        .flatten();
    let mut shared = beside.filter(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(b"sharedindex.")
    });
    shared.try_for_each(|entry| refuse_special(&entry.path()))?;
    // Git does not verify the checksum either. gix may panic on a damaged file, which a jail can have written.
    let read = std::panic::catch_unwind(|| {
        gix::index::File::at(path, hash, true, Default::default())
            .map(Into::into)
            .context(failed)
    });
    read.unwrap_or_else(|_| {
        Err(crate::core::base::Error::repository(format!(
            "{} is damaged",
            show(path)
        )))
    })
}

/// The submodule's commit if it is clean or not checked out, and otherwise a hash of how it differs.
fn submodule_id(root: &Path, entry: &Entry, depth: usize) -> Result<ObjectId> {
    let hash = |state: String| {
        gix::objs::compute_hash(entry.id.kind(), gix::objs::Kind::Blob, state.as_bytes())
            .context(|| "cannot hash a submodule's state")
    };
    let inner = match crate::discover::checkout_at(root) {
        Ok(Some(inner)) if depth < MAX_SUBMODULE_DEPTH => inner,
        Ok(_) => return Ok(entry.id),
        // It may hold any amount of work, so it must not pass for clean.
        Err(error) => return hash(error.message),
    };
    let head = tip_of(&inner)?;
    let dirty = compare(
        &inner,
        head,
        Scrutiny::AsGit,
        Untracked::Read,
        &|root, entry| submodule_id(root, entry, depth + 1),
    )?;
    let state: Vec<_> = dirty
        .iter()
        .map(|(path, versions)| (path, String::from(versions.fingerprint())))
        .collect();
    match head {
        Some(head) if dirty.is_empty() => Ok(head),
        _ => hash(format!("{head:?} {state:?}")),
    }
}
