//! What a run has made itself, where that decides what it may do later in the run.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::opened::ServedByGit;
use crate::core::base::lock;
use crate::core::call::Target;
use crate::core::sys::fs::FileId;

/// Beyond this, nothing more is remembered, and so counts as another's.
const MOST: usize = 100_000;

#[derive(Default)]
pub struct Made {
    /// Files all of whose names the run made within its own directories: how many names, and in whose worktree.
    links: Mutex<HashMap<FileId, (libc::nlink_t, PathBuf)>>,
    /// New names among an agent's records.
    names: Mutex<HashSet<PathBuf>>,
    pub served_by_git: ServedByGit,
    /// Where it has bound sockets.
    sockets: Mutex<HashSet<PathBuf>>,
}

impl Made {
    /// `file` is about to get another name. `worktree` is that of the jail, if both names lie in its own directories.
    pub fn note_link(&self, file: &Target, worktree: Option<&Path>) {
        let mut links = lock(&self.links);
        if worktree.is_none() && links.is_empty() {
            return;
        }
        let (Ok(id), Ok(stat)) = (file.id(), file.stat()) else {
            return;
        };
        let known = links.remove(&id);
        let is_own = |root: &&Path| {
            stat.st_nlink <= 1
                || known.is_some_and(|(names, by)| stat.st_nlink <= names && by == *root)
        };
        if let Some(root) = worktree.filter(is_own).filter(|_| links.len() < MOST) {
            links.insert(id, (stat.st_nlink + 1, root.to_owned()));
        }
    }

    pub fn has_every_name_of(&self, file: &Target, worktree: &Path) -> bool {
        let (Ok(id), Ok(stat)) = (file.id(), file.stat()) else {
            return false;
        };
        lock(&self.links)
            .get(&id)
            .is_some_and(|(names, by)| stat.st_nlink <= *names && by == worktree)
    }

    pub fn note_name(&self, path: &Path) {
        let mut names = lock(&self.names);
        if names.len() < MOST {
            names.insert(path.to_owned());
        }
    }

    pub fn note_socket(&self, path: &Path) {
        let mut sockets = lock(&self.sockets);
        if sockets.len() < MOST {
            sockets.insert(path.to_owned());
        }
    }

    pub fn has_socket(&self, path: &Path) -> bool {
        lock(&self.sockets).contains(path)
    }

    pub fn has_name(&self, path: &Path) -> bool {
        let names = lock(&self.names);
        path.ancestors().any(|path| names.contains(path))
    }
}
