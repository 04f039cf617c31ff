//! What the operator has given a worktree: its branch, that branch's upstream, and commits.
//!
//! A jail can change all three, and what one run takes must not count as given in the next. So each
//! run that uses git records how it left them. Only what differs from that was given since.

use gix::ObjectId;
use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;
use crate::core::base::{Ignore, Result};
use crate::core::repo::{Checkout, read_config};

const MAX_GIFTS: usize = 100;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Given {
    pub branch: Option<Bytes>,
    /// The name that the upstream of that branch has on its remote.
    pub upstream: Option<Bytes>,
    pub gifts: Vec<Gift>,
    /// How the last run left the worktree. It is `None` during a run, and after one was killed.
    pub left: Option<WorktreePosition>,
}

/// The commits that `tip` has, without those that `beyond` has.
#[derive(Clone, Deserialize, Serialize)]
pub struct Gift {
    tip: String,
    beyond: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct WorktreePosition {
    branch: Option<Bytes>,
    upstream: Option<Bytes>,
    head: Option<String>,
}

impl Given {
    /// For a worktree in which no jail has used git yet.
    pub fn all_of(now: WorktreePosition) -> Self {
        let mut given = Self::default();
        given.add_branch(now);
        given
    }

    /// Adds what has changed since a jail left the worktree. If that is unknown, nothing has.
    pub fn add_changes(&mut self, now: WorktreePosition) {
        let Some(left) = self.left.take() else {
            return;
        };
        if now.branch != left.branch {
            return self.add_branch(now);
        }

        if now.upstream != left.upstream {
            self.branch = now.branch;
            self.upstream = now.upstream;
        }
        if now.head != left.head {
            self.add_gift(now.head, left.head);
        }
    }

    fn add_branch(&mut self, now: WorktreePosition) {
        self.branch = now.branch;
        self.upstream = now.upstream;
        self.add_gift(now.head, None);
    }

    fn add_gift(&mut self, tip: Option<String>, beyond: Option<String>) {
        if self.gifts.len() >= MAX_GIFTS {
            // The first has the history that the worktree started from.
            self.gifts.remove(1);
        }
        self.gifts.extend(tip.map(|tip| Gift { tip, beyond }));
    }
}

impl Gift {
    /// Its tip, and the commit whose history is no part of it.
    pub fn ends(&self) -> Option<(ObjectId, Option<ObjectId>)> {
        let beyond = self.beyond.as_deref().map(str::parse).transpose();
        Some((self.tip.parse().ok()?, beyond.ok()?))
    }
}

impl WorktreePosition {
    pub fn of(checkout: &Checkout) -> Option<Self> {
        Self::read(checkout).ignore("reading where the worktree is")?
    }

    fn read(checkout: &Checkout) -> Result<Option<Self>> {
        let repo = &checkout.repo;
        let Some(git_dir) = checkout.git_dir() else {
            return Ok(None);
        };
        let branch = repo.branch_at(git_dir)?;
        let config = read_config(&repo.common.join("config"))?;

        let short = branch
            .as_ref()
            .and_then(|branch| branch.strip_prefix(b"refs/heads/"));
        let merge =
            short.and_then(|short| config.string_by("branch", Some(short.as_bstr()), "merge"));
        Ok(Some(Self {
            upstream: merge.map(|name| name.as_bytes().into()),
            branch,
            head: repo.refs.head_id(git_dir)?.map(|id| id.to_string()),
        }))
    }
}
