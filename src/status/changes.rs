//! The work that a worktree holds beyond its base, committed or not.
//!
//! It lays the checkout's uncommitted changes over those of its commits.

use gix::ObjectId;

use super::commits::{Commits, Difference};
use super::compare::differences;
use super::content::Untracked;
use super::open::tip_of;
use super::versions::Blob;
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::repo::{Checkout, Repo};
use crate::discover::checkout_at;
use crate::discover::jj::View;
use crate::report::Changes;

/// The branches that are tried, in this order, after the repository's default branch.
const USUAL_BRANCHES: [&[u8]; 3] = [b"main", b"master", b"trunk"];

/// What a worktree's work is measured from.
#[derive(Default)]
pub struct Baseline {
    /// The full name of the ref that `--base` named, if it named one.
    pub reference: Option<Vec<u8>>,
    /// The commit that the workspace started from.
    pub commit: Option<ObjectId>,
    /// The branch that it lands on, if that is not the repository's default one.
    pub default_branch: Option<String>,
}

/// What a worktree holds beyond its base.
pub struct Work {
    pub changes: Changes,
    /// The commit that the work is measured from.
    pub fork: Option<ObjectId>,
    /// The files of `changes`, with what each holds now.
    pub files: Vec<(Bytes, Option<Blob>)>,
    /// The number of files that differ from the worktree's own commit, staged or not.
    pub dirty: usize,
}

pub fn work(checkout: &Checkout, commits: &Commits, base: &Baseline) -> Result<Work> {
    let tip = tip_of(checkout)?;
    let mut bases = base_tips(checkout, base)?;
    bases.retain(|id| commits.0.has_object(id));

    let mut fork = tip;
    let mut commit_count = 0;
    if let Some(tip) = tip
        && !bases.is_empty()
    {
        fork = commits.fork(tip, &bases)?;
        commit_count = commits.only_in(tip, &bases)?.len();
    }

    let mut against_fork = commits.differences(fork, tip)?;
    let was_committed = |path: &[u8]| against_fork.contains_key(path);
    let dirty = differences(checkout, tip, Untracked::ReadWhere(&was_committed))?;
    for (path, versions) in &dirty {
        let uncommitted = Difference {
            old: versions.committed,
            new: None,
        };
        let difference = against_fork.entry(path.clone()).or_insert(uncommitted);
        difference.new = versions.file;
    }

    let mut files = Vec::new();
    for (path, difference) in against_fork {
        if difference.old != difference.new {
            files.push((path, difference.new));
        }
    }

    let changes = Changes {
        branch: checkout.short_branch()?,
        commits: commit_count,
        files: files.iter().map(|(path, _)| path.to_string()).collect(),
        outside_touches: None,
    };
    Ok(Work {
        changes,
        fork,
        files,
        dirty: dirty.len(),
    })
}

/// The tips whose history is not the worktree's own work.
fn base_tips(checkout: &Checkout, base: &Baseline) -> Result<Vec<ObjectId>> {
    let repo = &checkout.repo;
    let other_refs = OtherRefs::of(checkout)?;

    let mut from_base = Vec::from_iter(base.commit);
    if let Some(name) = &base.reference {
        from_base.extend(other_refs.id_of(name)?);
    }

    let view = match &repo.jj {
        Some(jj) => Some(View::of(&checkout.root, jj)?),
        None => None,
    };
    let default_branch = repo.default_branch(base.default_branch.as_deref())?;
    for name in default_branch.as_deref().into_iter().chain(USUAL_BRANCHES) {
        // Any one of these may be ahead of the others.
        let local = other_refs.id_of(&[b"refs/heads/", name].concat())?;
        let remote = other_refs.id_of(&[b"refs/remotes/origin/", name].concat())?;
        let bookmark = view.as_ref().and_then(|view| view.bookmark(name));

        let mut tips: Vec<_> = [local, remote, bookmark].into_iter().flatten().collect();
        tips.extend(&from_base);
        if !tips.is_empty() {
            return Ok(tips);
        }
    }

    let main_tip = match checkout_at(repo.main_checkout()) {
        Ok(Some(main)) => tip_of(&main)?,
        // The common dir has the main checkout's HEAD, even where that checkout cannot be opened.
        Ok(None) | Err(_) => repo.refs.head_id(&repo.common)?,
    };
    Ok(Vec::from_iter(main_tip))
}

/// A repository's refs without one checkout's own branch, which cannot be its base.
struct OtherRefs<'a> {
    repo: &'a Repo,
    own_branch: Option<Bytes>,
}

impl<'a> OtherRefs<'a> {
    fn of(checkout: &'a Checkout) -> Result<Self> {
        let repo = &checkout.repo;
        let own_branch = match checkout.git_dir() {
            Some(git_dir) => repo.branch_at(git_dir)?,
            None => None,
        };
        Ok(Self { repo, own_branch })
    }

    fn id_of(&self, name: &[u8]) -> Result<Option<ObjectId>> {
        if self.own_branch.as_deref() == Some(name) {
            return Ok(None);
        }
        self.repo.refs.id_of(name)
    }
}
