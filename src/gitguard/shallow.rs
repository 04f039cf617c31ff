//! Which changes to `shallow` a jail may make: those that hide no commit that can be reached now.

use std::collections::HashSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::reason::Reason;
use crate::model::{Context, Result};
use crate::repo::Repo;

pub fn parse(content: &[u8]) -> Result<HashSet<ObjectId>> {
    content.lines().map(|line| ObjectId::from_hex(line).context(|| "it is not a list of commits")).collect()
}

pub fn admit(repo: &Repo, before: &[u8], after: &[u8]) -> Result<(), Reason> {
    let (before, after) = (parse(before)?, parse(after)?);
    // A repository that is shallow at all behaves differently for everyone.
    if before.is_empty() && !after.is_empty() {
        return Err(Reason::Shallow);
    }
    let objects = repo.open()?;
    let parents = |id: ObjectId| -> Vec<ObjectId> {
        objects
            .find_commit(id)
            .map(|commit| commit.parent_ids().map(|parent| parent.detach()).collect())
            .unwrap_or_default()
    };
    if before.difference(&after).flat_map(|&lifted| parents(lifted)).any(|parent| !objects.has_object(parent)) {
        return Err(Reason::Shallow);
    }
    if after.is_subset(&before) {
        return Ok(());
    }
    let heads =
        repo.admin_dirs().chain([repo.common.clone()]).filter_map(|git_dir| repo.refs.head_id(&git_dir).ok()?);
    let tips = repo.refs.list(b"refs/")?.into_iter().filter_map(|(_, target)| target.id()).chain(heads);
    let mut pending: Vec<_> =
        tips.filter_map(|id| Some(objects.find_object(id).ok()?.peel_to_commit().ok()?.id)).collect();
    let mut seen = HashSet::new();
    while let Some(id) = pending.pop() {
        if seen.insert(id) && !before.contains(&id) {
            let parents = parents(id);
            if after.contains(&id) && !parents.is_empty() {
                return Err(Reason::Shallow);
            }
            pending.extend(parents);
        }
    }
    Ok(())
}
