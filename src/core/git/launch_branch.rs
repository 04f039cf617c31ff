//! The branch that a jail starts on is its own, unless a jailed run put the worktree there.

use super::mark::{self, Mark, Switch};
use super::owner::{Owner, proof_of};
use super::standing::Standing;
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::ledger::ClaimKind;
use crate::core::ledger::journal::JournalState;
use crate::core::ledger::runs::Journals;
use crate::core::repo::WorktreeId;

/// Trouble that costs the jail its branch goes into `notes`.
pub fn find(owner: &Owner, others: &Journals, notes: &mut Vec<String>) -> Result<Option<Bytes>> {
    let repo = &owner.checkout.repo;
    let Some(now) = current(owner)? else {
        return Ok(None);
    };
    // These jails have left no mark yet: they are still running, or it could not be written.
    let mut unmarked = others
        .running
        .iter()
        .chain(others.ended.iter().map(|ended| &ended.state));
    if unmarked.any(|other| may_have_put_on(other, owner, &now.branch)) {
        return Ok(None);
    }
    let mut withhold = |cause: &str, remedy: &str| {
        notes.push(format!(
            "{cause}, so {} does not count as the launch branch; {remedy}",
            now.branch
        ));
        Ok(None)
    };
    if let Some(unknown) = others.unknown.first() {
        return withhold(
            &unknown.error.message,
            "remove that file once its jail has ended, or pass --allow-ref",
        );
    }
    match now.switch(repo) {
        Ok(Switch::ByOperator) => {}
        Ok(Switch::ByJail) => return Ok(None),
        Ok(Switch::InDoubt) => {
            let cause = "a jail switched branches here before the repository was copied or the branch renamed";
            return withhold(
                cause,
                "git switch to it outside the jail, or pass --allow-ref",
            );
        }
        Err(error) => return withhold(&error.message, "remove that file to undo this"),
    }
    match owner.sibling_on(&now.branch) {
        Ok(Some(_)) => Ok(None),
        Ok(None) => Ok(Some(now.branch)),
        Err(error) => withhold(
            &error.message,
            "repair or remove that worktree, or pass --allow-ref",
        ),
    }
}

fn current(owner: &Owner) -> Result<Option<Mark>> {
    owner
        .checkout
        .git_dir()
        .map_or(Ok(None), |_| Mark::of(&owner.checkout.repo, &owner.id))
}

/// Whether the `other` jail may have put this worktree on `branch` without owning it.
fn may_have_put_on(other: &JournalState, owner: &Owner, branch: &Bytes) -> bool {
    let (name, own_branch) = (&owner.id.name, other.own_branches.get(&owner.id.name));
    if own_branch.is_some_and(|own| own.as_ref() == Some(branch)) {
        return false;
    }
    if other
        .run
        .worktree
        .as_ref()
        .is_some_and(|theirs| theirs.name == *name)
    {
        return other.may_have_switched && other.run.launch_branch.as_ref() != Some(branch);
    }
    // An inner jail gets no more than the one around it owns.
    own_branch.is_some() && owner.parent.is_none()
}

/// Writes a mark that is in doubt afresh, so that the operator's next switch can be told from it.
pub fn renew_mark(owner: &Owner) -> Result<()> {
    let repo = &owner.checkout.repo;
    match current(owner)? {
        Some(now) if now.switch(repo)? == Switch::InDoubt => now.store(repo),
        _ => Ok(()),
    }
}

/// Claims the launch branch if the run has left it, so that a later run can come back to it.
fn claim_if_left(owner: &Owner, now: Option<&Mark>) -> Result<()> {
    if let Some(left) = owner
        .launch_branch
        .as_ref()
        .filter(|&launch| now.is_none_or(|now| now.branch != *launch))
        && owner.standing(left) == Standing::Open
        && let Some(value) = owner.checkout.repo.refs.get(left)?
    {
        owner.record(ClaimKind::Ref, left, Some(proof_of(&value)));
    }
    Ok(())
}

/// Records where a run has left the worktree `name`, whose HEAD it wrote to: its own, or one that it made.
pub fn settle(owner: &Owner, name: &Bytes) -> Result<()> {
    let repo = &owner.checkout.repo;
    let Some(id) = WorktreeId::named(repo, name)? else {
        return Ok(());
    };
    // Git may have been killed while it was making the worktree.
    let is_whole = *name == owner.id.name || !repo.refs.lacks_head(&repo.git_dir_named(name));
    let now = if is_whole { Mark::of(repo, &id)? } else { None };
    if *name == owner.id.name {
        claim_if_left(owner, now.as_ref())?;
    }
    let is_own = |branch: &Bytes| {
        owner.launch_branch.as_ref() == Some(branch)
            || owner.stays_on(name).as_ref() == Some(branch)
            || repo.refs.get(branch).is_ok_and(|value| {
                value.is_some_and(|value| owner.proves(ClaimKind::Ref, branch, &proof_of(&value)))
            })
    };
    match now.filter(|now| !is_own(&now.branch)) {
        Some(mark) => mark.store(repo)?,
        None => mark::forget(&repo.common, &id),
    }
    Ok(())
}
