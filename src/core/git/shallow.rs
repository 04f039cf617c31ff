//! Which changes to `shallow` a jail may make: those that hide no commit that can be reached now.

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

pub fn admit(repo: &Repo, before: &[u8], after: &[u8]) -> Result<(), Reason> {
    let (before, after) = (parse(before)?, parse(after)?);
    // A repository that is shallow at all behaves differently for everyone.
    if before.is_empty() && !after.is_empty() {
        return Err(Reason::Shallow);
    }
    let objects = repo.open()?;
    for &lifted in before.difference(&after) {
        if parents(&objects, lifted)?
            .into_iter()
            .any(|parent| !objects.has_object(parent))
        {
            return Err(Reason::Shallow);
        }
    }
    if after.is_subset(&before) {
        return Ok(());
    }
    let (mut pending, mut seen) = (tips(repo, &objects)?, HashSet::new());
    while let Some(id) = pending.pop() {
        if seen.insert(id) && !before.contains(&id) {
            let parents = parents(&objects, id)?;
            if after.contains(&id) && !parents.is_empty() {
                return Err(Reason::Shallow);
            }
            pending.extend(parents);
        }
    }
    Ok(())
}

/// What every ref and every checkout's HEAD leads to, with tags peeled.
fn tips(repo: &Repo, objects: &gix::Repository) -> Result<Vec<ObjectId>> {
    let mut named: Vec<_> = repo
        .refs
        .list(b"refs/")?
        .into_iter()
        .filter_map(|(_, target)| target.id())
        .collect();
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

/// An object that is not here, or is no commit, has none.
fn parents(objects: &gix::Repository, id: ObjectId) -> Result<Vec<ObjectId>> {
    let failed = || format!("cannot read the commit {id}");
    match objects.try_find_object(id).context(failed)? {
        Some(object) if object.kind.is_commit() => Ok(object
            .into_commit()
            .parent_ids()
            .map(|parent| parent.detach())
            .collect()),
        _ => Ok(Vec::new()),
    }
}
