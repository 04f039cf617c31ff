//! The mark that says that a jail, and not the operator, put a worktree on its branch.
//!
//! Each mark is a file of its own, outside the ledger: a ledger may lose lines, and that must never
//! unlock a branch. The file goes by the worktree's name and not by its birth time, which a copy or
//! an overlay changes.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::refs::RefStorage;
use crate::core::repo::{Repo, WorktreeId, modified_at};
use crate::core::store::lines::json_line;
use crate::core::store::{Record, StateDir};

const MAX_MARK: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
pub struct SwitchMark {
    version: u32,
    worktree: WorktreeId,
    pub branch: Bytes,
    /// HEAD's stamp. Once somebody outside has switched, even back to the same branch, the mark is
    /// void.
    stamp: Option<i64>,
    /// Whether the mark's own file was given `stamp` as its time. A copy that loses HEAD's time
    /// loses that one too.
    #[serde(default)]
    is_dated: bool,
}

impl Record for SwitchMark {
    const VERSION: u32 = 1;
}

/// Who put a worktree on the branch that it is on.
#[derive(Clone, Copy, PartialEq)]
pub enum SwitchedBy {
    Operator,
    Jail,
    /// A jail switched to it, and a copy or a rename hides whether the operator has since.
    Unknown,
}

impl SwitchMark {
    /// The mark for where the worktree is now, or `None` if it is on no branch.
    pub fn of(repo: &Repo, id: &WorktreeId) -> Result<Option<Self>> {
        let git_dir = repo.git_dir_named(&id.name);
        let stamp = repo.refs.head(&git_dir)?.stamp;
        let Some(branch) = repo.branch_at(&git_dir)? else {
            return Ok(None);
        };

        Ok(Some(Self {
            version: Self::VERSION,
            worktree: id.clone(),
            branch,
            stamp,
            is_dated: repo.refs.storage() == RefStorage::Files,
        }))
    }

    /// Compares this mark with the one that is stored.
    pub fn switched_by(&self, repo: &Repo) -> Result<SwitchedBy> {
        let path = StateDir::of(&repo.common).path(file_name(&self.worktree.name));
        let damaged = || format!("{} is damaged", show(&path));
        let Some(file) = open_regular(&path).if_present().context(damaged)? else {
            return Ok(SwitchedBy::Operator);
        };
        let date = modified_at(&file.metadata().context(damaged)?);
        let content = read_at_most(file, MAX_MARK).context(damaged)?;
        let stored = Self::parse(&content).map_err(|_| Error::data(damaged()))?;

        if stored.branch != self.branch {
            if repo.refs.was_renamed(&stored.branch, &self.branch)? {
                return Ok(SwitchedBy::Unknown);
            }
            return Ok(SwitchedBy::Operator);
        }
        if stored.stamp == self.stamp {
            return Ok(SwitchedBy::Jail);
        }

        // HEAD has another stamp. That shows a switch, unless a copy has changed every stamp.
        let stamps_survived = match repo.refs.storage() {
            RefStorage::Tables => true,
            RefStorage::Files if stored.is_dated => stored.stamp == Some(date),
            RefStorage::Files => stored.worktree == self.worktree,
        };
        if stamps_survived {
            Ok(SwitchedBy::Operator)
        } else {
            Ok(SwitchedBy::Unknown)
        }
    }

    pub fn store(&self, repo: &Repo) -> Result<()> {
        let state = StateDir::of(&repo.common);
        let name = file_name(&self.worktree.name);
        state
            .write(&name, &json_line(self))
            .context(|| "cannot record the switch of branch")?;

        if let Some(date) = self.date() {
            // A mark without its date is taken for a copy, which can only withhold a branch.
            File::open(state.path(name))
                .and_then(|file| file.set_modified(date))
                .ignore("dating the mark of a switch");
        }
        Ok(())
    }

    /// The time that the mark's file is to be given.
    fn date(&self) -> Option<SystemTime> {
        if !self.is_dated {
            return None;
        }
        let nanoseconds = u64::try_from(self.stamp?).ok()?;
        UNIX_EPOCH.checked_add(Duration::from_nanos(nanoseconds))
    }
}

/// Removes a worktree's mark. If that fails, the mark can only withhold a branch.
pub fn forget(common: &Path, id: &WorktreeId) {
    StateDir::of(common)
        .remove(file_name(&id.name))
        .ignore("removing the mark of a switch");
}

fn file_name(worktree: &Bytes) -> PathBuf {
    let dir = Path::new("switched");
    if worktree.is_empty() {
        dir.join(".main")
    } else {
        dir.join(worktree.as_path())
    }
}
