//! The commits and tags that a git dir keeps alive, and whether something that outlives it holds them too.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::refs::{RefStorage, Refs};
use crate::core::repo::{Repo, modified_at, open_git_dir, read_config, read_git_file};
use crate::core::sys::fs::FileId;

pub struct Unheld {
    /// The ref that leads to it, or else how it is known.
    pub name: String,
    pub id: ObjectId,
}

/// What a worktree's admin dir keeps alive, and no shared ref does.
pub fn of_worktree(repo: &Repo, admin: &Path) -> Result<Vec<Unheld>> {
    if repo.refs.lacks_head(admin) && !admin.join("logs").exists() {
        return Ok(Vec::new());
    }
    let own = Refs::new(admin, &read_config(&repo.common.join("config"))?)?;
    let tips = tips(admin, &own)?;
    if tips.is_empty() {
        return Ok(tips);
    }
    unheld(&repo.open()?, tips, ids(&repo.refs, "refs/")?)
}

/// What a submodule's repository keeps alive, and neither its remotes nor `twin`, another clone, is known to have.
pub fn of_repository(git_dir: &Path, twin: Option<&Path>) -> Result<Vec<Unheld>> {
    let refs_of = |git_dir: &Path| Refs::new(git_dir, &read_config(&git_dir.join("config"))?);
    let (objects, refs) = (open_git_dir(git_dir)?, refs_of(git_dir)?);
    let mut held = [
        ids(&refs, "refs/remotes/")?,
        last_fetched(git_dir)?,
        cloned_tags(git_dir, &refs)?,
    ]
    .concat();
    if let Some(twin) = twin.filter(|twin| twin.is_dir()) {
        let in_twin = refs_of(twin).and_then(|refs| ids(&refs, "refs/"));
        held.extend(
            in_twin
                .ignore("reading the main checkout's submodule")
                .unwrap_or_default(),
        );
    }
    unheld(&objects, tips(git_dir, &refs)?, held)
}

fn ids(refs: &Refs, space: &str) -> Result<Vec<ObjectId>> {
    Ok(refs
        .list(space.as_bytes())?
        .into_iter()
        .filter_map(|(_, target)| target.id())
        .collect())
}

/// `refs` are those that are stored in `git_dir` itself.
fn tips(git_dir: &Path, refs: &Refs) -> Result<Vec<Unheld>> {
    let mut named = refs.list(b"refs/")?;
    for name in ["HEAD", "MERGE_AUTOSTASH"].map(str::as_bytes) {
        named.extend(refs.get(name)?.map(|value| (name.into(), value.target)));
    }
    let named = named.into_iter().filter_map(|(name, target)| {
        Some(Unheld {
            name: from_bytes(&name),
            id: target.id()?,
        })
    });
    let left = left_behind(&read_git_file(&git_dir.join("logs/HEAD"))?).into_iter();
    Ok(named
        .chain(left.map(|id| Unheld {
            name: "a commit made on a detached HEAD".into(),
            id,
        }))
        .collect())
}

/// The commits in HEAD's log that were made on no branch, and then left for another by a checkout.
fn left_behind(log: &[u8]) -> Vec<ObjectId> {
    let messages: Vec<_> = log
        .lines()
        .filter_map(|line| Some(line.split_once_str("\t")?.1))
        .collect();
    let left = |pair: &[&[u8]]| {
        let (from, _) = pair[1]
            .strip_prefix(b"checkout: moving from ")?
            .split_once_str(" ")?;
        ObjectId::from_hex(from)
            .ok()
            .filter(|_| !pair[0].starts_with(b"checkout: "))
    };
    messages.windows(2).filter_map(left).collect()
}

/// A submodule that is pinned to a commit on no branch gets it by such a fetch.
fn last_fetched(git_dir: &Path) -> Result<Vec<ObjectId>> {
    let content = read_git_file(&git_dir.join("FETCH_HEAD"))?;
    let from_elsewhere = content
        .lines()
        .filter(|line| !line.ends_with(b" of .") && !line.ends_with(b"\t."));
    Ok(from_elsewhere
        .filter_map(|line| ObjectId::from_hex(line.split_once_str("\t")?.0).ok())
        .collect())
}

/// Git does not record where a tag came from. But a clone packs the remote's refs before it writes `origin/HEAD` or
/// any log, so a `packed-refs` that is no newer than those holds only what the remote had.
fn cloned_tags(git_dir: &Path, refs: &Refs) -> Result<Vec<ObjectId>> {
    let written = |name: &str| {
        fs::metadata(git_dir.join(name))
            .ok()
            .map(|found| modified_at(&found))
    };
    let first_log = FileId::of(&git_dir.join("logs"))
        .ok()
        .and_then(|logs| logs.born);
    let is_as_cloned = written("packed-refs")
        .zip(written("refs/remotes/origin/HEAD"))
        .is_some_and(|(packed, cloned)| {
            packed <= cloned && first_log.is_none_or(|logged| packed <= logged)
        });
    if !is_as_cloned || refs.storage() != RefStorage::Files {
        return Ok(Vec::new());
    }
    let packed = read_git_file(&git_dir.join("packed-refs"))?;
    Ok(packed
        .lines()
        .filter_map(|line| ObjectId::from_hex(line.split_once_str(" refs/tags/")?.0).ok())
        .collect())
}

/// Those of `tips` that are not among `held`, or in their history.
fn unheld(
    objects: &gix::Repository,
    mut tips: Vec<Unheld>,
    held: Vec<ObjectId>,
) -> Result<Vec<Unheld>> {
    let failed = || format!("cannot read the history in {}", show(objects.git_dir()));
    let held: HashSet<_> = held.into_iter().collect();
    tips.retain(|tip| !held.contains(&tip.id));
    if tips.is_empty() {
        return Ok(tips);
    }
    // A ref that leads to no readable commit keeps nothing.
    let kept = held
        .iter()
        .filter_map(|id| Some(objects.find_object(*id).ok()?.peel_to_commit().ok()?.id));
    let commits: Vec<_> = tips
        .iter()
        .map(|tip| tip.id)
        .filter(|id| objects.find_commit(*id).is_ok())
        .collect();
    let walk = objects
        .rev_walk(commits.clone())
        .with_hidden(kept)
        .all()
        .context(failed)?;
    let unreached = walk
        .map(|commit| commit.map(|commit| commit.id))
        .collect::<Result<HashSet<_>, _>>();
    let unreached = unreached.context(failed)?;
    // An annotated tag is an object of its own, which no commit holds.
    tips.retain(|tip| unreached.contains(&tip.id) || !commits.contains(&tip.id));
    Ok(tips)
}
