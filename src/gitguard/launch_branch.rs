//! The branch that a jail starts on is its own, unless a jailed run put the worktree there.
//!
//! A run that leaves HEAD on another's branch leaves a mark. Each mark is a file of its own, apart from the ledger:
//! a ledger may lose lines, and that must never unlock a branch.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::owner::{Owner, proof_of};
use super::standing::Standing;
use crate::model::bytes::Bytes;
use crate::model::files::read_if_present;
use crate::model::text::{json_line, show};
use crate::model::{Context, Error, Ignore, Result};
use crate::repo::{Repo, WorktreeId};
use crate::state::StateDir;
use crate::state::ledger::Kind;
use crate::state::runs::Jails;

const VERSION: u32 = 1;

#[derive(Deserialize, PartialEq, Serialize)]
struct Mark {
    version: u32,
    worktree: WorktreeId,
    branch: Bytes,
    /// HEAD's stamp. Once somebody outside has switched, even back to the same branch, the mark is void.
    stamp: Option<i64>,
}

fn mark_name(id: &WorktreeId) -> PathBuf {
    Path::new("switched").join(if id.name.is_empty() { Path::new(".main") } else { id.name.as_path() })
}

fn mark_for(repo: &Repo, id: &WorktreeId, git_dir: &Path) -> Result<Option<Mark>> {
    let stamp = repo.refs.head(git_dir)?.stamp;
    Ok(repo.branch_at(git_dir)?.map(|branch| Mark { version: VERSION, worktree: id.clone(), branch, stamp }))
}

/// Trouble that costs the jail its branch goes into `notes`.
pub fn find(owner: &Owner, others: &Jails, notes: &mut Vec<String>) -> Result<Option<Bytes>> {
    let repo = &owner.checkout.repo;
    let Some(git_dir) = owner.checkout.git_dir() else { return Ok(None) };
    let Some(now) = mark_for(repo, &owner.id, git_dir)? else { return Ok(None) };
    // These jails have left no mark yet: they are still running, or it could not be written.
    let mut unmarked = others.running.iter().chain(others.ended.iter().map(|ended| &ended.state));
    if unmarked.any(|other| {
        other.may_have_switched
            && other.run.worktree.as_ref() == Some(&owner.id)
            && other.run.launch_branch.as_ref() != Some(&now.branch)
    }) {
        return Ok(None);
    }
    let mut withhold = |cause: &str, remedy: &str| {
        notes.push(format!("{cause}, so {} does not count as the launch branch; {remedy}", now.branch));
        Ok(None)
    };
    if let Some(unknown) = others.unknown.first() {
        return withhold(&unknown.error.message, "remove that file once its jail has ended, or pass --allow-ref");
    }
    let path = StateDir::of(&repo.common).path(mark_name(&owner.id));
    match read_mark(&path) {
        Ok(mark) if mark.as_ref() == Some(&now) => return Ok(None),
        Ok(_) => {}
        Err(error) => return withhold(&error.message, "remove that file to undo this"),
    }
    match owner.sibling_on(&now.branch) {
        Ok(Some(_)) => Ok(None),
        Ok(None) => Ok(Some(now.branch)),
        Err(error) => withhold(&error.message, "repair or remove that worktree, or pass --allow-ref"),
    }
}

fn read_mark(path: &Path) -> Result<Option<Mark>> {
    let damaged = || format!("{} is damaged", show(path));
    let Some(content) = read_if_present(path, 1 << 20).context(damaged)? else { return Ok(None) };
    match serde_json::from_slice(&content) {
        Ok(mark @ Mark { version: VERSION, .. }) => Ok(Some(mark)),
        _ => Err(Error::data(damaged())),
    }
}

/// Records where a run that wrote to its HEAD has left it.
pub fn settle(owner: &Owner) -> Result<()> {
    let repo = &owner.checkout.repo;
    let (state, name) = (StateDir::of(&repo.common), mark_name(&owner.id));
    let Some(git_dir) = owner.checkout.git_dir() else { return Ok(()) };
    let now = mark_for(repo, &owner.id, git_dir)?;
    if let Some(left) =
        owner.launch_branch.as_ref().filter(|&launch| now.as_ref().is_none_or(|now| now.branch != *launch))
        && owner.standing(left) == Standing::Open
        && let Some(value) = repo.refs.get(left)?
    {
        owner.record(Kind::Ref, left, Some(proof_of(&value)));
    }
    let is_own = |branch: &Bytes| {
        owner.launch_branch.as_ref() == Some(branch)
            || repo
                .refs
                .get(branch)
                .is_ok_and(|value| value.is_some_and(|value| owner.proves(Kind::Ref, branch, &proof_of(&value))))
    };
    match now.filter(|now| !is_own(&now.branch)) {
        Some(mark) => state.write(name, &json_line(&mark)).context(|| "cannot record the switch of branch"),
        None => {
            // A mark that stays can only withhold a branch.
            state.remove(name).ignore("removing the mark of a switch");
            Ok(())
        }
    }
}

/// Forgets the mark of a worktree that is gone.
pub fn forget(common: &Path, id: &WorktreeId) {
    StateDir::of(common).remove(mark_name(id)).ignore("removing the mark of a switch");
}
