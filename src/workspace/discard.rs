//! Deleting a worktree's directory and its admin dir, whatever they hold.
//!
//! wtjail does this itself, because `git worktree remove` would run in what a jail has written.
//! Each directory is first renamed, and is then called doomed. So a kill never leaves half of one
//! in place, and the next removal deletes the rest.

use std::fs::{self, File};
use std::path::Path;

use super::notes::Notes;
use super::worktrees::{Occupant, admin_of, occupant, worktrees_under};
use super::{beside, hide, probe};
use crate::core::base::files::{IfPresent, entries, remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::git::forget_worktree;
use crate::core::repo::{Repo, WorktreeId};
use crate::core::store::StateDir;
use crate::status::DOOMED;

/// The part of the state directory where admin dirs wait to be deleted.
const DOOMED_ADMINS: &str = "removing";

/// Removes the worktree at `path`, and those inside it, without looking for work in them.
pub(super) fn discard(repo: &Repo, path: &Path, notes: Notes) -> Result<()> {
    unregister(repo, path, notes)?;
    delete_doomed(repo, path)
}

/// Whether something is at `path`, other than a checkout of another repository.
pub(super) fn is_removable(repo: &Repo, path: &Path) -> Result<bool> {
    let Some(found) = probe::metadata_at(path)? else {
        return Ok(false);
    };
    Ok(found.is_symlink() || occupant(repo, path) != Occupant::OtherRepository)
}

/// Renames the directory, and removes its admin dir and those of the worktrees inside it.
pub(super) fn unregister(repo: &Repo, path: &Path, notes: Notes) -> Result<()> {
    let inside = worktrees_under(repo, path)?;
    let own_admin = admin_of(repo, path)?;

    if is_removable(repo, path)? {
        let doomed = path.with_file_name(format!("{DOOMED}{}", unique_name()));
        fs::rename(path, doomed).context(|| format!("cannot remove {}", show(path)))?;
    }

    for worktree in inside {
        remove_admin(repo, &worktree.admin, notes)?;
    }
    if let Some(admin) = own_admin {
        remove_admin(repo, &admin, notes)?;
    }
    Ok(())
}

/// Removes an admin dir, and what wtjail has stored about its worktree.
pub(super) fn remove_admin(repo: &Repo, admin: &Path, notes: Notes) -> Result<()> {
    hide::forget(repo, admin, notes);
    if let Some(id) = WorktreeId::of_admin(admin) {
        forget_worktree(&repo.common, &id);
    }

    // It leaves in one step, so neither git nor the next removal sees one that is half removed.
    let state = StateDir::of(&repo.common);
    let doomed = state.path(DOOMED_ADMINS).join(unique_name());
    let moved = state
        .open_dir(DOOMED_ADMINS)
        .and_then(|_| fs::rename(admin, doomed));
    if moved.ignore("moving an admin dir away").is_some() {
        delete_doomed_admins(repo);
        return Ok(());
    }

    // It has to be deleted in place. Git passes over an admin dir without this file.
    fs::remove_file(admin.join("gitdir"))
        .if_present()
        .ignore("unregistering a worktree");
    remove_tree(admin).context(|| format!("cannot remove {}", show(admin)))
}

/// Another wtjail may be deleting the same ones. Whatever stays goes with the next removal.
pub(super) fn delete_doomed_admins(repo: &Repo) {
    let Ok(doomed) = fs::read_dir(StateDir::of(&repo.common).path(DOOMED_ADMINS)) else {
        return;
    };
    for entry in doomed.flatten() {
        remove_tree(&entry.path()).ignore("deleting an admin dir");
    }
}

/// Deletes the doomed directories beside `path`, and the project's directory if it is then empty.
///
/// It goes on after a failure, and returns the first one.
pub(super) fn delete_doomed(repo: &Repo, path: &Path) -> Result<()> {
    let Some(project_dir) = path.parent() else {
        return Ok(());
    };

    let mut outcome = Ok(());
    for entry in entries(project_dir)? {
        if !show(entry.file_name()).starts_with(DOOMED) {
            continue;
        }
        let dir = entry.path();
        // The first try can trip over another wtjail that is deleting the same directory.
        let removed = remove_tree(&dir).or_else(|_| remove_tree(&dir));
        if outcome.is_ok() {
            outcome = removed.context(|| format!("cannot remove {}", show(&dir)));
        }
    }

    remove_if_unused(repo, project_dir);
    outcome
}

fn remove_if_unused(repo: &Repo, project_dir: &Path) {
    // This is the lock of `locks::adding`. Its holder may need the project's directory.
    if let Some(all_projects) = project_dir.parent()
        && let Some(lock) = File::open(all_projects).ignore("opening workspace.dir")
        && lock.try_lock().is_ok()
    {
        beside::unlink_if_unused(repo, project_dir);
        fs::remove_dir(project_dir)
            .ignore("removing the project's directory, which may not be empty");
    }
}
