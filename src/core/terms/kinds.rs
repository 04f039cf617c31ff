//! The two ways in which refusals are sorted: by what was tried, and by whose the path is.

use serde::{Deserialize, Serialize};

/// The kinds of violation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Path,
    Socket,
    Push,
    Secret,
    Network,
    Port,
    Memory,
    Disk,
}

impl Code {
    /// The code as reports print it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Path => "WORKTREE_PATH_VIOLATION",
            Self::Socket => "SOCKET_VIOLATION",
            Self::Push => "PUSH_VIOLATION",
            Self::Secret => "SECRET_VIOLATION",
            Self::Network => "NETWORK_VIOLATION",
            Self::Port => "PORT_VIOLATION",
            Self::Memory => "MEMORY_VIOLATION",
            Self::Disk => "DISK_VIOLATION",
        }
    }
}

/// Whose a refused path is.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Zone {
    /// The main checkout.
    MetaRoot,
    /// Another worktree of the repository.
    SiblingWorktree,
    /// The shared git directory.
    GitDir,
    /// A path outside the repository.
    Outside,
}
