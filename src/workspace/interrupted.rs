//! What `wtjail new` leaves when it is killed before its checkout is done.
//!
//! Anyone may have worked in the directory since, so nothing is assumed to be git's own.

use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::loss::{Loss, losses};
use super::probe;
use super::record::WorkspaceRecord;
use super::worktrees::{MAX_ADMIN_FILE, admin_of};
use crate::core::base::files::{entries, read_if_present};
use crate::core::base::{Ignore, Result};
use crate::core::repo::Repo;
use crate::core::sys::fs::FileId;

/// A git that is alive holds a lock file for less than this.
const STALE_AFTER: Duration = Duration::from_secs(1);

/// Removes the locks that the killed git held.
pub(super) fn release_locks(repo: &Repo, killed: &WorkspaceRecord, path: &Path) -> Result<()> {
    let branch = format!("refs/heads/{}", killed.branch);
    if matches!(repo.refs.get(branch.as_bytes()), Ok(None)) {
        remove_if_stale(&repo.common.join(format!("{branch}.lock")));
    }

    let Some(admin) = admin_of(repo, path)? else {
        return Ok(());
    };
    if admin.join("index").exists() {
        return Ok(());
    }
    remove_if_stale(&admin.join("index.lock"));

    // `git worktree add` locks the worktree while it works. A lock with any other reason stays.
    let lock = admin.join("locked");
    let reason = read_if_present(&lock, MAX_ADMIN_FILE).ignore("reading a worktree's lock");
    if let Some(Some(reason)) = reason
        && reason.trim_ascii() == b"initializing"
    {
        remove_if_stale(&lock);
    }
    Ok(())
}

/// Whether `path` holds nothing but what `git worktree add` writes. The admin dir may be half made.
pub(super) fn is_blank(repo: &Repo, path: &Path) -> Result<bool> {
    if path.is_file() || !entries(path)?.iter().all(is_git_link) {
        return Ok(false);
    }
    let Some(admin) = admin_of(repo, path)? else {
        return Ok(true);
    };
    let was_used = probe::has_any(&admin, &["index", "modules"])?;
    Ok(!was_used)
}

fn is_git_link(entry: &DirEntry) -> bool {
    entry.file_name() == ".git" && entry.path().is_file()
}

/// The files that git was in the middle of writing.
pub(super) fn half_written(repo: &Repo, path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for loss in losses(repo, path)? {
        if let Loss::Truncation(file) = loss {
            files.push(file);
        }
    }
    Ok(files)
}

/// Removes one of git's lock files, if the same file is still there after a moment.
pub(super) fn remove_if_stale(lock: &Path) {
    let Ok(id) = FileId::of(lock) else {
        return;
    };
    std::thread::sleep(STALE_AFTER);
    if FileId::of(lock) == Ok(id) {
        fs::remove_file(lock).ignore("removing a killed git's lock");
    }
}
