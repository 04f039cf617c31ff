//! Whose a ref is, as one jail sees it.

use std::path::PathBuf;

use crate::core::base::Error;
use crate::core::base::bytes::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// The launch branch, a remote-tracking ref, or one that `--allow-ref` names. It needs no
    /// claim.
    Open,
    /// One of this worktree's jails made it, and nobody has changed it since.
    Made,
    /// It does not exist, and may be made.
    New,
    /// The stash, which is shared entry by entry.
    Stash,
    Foreign(Foreign),
}

/// Why a ref is not the jail's own.
#[derive(Clone, Debug, PartialEq)]
pub enum Foreign {
    /// Somebody else made it, or has changed it.
    Theirs,
    /// It is the repository's default branch.
    Default,
    /// The checkout with this root is on it.
    CheckedOut(PathBuf),
    /// Making it would hide this ref of somebody else's, or stand in its way.
    Shadows(Bytes),
    /// Its mere existence changes what everyone sees, as with a ref in `refs/replace/`.
    Reserved,
    /// Something that decides whose it is cannot be read.
    Unreadable(Error),
}
