//! The files that a landing writes, so that it can be finished after a kill.
//!
//! Only the holder of the landing lock uses them.

use std::fmt;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::core::base::files::{digest, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::Repo;
use crate::core::store::StateDir;
use crate::core::store::lines::json_line;

/// The version of these formats is in the directory's name, so the files have no version field.
const DIR: &str = "landing-v1";
const MAX_SIZE: u64 = 1 << 30;

/// A commit's id, which is stored in hex.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct CommitId(pub ObjectId);

impl fmt::Display for CommitId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl From<CommitId> for String {
    fn from(id: CommitId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for CommitId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.parse() {
            Ok(id) => Ok(Self(id)),
            Err(_) => Err("it is not the id of a commit"),
        }
    }
}

/// One JSON file of a landing, which may not exist.
pub(super) struct LandingFile {
    state: StateDir,
    name: PathBuf,
}

impl LandingFile {
    /// The file that records the move of a branch and its checkout. There is one move at a time.
    pub fn of_advance(repo: &Repo) -> Self {
        Self::named(repo, "advance.json")
    }

    /// The file that records one worktree's landing, until its workspace and its branch are gone.
    pub fn of_worktree(repo: &Repo, name: &str) -> Self {
        Self::named(repo, &format!("{}.json", digest(name.as_bytes())))
    }

    fn named(repo: &Repo, file_name: &str) -> Self {
        Self {
            state: StateDir::of(&repo.common),
            name: Path::new(DIR).join(file_name),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.state.path(&self.name)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let path = self.path();
        let failed = || format!("cannot read {}, which an earlier landing left", show(&path));
        let Some(content) = read_if_present(&path, MAX_SIZE).context(failed)? else {
            return Ok(None);
        };

        let remedy = "check git status in the main checkout, and then remove that file";
        let value = serde_json::from_slice(&content)
            .context(failed)
            .map_err(|error| error.remedy(remedy))?;
        Ok(Some(value))
    }

    pub fn write(&self, value: &impl Serialize) -> Result<()> {
        self.state
            .write(&self.name, &json_line(value))
            .context(|| format!("cannot write {}", show(self.path())))
    }

    pub fn remove(&self) -> Result<()> {
        self.state
            .remove(&self.name)
            .context(|| format!("cannot remove {}", show(self.path())))
    }
}

/// Where the new files and the new index wait until the branch has moved.
pub(super) fn staging_dir(repo: &Repo) -> PathBuf {
    StateDir::of(&repo.common).path(DIR).join("staging")
}
