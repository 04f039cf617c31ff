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
    /// The ref is not the jail's own.
    Ref(Bytes, Foreign),
    /// The ref may not have the value that it was given.
    BadTarget(Bytes),
    /// The stash would lose an entry of another worktree's, or was not changed in git's way.
    Stash,
    /// A jail may not make this change to this key of the shared config.
    ConfigKey(String),
    /// The new content could not be read, or makes no sense.
    Damaged(Error),
    /// The change to `shallow` would hide commits.
    Shallow,
    /// The file may be changed only in the way that git changes it.
    ByHand,
    Objects,
    OthersLock,
    OthersFile,
    /// A direct write had to be undone, and this is why it could not be.
    NotPutBack(String),
    /// Another worktree recorded this conflict for `git rerere`.
    Resolution,
    Hooks,
    Maintenance,
    MainCheckout,
    Sibling,
    NotRegular,
    SharedState,
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::Damaged(error)
    }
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
        let storage = repo.refs.storage();
        let reference = match relative_to(&repo.common, path) {
            Some(relative) => GitPath::parse(relative, storage).reference(),
            None => None,
        };

        Box::new(Self {
            reason,
            path: path.to_owned(),
            reference: reference.map(Bytes::from),
            worktree: checkout.root.clone(),
        })
    }
}
