//! One jail's journal: what would have to be cleared up if the jail were killed now.
//!
//! It is a file of JSON lines, locked for as long as the jail lives. It relies on the broker to
//! announce each change before it makes it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::address::MailboxAddress;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::WorktreeId;
use crate::core::store::lines::{json_line, json_lines};
use crate::core::store::lock::{LockMode, lock_soon};
use crate::core::store::{Record, StateDir, Unreadable};
use crate::core::sys::fs::FileId;

/// A journal that has grown past this is cut back the next time that it holds nothing.
const TRIM_FROM: u64 = 64 << 10;

/// What a jail says about itself when it starts.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct JournalHeader {
    pub pid: u32,
    pub root: Bytes,
    pub worktree: Option<WorktreeId>,
    pub launch_branch: Option<Bytes>,
    pub tmpdir: Option<Bytes>,
    pub touches: Vec<String>,
    /// A jail of wtjail 0.1 has none.
    #[serde(default)]
    pub address: Option<MailboxAddress>,
}

#[derive(Deserialize, Serialize)]
struct FirstJournalLine {
    version: u32,
    run: JournalHeader,
}

impl Record for FirstJournalLine {
    const VERSION: u32 = 1;
}

/// A line after the first. Paths are relative to the common dir.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalEntry {
    /// The jail is about to make this file, at this time since the epoch.
    Taking(Bytes, Duration),
    /// The jail has made this file.
    Took(Bytes, FileId),
    /// The jail no longer holds this file.
    Released(Bytes),
    /// The jail has written to a file that says which branch its worktree is on.
    Switching,
    /// The jail has switched the worktree of this name, which may be one that it made. The branch
    /// is given if the jail owned it at that moment.
    OnBranch(Bytes, Option<Bytes>),
}

impl JournalEntry {
    pub fn taking(path: Bytes) -> Self {
        // Linux does not let the clock be set to before the epoch.
        Self::Taking(path, UNIX_EPOCH.elapsed().unwrap_or_default())
    }
}

/// What a journal says about one file that its jail holds.
#[derive(Clone, Copy, Debug)]
pub enum Holding {
    /// The jail made this very file.
    Made(FileId),
    /// The jail was about to make the file at this time.
    AboutToMake(SystemTime),
}

/// Where another jail stands, going by its journal.
#[derive(Clone)]
pub struct JournalState {
    pub run: JournalHeader,
    pub held: HashMap<Bytes, Holding>,
    pub may_have_switched: bool,
    /// The last `JournalEntry::OnBranch` of each worktree.
    pub own_branches: HashMap<Bytes, Option<Bytes>>,
}

impl JournalState {
    pub fn parse(content: &[u8]) -> Result<Self> {
        // An unfinished line is still being written, so what it announces has not happened.
        let mut lines = json_lines(content).filter(|line| line.is_finished());

        let first = lines.next().map_or(&[][..], |line| line.0);
        let run = match FirstJournalLine::parse(first) {
            Ok(first) => first.run,
            Err(Unreadable::Damaged(cause)) => {
                return Err(Error::caused_by("it is damaged", cause));
            }
            Err(other) => return Err(Error::data(other.to_string())),
        };

        let mut state = Self {
            run,
            held: HashMap::new(),
            may_have_switched: false,
            own_branches: HashMap::new(),
        };
        for line in lines {
            match line.parse().ignore("reading a line of a journal") {
                Some(entry) => state.apply(entry),
                // The damaged line may have been the switch.
                None => state.may_have_switched = true,
            }
        }
        Ok(state)
    }

    fn apply(&mut self, entry: JournalEntry) {
        match entry {
            JournalEntry::Taking(path, since_epoch) => {
                if let Some(time) = UNIX_EPOCH.checked_add(since_epoch) {
                    self.held.insert(path, Holding::AboutToMake(time));
                }
            }
            JournalEntry::Took(path, id) => {
                self.held.insert(path, Holding::Made(id));
            }
            JournalEntry::Released(path) => {
                self.held.remove(&path);
            }
            JournalEntry::Switching => self.may_have_switched = true,
            JournalEntry::OnBranch(worktree, branch) => {
                self.own_branches.insert(worktree, branch);
            }
        }
    }
}

/// This jail's own journal, open and locked.
pub struct Journal {
    file: File,
    path: PathBuf,
    /// The length that trimming keeps: the header, and all up to the last switch.
    kept: u64,
    /// About how many bytes have been written after that.
    trimmable: u64,
}

impl Journal {
    pub(super) fn create(state: &StateDir, path: PathBuf, run: JournalHeader) -> io::Result<Self> {
        let version = FirstJournalLine::VERSION;
        let header = json_line(&FirstJournalLine { version, run });
        let mut journal = Self {
            file: state.create_for_appending(&path)?,
            path,
            kept: header.len() as u64,
            trimmable: 0,
        };

        let locked = lock_soon(&journal.file, LockMode::Exclusive);
        if let Err(error) = locked.and_then(|()| journal.file.write_all(&header)) {
            journal.close();
            return Err(error);
        }
        Ok(journal)
    }

    pub fn write(&mut self, entry: &JournalEntry) -> io::Result<()> {
        let line = json_line(entry);
        self.trimmable += line.len() as u64;
        self.file.write_all(&line)?;

        if matches!(entry, JournalEntry::Switching | JournalEntry::OnBranch(..)) {
            self.kept = self.file.metadata()?.len();
            self.trimmable = 0;
        }
        Ok(())
    }

    /// Shortens a long journal. Call it only when the jail holds nothing.
    pub fn trim(&mut self) {
        if self.trimmable <= TRIM_FROM {
            return;
        }
        let trimmed = self.file.set_len(self.kept).ignore("trimming the journal");
        if trimmed.is_some() {
            self.trimmable = 0;
        }
    }

    pub fn close(self) {
        // If the journal stays, the next launch clears it up as it would after a kill.
        fs::remove_file(&self.path).ignore("removing the journal");
    }
}
