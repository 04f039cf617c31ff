//! The main checkout at one moment: its branch, its commit, and each path that is not clean.
//!
//! `wtjail snapshot` prints it as JSON, so its fields are a released format.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::refs::RefTarget;
use crate::core::repo::{Checkout, Main, Repo};
use crate::core::store::{Record, Unreadable};
use crate::discover::checkout_at;
use crate::report::PathState;
use crate::status::{DirtyPaths, Fingerprint, HashCaching, dirty_paths, tip_of};

/// How long a snapshot waits for a landing to end.
const LANDING_TIMEOUT: Duration = Duration::from_secs(3);
const LANDING_POLL: Duration = Duration::from_millis(5);
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Deserialize, Serialize)]
pub struct Snapshot {
    version: u32,
    pub git_dir: Bytes,
    /// The main checkout.
    #[serde(rename = "meta_root")]
    pub main_checkout: Bytes,
    // A missing field would otherwise be read as null, and a damaged snapshot as drift.
    #[serde(deserialize_with = "Option::deserialize")]
    pub(super) head_ref: Option<Bytes>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub(super) branch_head: Option<String>,
    pub(super) dirty: Vec<Dirty>,
}

impl Record for Snapshot {
    const VERSION: u32 = 1;
}

/// A path that is not clean.
#[derive(Debug, Deserialize, PartialEq, Serialize)]
pub(super) struct Dirty {
    pub path: Bytes,
    pub state: PathState,
    pub content: Fingerprint,
}

impl Snapshot {
    pub const MAX_SIZE: u64 = 256 << 20;

    /// A landing moves the branch, the index and the files one after another. So this waits for one
    /// that is going on, and starts again if one overlapped it.
    pub fn take(repo: &Repo, caching: HashCaching) -> Result<Self> {
        // An unreadable HEAD is left for `take_now` to report.
        let read_head = || repo.refs.head_id(&repo.common).ok();

        let started = Instant::now();
        while started.elapsed() < LANDING_TIMEOUT {
            if is_landing(repo) {
                thread::sleep(LANDING_POLL);
                continue;
            }

            let head_before = read_head();
            let snapshot = Self::take_now(repo, caching)?;
            if !is_landing(repo) && read_head() == head_before {
                return Ok(snapshot);
            }
        }
        Self::take_now(repo, caching)
    }

    fn take_now(repo: &Repo, caching: HashCaching) -> Result<Self> {
        if !repo.main_checkout().exists() {
            let root = show(repo.main_checkout());
            return Err(Error::repository(format!(
                "the main checkout {root} is gone"
            )));
        }

        let head = repo.refs.head(&repo.common)?.target;
        let (commit, dirty) = match &repo.main {
            Main::Bare => (repo.refs.follow(head.clone())?, DirtyPaths::new()),
            Main::Checkout(root) => {
                let main = open_main_checkout(repo, root)?;
                let commit = tip_of(&main)?;
                (commit, dirty_paths(&main, commit, caching)?)
            }
            Main::Unknown => return Err(unknown_main_checkout(repo)),
        };

        let head_ref = match head {
            RefTarget::Symbolic(name) => Some(name),
            RefTarget::Id(_) => None,
        };
        let dirty = dirty.into_iter().map(|(path, versions)| Dirty {
            path,
            state: versions.state(),
            content: versions.fingerprint(),
        });
        Ok(Self {
            version: Self::VERSION,
            git_dir: repo.common.as_path().into(),
            main_checkout: repo.main_checkout().into(),
            head_ref,
            branch_head: commit.map(|id| id.to_string()),
            dirty: dirty.collect(),
        })
    }

    /// Reads a snapshot that a user kept. An editor or a shell may have added a byte order mark.
    pub fn parse(content: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "it is not a whole snapshot";
        let content = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);

        <Self as Record>::parse(content).map_err(|unreadable| match unreadable {
            Unreadable::OtherVersion(version) => Error::data(format!(
                "it is a snapshot of version {version}, which this wtjail cannot read"
            )),
            other => Error::caused_by(DAMAGED, other),
        })
    }

    /// Leaves out a file that wtjail itself writes.
    pub fn leave_out(&mut self, file: &Path) {
        if let Ok(relative) = file.strip_prefix(self.main_checkout.as_path()) {
            self.dirty.retain(|dirty| *dirty.path != *of_path(relative));
        }
    }
}

fn open_main_checkout(repo: &Repo, root: &Path) -> Result<Checkout> {
    match checkout_at(root)? {
        Some(mut main) if main.repo.common == repo.common => {
            // These refs have their tables in memory already.
            main.repo.refs = repo.refs.clone();
            Ok(main)
        }
        _ => {
            let message = format!("{} is no longer the main checkout", show(root));
            Err(Error::repository(message))
        }
    }
}

fn unknown_main_checkout(repo: &Repo) -> Error {
    let common = show(&repo.common);
    let message = format!("git does not record where the main checkout of {common} is");
    Error::repository(message).remedy("run any wtjail command there once, such as:  wtjail list")
}

/// `wtjail land` holds the index's lock as a symlink, which git never does. An old one was left by
/// a landing that was killed.
fn is_landing(repo: &Repo) -> bool {
    let Ok(lock) = repo.common.join("index.lock").symlink_metadata() else {
        return false;
    };
    let age = lock.modified().ok().and_then(|time| time.elapsed().ok());
    lock.is_symlink() && age.is_some_and(|age| age < LANDING_TIMEOUT)
}
