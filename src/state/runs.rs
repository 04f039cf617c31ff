//! One journal for each running jail, locked while it lives. Whoever finds one unlocked clears up after it.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::StateDir;
use crate::model::bytes::Bytes;
use crate::model::files::{open_regular, read_at_most, unique_name};
use crate::model::text::json_line;
use crate::repo::WorktreeId;
use crate::sys::fs::FileId;

const DIR: &str = "runs";
const VERSION: u32 = 1;

/// A journal that has grown past this is cut back the next time that it holds nothing.
const TRIM_FROM: u64 = 64 << 10;

/// What a jail says about itself when it starts.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Run {
    pub pid: u32,
    pub root: Bytes,
    pub worktree: Option<WorktreeId>,
    pub launch_branch: Option<Bytes>,
    pub tmpdir: Option<Bytes>,
    pub touches: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Header {
    version: u32,
    run: Run,
}

/// Paths are relative to the common dir.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// Written before the file is made, with the time since the epoch.
    Taking(Bytes, Duration),
    Took(Bytes, FileId),
    Released(Bytes),
    /// The jail has written to what says which branch its worktree is on.
    Switching,
}

impl Event {
    pub fn taking(path: Bytes) -> Self {
        Self::Taking(path, SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Holding {
    Sure(FileId),
    /// The jail was about to make the file then.
    Since(SystemTime),
}

/// Another jail's journal.
pub struct Record {
    pub run: Run,
    pub held: HashMap<Bytes, Holding>,
    pub switching: bool,
}

impl Record {
    pub fn parse(content: &[u8]) -> Option<Self> {
        let mut lines = content.lines();
        let Header { run, .. } =
            serde_json::from_slice(lines.next()?).ok().filter(|h: &Header| h.version == VERSION)?;
        let mut record = Self { run, held: HashMap::new(), switching: false };
        for event in lines.filter_map(|line| serde_json::from_slice(line).ok()) {
            match event {
                Event::Taking(path, at) => drop(record.held.insert(path, Holding::Since(UNIX_EPOCH.checked_add(at)?))),
                Event::Took(path, id) => drop(record.held.insert(path, Holding::Sure(id))),
                Event::Released(path) => drop(record.held.remove(&path)),
                Event::Switching => record.switching = true,
            }
        }
        Some(record)
    }
}

/// Each journal, whether its jail is alive, and what it says.
fn journals(state: &StateDir) -> impl Iterator<Item = (PathBuf, bool, Option<Record>)> {
    fs::read_dir(state.path(DIR)).into_iter().flatten().flatten().filter_map(|entry| {
        let file = open_regular(&entry.path()).ok()?;
        let alive = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        Some((entry.path(), alive, Record::parse(&read_at_most(file, 256 << 20).ok()?)))
    })
}

pub fn running(state: &StateDir) -> Vec<Run> {
    journals(state).filter_map(|(_, alive, record)| record.filter(|_| alive)).map(|record| record.run).collect()
}

/// The right to start a jail or remove a worktree. One process has it at a time.
pub struct Turn {
    state: StateDir,
    _exclusive: File,
}

impl Turn {
    pub fn wait(state: &StateDir) -> io::Result<Self> {
        Ok(Self { state: state.clone(), _exclusive: state.lock(DIR)? })
    }

    /// Hands each dead jail's record to `clear_up`, forgets it, and returns the living ones.
    pub fn sweep(&self, mut clear_up: impl FnMut(Record)) -> Vec<Record> {
        let mut living = Vec::new();
        for (path, alive, record) in journals(&self.state) {
            if alive {
                living.extend(record);
            } else {
                record.into_iter().for_each(&mut clear_up);
                let _ = fs::remove_file(path);
            }
        }
        living
    }

    pub fn start(self, run: Run) -> io::Result<Journal> {
        let path = self.state.path(DIR).join(unique_name());
        let header = json_line(&Header { version: VERSION, run });
        let file = self.state.create_for_appending(&path)?;
        let length = header.len() as u64;
        let mut journal = Journal { file, path, fixed: length, length };
        if let Err(error) = journal.file.lock().and_then(|()| journal.file.write_all(&header)) {
            journal.close();
            return Err(error);
        }
        Ok(journal)
    }
}

pub struct Journal {
    file: File,
    path: PathBuf,
    /// The part that trimming keeps.
    fixed: u64,
    length: u64,
}

impl Journal {
    /// A failure here only means that less is cleared up after a kill.
    pub fn write(&mut self, event: &Event) {
        let line = json_line(event);
        let _ = self.file.write_all(&line);
        self.length += line.len() as u64;
        if matches!(event, Event::Switching) {
            self.fixed = self.length;
        }
    }

    /// Call it when the jail holds nothing.
    pub fn trim(&mut self) {
        if self.length > self.fixed + TRIM_FROM && self.file.set_len(self.fixed).is_ok() {
            self.length = self.fixed;
        }
    }

    pub fn close(self) {
        let _ = fs::remove_file(&self.path);
    }
}
