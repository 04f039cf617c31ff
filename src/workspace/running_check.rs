//! The check that a landing is running, as `list` and `stop` find it.
//!
//! Its file counts only while the landing holds a lock on it, so a kill leaves nothing to clear.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::files::{IfPresent, read_at_most};
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;
use crate::core::store::StateDir;
use crate::core::store::lines::json_line;
use crate::core::store::lock::{LockMode, lock_within};

const FILE: &str = "landing-v1/check";
/// `stop` makes this, and the check then takes no further step.
const STOP: &str = "landing-v1/stop";
const MAX_SIZE: u64 = 1 << 20;

#[derive(Deserialize, PartialEq, Serialize)]
pub(super) struct RunningCheck {
    /// The root of the worktree that is being landed.
    pub landed: Bytes,
    /// The root of the copy in which the check runs.
    pub copy: Bytes,
}

/// The landing's hold on the file. The check is over when this is dropped.
pub(super) struct Announced {
    _locked: File,
    paths: [PathBuf; 2],
}

impl RunningCheck {
    /// Call it with the landing lock held.
    pub fn announce(&self, repo: &Repo) -> Result<Announced> {
        let state = StateDir::of(&repo.common);
        let paths = [FILE, STOP].map(|name| state.path(name));
        let announce = || {
            state.remove(STOP)?;
            state.write(FILE, b"")?;
            let mut file = File::options().write(true).open(state.path(FILE))?;
            file.write_all(&json_line(self))?;
            file.lock()?;
            Ok::<_, std::io::Error>(file)
        };
        let locked = announce().context(|| "cannot record the check")?;
        Ok(Announced {
            _locked: locked,
            paths,
        })
    }

    pub fn find(repo: &Repo) -> Result<Option<Self>> {
        let failed = || "cannot tell whether a check is running";
        let path = StateDir::of(&repo.common).path(FILE);
        let Some(file) = File::open(path).if_present().context(failed)? else {
            return Ok(None);
        };
        if lock_within(&file, LockMode::Shared, Duration::ZERO).context(failed)? {
            return Ok(None);
        }
        let content = read_at_most(file, MAX_SIZE).context(failed)?;
        serde_json::from_slice(&content).context(failed)
    }

    pub fn ask_to_stop(&self, repo: &Repo) -> Result<()> {
        let asked = StateDir::of(&repo.common).write(STOP, &self.landed);
        asked.context(|| "cannot stop the check")
    }
}

impl Announced {
    /// A request that came late for an earlier check names another worktree.
    pub fn is_stopped(&self, landed: &Path) -> bool {
        let [_, stop] = &self.paths;
        fs::read(stop).is_ok_and(|named| Bytes(named).as_path() == landed)
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        for path in &self.paths {
            fs::remove_file(path)
                .if_present()
                .ignore("removing the record of a check");
        }
    }
}
