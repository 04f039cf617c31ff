//! What is kept about a workspace that git does not know: its base, its branch, and whether it was finished.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, Repo};
use crate::core::store::StateDir;
use crate::core::store::lines::json_line;

const VERSION: u32 = 1;

#[derive(Clone, Deserialize, Serialize)]
pub struct WorkspaceRecord {
    version: u32,
    pub path: Bytes,
    pub branch: String,
    /// Only when `--base` was given.
    pub base: Option<Base>,
    /// How far its making has come; `None` once it is done.
    pub stage: Option<Stage>,
    /// The default branch when it was made, which may have been only the one that the main checkout was on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_branch: Option<Bytes>,
    /// Whether wtjail made `branch`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub made_branch: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Base {
    pub reference: Option<Bytes>,
    pub commit: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Git has not written all of its files yet.
    Checkout,
    /// Its files are there, and its set-up is not done.
    Setup,
}

fn file(name: &Name) -> PathBuf {
    format!("workspaces/{name}.json").into()
}

impl WorkspaceRecord {
    pub fn new(path: Bytes, branch: String, base: Option<Base>) -> Self {
        Self {
            version: VERSION,
            path,
            branch,
            base,
            stage: None,
            default_branch: None,
            made_branch: false,
        }
    }

    /// That of the workspace which `checkout` is, if it is one.
    pub fn of(checkout: &Checkout) -> Result<Option<Self>> {
        let record = Name::of_worktree(&checkout.root)
            .map(|name| Self::read(&checkout.repo, &name))
            .transpose()?
            .flatten();
        Ok(record.filter(|record| record.path.as_path() == checkout.root))
    }

    pub fn read(repo: &Repo, name: &Name) -> Result<Option<Self>> {
        let path = StateDir::of(&repo.common).path(file(name));
        let failed = || format!("cannot read {}", show(&path));
        let parse = |content: Vec<u8>| match serde_json::from_slice(&content).context(failed)? {
            record @ Self {
                version: VERSION, ..
            } => Ok(record),
            _ => Err(Error::data(format!(
                "{} is from a newer wtjail",
                show(&path)
            ))),
        };
        let record = read_if_present(&path, 1 << 20)
            .context(failed)?
            .map(parse)
            .transpose();
        record.map_err(|error| {
            error.remedy("removing that file loses only the workspace's --base and --branch")
        })
    }

    pub fn write(&self, repo: &Repo, name: &Name) -> Result<()> {
        StateDir::of(&repo.common)
            .write(file(name), &json_line(self))
            .context(|| format!("cannot record the workspace in {}", show(&repo.common)))
    }

    pub fn forget(repo: &Repo, name: &Name) -> Result<()> {
        StateDir::of(&repo.common).remove(file(name)).context(|| {
            format!(
                "cannot remove the record of {name} in {}",
                show(&repo.common)
            )
        })
    }
}
