//! The locks and temporaries that a jail has made. They are in its journal too, so that a kill leaves none for long.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use gix::bstr::ByteSlice;
use nix::errno::Errno;

use super::owner::Owner;
use super::standing::Standing;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{is_draft_name, remove_tree};
use crate::core::ledger::journal::{Holding, Journal, JournalEntry};
use crate::core::repo::Repo;
use crate::core::sys::fs::FileId;

struct Entry {
    id: FileId,
    /// For a ref's lock, how the ref stood when it was taken.
    standing: Option<Standing>,
}

/// Paths are relative to the common dir.
#[derive(Default)]
pub struct Held {
    entries: HashMap<Bytes, Entry>,
    /// Locks that the jail was about to make for itself, and when.
    expected: HashMap<Bytes, SystemTime>,
    pub journal: Option<Journal>,
    may_have_switched: bool,
    /// What the journal last said of each worktree's branch.
    own_branches: HashMap<Bytes, Option<Bytes>>,
}

impl Held {
    /// Without this line a kill may leave a lock behind, which blocks others but opens nothing to a jail.
    pub fn log(&mut self, event: &JournalEntry) {
        if let Some(journal) = &mut self.journal {
            journal.write(event).ignore("writing to the journal");
        }
    }

    /// Must succeed before the worktree's branch changes. After a kill, the next run would otherwise own the new one.
    pub fn record_switch(&mut self) -> io::Result<()> {
        if let Some(journal) = self.journal.as_mut().filter(|_| !self.may_have_switched) {
            journal.write(&JournalEntry::Switching)?;
        }
        self.may_have_switched = true;
        Ok(())
    }

    /// The same for a worktree that the jail made.
    pub fn record_switch_in(&mut self, worktree: &Bytes) -> io::Result<()> {
        if self.own_branches.contains_key(worktree) {
            Ok(())
        } else {
            self.record_branch(worktree, None)
        }
    }

    /// Records the branch that the jail has put `worktree` on, if that is its own.
    pub fn record_branch(&mut self, worktree: &Bytes, branch: Option<Bytes>) -> io::Result<()> {
        if let Some(journal) = self
            .journal
            .as_mut()
            .filter(|_| self.own_branches.get(worktree) != Some(&branch))
        {
            journal.write(&JournalEntry::OnBranch(worktree.clone(), branch.clone()))?;
        }
        self.own_branches.insert(worktree.clone(), branch);
        Ok(())
    }

    pub fn may_have_switched(&self) -> bool {
        self.may_have_switched
    }

    /// The worktrees whose branch has been recorded.
    pub fn recorded_worktrees(&self) -> impl Iterator<Item = &Bytes> {
        self.own_branches.keys()
    }

    /// Holds the file that `make` makes at `path`.
    pub fn take<T>(
        &mut self,
        path: &[u8],
        standing: Option<Standing>,
        make: impl FnOnce() -> Result<(T, FileId), Errno>,
    ) -> Result<T, Errno> {
        self.log(&JournalEntry::taking(path.into()));
        let (made, id) = make().inspect_err(|_| self.log(&JournalEntry::Released(path.into())))?;
        self.log(&JournalEntry::Took(path.into(), id));
        self.entries.insert(path.into(), Entry { id, standing });
        Ok(made)
    }

    pub fn expect(&mut self, path: &[u8]) {
        self.log(&JournalEntry::taking(path.into()));
        self.expected.insert(path.into(), SystemTime::now());
    }

    pub fn release(&mut self, path: &[u8]) {
        if self.entries.remove(path).is_some() | self.expected.remove(path).is_some() {
            self.log(&JournalEntry::Released(path.into()));
            if let Some(journal) = self
                .journal
                .as_mut()
                .filter(|_| self.entries.is_empty() && self.expected.is_empty())
            {
                journal.trim();
            }
        }
    }

    /// Whether the file that is at `path` now is the one that this jail made there.
    pub fn has(&self, path: &[u8], now: impl FnOnce() -> Result<FileId, Errno>) -> bool {
        self.entries
            .get(path)
            .is_some_and(|entry| now() == Ok(entry.id))
    }

    /// How the ref `name` stood when this jail locked it, if it has.
    pub fn locked(&self, name: &[u8]) -> Option<&Standing> {
        self.entries
            .get([name, b".lock"].concat().as_slice())?
            .standing
            .as_ref()
    }

    /// How the ref stood when this jail locked it, or else how it stands now.
    pub fn standing(&self, owner: &Owner, name: &[u8]) -> Standing {
        self.locked(name)
            .cloned()
            .unwrap_or_else(|| owner.standing(name))
    }

    pub fn clear(&mut self, repo: &Repo) {
        let made = self
            .entries
            .drain()
            .map(|(path, entry)| (path, Holding::Made(entry.id)));
        remove_leftovers(
            repo,
            made.chain(
                self.expected
                    .drain()
                    .map(|(path, time)| (path, Holding::AboutToMake(time))),
            ),
        );
    }
}

/// Removes what a jail held when it ended, unless somebody else has the name by now.
pub fn remove_leftovers(repo: &Repo, held: impl IntoIterator<Item = (Bytes, Holding)>) {
    let mut held: Vec<_> = held.into_iter().collect();
    // A lock protects the temporaries that go with it, so it goes last.
    held.sort_by_key(|(path, _)| path.ends_with(b".lock"));
    for (relative, holding) in held {
        let path = repo.common.join(relative.as_path());
        let is_ours = match holding {
            _ if relative.contains_str("../")
                || relative.starts_with(b"/")
                || is_listed_table(repo, &relative) =>
            {
                false
            }
            Holding::Made(id) => FileId::of(&path) == Ok(id),
            Holding::AboutToMake(time) => {
                path.file_name().is_some_and(is_draft_name) || was_abandoned(&path, time)
            }
        };
        if is_ours {
            remove_tree(&path).ignore("removing a lock or temporary that a jail left");
        }
    }
}

fn is_listed_table(repo: &Repo, path: &[u8]) -> bool {
    let (Some(name), Some(tables)) = (path.strip_prefix(b"reftable/"), &repo.refs.tables) else {
        return false;
    };
    name.ends_with(b".ref")
        && tables
            .current(&repo.common.join("reftable"))
            .map_or(true, |stack| stack.table(name).is_some())
}

/// Whether `path` is the file that a jail was making at `time`: born then, and left alone since the jail ended.
/// Another process that won the race for the name would have moved on by now.
fn was_abandoned(path: &Path, time: SystemTime) -> bool {
    const SLACK: Duration = Duration::from_millis(250);
    let look = || {
        let found = fs::symlink_metadata(path).ok()?;
        let modified = found.modified().ok()?;
        Some((found.created().unwrap_or(modified), modified))
    };
    let Some((born, modified)) = look() else {
        return false;
    };
    let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
    if since_epoch(born).abs_diff(since_epoch(time)) > SLACK {
        return false;
    }
    std::thread::sleep((4 * SLACK).saturating_sub(modified.elapsed().unwrap_or_default()));
    look() == Some((born, modified))
}
