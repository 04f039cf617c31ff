//! The commits and tags that a git dir keeps alive, and that nothing which outlives it holds.
//!
//! When in doubt, an object counts as not held elsewhere, so that its workspace is kept.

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

/// A commit or a tag that a git dir keeps alive.
pub(super) struct Tip {
    /// The ref that leads to it, or else a description.
    pub name: String,
    pub id: ObjectId,
}

/// What a worktree's admin dir keeps alive, and no shared ref does.
pub(super) fn only_in_worktree(repo: &Repo, admin: &Path) -> Result<Vec<Tip>> {
    if repo.refs.lacks_head(admin) && !admin.join("logs").exists() {
        return Ok(Vec::new());
    }
    let config = read_config(&repo.common.join("config"))?;
    let own_refs = Refs::new(admin, &config)?;
    let tips = tips(admin, &own_refs)?;
    if tips.is_empty() {
        return Ok(tips);
    }

    let objects = repo.open()?;
    let held = ids_under(&repo.refs, "refs/")?;
    not_held(&objects, tips, held)
}

/// What a submodule's repository keeps alive, and neither its remotes nor `twin` is known to have.
///
/// `twin` is the git dir of another clone of that submodule.
pub(super) fn only_in_repository(git_dir: &Path, twin: Option<&Path>) -> Result<Vec<Tip>> {
    let objects = open_git_dir(git_dir)?;
    let refs = refs_of(git_dir)?;

    let mut held = ids_under(&refs, "refs/remotes/")?;
    held.extend(last_fetched(git_dir)?);
    held.extend(cloned_tags(git_dir, &refs)?);
    if let Some(twin) = twin
        && twin.is_dir()
    {
        // A twin that cannot be read holds nothing, which is the safe side.
        let in_twin = refs_of(twin).and_then(|refs| ids_under(&refs, "refs/"));
        if let Some(ids) = in_twin.ignore("reading the main checkout's submodule") {
            held.extend(ids);
        }
    }
    not_held(&objects, tips(git_dir, &refs)?, held)
}

/// The commit that `id` is, or is a tag of. A ref that leads to no readable commit holds nothing.
pub(super) fn peeled_commit(objects: &gix::Repository, id: ObjectId) -> Option<ObjectId> {
    let object = objects.find_object(id).ok()?;
    let commit = object.peel_to_commit().ok()?;
    Some(commit.id)
}

fn refs_of(git_dir: &Path) -> Result<Refs> {
    Refs::new(git_dir, &read_config(&git_dir.join("config"))?)
}

fn ids_under(refs: &Refs, prefix: &str) -> Result<Vec<ObjectId>> {
    let listed = refs.list(prefix.as_bytes())?;
    Ok(listed
        .into_iter()
        .filter_map(|(_, target)| target.id())
        .collect())
}

/// All that `git_dir` keeps alive. `refs` are the refs that are stored in `git_dir` itself.
fn tips(git_dir: &Path, refs: &Refs) -> Result<Vec<Tip>> {
    let mut named = refs.list(b"refs/")?;
    for name in ["HEAD", "MERGE_AUTOSTASH"].map(str::as_bytes) {
        if let Some(value) = refs.get(name)? {
            named.push((name.into(), value.target));
        }
    }

    let mut tips = Vec::new();
    for (name, target) in named {
        if let Some(id) = target.id() {
            tips.push(Tip {
                name: from_bytes(&name),
                id,
            });
        }
    }

    let log = read_git_file(&git_dir.join("logs/HEAD"))?;
    for id in left_behind(&log) {
        let name = "a commit made on a detached HEAD".into();
        tips.push(Tip { name, id });
    }
    Ok(tips)
}

/// The commits in HEAD's reflog that were made on no branch, and that a checkout then left.
fn left_behind(log: &[u8]) -> Vec<ObjectId> {
    let mut commits = Vec::new();
    let mut follows_work = false;
    for line in log.lines() {
        let Some((_, message)) = line.split_once_str("\t") else {
            continue;
        };
        // When HEAD was on a branch, the message has that branch's name in place of an id.
        if follows_work
            && let Some(moves) = message.strip_prefix(b"checkout: moving from ")
            && let Some(id) = id_before(moves, " ")
        {
            commits.push(id);
        }
        follows_work = !message.starts_with(b"checkout: ");
    }
    commits
}

/// The object id with which `line` starts, if `separator` follows it.
fn id_before(line: &[u8], separator: &str) -> Option<ObjectId> {
    let (hex, _) = line.split_once_str(separator)?;
    ObjectId::from_hex(hex).ok()
}

/// What the last fetch got from another repository.
///
/// That is how a submodule gets the commit that it is pinned to, if no branch has that commit.
fn last_fetched(git_dir: &Path) -> Result<Vec<ObjectId>> {
    let content = read_git_file(&git_dir.join("FETCH_HEAD"))?;
    let from_elsewhere = content
        .lines()
        .filter(|line| !line.ends_with(b" of .") && !line.ends_with(b"\t."));
    Ok(from_elsewhere
        .filter_map(|line| id_before(line, "\t"))
        .collect())
}

/// The tags that came with the clone, where that can be shown.
fn cloned_tags(git_dir: &Path, refs: &Refs) -> Result<Vec<ObjectId>> {
    if !is_packed_as_cloned(git_dir) || refs.storage() != RefStorage::Files {
        return Ok(Vec::new());
    }
    let packed = read_git_file(&git_dir.join("packed-refs"))?;
    let tags = packed
        .lines()
        .filter_map(|line| id_before(line, " refs/tags/"));
    Ok(tags.collect())
}

/// Whether `packed-refs` holds only what the remote had.
///
/// Git does not record where a tag came from. But a clone packs the remote's refs before it writes
/// `origin/HEAD` or any reflog, so a `packed-refs` that is no newer than those is the clone's.
fn is_packed_as_cloned(git_dir: &Path) -> bool {
    let Ok(packed) = fs::metadata(git_dir.join("packed-refs")) else {
        return false;
    };
    let Ok(origin_head) = fs::metadata(git_dir.join("refs/remotes/origin/HEAD")) else {
        return false;
    };
    // There may be no reflog, and some file systems keep no time of birth.
    let first_logged = FileId::of(&git_dir.join("logs"))
        .ok()
        .and_then(|logs| logs.born);

    let packed_at = modified_at(&packed);
    packed_at <= modified_at(&origin_head) && first_logged.is_none_or(|logged| packed_at <= logged)
}

/// Those of `tips` that are neither among `held` nor in their history.
fn not_held(
    objects: &gix::Repository,
    mut tips: Vec<Tip>,
    held: Vec<ObjectId>,
) -> Result<Vec<Tip>> {
    let held: HashSet<_> = held.into_iter().collect();
    tips.retain(|tip| !held.contains(&tip.id));
    if tips.is_empty() {
        return Ok(tips);
    }

    let held_commits = held.iter().filter_map(|id| peeled_commit(objects, *id));
    let tip_commits: Vec<_> = tips
        .iter()
        .map(|tip| tip.id)
        .filter(|id| objects.find_commit(*id).is_ok())
        .collect();

    let failed = || format!("cannot read the history in {}", show(objects.git_dir()));
    let walk = objects
        .rev_walk(tip_commits.clone())
        .with_hidden(held_commits);
    let mut unreached = HashSet::new();
    for commit in walk.all().context(failed)? {
        unreached.insert(commit.context(failed)?.id);
    }

    // An annotated tag is an object of its own, which no commit holds.
    tips.retain(|tip| unreached.contains(&tip.id) || !tip_commits.contains(&tip.id));
    Ok(tips)
}
