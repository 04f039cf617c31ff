//! Whose a ref is, as one jail sees it.

use std::path::PathBuf;

use crate::core::base::Error;
use crate::core::base::bytes::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    /// The launch branch, a remote-tracking ref, or one that `--allow-ref` names. It needs no claim.
    Open,
    /// One of this worktree's jails made it, and nobody has changed it since.
    Made,
    /// It does not exist, and may be made.
    New,
    /// Shared entry by entry.
    Stash,
    Foreign(Foreign),
}

/// Why a ref is not the jail's own.
#[derive(Clone, Debug, PartialEq)]
pub enum Foreign {
    Theirs,
    Default,
    CheckedOut(PathBuf),
    Shadows(Bytes),
    /// Its mere existence changes what everyone sees, as a replacement's does.
    Reserved,
    /// Something that decides whose it is cannot be read.
    Unreadable(Error),
}
