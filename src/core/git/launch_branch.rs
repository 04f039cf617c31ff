//! The branch that a jail starts on is its own, unless a jailed run put the worktree there.
//!
//! A run that has ended says so with a `SwitchMark`, and one that is running says so in its
//! journal. Wherever those cannot be read, the branch is withheld.

use super::owner::Owner;
use super::standing::Standing;
use super::switch_mark::{self, SwitchMark, SwitchedBy};
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::ledger::journal::JournalState;
use crate::core::ledger::runs::Journals;
use crate::core::repo::WorktreeId;

/// Finds the jail's launch branch. Any trouble that costs the jail that branch goes into `notes`.
pub fn find(owner: &Owner, others: &Journals, notes: &mut Vec<String>) -> Result<Option<Bytes>> {
    let Some(now) = current_mark(owner)? else {
        return Ok(None);
    };

    // These jails have left no mark yet: they are still running, or it could not be written.
    let ended = others.ended.iter().map(|ended| &ended.state);
    let mut unmarked = others.running.iter().chain(ended);
    if unmarked.any(|other| may_have_switched_to(other, owner, &now.branch)) {
        return Ok(None);
    }

    if let Some(unknown) = others.unknown.first() {
        let remedy = "remove that file once its jail has ended, or pass --allow-ref";
        notes.push(withheld(&now.branch, &unknown.error.message, remedy));
        return Ok(None);
    }

    match now.switched_by(&owner.checkout.repo) {
        Ok(SwitchedBy::Operator) => {}
        Ok(SwitchedBy::Jail) => return Ok(None),
        Ok(SwitchedBy::Unknown) => {
            let cause = "a jail switched branches here before the repository was copied or the \
                         branch renamed";
            let remedy = "git switch to it outside the jail, or pass --allow-ref";
            notes.push(withheld(&now.branch, cause, remedy));
            return Ok(None);
        }
        Err(error) => {
            let remedy = "remove that file to undo this";
            notes.push(withheld(&now.branch, &error.message, remedy));
            return Ok(None);
        }
    }

    match owner.sibling_on(&now.branch) {
        Ok(None) => Ok(Some(now.branch)),
        Ok(Some(_)) => Ok(None),
        Err(error) => {
            let remedy = "repair or remove that worktree, or pass --allow-ref";
            notes.push(withheld(&now.branch, &error.message, remedy));
            Ok(None)
        }
    }
}

fn withheld(branch: &Bytes, cause: &str, remedy: &str) -> String {
    format!("{cause}, so {branch} does not count as the launch branch; {remedy}")
}

fn current_mark(owner: &Owner) -> Result<Option<SwitchMark>> {
    if owner.checkout.git_dir().is_none() {
        return Ok(None);
    }
    SwitchMark::of(&owner.checkout.repo, &owner.id)
}

/// Whether the `other` jail may have put this worktree on `branch` without owning it.
fn may_have_switched_to(other: &JournalState, owner: &Owner, branch: &Bytes) -> bool {
    let name = &owner.id.name;
    let recorded = other.own_branches.get(name);
    if let Some(Some(owned)) = recorded
        && owned == branch
    {
        return false;
    }

    if let Some(worktree) = &other.run.worktree
        && worktree.name == *name
    {
        return other.may_have_switched && other.run.launch_branch.as_ref() != Some(branch);
    }

    // The other jail may have made this worktree. That does not matter to an inner jail, which
    // gets no more than the one around it owns.
    recorded.is_some() && owner.parent.is_none()
}

/// Writes a mark that is in doubt afresh, so that the operator's next switch can be told from it.
pub fn renew_mark(owner: &Owner) -> Result<()> {
    let repo = &owner.checkout.repo;
    if let Some(now) = current_mark(owner)?
        && now.switched_by(repo)? == SwitchedBy::Unknown
    {
        now.store(repo)?;
    }
    Ok(())
}

/// Records where a run has left each of the worktrees whose HEAD it wrote. One that fails does not
/// keep the others from being marked, and the first error is returned.
pub fn mark_switches(owner: &Owner, worktrees: &[&Bytes]) -> Result<()> {
    let mut result = Ok(());
    for name in worktrees {
        let marked = mark_switch(owner, name);
        result = result.and(marked);
    }
    result
}

/// Marks the worktree `name` if it is on somebody else's branch, and otherwise removes its mark.
fn mark_switch(owner: &Owner, name: &Bytes) -> Result<()> {
    let repo = &owner.checkout.repo;
    let Some(id) = WorktreeId::named(repo, name)? else {
        return Ok(());
    };

    // Git may have been killed while it was making the worktree.
    let is_launch_worktree = *name == owner.id.name;
    let is_half_made = !is_launch_worktree && repo.refs.lacks_head(&repo.git_dir_named(name));
    let now = if is_half_made {
        None
    } else {
        SwitchMark::of(repo, &id)?
    };
    if is_launch_worktree {
        claim_if_left(owner, now.as_ref())?;
    }

    match now {
        Some(mark) if !is_own_branch(owner, name, &mark.branch) => mark.store(repo)?,
        _ => switch_mark::forget(&repo.common, &id),
    }
    Ok(())
}

/// Claims the launch branch if the run has left it, so that a later run can come back to it.
fn claim_if_left(owner: &Owner, now: Option<&SwitchMark>) -> Result<()> {
    let Some(launch_branch) = &owner.launch_branch else {
        return Ok(());
    };
    if now.is_some_and(|now| now.branch == *launch_branch) {
        return Ok(());
    }

    if owner.standing(launch_branch) == Standing::Open
        && let Some(value) = owner.checkout.repo.refs.get(launch_branch)?
    {
        owner.claim_ref(launch_branch, &value);
    }
    Ok(())
}

/// A branch that cannot be read counts as somebody else's.
fn is_own_branch(owner: &Owner, worktree: &Bytes, branch: &Bytes) -> bool {
    if owner.launch_branch.as_ref() == Some(branch)
        || owner.own_branch_of(worktree).as_ref() == Some(branch)
    {
        return true;
    }
    match owner.checkout.repo.refs.get(branch) {
        Ok(Some(value)) => owner.has_claimed_ref(branch, &value),
        Ok(None) | Err(_) => false,
    }
}
