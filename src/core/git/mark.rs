//! The mark that says that a jail, and not the operator, put a worktree on its branch.
//!
//! Each mark is a file of its own, apart from the ledger: a ledger may lose lines, and that must never unlock a branch.
//! It goes by the worktree's name and not by its birth time, which a copy or an overlay changes.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::refs::RefStorage;
use crate::core::repo::{Repo, WorktreeId, modified_at};
use crate::core::store::StateDir;
use crate::core::store::lines::json_line;

const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub struct Mark {
    version: u32,
    worktree: WorktreeId,
    pub branch: Bytes,
    /// HEAD's stamp. Once somebody outside has switched, even back to the same branch, the mark is void.
    stamp: Option<i64>,
    /// Whether the mark's own file was given `stamp` as its time. A copy that loses HEAD's time loses that one too.
    #[serde(default)]
    is_dated: bool,
}

/// What the stored mark says of the branch that a worktree is on.
#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    ByOperator,
    ByJail,
    /// A jail switched to it, and a copy or a rename hides whether the operator has since.
    InDoubt,
}

fn file_name(worktree: &Bytes) -> PathBuf {
    Path::new("switched").join(if worktree.is_empty() {
        Path::new(".main")
    } else {
        worktree.as_path()
    })
}

impl Mark {
    /// The mark for where the worktree is now; `None` if it is on no branch.
    pub fn of(repo: &Repo, id: &WorktreeId) -> Result<Option<Self>> {
        let git_dir = repo.git_dir_named(&id.name);
        let (stamp, is_dated) = (
            repo.refs.head(&git_dir)?.stamp,
            repo.refs.storage() == RefStorage::Files,
        );
        Ok(repo.branch_at(&git_dir)?.map(|branch| Self {
            version: VERSION,
            worktree: id.clone(),
            branch,
            stamp,
            is_dated,
        }))
    }

    /// Compares it with the one that is stored.
    pub fn switch(&self, repo: &Repo) -> Result<Switch> {
        let path = StateDir::of(&repo.common).path(file_name(&self.worktree.name));
        let damaged = || format!("{} is damaged", show(&path));
        let Some(file) = open_regular(&path).if_present().context(damaged)? else {
            return Ok(Switch::ByOperator);
        };
        let date = modified_at(&file.metadata().context(damaged)?);
        let Ok(
            stored @ Self {
                version: VERSION, ..
            },
        ) = serde_json::from_slice(&read_at_most(file, 1 << 20).context(damaged)?)
        else {
            return Err(Error::data(damaged()));
        };
        let stamps_survived = match repo.refs.storage() {
            RefStorage::Tables => true,
            RefStorage::Files if stored.is_dated => stored.stamp == Some(date),
            RefStorage::Files => stored.worktree == self.worktree,
        };
        Ok(match stored.branch == self.branch {
            true if stored.stamp == self.stamp => Switch::ByJail,
            true if !stamps_survived => Switch::InDoubt,
            false if repo.refs.was_renamed(&stored.branch, &self.branch)? => Switch::InDoubt,
            _ => Switch::ByOperator,
        })
    }

    pub fn store(&self, repo: &Repo) -> Result<()> {
        let (state, name) = (StateDir::of(&repo.common), file_name(&self.worktree.name));
        state
            .write(&name, &json_line(self))
            .context(|| "cannot record the switch of branch")?;
        let since_epoch = self
            .stamp
            .filter(|_| self.is_dated)
            .and_then(|stamp| stamp.try_into().ok());
        if let Some(date) =
            since_epoch.and_then(|stamp| UNIX_EPOCH.checked_add(Duration::from_nanos(stamp)))
        {
            // A mark without its date is taken for a copy, which can only withhold a branch.
            File::open(state.path(name))
                .and_then(|file| file.set_modified(date))
                .ignore("dating the mark of a switch");
        }
        Ok(())
    }
}

/// Forgets a worktree's mark. One that stays can only withhold a branch.
pub fn forget(common: &Path, id: &WorktreeId) {
    StateDir::of(common)
        .remove(file_name(&id.name))
        .ignore("removing the mark of a switch");
}
