//! The journals of all of a repository's jails, which tell what is running and what was killed.
//!
//! It relies on each journal being locked for as long as its jail lives. Whoever finds one unlocked
//! clears up after its jail.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::journal::{Journal, JournalHeader, JournalState};
use crate::core::base::files::{IfPresent, entries, open_regular, read_at_most, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::store::StateDir;

const DIR: &str = "runs";
const MAX_JOURNAL: u64 = 256 << 20;

/// What the journals tell of a repository's jails.
#[derive(Default)]
pub struct Journals {
    pub running: Vec<JournalState>,
    /// The journal of each of them.
    pub files_of_running: Vec<PathBuf>,
    /// The jails that have ended, and have not been cleared up after.
    pub ended: Vec<EndedJail>,
    /// The jails whose journals cannot be read. Not even their worktree is known.
    pub unknown: Vec<UnknownJail>,
    /// The journals of launchers that died before they had written a header, and so ran nothing.
    unstarted: Vec<PathBuf>,
}

pub struct EndedJail {
    pub state: JournalState,
    journal: PathBuf,
}

pub struct UnknownJail {
    /// Names the journal, and says why it cannot be read.
    pub error: Error,
    may_be_running: bool,
}

impl Journals {
    pub fn read(state: &StateDir) -> Result<Self> {
        let mut jails = Self::default();
        for entry in entries(&state.path(DIR))? {
            jails.add(entry.path());
        }
        Ok(jails)
    }

    fn add(&mut self, journal: PathBuf) {
        let failed = || format!("cannot read the journal {}", show(&journal));
        let (lock, content) = match read_journal(&journal).if_present().context(failed) {
            Ok(Some(found)) => found,
            // Its jail has ended since the directory was listed.
            Ok(None) => return,
            Err(error) => {
                return self.unknown.push(UnknownJail {
                    error,
                    may_be_running: true,
                });
            }
        };

        match (JournalState::parse(&content), lock) {
            (Ok(state), JournalLock::Held) => {
                self.running.push(state);
                self.files_of_running.push(journal);
            }
            (Ok(state), JournalLock::Free) => self.ended.push(EndedJail { state, journal }),
            (Err(_), JournalLock::Free) if is_unstarted(&content) => self.unstarted.push(journal),
            (Err(error), _) => self.unknown.push(UnknownJail {
                error: error.at(failed()),
                may_be_running: lock == JournalLock::Held,
            }),
        }
    }

    /// The jails that are running in the worktree at `root`.
    pub fn running_in(&self, root: &Path) -> impl Iterator<Item = &JournalHeader> {
        let runs = self.running.iter().map(|jail| &jail.run);
        runs.filter(move |run| run.root.as_path() == root)
    }

    /// Why `running` may be incomplete, if it may.
    pub fn doubt(&self) -> Option<&Error> {
        let jail = self.unknown.iter().find(|jail| jail.may_be_running)?;
        Some(&jail.error)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum JournalLock {
    Held,
    Free,
}

fn read_journal(path: &Path) -> io::Result<(JournalLock, Vec<u8>)> {
    let file = open_regular(path)?;
    let lock = match file.try_lock_shared() {
        Ok(()) => JournalLock::Free,
        Err(TryLockError::WouldBlock) => JournalLock::Held,
        Err(TryLockError::Error(error)) => return Err(error),
    };
    Ok((lock, read_at_most(file, MAX_JOURNAL)?))
}

/// Whether `content` is no more than the start of a header.
fn is_unstarted(content: &[u8]) -> bool {
    matches!(content, [] | [b'{', ..]) && !content.contains(&b'\n')
}

/// The right to start a jail or remove a worktree. One process has it at a time.
pub struct LaunchLock {
    state: StateDir,
    _exclusive: File,
}

impl LaunchLock {
    pub fn wait(state: &StateDir) -> io::Result<Self> {
        Ok(Self {
            state: state.clone(),
            _exclusive: state.lock(DIR)?,
        })
    }

    /// Hands each jail that has ended to `clear_up`, and removes its journal if that succeeds. If
    /// not, the jail stays in the result, and the next sweep tries again.
    pub fn sweep(&self, clear_up: impl Fn(&JournalState) -> Result<()>) -> Result<Journals> {
        let mut jails = Journals::read(&self.state)?;
        for journal in jails.unstarted.drain(..) {
            fs::remove_file(journal).ignore("removing an old journal");
        }

        for jail in std::mem::take(&mut jails.ended) {
            let cleared = clear_up(&jail.state).ignore("clearing up after a jail");
            if cleared.is_some() {
                fs::remove_file(&jail.journal).ignore("removing an old journal");
            } else {
                jails.ended.push(jail);
            }
        }
        Ok(jails)
    }

    /// Starts a new jail's journal, and releases the lock.
    pub fn start(self, run: JournalHeader) -> io::Result<Journal> {
        let path = self.state.path(DIR).join(unique_name());
        Journal::create(&self.state, path, run)
    }
}
