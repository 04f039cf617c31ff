//! What a `new` leaves when it is killed before its checkout is done. Anyone may have worked there since.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::loss::Loss;
use super::record::WorkspaceRecord;
use super::workspaces::Workspaces;
use crate::core::base::files::{entries, read_if_present};
use crate::core::base::{Ignore, Result};
use crate::core::sys::fs::FileId;

impl Workspaces {
    /// Removes the locks that the killed git held.
    pub(super) fn release_locks(&self, killed: &WorkspaceRecord, path: &Path) -> Result<()> {
        let branch = format!("refs/heads/{}", killed.branch);
        if self.repo.refs.get(branch.as_bytes()) == Ok(None) {
            remove_if_stale(&self.repo.common.join(format!("{branch}.lock")));
        }
        if let Some(admin) = self
            .admin_of(path)?
            .filter(|admin| !admin.join("index").exists())
        {
            remove_if_stale(&admin.join("index.lock"));
            let lock = admin.join("locked");
            let reason = read_if_present(&lock, 1 << 20)
                .ignore("reading a worktree's lock")
                .flatten();
            if reason.is_some_and(|reason| reason.trim_ascii() == b"initializing") {
                remove_if_stale(&lock);
            }
        }
        Ok(())
    }

    /// Whether nothing is there but what `git worktree add` writes. Its admin dir may be half made.
    pub(super) fn is_blank(&self, path: &Path) -> Result<bool> {
        let is_link = |entry: &fs::DirEntry| entry.file_name() == ".git" && entry.path().is_file();
        let was_used = |admin: PathBuf| {
            ["index", "modules"]
                .iter()
                .any(|name| admin.join(name).exists())
        };
        Ok(!path.is_file()
            && entries(path)?.iter().all(is_link)
            && !self.admin_of(path)?.is_some_and(was_used))
    }

    /// The files that git was in the middle of writing.
    pub(super) fn half_written(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let truncated = |loss| {
            if let Loss::Truncation(file) = loss {
                Some(file)
            } else {
                None
            }
        };
        Ok(self
            .losses(path)?
            .into_iter()
            .filter_map(truncated)
            .collect())
    }
}

pub(super) fn remove_if_stale(lock: &Path) {
    if let Ok(id) = FileId::of(lock) {
        // A git that is alive holds it for a moment only.
        std::thread::sleep(Duration::from_secs(1));
        if FileId::of(lock) == Ok(id) {
            fs::remove_file(lock).ignore("removing a killed git's lock");
        }
    }
}
