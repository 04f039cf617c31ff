//! Removing a workspace. wtjail does it itself, since `git worktree remove` would run in what a jail has written.

use std::fs;
use std::path::{Path, PathBuf};

use super::hide;
use super::loss::Loss;
use super::name::Name;
use super::record::{Stage, WorkspaceRecord};
use super::workspaces::{Occupant, Workspaces};
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::{IfPresent, entries, read_if_present, remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::git::{forget_worktree, recover};
use crate::core::ledger::runs::{Journals, LaunchLock};
use crate::core::repo::{Checkout, CheckoutKind, WorktreeId};
use crate::core::store::StateDir;
use crate::observers::checkpoint::{Saver, Store};
use crate::spec::Retention;
use crate::status::DOOMED;
use crate::wording::warn;

/// In the state directory.
const DOOMED_ADMINS: &str = "removing";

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

impl Workspaces {
    pub fn remove(&self, name: &Name, caution: Caution, retention: Retention) -> Result<Removal> {
        let _exclusive = self.lock(name)?;
        let (record, path) = (
            WorkspaceRecord::read(&self.repo, name)?,
            self.path_of(name)?,
        );
        let unfinished = record
            .as_ref()
            .filter(|record| record.stage == Some(Stage::Checkout));
        if let Some(killed) = unfinished {
            self.release_locks(killed, &path)?;
        }
        let admin = self.admin_of(&path)?;
        if admin.is_none() && !self.is_removable(&path)? {
            self.delete_doomed_admins();
            delete_doomed(&path).ignore("finishing an earlier removal");
            let error = Error::repository(format!("there is no workspace named {name}"));
            return Ok(Removal::Refused(error.remedy("see them all:  wtjail list")));
        }
        let launch_lock = LaunchLock::wait(&StateDir::of(&self.repo.common))
            .context(|| format!("cannot write in {}", show(&self.repo.common)))?;
        let jails = launch_lock.sweep(|ended| recover(&self.repo, ended))?;
        if caution == Caution::KeepWork
            && let Some(obstacle) = self.obstacle(
                &path,
                record.as_ref().and_then(|record| record.stage),
                &jails,
            )
        {
            let error = Error::repository(format!("{name} was not removed: {obstacle}"));
            return Ok(Removal::Refused(error.remedy(format!(
                "to remove it anyway:  wtjail remove --force {name}"
            ))));
        }
        let branch = admin.and_then(|admin| {
            self.repo
                .branch_at(&admin)
                .ignore("reading the workspace's branch")?
        });
        let branch = branch
            .and_then(|full| String::from_utf8(full.strip_prefix(b"refs/heads/")?.to_vec()).ok());
        let branch = branch
            .or(record.as_ref().map(|record| record.branch.clone()))
            .unwrap_or_else(|| name.to_string());
        let mut kept =
            record.unwrap_or_else(|| WorkspaceRecord::new(Bytes::default(), branch.clone(), None));
        kept.made_branch &= kept.branch == branch;
        (kept.path, kept.branch, kept.stage) = (path.as_path().into(), branch, None);
        self.save_for_undo(name, &path, caution, retention);
        self.unlink(&path)?;
        drop(launch_lock);
        // `restore` needs a record only for what the name does not tell.
        if kept.base.is_some() || kept.branch != name.as_str() {
            kept.write(&self.repo, name)?;
        } else {
            WorkspaceRecord::forget(&self.repo, name)?;
        }
        self.with_progress("removing", || delete_doomed(&path))?;
        Ok(Removal::Removed(path))
    }

    /// Saves the small ignored files, and whatever else would be lost.
    fn save_for_undo(&self, name: &Name, path: &Path, caution: Caution, retention: Retention) {
        if path.is_symlink() || !path.is_dir() || self.occupant(path) == Occupant::OtherRepository {
            return;
        }
        let mut staged = Vec::new();
        let losses = (caution == Caution::Force)
            .then(|| self.losses(path).ignore("finding what would be lost"))
            .flatten();
        for loss in losses.into_iter().flatten() {
            match loss {
                Loss::Staged { path: file, blob } => {
                    staged.extend(file.strip_prefix(path).map(|file| (file.into(), blob)))
                }
                Loss::History { ref git_dir, .. } if git_dir.starts_with(path) => {}
                Loss::History { .. } | Loss::Operation(_) => {
                    warn(format!("undo cannot bring this back: {loss}"))
                }
                _ => {}
            }
        }
        // A damaged one has no commit to compare with, so all of it is saved.
        let damaged = || Checkout {
            repo: self.repo.clone(),
            root: path.to_owned(),
            kind: CheckoutKind::Linked {
                admin: path.join(".git"),
            },
        };
        let checkout = self.checkout_at(path).unwrap_or_else(damaged);
        let mut saver = Saver::new(&checkout, Store::of(&self.repo.common, retention), None);
        let force = if caution == Caution::Force {
            "--force "
        } else {
            ""
        };
        saver.save_all(&format!("wtjail remove {force}{name}"), &staged);
        saver.close().into_iter().for_each(warn);
    }

    /// A reason to keep the workspace at `path`. Not being able to tell is one.
    fn obstacle(&self, path: &Path, stage: Option<Stage>, jails: &Journals) -> Option<String> {
        if let Some(jail) = jails
            .running
            .iter()
            .find(|jail| jail.run.root.as_path().starts_with(path))
        {
            return Some(format!(
                "a jail is running there, as process {}",
                jail.run.pid
            ));
        }
        if let Some(doubt) = jails.doubt() {
            return Some(format!("a jail may be running there: {}", doubt.message));
        }
        self.lock_or_loss(path, stage)
            .unwrap_or_else(|error| Some(error.message))
    }

    fn lock_or_loss(&self, path: &Path, stage: Option<Stage>) -> Result<Option<String>> {
        let is_unfinished = stage == Some(Stage::Checkout);
        if is_unfinished && self.is_blank(path)? {
            return Ok(None);
        }
        for worktree in self
            .repo
            .worktrees()?
            .into_iter()
            .filter(|worktree| worktree.root.starts_with(path))
        {
            let lock = worktree.admin.join("locked");
            if lock
                .try_exists()
                .context(|| format!("cannot read {}", show(&lock)))?
            {
                return Ok(Some(format!(
                    "{} is locked with git worktree lock",
                    show(&worktree.root)
                )));
            }
        }
        let mut losses = self.losses(path)?;
        losses.retain(|loss| !(is_unfinished && loss.is_missing_content()));
        Ok(losses.first().map(|first| match losses.len() - 1 {
            0 => first.to_string(),
            more => format!("{first} (and {more} more)"),
        }))
    }

    /// Whether something is at `path`, other than a checkout of another repository.
    fn is_removable(&self, path: &Path) -> Result<bool> {
        let found = path
            .symlink_metadata()
            .if_present()
            .context(|| format!("cannot read {}", show(path)))?;
        Ok(found.is_some_and(|found| {
            found.is_symlink() || self.occupant(path) != Occupant::OtherRepository
        }))
    }

    /// Removes a workspace whatever it holds.
    pub(super) fn discard(&self, path: &Path) -> Result<()> {
        self.unlink(path)?;
        delete_doomed(path)
    }

    /// Moves the directory out of the way, and drops its entry and those of the worktrees inside it.
    fn unlink(&self, path: &Path) -> Result<()> {
        let inside: Vec<_> = self
            .repo
            .worktrees()?
            .into_iter()
            .filter(|worktree| worktree.root.starts_with(path))
            .map(|worktree| worktree.admin)
            .collect();
        let own = self.admin_of(path)?;
        if self.is_removable(path)? {
            fs::rename(
                path,
                path.with_file_name(format!("{DOOMED}{}", unique_name())),
            )
            .context(|| format!("cannot remove {}", show(path)))?;
        }
        inside
            .iter()
            .chain(&own)
            .try_for_each(|admin| self.remove_admin(admin))
    }

    pub(super) fn remove_admin(&self, admin: &Path) -> Result<()> {
        hide::forget(self, admin);
        WorktreeId::of_admin(admin)
            .iter()
            .for_each(|id| forget_worktree(&self.repo.common, id));
        // It leaves in one step, so neither git nor the next removal ever sees one that is half removed.
        let (state, failed) = (StateDir::of(&self.repo.common), || {
            format!("cannot remove {}", show(admin))
        });
        let doomed = state.path(DOOMED_ADMINS).join(unique_name());
        if state
            .open_dir(DOOMED_ADMINS)
            .and_then(|_| fs::rename(admin, doomed))
            .ignore("moving an admin dir away")
            .is_none()
        {
            // Git passes over an entry without this file.
            fs::remove_file(admin.join("gitdir"))
                .if_present()
                .ignore("unregistering a worktree");
            return remove_tree(admin).context(failed);
        }
        self.delete_doomed_admins();
        Ok(())
    }

    /// Another wtjail may be deleting the same ones. Whatever stays goes with the next removal.
    fn delete_doomed_admins(&self) {
        for entry in fs::read_dir(StateDir::of(&self.repo.common).path(DOOMED_ADMINS))
            .into_iter()
            .flatten()
            .flatten()
        {
            remove_tree(&entry.path()).ignore("deleting an admin dir");
        }
    }

    /// The admin dir that is on record for `path`; or, where that record is lost, the one of the same name.
    pub(super) fn admin_of(&self, path: &Path) -> Result<Option<PathBuf>> {
        let (worktrees, dot_git) = (self.repo.worktrees()?, path.join(".git"));
        for worktree in &worktrees {
            // Its root is resolved, so it differs from `path` when a symlink has taken the workspace's place.
            let gitdir = worktree.admin.join("gitdir");
            let named = read_if_present(&gitdir, 1 << 20)
                .context(|| format!("cannot read {}", show(&gitdir)))?;
            if worktree.root == path
                || named.is_some_and(|named| named.trim_ascii_end() == of_path(&dot_git))
            {
                return Ok(Some(worktree.admin.clone()));
            }
        }
        let same_name = path
            .file_name()
            .map(|name| self.repo.common.join("worktrees").join(name));
        Ok(same_name.filter(|admin| {
            admin.is_dir() && worktrees.iter().all(|worktree| worktree.admin != *admin)
        }))
    }
}

/// Deletes the doomed directories beside `path`, and the project's directory if that leaves it empty.
fn delete_doomed(path: &Path) -> Result<()> {
    let Some(project) = path.parent() else {
        return Ok(());
    };
    let mut outcome = Ok(());
    for entry in entries(project)? {
        if show(entry.file_name()).starts_with(DOOMED) {
            let dir = entry.path();
            // The first try can trip over another wtjail that is deleting the same one.
            let removed = remove_tree(&dir).or_else(|_| remove_tree(&dir));
            outcome = outcome.and(removed.context(|| format!("cannot remove {}", show(&dir))));
        }
    }
    // Whoever holds this lock is making a workspace, and may need the directory.
    if let Some(all_projects) = project
        .parent()
        .and_then(|dir| fs::File::open(dir).ignore("opening workspace.dir"))
        && all_projects.try_lock().is_ok()
    {
        fs::remove_dir(project).ignore("removing the project's directory, which may not be empty");
    }
    outcome
}
