//! `wtjail remove`: deciding whether a workspace may go.
//!
//! It relies on `loss` to find work, on the journals to find jails, on `saving` for what `undo` can
//! bring back, and on `discard` to delete.

use std::path::{Path, PathBuf};

use super::discard::{delete_doomed, delete_doomed_admins, is_removable, unregister};
use super::interrupted::{is_blank, release_locks};
use super::loss::losses;
use super::name::Name;
use super::record::{CreationStage, WorkspaceRecord};
use super::saving::save_for_undo;
use super::set_up::run_teardown;
use super::start::last_branch;
use super::workspaces::Workspaces;
use super::worktrees::{admin_of, valid_checkout, worktrees_under};
use super::{beside, locks, probe};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::git::recover;
use crate::core::ledger::runs::{Journals, LaunchLock};
use crate::core::repo::Repo;
use crate::core::store::StateDir;
use crate::observers::checkpoint::NotSaved;
use crate::observers::log::LogDir;
use crate::spec::{Retention, Spec};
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

/// How a workspace is to be removed.
#[derive(Clone, Copy)]
pub struct RemovalTerms<'a> {
    pub caution: Caution,
    /// That of the checkpoint which is saved first.
    pub retention: Retention,
    /// The spec of the jails for `pre_remove`, if there are such commands.
    pub teardown: Option<&'a Spec>,
}

/// Removes a workspace, and keeps its branch.
pub fn remove(workspaces: &Workspaces, name: &Name, terms: RemovalTerms<'_>) -> Result<Removal> {
    let RemovalTerms {
        caution, retention, ..
    } = terms;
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
    if admin.is_none() && (!is_removable(repo, &path)? || beside::is_link(repo, &path)) {
        delete_doomed_admins(repo);
        delete_doomed(repo, &path).ignore("finishing an earlier removal");
        return Ok(Removal::Refused(
            workspaces.not_found("workspace", name.as_str()),
        ));
    }

    let refusal = |reason: String| {
        let error = Error::repository(format!("{name} was not removed: {reason}"));
        let remedy = format!("to remove it anyway:  wtjail remove --force {name}");
        Ok(Removal::Refused(error.remedy(remedy)))
    };

    // Looking at the files and saving them can take long, so launches go on meanwhile.
    let log = LogDir::of(&repo.common);
    let last_run = log.newest_in(&path);
    let (launch_lock, jails) = stop_launches(repo)?;
    drop(launch_lock);
    if caution == Caution::KeepWork
        && let Some(reason) = reason_to_keep(repo, &path, stage, &jails)
    {
        return refusal(reason);
    }
    let NotSaved { failures, others } =
        save_for_undo(repo, name, &path, caution == Caution::Force, retention);
    if caution == Caution::KeepWork
        && let Some(failure) = failures.first()
    {
        return refusal(failure.clone());
    }

    let (mut launch_lock, jails) = stop_launches(repo)?;
    let has_been_used = log.newest_in(&path) != last_run;
    if caution == Caution::KeepWork {
        if let Some(reason) = jail_in_the_way(&path, &jails) {
            return refusal(reason);
        }
        if has_been_used {
            return refusal("a jail has run there meanwhile".into());
        }
    } else if has_been_used {
        warn(format!(
            "a jail was started in {name} meanwhile, and undo may lack what it wrote"
        ));
    }
    for line in failures.iter().chain(&others) {
        warn(line);
    }

    // A checkout that was killed never came to its set-up.
    if let Some(spec) = terms
        .teardown
        .filter(|_| stage != Some(CreationStage::Checkout))
    {
        drop(launch_lock);
        let torn_down = tear_down(workspaces, name, &path, spec);
        let jails;
        (launch_lock, jails) = stop_launches(repo)?;

        let reason = torn_down.err().map(|error| error.message);
        match (caution, reason.or_else(|| jail_in_the_way(&path, &jails))) {
            (Caution::KeepWork, Some(reason)) => return refusal(reason),
            (Caution::Force, Some(reason)) => warn(reason),
            (_, None) => {}
        }
    }

    let branch = admin.and_then(|admin| last_branch(repo, &admin));
    unregister(repo, &path, notes)?;
    drop(launch_lock);

    remember_for_restore(repo, name, &path, record, branch)?;
    notes.with_progress("removing", || delete_doomed(repo, &path))?;
    Ok(Removal::Removed(path))
}

fn tear_down(workspaces: &Workspaces, name: &Name, path: &Path, spec: &Spec) -> Result<()> {
    if valid_checkout(&workspaces.repo, path).is_none() {
        let message = format!("pre_remove cannot run in it until after:  wtjail restore {name}");
        return Err(Error::repository(message));
    }
    run_teardown(workspaces, path, spec)
}

/// No jail can start while the lock is held. It also returns the jails that are running.
fn stop_launches(repo: &Repo) -> Result<(LaunchLock, Journals)> {
    let lock = LaunchLock::wait(&StateDir::of(&repo.common))
        .context(|| format!("cannot write in {}", show(&repo.common)))?;
    let jails = lock.sweep(|ended| recover(repo, ended))?;
    Ok((lock, jails))
}

fn jail_in_the_way(path: &Path, jails: &Journals) -> Option<String> {
    if let Some(pid) = jail_under(jails, path) {
        return Some(format!("a jail is running there, as process {pid}"));
    }
    let doubt = jails.doubt()?;
    Some(format!("a jail may be running there: {}", doubt.message))
}

/// Why the workspace at `path` must stay, if it must. Not being able to tell is a reason.
fn reason_to_keep(
    repo: &Repo,
    path: &Path,
    stage: Option<CreationStage>,
    jails: &Journals,
) -> Option<String> {
    if let Some(reason) = jail_in_the_way(path, jails) {
        return Some(reason);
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
    let reason = match losses.as_slice() {
        [] => None,
        [only] => Some(only.to_string()),
        [first, others @ ..] => Some(format!("{first} (and {} more)", others.len())),
    };
    let rescue = losses.first().and_then(|loss| loss.rescue(repo));
    Ok(reason.map(|reason| match rescue {
        Some(command) => format!("{reason}; to keep it:  {command}"),
        None => reason,
    }))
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
