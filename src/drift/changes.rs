//! A worktree against its base, committed or not.

use gix::ObjectId;

use super::compare::{differences, tip_of};
use crate::model::text::show;
use crate::model::{Changes, Context, Result};
use crate::repo::Checkout;
use crate::repo::jj::View;

/// What a worktree's work is measured from.
#[derive(Default)]
pub struct Baseline {
    /// The full name of the ref that `--base` named, if it was one, and the commit that the workspace started from.
    pub reference: Option<Vec<u8>>,
    pub commit: Option<ObjectId>,
    /// As configured.
    pub default_branch: Option<String>,
}

pub fn changes(checkout: &Checkout, base: &Baseline) -> Result<Changes> {
    let repo = &checkout.repo;
    let failed = || format!("cannot read the history of {}", show(&checkout.root));
    let objects = repo.open()?;
    let tip = tip_of(checkout)?;
    let mut bases = candidates(checkout, base)?;
    bases.retain(|id| objects.has_object(id));
    let (fork, commits) = match tip {
        Some(tip) if bases.is_empty() => (Some(tip), 0),
        Some(tip) => {
            let fork = objects.merge_bases_many(tip, &bases).context(failed)?.first().map(|id| id.detach());
            let walk = objects.rev_walk([tip]).with_hidden(bases).all().context(failed)?;
            (fork, walk.map(|commit| commit.map(|_| 1)).sum::<Result<usize, _>>().context(failed)?)
        }
        None => (None, 0),
    };
    let files = differences(checkout, fork)?.into_iter().filter(|(_, found)| found.file != found.committed);
    Ok(Changes {
        branch: checkout.short_branch()?,
        commits,
        files: files.map(|(path, _)| path.to_string()).collect(),
        outside_touches: None,
    })
}

/// The tips whose history is not the worktree's own work. Either of the local branch and origin's may be ahead.
fn candidates(checkout: &Checkout, base: &Baseline) -> Result<Vec<ObjectId>> {
    let repo = &checkout.repo;
    let own = checkout.git_dir().map(|git_dir| repo.branch_at(git_dir)).transpose()?.flatten();
    let id_of = |name: &[u8]| if own.as_deref() == Some(name) { Ok(None) } else { repo.refs.id_of(name) };
    if base.commit.is_some() {
        let moved = base.reference.as_deref().map(id_of).transpose()?.flatten();
        return Ok(moved.into_iter().chain(base.commit).collect());
    }
    let view = repo.jj.as_ref().map(|jj| View::of(&checkout.root, jj)).transpose()?;
    let named = repo.default_branch(base.default_branch.as_deref())?;
    for name in named.as_deref().into_iter().chain([&b"main"[..], b"master", b"trunk"]) {
        let [local, remote] =
            [&b"refs/heads/"[..], b"refs/remotes/origin/"].map(|space| id_of(&[space, name].concat()));
        let found: Vec<_> =
            [local?, remote?, view.as_ref().and_then(|view| view.bookmark(name))].into_iter().flatten().collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    match Checkout::at(repo.meta_root()) {
        Ok(Some(main)) => Ok(tip_of(&main)?.into_iter().collect()),
        _ => Ok(repo.refs.head_id(&repo.common)?.into_iter().collect()),
    }
}
