//! What a landing writes down, so that it can be finished after a kill. Only the holder of the landing lock uses it.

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

/// The formats' version is in the name.
const DIR: &str = "landing-v1";

/// A commit, as it is stored.
#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id(pub ObjectId);

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.0.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
            .map(Self)
            .map_err(|_| "it is not the id of a commit")
    }
}

pub struct Record {
    state: StateDir,
    name: PathBuf,
}

impl Record {
    /// That of the move of a branch and its checkout. There is one at a time.
    pub fn of_advance(repo: &Repo) -> Self {
        Self {
            state: StateDir::of(&repo.common),
            name: Path::new(DIR).join("advance.json"),
        }
    }

    /// That of one worktree's landing, which lasts until its workspace and its branch are gone.
    pub fn of_worktree(repo: &Repo, name: &str) -> Self {
        Self {
            state: StateDir::of(&repo.common),
            name: Path::new(DIR).join(digest(name.as_bytes()) + ".json"),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.state.path(&self.name)
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let failed = || {
            format!(
                "cannot read {}, which an earlier landing left",
                show(self.path())
            )
        };
        let content = read_if_present(&self.path(), 1 << 30).context(failed)?;
        let parsed = content
            .map(|content| serde_json::from_slice(&content).context(failed))
            .transpose();
        parsed.map_err(|error| {
            error.remedy("check git status in the main checkout, and then remove that file")
        })
    }

    pub fn write(&self, value: &impl Serialize) -> Result<()> {
        self.state
            .write(&self.name, &json_line(value))
            .context(|| format!("cannot write {}", show(self.path())))
    }

    pub fn forget(&self) -> Result<()> {
        self.state
            .remove(&self.name)
            .context(|| format!("cannot remove {}", show(self.path())))
    }
}

/// Where the new files and the new index wait.
pub fn staging_dir(repo: &Repo) -> PathBuf {
    StateDir::of(&repo.common).path(DIR).join("staging")
}
