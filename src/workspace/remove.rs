//! Removing a workspace. wtjail does it itself, since `git worktree remove` would run in what a jail has written.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gix::ObjectId;

use super::record::{Record, Stage};
use super::{Name, Workspaces, hide, progress};
use crate::drift::{differences, tip_of};
use crate::gitguard::{forget_worktree, recover};
use crate::model::files::{remove_tree, unique_name};
use crate::model::text::{counted, show};
use crate::model::{Context, Error, Result};
use crate::repo::refs::Refs;
use crate::repo::{Repo, WorktreeId, open_git_dir, read_config};
use crate::state::StateDir;
use crate::state::runs::Turn;
use crate::sys::fs::FileId;

/// A directory gets this prefix before it is deleted, so that a kill never leaves half a workspace.
const DOOMED: &str = ".wtjail-removing-";

impl Workspaces {
    /// The inner error says why it was not removed.
    pub fn remove(&self, name: &Name, force: bool) -> Result<Result<PathBuf>> {
        let _exclusive = self.lock(name)?;
        let (record, path) = (Record::read(&self.repo, name)?, self.path_of(name)?);
        let unborn = record.as_ref().filter(|record| record.stage == Some(Stage::Checkout));
        let is_unborn = unborn.inspect(|killed| self.unlock_branch(killed)).is_some();
        let admin = self.admin_of(&path);
        let is_there = path.symlink_metadata().is_ok();
        if (admin.is_none() && !is_there)
            || (!path.is_symlink() && self.is_anothers(&path) == Some(true) && admin.is_none())
        {
            sweep(&path);
            return Ok(Err(
                Error::repository(format!("there is no workspace named {name}")).remedy("see them all:  wtjail list")
            ));
        }
        let turn = Turn::wait(&StateDir::of(&self.repo.common))
            .context(|| format!("cannot write in {}", show(&self.repo.common)))?;
        let running = turn.sweep(|record| recover(&self.repo, record));
        let obstacle = match running.iter().find(|record| record.run.root.as_path().starts_with(&path)) {
            _ if force || is_unborn => None,
            Some(record) => Some(format!("a jail is running there, as process {}", record.run.pid)),
            None => self.what_would_be_lost(&path).unwrap_or_else(|error| Some(error.message)),
        };
        if let Some(obstacle) = obstacle {
            return Ok(Err(Error::repository(format!("{name} was not removed: {obstacle}"))
                .remedy(format!("to remove it anyway:  wtjail remove --force {name}"))));
        }
        // `restore` needs a record only for what the name does not tell.
        let branch = admin.and_then(|admin| self.repo.branch_at(&admin).ok()?);
        let branch = branch.and_then(|full| String::from_utf8(full.strip_prefix(b"refs/heads/")?.to_vec()).ok());
        let branch = branch.or(record.as_ref().map(|record| record.branch.clone())).unwrap_or_else(|| name.to_string());
        let kept = Record::new(path.as_path().into(), branch, record.and_then(|record| record.base));
        self.unlink(&path)?;
        drop(turn);
        match kept.base.is_some() || kept.branch != name.as_str() {
            true => kept.write(&self.repo, name)?,
            false => Record::forget(&self.repo, name),
        }
        progress::during("removing", self.quiet, || sweep(&path)).map_or(Ok(Ok(path)), Err)
    }

    /// Removes the lock that git left, if it was killed while it made the branch of an unfinished workspace.
    pub(super) fn unlock_branch(&self, killed: &Record) {
        let lock = self.repo.common.join(format!("refs/heads/{}.lock", killed.branch));
        if let Ok(id) = FileId::of(&lock) {
            // A git that is alive holds it for a moment only.
            std::thread::sleep(Duration::from_secs(1));
            if FileId::of(&lock) == Ok(id)
                && self.repo.refs.get(format!("refs/heads/{}", killed.branch).as_bytes()) == Ok(None)
            {
                let _ = fs::remove_file(lock);
            }
        }
    }

    /// Removes a workspace whatever it holds.
    pub(super) fn discard(&self, path: &Path) -> Result<()> {
        self.unlink(path)?;
        sweep(path).map_or(Ok(()), Err)
    }

    /// Moves the directory out of the way, and drops its entry and those of the worktrees inside it.
    fn unlink(&self, path: &Path) -> Result<()> {
        let inside: Vec<_> = self
            .repo
            .worktrees()
            .into_iter()
            .filter(|worktree| worktree.root.starts_with(path))
            .map(|worktree| worktree.admin)
            .collect();
        let own = self.admin_of(path);
        if path.is_symlink() || (path.exists() && self.is_anothers(path) != Some(true)) {
            fs::rename(path, path.with_file_name(format!("{DOOMED}{}", unique_name())))
                .context(|| format!("cannot remove {}", show(path)))?;
        }
        inside.iter().chain(&own).try_for_each(|admin| self.remove_admin(admin))
    }

    pub(super) fn remove_admin(&self, admin: &Path) -> Result<()> {
        hide::forget(self, admin);
        WorktreeId::of_admin(admin).iter().for_each(|id| forget_worktree(&self.repo.common, id));
        // Git passes over an entry without this file, so others never see one that is half removed.
        let _ = fs::remove_file(admin.join("gitdir"));
        remove_tree(admin).context(|| format!("cannot remove {}", show(admin)))
    }

    /// The admin dir that is on record for `path`; or, where that record is lost, the one of the same name.
    pub(super) fn admin_of(&self, path: &Path) -> Option<PathBuf> {
        let dot_git = path.join(".git");
        let names_it = |admin: &PathBuf| {
            fs::read(admin.join("gitdir"))
                .is_ok_and(|named| named.trim_ascii_end() == crate::model::bytes::of_path(&dot_git))
        };
        let worktrees = self.repo.worktrees();
        let orphan = Some(self.repo.common.join("worktrees").join(path.file_name()?));
        let orphan = orphan.filter(|admin| admin.is_dir() && worktrees.iter().all(|worktree| worktree.admin != *admin));
        worktrees
            .into_iter()
            .find(|worktree| worktree.root == path || names_it(&worktree.admin))
            .map(|worktree| worktree.admin)
            .or(orphan)
    }

    fn what_would_be_lost(&self, path: &Path) -> Result<Option<String>> {
        if !path.is_symlink()
            && path.is_dir()
            && self.checkout_at(path).is_none()
            && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some())
        {
            return Ok(Some(
                "it is damaged, so its files cannot be checked for uncommitted work (wtjail restore keeps them)".into(),
            ));
        }
        for worktree in self.repo.worktrees().into_iter().filter(|worktree| worktree.root.starts_with(path)) {
            let place = show(&worktree.root);
            if worktree.admin.join("locked").exists() {
                return Ok(Some(format!("{place} is locked with git worktree lock")));
            }
            if let Some(checkout) = self.checkout_at(&worktree.root) {
                let dirty = differences(&checkout, tip_of(&checkout)?)?;
                if let Some(first) = dirty.keys().next() {
                    return Ok(Some(format!(
                        "{place} has uncommitted work in {}, such as {first}",
                        counted(dirty.len(), "file")
                    )));
                }
            }
            if let Some(head) = unreferenced_head(&self.repo, &worktree.admin)? {
                return Ok(Some(format!("no branch or tag holds the commit {head}, which {place} has checked out")));
            }
            if let Some(module) = unpushed_submodule(&worktree.admin.join("modules"))? {
                return Ok(Some(format!("the submodule in {} has commits that are on no remote", show(module))));
            }
        }
        Ok(None)
    }
}

/// Deletes the doomed directories beside `path`, and the project's directory if that leaves it empty.
fn sweep(path: &Path) -> Option<Error> {
    let project = path.parent()?;
    let entries = fs::read_dir(project).into_iter().flatten().flatten();
    let doomed = entries.filter(|entry| show(entry.file_name()).starts_with(DOOMED)).map(|entry| entry.path());
    // Another wtjail may be deleting the same one.
    let failures: Vec<_> = doomed
        .filter_map(|dir| {
            remove_tree(&dir).or_else(|_| remove_tree(&dir)).context(|| format!("cannot remove {}", show(&dir))).err()
        })
        .collect();
    if let Some(turn) = project.parent().and_then(|dir| fs::File::open(dir).ok())
        && turn.try_lock().is_ok()
    {
        let _ = fs::remove_dir(project);
    }
    failures.into_iter().next()
}

fn unreferenced_head(repo: &Repo, admin: &Path) -> Result<Option<ObjectId>> {
    let Some(head) = repo.refs.head(admin).ok().and_then(|head| head.target.id()) else { return Ok(None) };
    first_unreached(&repo.common, &repo.refs, vec![head], &["refs/"])
}

/// A submodule's whole repository lies in the admin dir, and goes with it.
fn unpushed_submodule(dir: &Path) -> Result<Option<PathBuf>> {
    let mut pending = vec![dir.to_owned()];
    while let Some(dir) = pending.pop() {
        if !dir.join("HEAD").is_file() {
            let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
            pending.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
            continue;
        }
        let refs = Refs::new(&dir, &read_config(&dir.join("config"))?)?;
        let tips = refs
            .list(b"refs/heads/")?
            .into_iter()
            .filter_map(|(_, target)| target.id())
            .chain(refs.head_id(&dir)?)
            .collect();
        if first_unreached(&dir, &refs, tips, &["refs/remotes/", "refs/tags/"])?.is_some() {
            return Ok(Some(dir));
        }
        pending.push(dir.join("modules"));
    }
    Ok(None)
}

/// A commit that `tips` lead to, and that no ref under `spaces` does.
fn first_unreached(git_dir: &Path, refs: &Refs, tips: Vec<ObjectId>, spaces: &[&str]) -> Result<Option<ObjectId>> {
    let (objects, failed) = (open_git_dir(git_dir)?, || format!("cannot read the history in {}", show(git_dir)));
    let mut kept = Vec::new();
    for space in spaces {
        let ids = refs.list(space.as_bytes())?.into_iter().filter_map(|(_, target)| target.id());
        kept.extend(ids.filter_map(|id| Some(objects.find_object(id).ok()?.peel_to_commit().ok()?.id)));
    }
    let first = objects.rev_walk(tips).with_hidden(kept).all().context(failed)?.next();
    Ok(first.transpose().context(failed)?.map(|commit| commit.id))
}
