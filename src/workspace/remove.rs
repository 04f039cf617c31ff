//! `wtjail remove`: deciding whether a workspace may go, and saving what `undo` can bring back.
//!
//! It relies on `loss` to find work, on the journals to find jails, and on `discard` to delete.

use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::discard::{delete_doomed, delete_doomed_admins, is_removable, unregister};
use super::interrupted::{is_blank, release_locks};
use super::loss::{Loss, losses};
use super::name::Name;
use super::record::{CreationStage, WorkspaceRecord};
use super::start::last_branch;
use super::workspaces::Workspaces;
use super::worktrees::{Occupant, admin_of, occupant, valid_checkout, worktrees_under};
use super::{locks, probe};
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::git::recover;
use crate::core::ledger::runs::{Journals, LaunchLock};
use crate::core::repo::{Checkout, CheckoutKind, Repo};
use crate::core::store::StateDir;
use crate::observers::checkpoint::{CheckpointSaver, Store};
use crate::spec::Retention;
use crate::wording::warn;

#[derive(Clone, Copy, PartialEq)]
pub enum Caution {
    /// Keep a workspace that is in use, or holds work that is nowhere else.
    KeepWork,
    Force,
}

pub enum Removal {
    Removed(PathBuf),
    /// There is no such workspace, or there is a reason to keep it.
    Refused(Error),
}

/// Removes a workspace, and keeps its branch. `retention` is that of the checkpoint that it saves.
pub fn remove(
    workspaces: &Workspaces,
    name: &Name,
    caution: Caution,
    retention: Retention,
) -> Result<Removal> {
    let repo = &workspaces.repo;
    let notes = workspaces.notes;
    let _exclusive = locks::workspace(repo, name, notes)?;

    let record = WorkspaceRecord::read(repo, name)?;
    let path = workspaces.path_of(name)?;
    let stage = record.as_ref().and_then(|record| record.stage);
    if let Some(killed) = &record
        && stage == Some(CreationStage::Checkout)
    {
        release_locks(repo, killed, &path)?;
    }

    let admin = admin_of(repo, &path)?;
    if admin.is_none() && !is_removable(repo, &path)? {
        delete_doomed_admins(repo);
        delete_doomed(&path).ignore("finishing an earlier removal");
        let error = Error::repository(format!("there is no workspace named {name}"));
        return Ok(Removal::Refused(error.remedy("see them all:  wtjail list")));
    }

    // No jail can start while this lock is held.
    let launch_lock = LaunchLock::wait(&StateDir::of(&repo.common))
        .context(|| format!("cannot write in {}", show(&repo.common)))?;
    let jails = launch_lock.sweep(|ended| recover(repo, ended))?;
    if caution == Caution::KeepWork
        && let Some(reason) = reason_to_keep(repo, &path, stage, &jails)
    {
        let error = Error::repository(format!("{name} was not removed: {reason}"));
        let remedy = format!("to remove it anyway:  wtjail remove --force {name}");
        return Ok(Removal::Refused(error.remedy(remedy)));
    }

    let branch = admin.and_then(|admin| last_branch(repo, &admin));
    save_for_undo(repo, name, &path, caution, retention);
    unregister(repo, &path, notes)?;
    drop(launch_lock);

    remember_for_restore(repo, name, &path, record, branch)?;
    notes.with_progress("removing", || delete_doomed(&path))?;
    Ok(Removal::Removed(path))
}

/// Why the workspace at `path` must stay, if it must. Not being able to tell is a reason.
fn reason_to_keep(
    repo: &Repo,
    path: &Path,
    stage: Option<CreationStage>,
    jails: &Journals,
) -> Option<String> {
    if let Some(pid) = jail_under(jails, path) {
        return Some(format!("a jail is running there, as process {pid}"));
    }
    if let Some(doubt) = jails.doubt() {
        return Some(format!("a jail may be running there: {}", doubt.message));
    }
    match lock_or_loss(repo, path, stage) {
        Ok(reason) => reason,
        Err(error) => Some(error.message),
    }
}

/// The process id of a jail that is running at `path`, or in a worktree inside it.
pub(super) fn jail_under(jails: &Journals, path: &Path) -> Option<u32> {
    let mut running = jails.running.iter();
    let jail = running.find(|jail| jail.run.root.as_path().starts_with(path))?;
    Some(jail.run.pid)
}

/// Describes a `git worktree lock` at or below `path`, or else the work that would be lost.
fn lock_or_loss(repo: &Repo, path: &Path, stage: Option<CreationStage>) -> Result<Option<String>> {
    let was_killed = stage == Some(CreationStage::Checkout);
    if was_killed && is_blank(repo, path)? {
        return Ok(None);
    }

    for worktree in worktrees_under(repo, path)? {
        if probe::exists(&worktree.admin.join("locked"))? {
            let root = show(&worktree.root);
            return Ok(Some(format!("{root} is locked with git worktree lock")));
        }
    }

    let mut losses = losses(repo, path)?;
    if was_killed {
        losses.retain(|loss| !loss.is_missing_content());
    }
    Ok(match losses.as_slice() {
        [] => None,
        [only] => Some(only.to_string()),
        [first, others @ ..] => Some(format!("{first} (and {} more)", others.len())),
    })
}

/// Saves a checkpoint of the small ignored files, and of whatever else would be lost.
fn save_for_undo(repo: &Repo, name: &Name, path: &Path, caution: Caution, retention: Retention) {
    if path.is_symlink() || !path.is_dir() || occupant(repo, path) == Occupant::OtherRepository {
        return;
    }
    let (cause, staged) = match caution {
        Caution::KeepWork => (format!("wtjail remove {name}"), Vec::new()),
        Caution::Force => (
            format!("wtjail remove --force {name}"),
            review_losses(repo, path),
        ),
    };

    // A damaged workspace has no commit to compare with, so all of it is saved.
    let checkout = valid_checkout(repo, path).unwrap_or_else(|| Checkout {
        repo: repo.clone(),
        root: path.to_owned(),
        kind: CheckoutKind::Linked {
            admin: path.join(".git"),
        },
    });

    let mut saver = CheckpointSaver::new(&checkout, Store::of(&repo.common, retention), None);
    saver.save_all(&cause, &staged);
    for problem in saver.close() {
        warn(problem);
    }
}

/// Warns of the losses that no checkpoint can hold, and returns the files that only the index has.
fn review_losses(repo: &Repo, root: &Path) -> Vec<(Bytes, ObjectId)> {
    // This fails only if the worktrees cannot be listed, and then the removal fails too.
    let Some(losses) = losses(repo, root).ignore("finding what would be lost") else {
        return Vec::new();
    };

    let mut staged = Vec::new();
    for loss in losses {
        match &loss {
            Loss::Staged { path, blob } => {
                if let Ok(relative) = path.strip_prefix(root) {
                    staged.push((relative.into(), *blob));
                }
            }
            // A git dir inside the workspace is saved with the other files.
            Loss::History { git_dir, .. } if git_dir.starts_with(root) => {}
            Loss::History { .. } | Loss::Operation(_) => {
                warn(format!("undo cannot bring this back: {loss}"));
            }
            Loss::File(_) | Loss::Deletion(_) | Loss::Truncation(_) | Loss::Unknown(_) => {}
        }
    }
    staged
}

/// Keeps a record of a removed workspace, if `restore` needs more than its name.
///
/// `last_branch` is the branch that it was on when it was removed.
fn remember_for_restore(
    repo: &Repo,
    name: &Name,
    path: &Path,
    record: Option<WorkspaceRecord>,
    last_branch: Option<String>,
) -> Result<()> {
    let mut record =
        record.unwrap_or_else(|| WorkspaceRecord::new(path.into(), name.to_string(), None));
    record.path = path.into();
    record.stage = None;
    if let Some(branch) = last_branch
        && branch != record.branch
    {
        record.branch = branch;
        record.made_branch = false;
    }

    if record.base.is_none() && record.branch == name.as_str() {
        return WorkspaceRecord::forget(repo, name);
    }
    record.write(repo, name)
}
