//! Which changes to `shallow` a jail may make: those that hide no commit that can be reached now.
//!
//! The file lists the commits at which history is cut off, for every worktree.

use std::collections::HashSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::reason::Reason;
use crate::core::base::{Context, Result};
use crate::core::repo::Repo;

pub fn parse(content: &[u8]) -> Result<HashSet<ObjectId>> {
    content
        .lines()
        .map(|line| ObjectId::from_hex(line).context(|| "it is not a list of commits"))
        .collect()
}

pub(super) fn check(repo: &Repo, before: &[u8], after: &[u8]) -> Result<(), Reason> {
    let before = parse(before)?;
    let after = parse(after)?;

    // A repository that is shallow at all behaves differently for everyone.
    if before.is_empty() && !after.is_empty() {
        return Err(Reason::Shallow);
    }

    // A cut may be lifted only where the history behind it has arrived.
    let objects = repo.open()?;
    for &lifted in before.difference(&after) {
        for parent in parents(&objects, lifted)? {
            if !objects.has_object(parent) {
                return Err(Reason::Shallow);
            }
        }
    }
    if after.is_subset(&before) {
        return Ok(());
    }

    // A new cut must not lie in the history that can be seen now.
    let mut pending = tips(repo, &objects)?;
    let mut seen = HashSet::new();
    while let Some(id) = pending.pop() {
        if !seen.insert(id) || before.contains(&id) {
            continue;
        }
        let parents = parents(&objects, id)?;
        if after.contains(&id) && !parents.is_empty() {
            return Err(Reason::Shallow);
        }
        pending.extend(parents);
    }
    Ok(())
}

/// What every ref and every checkout's HEAD leads to, with tags peeled.
fn tips(repo: &Repo, objects: &gix::Repository) -> Result<Vec<ObjectId>> {
    let mut named = Vec::new();
    for (_, target) in repo.refs.list(b"refs/")? {
        named.extend(target.id());
    }
    named.extend(repo.refs.head_id(&repo.common)?);
    for admin in repo.admin_dirs()? {
        named.extend(repo.commit_of_worktree(&admin)?);
    }

    let mut tips = Vec::new();
    for id in named {
        let failed = || format!("cannot read the object {id}");
        if let Some(object) = objects.try_find_object(id).context(failed)? {
            tips.push(object.peel_tags_to_end().context(failed)?.id);
        }
    }
    Ok(tips)
}

/// An object that is missing, or is not a commit, has no parents.
fn parents(objects: &gix::Repository, id: ObjectId) -> Result<Vec<ObjectId>> {
    let found = objects
        .try_find_object(id)
        .context(|| format!("cannot read the commit {id}"))?;
    match found {
        Some(object) if object.kind.is_commit() => {
            let commit = object.into_commit();
            Ok(commit.parent_ids().map(|parent| parent.detach()).collect())
        }
        _ => Ok(Vec::new()),
    }
}
