//! The meta-root at one moment, and how two such moments differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::compare::{differences, tip_of};
use crate::model::bytes::Bytes;
use crate::model::text::show;
use crate::model::{Changed, Context, Drift, Error, PathDrift, PathState, Result};
use crate::repo::refs::RefTarget;
use crate::repo::{Checkout, Main, Repo};

const VERSION: u32 = 1;

#[derive(Debug, Deserialize, Serialize)]
pub struct Snapshot {
    version: u32,
    pub git_dir: Bytes,
    pub meta_root: Bytes,
    // A missing field would otherwise be read as null, and a damaged snapshot as drift.
    #[serde(deserialize_with = "Option::deserialize")]
    head_ref: Option<Bytes>,
    #[serde(deserialize_with = "Option::deserialize")]
    branch_head: Option<String>,
    dirty: Vec<Dirty>,
}

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Dirty {
    path: Bytes,
    state: PathState,
    content: String,
}

impl Snapshot {
    pub const MAX_SIZE: u64 = 256 << 20;

    pub fn take(repo: &Repo) -> Result<Self> {
        if !repo.meta_root().exists() {
            return Err(Error::repository(format!("the meta-root {} is gone", show(repo.meta_root()))));
        }
        let head = repo.refs.head(&repo.common)?.target;
        let (commit, dirty) = match &repo.main {
            Main::Bare => (repo.refs.follow(head.clone())?, BTreeMap::new()),
            Main::Checkout(root) => {
                let main = Checkout::at(root)?.filter(|main| main.repo.common == repo.common);
                let main =
                    main.ok_or_else(|| Error::repository(format!("{} is no longer the main checkout", show(root))))?;
                let commit = tip_of(&main)?;
                (commit, differences(&main, commit)?)
            }
            Main::Unknown => {
                return Err(Error::repository(format!(
                    "git does not record where the main checkout of {} is",
                    show(&repo.common)
                ))
                .remedy("run any wtjail command there once, such as:  wtjail list"));
            }
        };
        Ok(Self {
            version: VERSION,
            git_dir: repo.common.as_path().into(),
            meta_root: repo.meta_root().into(),
            head_ref: match head {
                RefTarget::Symbolic(name) => Some(name),
                RefTarget::Id(_) => None,
            },
            branch_head: commit.map(|id| id.to_string()),
            dirty: dirty
                .into_iter()
                .map(|(path, found)| Dirty { path, state: found.state(), content: found.fingerprint() })
                .collect(),
        })
    }

    pub fn parse(content: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let content = content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content);
        let damaged = || "it is not a whole snapshot";
        match serde_json::from_slice(content).context(damaged)? {
            Versioned { version: VERSION } => serde_json::from_slice(content).context(damaged),
            Versioned { version } => {
                Err(Error::data(format!("it is a snapshot of version {version}, which this wtjail cannot read")))
            }
        }
    }

    /// Leaves out a file that wtjail itself writes.
    pub fn leave_out(&mut self, file: &Path) {
        self.dirty.retain(|dirty| self.meta_root.as_path().join(dirty.path.as_path()) != file);
    }

    pub fn drift_to(&self, after: &Self) -> Drift {
        let changed =
            |before: Option<String>, after: Option<String>| (before != after).then_some(Changed { before, after });
        let [old, new] =
            [self, after].map(|side| side.dirty.iter().map(|dirty| (&dirty.path, dirty)).collect::<BTreeMap<_, _>>());
        let paths =
            old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)).collect::<BTreeSet<_>>();
        let drift = |path: &&Bytes| {
            let [before, after] = [&old, &new].map(|side| side.get(path).map(|dirty| dirty.state).unwrap_or_default());
            PathDrift { path: path.to_string(), before, after }
        };
        Drift {
            head_ref: changed(
                self.head_ref.as_ref().map(Bytes::to_string),
                after.head_ref.as_ref().map(Bytes::to_string),
            ),
            branch_head: changed(self.branch_head.clone(), after.branch_head.clone()),
            paths: paths.into_iter().map(drift).collect(),
        }
    }
}
