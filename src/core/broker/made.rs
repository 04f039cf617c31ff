//! Which files a run has linked or opened through the git rules, where that decides what it may do
//! later in the run.
//!
//! Both records have a limit. Past it they answer on the safe side, which costs a copy or a lookup.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::sys::stat::fstat;

use crate::core::base::lock;
use crate::core::call::Target;
use crate::core::sys::fs::FileId;

const MAX_LINKED_FILES: usize = 100_000;
const MAX_SERVED_FILES: usize = 200_000;

/// A file all of whose names were made within the directories of one worktree's jails.
struct OwnLinks {
    names: libc::nlink_t,
    worktree: PathBuf,
}

impl OwnLinks {
    fn cover(&self, names: libc::nlink_t, worktree: &Path) -> bool {
        names <= self.names && self.worktree == worktree
    }
}

#[derive(Default)]
struct ServedByGit {
    /// Each file by its device and inode.
    files: HashSet<(u64, u64)>,
    is_incomplete: bool,
}

#[derive(Default)]
pub struct Made {
    links: Mutex<HashMap<FileId, OwnLinks>>,
    served_by_git: Mutex<ServedByGit>,
}

impl Made {
    /// Notes that `file` is about to get another name. `worktree` is the jail's, if both names lie
    /// in its own directories.
    pub fn note_link(&self, file: &Target, worktree: Option<&Path>) {
        let mut links = lock(&self.links);
        if worktree.is_none() && links.is_empty() {
            return;
        }
        let (Ok(id), Ok(stat)) = (file.id(), file.stat()) else {
            return;
        };

        let known = links.remove(&id);
        let Some(worktree) = worktree else {
            return;
        };
        let had_only_own_names =
            stat.st_nlink <= 1 || known.is_some_and(|known| known.cover(stat.st_nlink, worktree));
        if had_only_own_names && links.len() < MAX_LINKED_FILES {
            links.insert(
                id,
                OwnLinks {
                    names: stat.st_nlink + 1,
                    worktree: worktree.to_owned(),
                },
            );
        }
    }

    /// Notes that `file` is about to lose a name. Otherwise a name that another jail gives it later
    /// would pass for that one.
    pub fn note_unlink(&self, file: &Target) {
        let mut links = lock(&self.links);
        if !links.is_empty()
            && let Ok(id) = file.id()
            && let Some(known) = links.get_mut(&id)
        {
            known.names = known.names.saturating_sub(1);
        }
    }

    pub fn has_every_name_of(&self, file: &Target, worktree: &Path) -> bool {
        let (Ok(id), Ok(stat)) = (file.id(), file.stat()) else {
            return false;
        };
        lock(&self.links)
            .get(&id)
            .is_some_and(|known| known.cover(stat.st_nlink, worktree))
    }

    pub fn note_served_by_git(&self, file: &OwnedFd) {
        let mut served = lock(&self.served_by_git);
        match fstat(file) {
            Ok(stat) if !served.is_incomplete && served.files.len() < MAX_SERVED_FILES => {
                served.files.insert((stat.st_dev, stat.st_ino));
            }
            _ => {
                *served = ServedByGit {
                    files: HashSet::new(),
                    is_incomplete: true,
                }
            }
        }
    }

    pub fn may_be_served_by_git(&self, file: &Target) -> bool {
        let Ok(stat) = file.stat() else {
            return true;
        };
        let served = lock(&self.served_by_git);
        served.is_incomplete || served.files.contains(&(stat.st_dev, stat.st_ino))
    }
}
