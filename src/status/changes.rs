//! A worktree against its base, committed or not.

use gix::ObjectId;

use super::commits::{Commits, Difference};
use super::compare::{differences, tip_of};
use super::content::Untracked;
use super::versions::Blob;
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::repo::Checkout;
use crate::discover::jj::View;
use crate::report::Changes;

/// What a worktree's work is measured from.
#[derive(Default)]
pub struct Baseline {
    /// The full name of the ref that `--base` named, if it was one, and the commit that the workspace started from.
    pub reference: Option<Vec<u8>>,
    pub commit: Option<ObjectId>,
    /// As configured.
    pub default_branch: Option<String>,
}

/// What a worktree holds beyond its base.
pub struct Work {
    pub changes: Changes,
    /// The commit that it is measured from.
    pub fork: Option<ObjectId>,
    /// The files of `changes`, with what each holds now.
    pub files: Vec<(Bytes, Option<Blob>)>,
    /// The number of files that differ from the worktree's own commit, staged or not.
    pub dirty: usize,
}

pub fn work(checkout: &Checkout, commits: &Commits, base: &Baseline) -> Result<Work> {
    let tip = tip_of(checkout)?;
    let mut bases = candidates(checkout, base)?;
    bases.retain(|id| commits.0.has_object(id));
    let (fork, count) = match tip {
        Some(tip) if bases.is_empty() => (Some(tip), 0),
        Some(tip) => (
            commits.fork(tip, &bases)?,
            commits.only_in(tip, &bases)?.len(),
        ),
        None => (None, 0),
    };
    let mut against_fork = commits.differences(fork, tip)?;
    let dirty = differences(
        checkout,
        tip,
        Untracked::ReadOnly(&|path| against_fork.contains_key(path)),
    )?;
    for (path, versions) in &dirty {
        against_fork
            .entry(path.clone())
            .or_insert(Difference {
                old: versions.committed,
                new: None,
            })
            .new = versions.file;
    }
    let files: Vec<_> = against_fork
        .into_iter()
        .filter(|(_, sides)| sides.old != sides.new)
        .map(|(path, sides)| (path, sides.new))
        .collect();
    let named = files.iter().map(|(path, _)| path.to_string()).collect();
    let changes = Changes {
        branch: checkout.short_branch()?,
        commits: count,
        files: named,
        outside_touches: None,
    };
    Ok(Work {
        changes,
        fork,
        files,
        dirty: dirty.len(),
    })
}

/// The tips whose history is not the worktree's own work. Either of the local branch and origin's may be ahead.
fn candidates(checkout: &Checkout, base: &Baseline) -> Result<Vec<ObjectId>> {
    let repo = &checkout.repo;
    let own = checkout
        .git_dir()
        .map(|git_dir| repo.branch_at(git_dir))
        .transpose()?
        .flatten();
    let id_of = |name: &[u8]| {
        if own.as_deref() == Some(name) {
            Ok(None)
        } else {
            repo.refs.id_of(name)
        }
    };
    if base.commit.is_some() {
        let moved = base.reference.as_deref().map(id_of).transpose()?.flatten();
        return Ok(moved.into_iter().chain(base.commit).collect());
    }
    let view = repo
        .jj
        .as_ref()
        .map(|jj| View::of(&checkout.root, jj))
        .transpose()?;
    let named = repo.default_branch(base.default_branch.as_deref())?;
    for name in named
        .as_deref()
        .into_iter()
        .chain([&b"main"[..], b"master", b"trunk"])
    {
        let [local, remote] = [&b"refs/heads/"[..], b"refs/remotes/origin/"]
            .map(|space| id_of(&[space, name].concat()));
        let found: Vec<_> = [
            local?,
            remote?,
            view.as_ref().and_then(|view| view.bookmark(name)),
        ]
        .into_iter()
        .flatten()
        .collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    match crate::discover::checkout_at(repo.main_checkout()) {
        Ok(Some(main)) => Ok(tip_of(&main)?.into_iter().collect()),
        _ => Ok(repo.refs.head_id(&repo.common)?.into_iter().collect()),
    }
}
