//! The locks and temporaries that a jail has made, and their removal when it ends.
//!
//! Each is in the run's journal before it exists, so that the next launch can remove it after a
//! kill. All paths are relative to the common dir.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, thread};

use gix::bstr::ByteSlice;
use nix::errno::Errno;

use super::owner::Owner;
use super::run_journal::RunJournal;
use super::standing::Standing;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{is_draft_name, remove_tree};
use crate::core::ledger::journal::{Holding, JournalEntry};
use crate::core::repo::Repo;
use crate::core::sys::fs::FileId;

/// How far a file's birth may be from the time at which a jail was about to make it.
const BIRTH_TOLERANCE: Duration = Duration::from_millis(250);

/// How long a lock must go unchanged to count as abandoned.
const IDLE_TIME: Duration = Duration::from_secs(1);

struct HeldFile {
    id: FileId,
    /// For a ref's lock, how the ref stood when the lock was taken.
    standing: Option<Standing>,
}

#[derive(Default)]
pub struct Locks {
    /// The files that the broker made for the jail.
    held: HashMap<Bytes, HeldFile>,
    /// The locks that the jail was about to make for itself, and when.
    expected: HashMap<Bytes, SystemTime>,
    pub journal: RunJournal,
}

impl Locks {
    /// Holds the file that `make` makes at `path`.
    pub fn take<T>(
        &mut self,
        path: &[u8],
        standing: Option<Standing>,
        make: impl FnOnce() -> Result<(T, FileId), Errno>,
    ) -> Result<T, Errno> {
        self.journal.record_lock(&JournalEntry::taking(path.into()));
        match make() {
            Ok((made, id)) => {
                self.journal
                    .record_lock(&JournalEntry::Took(path.into(), id));
                self.held.insert(path.into(), HeldFile { id, standing });
                Ok(made)
            }
            Err(errno) => {
                self.journal
                    .record_lock(&JournalEntry::Released(path.into()));
                Err(errno)
            }
        }
    }

    /// Notes that the jail is about to make the lock at `path` without the broker.
    pub fn expect(&mut self, path: &[u8]) {
        self.journal.record_lock(&JournalEntry::taking(path.into()));
        self.expected.insert(path.into(), SystemTime::now());
    }

    pub fn release(&mut self, path: &[u8]) {
        let was_held = self.held.remove(path).is_some();
        let was_expected = self.expected.remove(path).is_some();
        if !was_held && !was_expected {
            return;
        }

        self.journal
            .record_lock(&JournalEntry::Released(path.into()));
        if self.held.is_empty()
            && self.expected.is_empty()
            && let Some(file) = &mut self.journal.file
        {
            file.trim();
        }
    }

    /// Whether the file that is at `path` now is the one that this jail made there.
    pub fn holds(&self, path: &[u8], id_now: impl FnOnce() -> Result<FileId, Errno>) -> bool {
        self.held
            .get(path)
            .is_some_and(|file| id_now() == Ok(file.id))
    }

    /// How the ref `name` stood when this jail locked it, or `None` if it has not.
    pub fn locked(&self, name: &[u8]) -> Option<&Standing> {
        let lock = [name, b".lock"].concat();
        self.held.get(lock.as_slice())?.standing.as_ref()
    }

    /// How the ref stood when this jail locked it, or else how it stands now.
    pub fn standing(&self, owner: &Owner, name: &[u8]) -> Standing {
        match self.locked(name) {
            Some(standing) => standing.clone(),
            None => owner.standing(name),
        }
    }

    pub fn remove_all(&mut self, repo: &Repo) {
        let held = self
            .held
            .drain()
            .map(|(path, file)| (path, Holding::Made(file.id)));
        let expected = self
            .expected
            .drain()
            .map(|(path, time)| (path, Holding::AboutToMake(time)));
        remove_leftovers(repo, held.chain(expected));
    }
}

/// Removes what a jail held when it ended, unless somebody else has the name by now. A file that
/// cannot be looked at stays.
pub fn remove_leftovers(repo: &Repo, held: impl IntoIterator<Item = (Bytes, Holding)>) {
    let mut held = Vec::from_iter(held);
    // A lock protects the temporaries that go with it, so it goes last.
    held.sort_by_key(|(path, _)| path.ends_with(b".lock"));

    for (relative, holding) in held {
        let leads_outside = relative.contains_str("../") || relative.starts_with(b"/");
        if leads_outside || may_be_listed_table(repo, &relative) {
            continue;
        }

        let path = repo.common.join(relative.as_path());
        let is_the_jails = match holding {
            Holding::Made(id) => FileId::of(&path) == Ok(id),
            Holding::AboutToMake(time) => {
                path.file_name().is_some_and(is_draft_name) || was_abandoned(&path, time)
            }
        };
        if is_the_jails {
            remove_tree(&path).ignore("removing a lock or temporary that a jail left");
        }
    }
}

/// Whether `path` may be a table that the repository's refs are read from.
fn may_be_listed_table(repo: &Repo, path: &[u8]) -> bool {
    let (Some(name), Some(tables)) = (path.strip_prefix(b"reftable/"), &repo.refs.tables) else {
        return false;
    };
    if !name.ends_with(b".ref") {
        return false;
    }
    match tables.current(&repo.common.join("reftable")) {
        Ok(stack) => stack.table(name).is_some(),
        Err(_) => true,
    }
}

/// Whether `path` is the file that a jail was making at `time`: born then, and left alone since.
/// Another process that won the race for the name would have moved on by now.
fn was_abandoned(path: &Path, time: SystemTime) -> bool {
    let Some((born, modified)) = birth_and_last_change(path) else {
        return false;
    };
    if since_epoch(born).abs_diff(since_epoch(time)) > BIRTH_TOLERANCE {
        return false;
    }

    let idle_so_far = modified.elapsed().unwrap_or(Duration::ZERO);
    thread::sleep(IDLE_TIME.saturating_sub(idle_so_far));
    birth_and_last_change(path) == Some((born, modified))
}

fn birth_and_last_change(path: &Path) -> Option<(SystemTime, SystemTime)> {
    let metadata = fs::symlink_metadata(path).ok()?;
    let modified = metadata.modified().ok()?;
    // Not every file system keeps birth times.
    let born = metadata.created().unwrap_or(modified);
    Some((born, modified))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or(Duration::ZERO)
}
