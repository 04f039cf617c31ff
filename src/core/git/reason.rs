//! Why the git rules refused something. The hint for each reason is in `explain/git.rs`.

use std::path::{Path, PathBuf};

use super::path::{GitPath, relative_to};
use super::standing::Foreign;
use crate::core::base::Error;
use crate::core::base::bytes::Bytes;
use crate::core::call::Claim;
use crate::core::repo::Checkout;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Ref(Bytes, Foreign),
    BadTarget(Bytes),
    Stash,
    ConfigKey(String),
    /// The new content could not be read, or makes no sense.
    Damaged(Error),
    Shallow,
    ByHand,
    Objects,
    OthersLock,
    OthersFile,
    /// A write in place had to be undone, and this is why it could not be.
    NotPutBack(String),
    Resolution,
    Hooks,
    Maintenance,
    MainCheckout,
    Sibling,
    NotRegular,
    SharedState,
}

/// Who made a call, kept for when its result can be judged.
pub struct Culprit {
    pub operation: &'static str,
    pub claim: Claim,
}

/// A write that the program saw succeed, and that was dropped or undone afterwards.
pub struct LateRefusal {
    pub reason: Reason,
    pub path: PathBuf,
    pub culprit: Culprit,
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::Damaged(error)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GitRefusal {
    pub reason: Reason,
    pub path: PathBuf,
    /// The ref that `path` belongs to, if it belongs to one.
    pub reference: Option<Bytes>,
    /// The root of the worktree whose rules refused it.
    pub worktree: PathBuf,
}

impl GitRefusal {
    pub(super) fn new(reason: Reason, path: &Path, checkout: &Checkout) -> Box<Self> {
        let repo = &checkout.repo;
        let relative = relative_to(&repo.common, path);
        let reference =
            relative.and_then(|relative| GitPath::parse(relative, repo.refs.storage()).reference());
        Box::new(Self {
            reason,
            path: path.to_owned(),
            reference: reference.map(Bytes::from),
            worktree: checkout.root.clone(),
        })
    }
}
