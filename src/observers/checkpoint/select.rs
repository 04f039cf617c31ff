//! Which of a worktree's files are saved, and which are left out.
//!
//! It asks `Holdings` what git holds and ignores. A repository that cannot be opened holds and
//! ignores nothing, so its files are all saved.

use std::collections::HashMap;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use nix::sys::stat::FileStat;

use super::command::{Harm, RunningCommand};
use super::place::{is_directory, is_regular, is_symlink};
use crate::core::base::Ignore;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::repo::Checkout;
use crate::discover::checkout_at;
use crate::status::{FileStanding, Holdings};

/// An ignored file beside the source is saved up to this size. A larger one is taken for a build's
/// output.
const MAX_IGNORED_FILE: i64 = 1 << 20;
/// The path of the worktree's own repository, as opposed to a nested one.
const OWN_REPOSITORY: &[u8] = b"";

/// What a checkpoint does with one path.
pub enum Treatment {
    LeaveOut,
    /// The directory is only mentioned, for its mode.
    MentionDirectory,
    /// The file is only mentioned, since the commit has its content in this object.
    MentionCommitted(ObjectId),
    Save,
}

pub struct Selector {
    checkout: Checkout,
    /// The repositories that have been needed, by their paths. `None` could not be opened.
    holdings: HashMap<Bytes, Option<Holdings>>,
}

impl Selector {
    pub fn new(checkout: &Checkout) -> Self {
        Self {
            checkout: checkout.clone(),
            holdings: HashMap::new(),
        }
    }

    /// Call it when an ignore file is about to change.
    pub fn forget_ignores(&mut self) {
        for holdings in self.holdings.values_mut().flatten() {
            holdings.forget_ignores();
        }
    }

    /// Call it when another command takes over, since HEAD or the stash may have moved.
    pub fn forget_commits(&mut self) {
        self.holdings.retain(|path, _| **path == *OWN_REPOSITORY);
        for holdings in self.holdings.values_mut().flatten() {
            holdings.forget_commits();
        }
    }

    /// Whether `path` is git's or jj's own state, or lies in an ignored directory.
    pub fn leaves_out(&mut self, path: &[u8]) -> bool {
        if matches!(path.split_str("/").next(), Some(b".git" | b".jj")) {
            return true;
        }

        let Some((dir, _)) = path.rsplit_once_str("/") else {
            return false;
        };
        let holdings = self.holdings(OWN_REPOSITORY);
        holdings.is_some_and(|holdings| holdings.is_ignored_directory(dir))
    }

    /// What to do with `path`, which has this `stat` and which `leaves_out` has let through.
    pub fn treatment(
        &mut self,
        path: &[u8],
        stat: &FileStat,
        command: &RunningCommand,
        harm: Harm,
    ) -> Treatment {
        if holds_nothing(path, stat, harm) {
            return Treatment::LeaveOut;
        }
        if command.is_gits_own_work && path.contains_str("/.git/") {
            return Treatment::LeaveOut;
        }

        // A committed file is in no nested repository, so checking this first saves a search.
        let standing = self.standing(OWN_REPOSITORY, path, stat);
        if let FileStanding::Committed(id) = standing {
            return Treatment::MentionCommitted(id);
        }

        // Git loses nothing by taking a file that it has stashed, or has in a nested repository.
        if command.is_gits_own_work
            && (standing == FileStanding::Stashed || self.is_held_by_nested(path, stat))
        {
            return Treatment::LeaveOut;
        }

        if is_directory(stat) {
            Treatment::MentionDirectory
        } else if stat.st_size > MAX_IGNORED_FILE && self.is_ignored_file(path) {
            Treatment::LeaveOut
        } else {
            Treatment::Save
        }
    }

    fn is_ignored_file(&mut self, path: &[u8]) -> bool {
        let holdings = self.holdings(OWN_REPOSITORY);
        holdings.is_some_and(|holdings| holdings.is_ignored_file(path))
    }

    /// Where `repository` has the content of the file that is at `path` below it.
    fn standing(&mut self, repository: &[u8], path: &[u8], stat: &FileStat) -> FileStanding {
        if is_directory(stat) {
            return FileStanding::Nowhere;
        }
        match self.holdings(repository) {
            Some(holdings) => holdings.standing(path, stat),
            None => FileStanding::Nowhere,
        }
    }

    /// Whether `path` is a directory of a nested repository, or a file that one holds.
    fn is_held_by_nested(&mut self, path: &[u8], stat: &FileStat) -> bool {
        let mut dirs_above = path.rfind_iter("/").map(|slash| &path[..slash]);
        let Some(nested) = dirs_above.find(|dir| self.has_repository_at(dir)) else {
            return false;
        };

        let inside = &path[nested.len() + 1..];
        is_directory(stat) || self.standing(nested, inside, stat) != FileStanding::Nowhere
    }

    fn has_repository_at(&self, dir: &[u8]) -> bool {
        let git_dir = self.checkout.root.join(as_path(dir)).join(".git");
        git_dir.symlink_metadata().is_ok()
    }

    fn holdings(&mut self, repository: &[u8]) -> Option<&mut Holdings> {
        if !self.holdings.contains_key(repository) {
            let opened = self.open(repository);
            self.holdings.insert(repository.into(), opened);
        }
        self.holdings.get_mut(repository)?.as_mut()
    }

    fn open(&self, repository: &[u8]) -> Option<Holdings> {
        if repository == OWN_REPOSITORY {
            return Holdings::of(&self.checkout).ignore("opening the repository");
        }

        let root = self.checkout.root.join(as_path(repository));
        let Some(Some(nested)) = checkout_at(&root).ignore("opening a nested repository") else {
            return None;
        };
        Holdings::of(&nested).ignore("opening the repository")
    }
}

/// Sockets, FIFOs and devices have no content. An empty file is a loss only when its name goes, and
/// not even then if it is a lock.
fn holds_nothing(path: &[u8], stat: &FileStat, harm: Harm) -> bool {
    if !is_regular(stat) {
        return !is_symlink(stat) && !is_directory(stat);
    }
    stat.st_size == 0 && (harm != Harm::Removes || path.ends_with(b".lock"))
}
