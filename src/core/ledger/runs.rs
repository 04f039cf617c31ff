//! The journals of a repository's jails. Whoever finds one unlocked clears up after its jail.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::core::base::files::{IfPresent, open_regular, read_at_most, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::ledger::journal::{Journal, JournalHeader, JournalState};
use crate::core::store::StateDir;

const DIR: &str = "runs";
const MAX_JOURNAL: u64 = 256 << 20;

/// What the journals tell of a repository's jails.
#[derive(Default)]
pub struct Journals {
    pub running: Vec<JournalState>,
    /// They have ended, and have not been cleared up after.
    pub ended: Vec<Ended>,
    /// Nothing is known of these, not even their worktree.
    pub unknown: Vec<Unknown>,
}

pub struct Ended {
    pub state: JournalState,
    journal: PathBuf,
}

pub struct Unknown {
    /// Names the journal, and says why it cannot be read.
    pub error: Error,
    pub may_be_running: bool,
}

impl Journals {
    pub fn read(state: &StateDir) -> Result<Self> {
        Self::read_with(state, |_unstarted| ())
    }

    /// Those that are running in the worktree at `root`.
    pub fn running_in(&self, root: &Path) -> impl Iterator<Item = &JournalHeader> {
        self.running
            .iter()
            .map(|jail| &jail.run)
            .filter(move |run| run.root.as_path() == root)
    }

    /// Why it cannot be told which jails are running, if it cannot.
    pub fn doubt(&self) -> Option<&Error> {
        self.unknown
            .iter()
            .find(|jail| jail.may_be_running)
            .map(|jail| &jail.error)
    }

    /// `on_unstarted` gets each unlocked journal that has no header yet.
    fn read_with(state: &StateDir, on_unstarted: impl Fn(&Path)) -> Result<Self> {
        let (dir, mut jails) = (state.path(DIR), Self::default());
        let failed = || format!("cannot list {}", show(&dir));
        let Some(entries) = fs::read_dir(&dir).if_present().context(failed)? else {
            return Ok(jails);
        };
        for entry in entries {
            let path = entry.context(failed)?.path();
            let failed = || format!("cannot read the journal {}", show(&path));
            let (lock, content) = match read_journal(&path).if_present().context(failed) {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                Err(error) => {
                    jails.unknown.push(Unknown {
                        error,
                        may_be_running: true,
                    });
                    continue;
                }
            };
            match (JournalState::parse(&content), lock) {
                (Ok(state), Lock::Held) => jails.running.push(state),
                (Ok(state), Lock::Free) => jails.ended.push(Ended {
                    state,
                    journal: path,
                }),
                (Err(_), Lock::Free) if is_unstarted(&content) => on_unstarted(&path),
                (Err(error), _) => {
                    jails.unknown.push(Unknown {
                        error: error.at(failed()),
                        may_be_running: lock == Lock::Held,
                    });
                }
            }
        }
        Ok(jails)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Held,
    Free,
}

fn read_journal(path: &Path) -> io::Result<(Lock, Vec<u8>)> {
    let file = open_regular(path)?;
    let lock = match file.try_lock_shared() {
        Ok(()) => Lock::Free,
        Err(TryLockError::WouldBlock) => Lock::Held,
        Err(TryLockError::Error(error)) => return Err(error),
    };
    Ok((lock, read_at_most(file, MAX_JOURNAL)?))
}

/// Whether the launcher got no further than a part of the header, and so never ran its command.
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

    /// Hands each jail that has ended to `clear_up`. Its journal goes if that succeeds, and otherwise stays in the result.
    pub fn sweep(&self, clear_up: impl Fn(&JournalState) -> Result<()>) -> Result<Journals> {
        let remove = |journal: &Path| {
            fs::remove_file(journal).ignore("removing an old journal");
        };
        let mut jails = Journals::read_with(&self.state, remove)?;
        jails.ended.retain(|ended| {
            let is_cleared = clear_up(&ended.state)
                .ignore("clearing up after a jail")
                .is_some();
            if is_cleared {
                remove(&ended.journal);
            }
            !is_cleared
        });
        Ok(jails)
    }

    pub fn start(self, run: JournalHeader) -> io::Result<Journal> {
        Journal::create(&self.state, self.state.path(DIR).join(unique_name()), run)
    }
}
