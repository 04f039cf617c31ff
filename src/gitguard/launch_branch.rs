//! The branch that a jail starts on is its own, unless a jailed run put the worktree there.
//!
//! A run that leaves HEAD on another's branch leaves a mark. Each mark is a file of its own, apart from the ledger:
//! a ledger may lose lines, and that must never unlock a branch.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::owner::{Owner, Standing, proof_of};
use crate::model::Result;
use crate::model::bytes::Bytes;
use crate::model::files::read_if_present;
use crate::model::text::json_line;
use crate::repo::{Repo, WorktreeId};
use crate::state::StateDir;
use crate::state::ledger::Kind;
use crate::state::runs::Record;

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

/// `running` are the repository's other jails. Trouble that costs the jail its branch goes into `notes`.
pub fn find(owner: &Owner, running: &[Record], notes: &mut Vec<String>) -> Result<Option<Bytes>> {
    let repo = &owner.checkout.repo;
    let Some(git_dir) = owner.checkout.git_dir() else { return Ok(None) };
    let Some(now) = mark_for(repo, &owner.id, git_dir)? else { return Ok(None) };
    let mut switching =
        running.iter().filter(|other| other.switching && other.run.worktree.as_ref() == Some(&owner.id));
    if switching.any(|other| other.run.launch_branch.as_ref() != Some(&now.branch)) {
        return Ok(None);
    }
    let path = StateDir::of(&repo.common).path(mark_name(&owner.id));
    let is_marked =
        match read_if_present(&path, 1 << 20).map(|mark| mark.map(|mark| serde_json::from_slice::<Mark>(&mark))) {
            Ok(None) => false,
            Ok(Some(Ok(mark))) if mark.version == VERSION => mark == now,
            _ => {
                notes.push(format!(
                    "{} is damaged, so {} does not count as the launch branch; remove that file to undo this",
                    crate::model::text::show(&path),
                    now.branch
                ));
                true
            }
        };
    let is_shared = || {
        repo.admin_dirs().any(|admin| {
            admin != git_dir
                && repo.branch_at(&admin).is_ok_and(|branch| branch.as_ref() == Some(&now.branch))
                && !owner.owns_admin(&admin)
        })
    };
    Ok((!is_marked && !is_shared()).then_some(now.branch))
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
        Some(mark) => crate::model::Context::context(
            state.write(name, &json_line(&mark)),
            || "cannot record the switch of branch",
        ),
        None => {
            let _ = std::fs::remove_file(state.path(name));
            Ok(())
        }
    }
}

/// Forgets the mark of a worktree that is gone.
pub fn forget(common: &Path, id: &WorktreeId) {
    let _ = std::fs::remove_file(StateDir::of(common).path(mark_name(id)));
}
