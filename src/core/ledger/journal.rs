//! One jail's journal: what would have to be cleared up if it were killed now. It is locked while the jail lives.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::ledger::MailboxAddress;
use crate::core::repo::WorktreeId;
use crate::core::store::StateDir;
use crate::core::store::lines::json_line;
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;
use crate::core::sys::fs::FileId;

const VERSION: u32 = 1;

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
struct Header {
    version: u32,
    run: JournalHeader,
}

/// Paths are relative to the common dir.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalEntry {
    /// Written before the file is made, with the time since the epoch.
    Taking(Bytes, Duration),
    Took(Bytes, FileId),
    Released(Bytes),
    /// The jail has written to what says which branch its worktree is on.
    Switching,
    /// The same for the worktree of this name, which may be one that the jail made. A branch is one that the jail owned
    /// when it put the worktree on it.
    OnBranch(Bytes, Option<Bytes>),
}

impl JournalEntry {
    pub fn taking(path: Bytes) -> Self {
        Self::Taking(
            path,
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default(),
        )
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Holding {
    /// The jail made this very file.
    Made(FileId),
    /// The jail was about to make the file then.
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
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = || "it is damaged";
        // A last line without its end is still being written, so what it announces has not happened.
        let mut lines = content
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| line.ends_with(b"\n"));
        let first = lines.next().unwrap_or_default();
        let Versioned { version } = serde_json::from_slice(first).context(damaged)?;
        if version != VERSION {
            return Err(Error::data(format!(
                "it has version {version}, from another wtjail"
            )));
        }
        let Header { run, .. } = serde_json::from_slice(first).context(damaged)?;
        let mut state = Self {
            run,
            held: HashMap::new(),
            may_have_switched: false,
            own_branches: HashMap::new(),
        };
        for line in lines {
            match serde_json::from_slice(line).ignore("reading a line of a journal") {
                Some(JournalEntry::Taking(path, at)) => {
                    state.held.extend(
                        UNIX_EPOCH
                            .checked_add(at)
                            .map(|time| (path, Holding::AboutToMake(time))),
                    );
                }
                Some(JournalEntry::Took(path, id)) => {
                    drop(state.held.insert(path, Holding::Made(id)))
                }
                Some(JournalEntry::Released(path)) => drop(state.held.remove(&path)),
                Some(JournalEntry::OnBranch(worktree, branch)) => {
                    drop(state.own_branches.insert(worktree, branch))
                }
                // A damaged line may have been the switch.
                Some(JournalEntry::Switching) | None => state.may_have_switched = true,
            }
        }
        Ok(state)
    }
}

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
        let header = json_line(&Header {
            version: VERSION,
            run,
        });
        let file = state.create_for_appending(&path)?;
        let mut journal = Self {
            file,
            path,
            kept: header.len() as u64,
            trimmable: 0,
        };
        if let Err(error) = lock_soon(&journal.file, LockMode::Exclusive)
            .and_then(|()| journal.file.write_all(&header))
        {
            journal.close();
            return Err(error);
        }
        Ok(journal)
    }

    pub fn write(&mut self, event: &JournalEntry) -> io::Result<()> {
        let line = json_line(event);
        self.trimmable += line.len() as u64;
        self.file.write_all(&line)?;
        if matches!(event, JournalEntry::Switching | JournalEntry::OnBranch(..)) {
            (self.kept, self.trimmable) = (self.file.metadata()?.len(), 0);
        }
        Ok(())
    }

    /// Call it when the jail holds nothing.
    pub fn trim(&mut self) {
        if self.trimmable > TRIM_FROM
            && self
                .file
                .set_len(self.kept)
                .ignore("trimming the journal")
                .is_some()
        {
            self.trimmable = 0;
        }
    }

    pub fn close(self) {
        // One that stays is cleared up by the next launch, like that of a killed jail.
        fs::remove_file(&self.path).ignore("removing the journal");
    }
}
