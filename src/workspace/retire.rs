//! `remove --merged` and `remove --delete-branch`: clearing away work that has landed.
//!
//! It relies on `position` to say what has landed, and on `branch` to say whose a branch is.

use std::path::Path;

use gix::ObjectId;

use super::branch::{BranchFate, delete_branch, made_branch, short_name};
use super::history::peeled_commit;
use super::name::Name;
use super::position::{Position, try_merging};
use super::remove::{Caution, Removal, RemovalTerms, remove};
use super::workspaces::Workspaces;
use super::worktrees::{admin_of, linked_roots, valid_checkout};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::Repo;
use crate::status::Commits;
use crate::wording::warn;

/// The workspaces whose commits have all landed. One that cannot be compared is left out.
pub fn merged(workspaces: &Workspaces) -> Result<Vec<Name>> {
    let repo = &workspaces.repo;
    let commits = Commits(repo.open()?);

    let mut compared = Vec::new();
    for root in linked_roots(repo)? {
        let Some(name) = workspaces.name_at(&root) else {
            continue;
        };
        let Some(checkout) = valid_checkout(repo, &root) else {
            continue;
        };
        let position = Position::of(workspaces, &checkout, &commits);
        if let Some(Some(position)) = position.ignore("comparing branches") {
            compared.push((name, position));
        }
    }

    let positions = compared.iter_mut().map(|(_, position)| position);
    try_merging(repo, &commits, positions)?;

    compared.retain(|(_, position)| position.is_merged());
    Ok(compared.into_iter().map(|(name, _)| name).collect())
}

/// Removes a workspace, and then its branch if wtjail made it.
pub fn remove_with_branch(
    workspaces: &Workspaces,
    name: &Name,
    terms: RemovalTerms<'_>,
) -> Result<Removal> {
    let path = workspaces.path_of(name)?;
    let Some((branch, tip)) = branch_and_tip(&workspaces.repo, &path)? else {
        return remove(workspaces, name, terms);
    };
    let short = short_name(&branch);

    let is_held = is_held_elsewhere(workspaces, &path, &branch, tip)?;
    if !is_held && terms.caution == Caution::KeepWork {
        let message =
            format!("{name} was not removed: the branch {short} has commits that are nowhere else");
        let error = Error::repository(message)
            .remedy(format!("land them:  wtjail land {name}"))
            .remedy("or leave out --delete-branch, or add --force");
        return Ok(Removal::Refused(error));
    }

    let was_made = made_branch(workspaces, &path, &branch)?;
    let removal = remove(workspaces, name, terms)?;
    if let Removal::Refused(_) = removal {
        return Ok(removal);
    }

    let fate = if was_made {
        delete_branch(workspaces, name, &branch, tip)?
    } else {
        BranchFate::NOT_MADE
    };
    match fate {
        BranchFate::Kept(why) => warn(format!("the branch {short} stays: {why}")),
        BranchFate::Deleted if is_held => {}
        BranchFate::Deleted => warn(format!(
            "deleted the branch {short}; to get it back:  git branch {short} {tip}"
        )),
    }
    Ok(removal)
}

/// The full name and the commit of the branch that the worktree at `path` is on.
fn branch_and_tip(repo: &Repo, path: &Path) -> Result<Option<(Bytes, ObjectId)>> {
    let Some(admin) = admin_of(repo, path)? else {
        return Ok(None);
    };
    // A workspace with a damaged HEAD can still be removed, and no branch is then deleted.
    let Some(Some(branch)) = repo.branch_at(&admin).ignore("reading a branch") else {
        return Ok(None);
    };
    let tip = repo.refs.id_of(&branch)?;
    Ok(tip.map(|tip| (branch, tip)))
}

/// Whether the commits of `branch` have landed, or another ref holds them.
fn is_held_elsewhere(
    workspaces: &Workspaces,
    path: &Path,
    branch: &Bytes,
    tip: ObjectId,
) -> Result<bool> {
    let repo = &workspaces.repo;
    let commits = Commits(repo.open()?);
    if let Some(checkout) = valid_checkout(repo, path)
        && let Some(position) = Position::settled(workspaces, &checkout, &commits)?
        && position.tip == tip
        && position.is_merged()
    {
        return Ok(true);
    }

    let mut other_tips = Vec::new();
    for (name, target) in repo.refs.list(b"refs/")? {
        if name != *branch
            && let Some(id) = target.id()
            && let Some(commit) = peeled_commit(&commits.0, id)
        {
            other_tips.push(commit);
        }
    }
    Ok(commits.only_in(tip, &other_tips)?.is_empty())
}
