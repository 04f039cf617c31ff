//! The meta-root at one moment, and how two such moments differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::refs::RefTarget;
use crate::core::repo::{Main, Repo};
use crate::report::{Changed, Commit, Drift, PathDrift, PathState};
use crate::status::commits::Commits;
use crate::status::compare::{differences, tip_of};
use crate::status::content::Untracked;
use crate::status::hashes::{HashCaching, Hashes};
use crate::status::versions::Fingerprint;

const VERSION: u32 = 1;
const LONGEST_LANDING: Duration = Duration::from_secs(3);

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
    content: Fingerprint,
}

impl Snapshot {
    pub const MAX_SIZE: u64 = 256 << 20;

    /// A landing moves the branch, the index and the files one after another, and no snapshot should fall in between.
    pub fn take(repo: &Repo, memory: HashCaching) -> Result<Self> {
        let started = Instant::now();
        loop {
            let is_patient = started.elapsed() < LONGEST_LANDING;
            if is_patient && is_landing(repo) {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            }
            let head = || repo.refs.head_id(&repo.common).ok();
            let (before, snapshot) = (head(), Self::take_now(repo, memory)?);
            if !is_patient || (!is_landing(repo) && before == head()) {
                return Ok(snapshot);
            }
        }
    }

    fn take_now(repo: &Repo, memory: HashCaching) -> Result<Self> {
        if !repo.main_checkout().exists() {
            return Err(Error::repository(format!(
                "the meta-root {} is gone",
                show(repo.main_checkout())
            )));
        }
        let head = repo.refs.head(&repo.common)?.target;
        let (commit, dirty) = match &repo.main {
            Main::Bare => (repo.refs.follow(head.clone())?, BTreeMap::new()),
            Main::Checkout(root) => {
                let main = crate::discover::checkout_at(root)?
                    .filter(|main| main.repo.common == repo.common);
                let mut main = main.ok_or_else(|| {
                    Error::repository(format!("{} is no longer the main checkout", show(root)))
                })?;
                // These refs have their tables in memory already.
                main.repo.refs = repo.refs.clone();
                let (commit, hashes) = (tip_of(&main)?, Hashes::load(&repo.common, memory));
                (
                    commit,
                    differences(&main, commit, Untracked::Remembered(&hashes))
                        .inspect(|_| hashes.store())?,
                )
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
            meta_root: repo.main_checkout().into(),
            head_ref: match head {
                RefTarget::Symbolic(name) => Some(name),
                RefTarget::Id(_) => None,
            },
            branch_head: commit.map(|id| id.to_string()),
            dirty: dirty
                .into_iter()
                .map(|(path, found)| Dirty {
                    path,
                    state: found.state(),
                    content: found.fingerprint(),
                })
                .collect(),
        })
    }

    pub fn parse(content: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let content = content
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(content);
        let damaged = || "it is not a whole snapshot";
        match serde_json::from_slice(content).context(damaged)? {
            Versioned { version: VERSION } => serde_json::from_slice(content).context(damaged),
            Versioned { version } => Err(Error::data(format!(
                "it is a snapshot of version {version}, which this wtjail cannot read"
            ))),
        }
    }

    /// Leaves out a file that wtjail itself writes.
    pub fn leave_out(&mut self, file: &Path) {
        let relative = file.strip_prefix(self.meta_root.as_path()).map(of_path);
        self.dirty.retain(|dirty| relative != Ok(&dirty.path));
    }

    /// Without `repo`, the new commits are not looked at.
    pub fn drift_to(&self, after: &Self, repo: Option<&Repo>) -> Drift {
        let changed = |before: Option<String>, after: Option<String>| {
            (before != after).then_some(Changed { before, after })
        };
        // Most often nothing has changed, among many thousands.
        let sides = if self.dirty == after.dirty {
            [&[][..]; 2]
        } else {
            [&self.dirty[..], &after.dirty]
        };
        let [old, new] = sides.map(|side| {
            side.iter()
                .map(|dirty| (&dirty.path, dirty))
                .collect::<BTreeMap<_, _>>()
        });
        let paths = old
            .keys()
            .chain(new.keys())
            .filter(|path| old.get(*path) != new.get(*path))
            .collect::<BTreeSet<_>>();
        let drift = |path: &&Bytes| {
            let [before, after] = [&old, &new]
                .map(|side| side.get(path).map(|dirty| dirty.state).unwrap_or_default());
            PathDrift {
                path: path.to_string(),
                before,
                after,
            }
        };
        // A path that is not clean now must at least have the file that it had.
        let keeps_its_file = |path: &Bytes| {
            new.get(path).is_none_or(|now| {
                old.get(path)
                    .is_some_and(|was| was.content.file == now.content.file)
            })
        };
        let gained = repo
            .and_then(|repo| {
                self.gained_by(after, repo)
                    .ignore("reading the new commits")?
            })
            .unwrap_or_default();
        let was_committed = |path: &&Bytes| {
            gained
                .paths
                .contains(path.strip_suffix(b"/").unwrap_or(path))
                && keeps_its_file(path)
        };
        Drift {
            head_ref: changed(
                self.head_ref.as_ref().map(Bytes::to_string),
                after.head_ref.as_ref().map(Bytes::to_string),
            ),
            branch_head: changed(self.branch_head.clone(), after.branch_head.clone()),
            only_commits: self.head_ref == after.head_ref
                && gained.is_forward
                && paths.iter().copied().all(was_committed),
            paths: paths.into_iter().map(drift).collect(),
            commits: gained.commits,
        }
    }

    fn gained_by(&self, after: &Self, repo: &Repo) -> Result<Option<Gained>> {
        let [old, new] = [self, after].map(|side| {
            side.branch_head
                .as_ref()
                .map(|id| id.parse::<ObjectId>())
                .transpose()
        });
        let (old, new) = (
            old.context(|| "a snapshot names no commit")?,
            new.context(|| "a snapshot names no commit")?,
        );
        let Some(new) = new.filter(|new| Some(*new) != old) else {
            return Ok(None);
        };
        let history = Commits(repo.open()?);
        let ids = history.only_in(new, old.as_slice())?;
        Ok(Some(Gained {
            commits: ids
                .iter()
                .take(Drift::MOST_COMMITS)
                .map(|id| history.describe(*id))
                .collect::<Result<_>>()?,
            is_forward: old.map_or(Ok(true), |old| history.is_in(old, new))?,
            paths: history.differences(old, Some(new))?.into_keys().collect(),
        }))
    }
}

/// What a move of the main checkout's commit brought.
#[derive(Default)]
struct Gained {
    commits: Vec<Commit>,
    is_forward: bool,
    paths: BTreeSet<Bytes>,
}

/// `wtjail land` holds the index's lock as a symlink, which git never does. An old one is a killed landing's.
fn is_landing(repo: &Repo) -> bool {
    let lock = repo
        .common
        .join("index.lock")
        .symlink_metadata()
        .ok()
        .filter(std::fs::Metadata::is_symlink);
    lock.and_then(|lock| lock.modified().ok()?.elapsed().ok())
        .is_some_and(|age| age < LONGEST_LANDING)
}
