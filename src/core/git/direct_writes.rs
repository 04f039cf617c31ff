//! Writes to refs and to the stash's log that cannot be judged one by one, because a library makes
//! them in the file itself and not in a lock that is renamed over it.
//!
//! The library reads back what it wrote, so it gets the real file. The result is checked
//! afterwards, and a file that the rules would have refused is put back.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{fs, io, mem};

use super::owner::Owner;
use super::path::STASH;
use super::reason::{Culprit, LateRefusal, Reason};
use super::refs;
use super::standing::Standing;
use super::stash::Stash;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{read_if_present, write_atomically};
use crate::core::repo::MAX_GIT_FILE;
use crate::core::repo::refs::parse_log;
use crate::core::sys::fs::FileId;

/// One file that was handed to the jail, with what is needed to put it back.
pub struct DirectWrite {
    pub path: PathBuf,
    /// Git replaces these files whole, so another identity means that a later write has taken over.
    pub id: FileId,
    /// The last content that passed the rules, or `None` if there was no file.
    pub before: Option<Vec<u8>>,
    pub culprit: Culprit,
}

impl DirectWrite {
    fn is_current(&self) -> bool {
        FileId::of(&self.path) == Ok(self.id)
    }

    /// Returns `None` if the file is gone or cannot be read.
    fn read(&self) -> Option<Vec<u8>> {
        read_if_present(&self.path, MAX_GIT_FILE).ignore("reading what was written in place")?
    }

    fn put_back(self, reason: Reason) -> LateRefusal {
        let reason = match self.restore() {
            Ok(()) => reason,
            Err(error) => Reason::NotPutBack(error.to_string()),
        };
        LateRefusal {
            reason,
            path: self.path,
            culprit: self.culprit,
        }
    }

    fn restore(&self) -> io::Result<()> {
        let Some(content) = &self.before else {
            return fs::remove_file(&self.path);
        };
        let mode = fs::metadata(&self.path)?.permissions().mode();
        write_atomically(&self.path, mode & 0o666, content)
    }
}

/// Whose the entries are that have appeared in the stash's log.
#[derive(Clone, Copy)]
pub enum NewEntries {
    /// The jail holds the stash's lock, so nobody else can have pushed them.
    TheJails,
    Anyones,
}

#[derive(Default)]
pub struct DirectWrites {
    refs: BTreeMap<Bytes, (DirectWrite, Standing)>,
    pub stash_log: Option<DirectWrite>,
}

impl DirectWrites {
    /// Remembers a write to the ref `name`. If the same file was handed over before, its earlier
    /// content remains the one to go back to.
    pub fn add_ref(&mut self, name: &[u8], write: DirectWrite, standing: Standing) {
        let is_known = self
            .refs
            .get(name)
            .is_some_and(|(known, _)| known.id == write.id);
        if !is_known {
            self.refs.insert(name.into(), (write, standing));
        }
    }

    /// Claims the values that have been written so far to the refs that `is_wanted` picks.
    pub fn claim(&mut self, owner: &Owner, is_wanted: impl Fn(&[u8]) -> bool) {
        for (name, (write, standing)) in &mut self.refs {
            if is_wanted(name)
                && write.is_current()
                && admit_current_value(owner, name, standing).is_ok()
                && let Some(content) = write.read()
            {
                write.before = Some(content);
            }
        }
    }

    /// Puts back the stash's log if it has lost an entry of another worktree's.
    pub fn review_stash_log(
        &mut self,
        owner: &Owner,
        new_entries: NewEntries,
    ) -> Option<LateRefusal> {
        let mut write = self.stash_log.take()?;
        if !write.is_current() {
            return None;
        }

        let mut before = write.before.take().unwrap_or_default();
        let stash = Stash {
            top: None,
            log: parse_log(&before),
        };
        // A log that cannot be read counts as having lost every entry.
        let now = write.read().unwrap_or_default();
        let log = parse_log(&now);

        let checked = match new_entries {
            NewEntries::TheJails => stash.admit_log(owner, &log),
            NewEntries::Anyones => stash.check_log(owner, &log),
        };
        let Err(reason) = checked else {
            return None;
        };

        // Another worktree may have pushed an entry meanwhile, so new lines are kept.
        let known: HashSet<_> = stash.log.iter().map(|entry| entry.id).collect();
        for line in now.split_inclusive(|&byte| byte == b'\n') {
            if parse_log(line)
                .iter()
                .any(|entry| !known.contains(&entry.id))
            {
                before.extend_from_slice(line);
            }
        }
        write.before = Some(before);
        Some(write.put_back(reason))
    }

    /// Checks and forgets every write, and returns a refusal for each that had to be put back.
    pub fn review(&mut self, owner: &Owner) -> Vec<LateRefusal> {
        let mut refused = Vec::new();
        refused.extend(self.review_stash_log(owner, NewEntries::Anyones));

        for (name, (write, standing)) in mem::take(&mut self.refs) {
            if write.is_current()
                && let Err(reason) = admit_current_value(owner, &name, &standing)
            {
                refused.push(write.put_back(reason));

                // The restored file has a new stamp, so it needs a new claim.
                admit_current_value(owner, &name, &standing)
                    .map_err(|_| "it is gone")
                    .ignore("claiming a ref that was put back");
            }
        }
        refused
    }
}

/// Checks the value that a ref has now, and claims it. A value that cannot be read is refused.
fn admit_current_value(owner: &Owner, name: &[u8], standing: &Standing) -> Result<(), Reason> {
    let Ok(Some(value)) = owner.checkout.repo.refs.get(name) else {
        return Err(Reason::BadTarget(name.into()));
    };
    refs::check(owner, name, standing, Some(&value.target))?;
    if name == STASH && *standing == Standing::Stash {
        let stash = Stash::current(owner)?;
        stash.check_top(owner, stash.top, &stash.log)?;
    }

    if !owner.has_claimed_ref(name, &value) {
        refs::claim(owner, name, standing, &value);
    }
    Ok(())
}
