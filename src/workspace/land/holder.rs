//! The checkout that is on a landing's target, and git's lock on its index.
//!
//! A landing changes that checkout's files, so it goes on only if nothing else is at work there.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::not_landed::{LandingCode, NotLanded};
use super::records::LandingFile;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::Repo;
use crate::core::repo::refs::RefTarget;
use crate::core::store::StateDir;
use crate::core::store::lock::poll_until;
use crate::discover;
use crate::workspace::branch::{git_dirs_on, short_name};
use crate::workspace::probe;

/// How long one of the operator's gits gets to let go of the index.
const INDEX_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// The files in a git dir that show an operation which has not finished.
const UNFINISHED_OPERATIONS: [&str; 5] = [
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
];

/// The checkout that is on a branch.
#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct Holder {
    pub root: Bytes,
    pub git_dir: Bytes,
}

impl Holder {
    /// Finds the checkout that is on `branch`. It refuses if that one cannot be brought along.
    pub fn of(repo: &Repo, branch: &Bytes) -> Result<Option<Self>, NotLanded> {
        let short = short_name(branch);
        let git_dirs = git_dirs_on(repo, branch)?;
        let git_dir = match git_dirs.as_slice() {
            [] => return Ok(None),
            [only] => only.as_path(),
            _ => {
                let why = format!("{short} is checked out more than once");
                return Err(
                    LandingCode::Blocked.because(why, "switch all but one to another branch")
                );
            }
        };

        let worktrees = repo.worktrees()?;
        let root = match worktrees.iter().find(|worktree| worktree.admin == git_dir) {
            Some(linked) => &linked.root,
            None => repo.main_checkout(),
        };
        if !is_checkout_of(root, git_dir) {
            let why = format!("the checkout that is on {short} is missing or damaged");
            return Err(LandingCode::Blocked.because(why, "see git worktree list"));
        }

        refuse_if_busy(repo, root, git_dir, &short)?;
        Ok(Some(Self {
            root: root.into(),
            git_dir: git_dir.into(),
        }))
    }
}

fn is_checkout_of(root: &Path, git_dir: &Path) -> bool {
    match discover::checkout_at(root) {
        Ok(Some(checkout)) => checkout.git_dir() == Some(git_dir),
        Ok(None) | Err(_) => false,
    }
}

/// Refuses while git has an operation under way in the checkout, or a jail is running there.
fn refuse_if_busy(repo: &Repo, root: &Path, git_dir: &Path, branch: &str) -> Result<(), NotLanded> {
    let place = show(root);

    // A checkout is on a branch with a detached HEAD only during a rebase or a bisection.
    let is_detached = matches!(repo.refs.head(git_dir)?.target, RefTarget::Id(_));
    if is_detached || probe::has_any(git_dir, &UNFINISHED_OPERATIONS)? {
        let why = format!("a merge, a rebase or the like is under way on {branch}, in {place}");
        return Err(LandingCode::Blocked.because(why, "finish or abort that first"));
    }

    let jails = Journals::read(&StateDir::of(&repo.common))?;
    if let Some(jail) = jails.running_in(root).next() {
        let pid = jail.pid;
        let why = format!("a jail is running on {branch}, in {place}, as process {pid}");
        return Err(LandingCode::Blocked.because(why, "wait for it, or end it with wtjail stop"));
    }
    Ok(())
}

/// Git's lock on a checkout's index, which is released when this is dropped.
///
/// The lock file is a symlink to the landing's record. That tells one which a killed landing left
/// from one of git's own.
pub(super) struct IndexLock(PathBuf);

impl IndexLock {
    pub fn take(holder: &Holder, record: &LandingFile) -> Result<Self, NotLanded> {
        let path = holder.git_dir.as_path().join("index.lock");
        let deadline = Instant::now() + INDEX_LOCK_TIMEOUT;

        let Some(taken) = poll_until(deadline, || try_to_lock(&path, record)) else {
            let why = format!("another git holds {}", show(&path));
            let remedy = "wait for it, or remove that file if no git is running";
            return Err(LandingCode::Blocked.because(why, remedy));
        };
        taken.context(|| format!("cannot make {}", show(&path)))?;
        Ok(Self(path))
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ignore("unlocking the index");
    }
}

/// Returns `None` while a git holds the lock. A lock that a killed landing left is taken over.
fn try_to_lock(path: &Path, record: &LandingFile) -> Option<io::Result<()>> {
    match symlink(record.path(), path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            path.is_symlink().then_some(Ok(()))
        }
        made => Some(made),
    }
}
