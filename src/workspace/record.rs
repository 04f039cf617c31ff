//! What wtjail stores about a workspace: its base, its branch, and whether it was finished.
//!
//! A record is kept in the state directory, so no jail can have written it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, Repo};
use crate::core::store::lines::json_line;
use crate::core::store::{Record, StateDir, Unreadable};
use crate::policy::config::WorkspaceSettings;

const MAX_SIZE: u64 = 1 << 20;

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct WorkspaceRecord {
    version: u32,
    pub path: Bytes,
    /// The short name of its branch.
    pub branch: String,
    /// It is set only if `--base` or the setting `base` was given.
    pub base: Option<Base>,
    /// The step of making it that has not finished. It is `None` once the workspace is ready.
    pub stage: Option<CreationStage>,
    /// The default branch when it was made. That may just have been the main checkout's branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_branch: Option<Bytes>,
    /// Whether wtjail made `branch`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub made_branch: bool,
    /// Which of the settings it has had. Earlier releases did not record that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Applied {
    /// A digest of the settings that bring files.
    pub files: String,
    /// The `post_create` commands that have succeeded.
    pub commands: Vec<String>,
}

impl Applied {
    pub fn all_of(settings: &WorkspaceSettings, files: String) -> Self {
        let commands = settings.post_create.iter().flatten().cloned().collect();
        Self { files, commands }
    }
}

/// What `--base` named.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Base {
    /// The full name of the ref, if it was one.
    pub reference: Option<Bytes>,
    pub commit: String,
}

impl Base {
    pub fn is_at(&self, commit: gix::ObjectId) -> bool {
        self.commit.parse().ok() == Some(commit)
    }

    /// Whether both name the same ref, or else the same commit.
    pub fn is_like(&self, other: &Self) -> bool {
        self.reference == other.reference
            && (self.reference.is_some() || self.commit == other.commit)
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CreationStage {
    /// Git has not written all of its files yet.
    Checkout,
    /// Its files are there, and its set-up is not done.
    Setup,
}

impl Record for WorkspaceRecord {
    const VERSION: u32 = 1;
}

impl WorkspaceRecord {
    pub fn new(path: Bytes, branch: String, base: Option<Base>) -> Self {
        Self {
            version: Self::VERSION,
            path,
            branch,
            base,
            stage: None,
            default_branch: None,
            made_branch: false,
            applied: None,
        }
    }

    /// The record of `checkout`, if that worktree is a workspace.
    pub fn of(checkout: &Checkout) -> Result<Option<Self>> {
        let Some(name) = Name::if_valid(checkout.name()) else {
            return Ok(None);
        };
        let record = Self::read(&checkout.repo, &name)?;
        Ok(record.filter(|record| record.path.as_path() == checkout.root))
    }

    pub fn read(repo: &Repo, name: &Name) -> Result<Option<Self>> {
        let path = StateDir::of(&repo.common).path(file_of(name));
        let failed = || format!("cannot read {}", show(&path));
        let remedy = "removing that file loses only the workspace's --base and --branch";

        Self::read_file(&path, MAX_SIZE).map_err(|unreadable| match unreadable {
            Unreadable::Io(error) => Error::caused_by(failed(), error),
            Unreadable::Damaged(error) => Error::caused_by(failed(), error).remedy(remedy),
            Unreadable::OtherVersion(_) => {
                Error::data(format!("{} is from a newer wtjail", show(&path))).remedy(remedy)
            }
        })
    }

    pub fn write(&self, repo: &Repo, name: &Name) -> Result<()> {
        StateDir::of(&repo.common)
            .write(file_of(name), &json_line(self))
            .context(|| format!("cannot record the workspace in {}", show(&repo.common)))
    }

    pub fn forget(repo: &Repo, name: &Name) -> Result<()> {
        let failed = || {
            format!(
                "cannot remove the record of {name} in {}",
                show(&repo.common)
            )
        };
        StateDir::of(&repo.common)
            .remove(file_of(name))
            .context(failed)
    }
}

/// The record's path within the state directory.
fn file_of(name: &Name) -> PathBuf {
    format!("workspaces/{name}.json").into()
}
