//! One path that a policy names, where it came from, and which of two entries wins.

use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;

/// The name of the built-in policy that grants tools their caches.
pub const TOOLS: &str = "tools";

/// A path in one of a policy's lists.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub(crate) path: Bytes,
    /// What was at the path when the policy was loaded.
    pub shape: Shape,
    /// Who asked for it.
    pub origin: Origin,
}

/// What a grant's path names.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shape {
    /// A directory, with all that is in it.
    Directory,
    /// A file, with its lock, its temporaries and SQLite's side files.
    File,
    /// A device, a FIFO or a socket, which can be written but not replaced.
    Device,
    /// Nothing yet. It may become a file or a directory.
    Missing,
    /// The last component is a glob.
    Pattern,
}

/// Where an entry of a policy came from.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// The built-in policy of this name, which applies without being asked for.
    Default(String),
    /// The built-in policy of this name, which `--policy` or `extends` asked for.
    BuiltIn(String),
    /// The hook, for the scratch files of an agent that wtjail did not launch.
    Hook,
    /// wtjail itself, for this reason. A path that is protected for such a reason stays writable
    /// if it lies in the worktree.
    Implied(String),
    /// The user's policy or config file at this path.
    File(String),
    /// `--allow`.
    Option,
}

/// The order of precedence, weakest first.
///
/// The deepest entry that holds a path decides, and of two for the same path the stronger. The one
/// exception is that a protected path also wins over the built-in grants below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedence {
    /// The main checkout, the other worktrees and the shared git directory, all of them closed.
    Repository,
    /// A grant whose path the user did not write.
    BuiltInGrant,
    /// A `protect` entry, whoever wrote it.
    Protect,
    /// A grant in a file of the user's, or `--allow`.
    UsersGrant,
    /// The worktree, its admin dir and its TMPDIR.
    Own,
    /// The files that tie a worktree to its repository, which nothing opens.
    Link,
}

impl Precedence {
    /// Every rank, weakest first.
    pub const ALL: [Self; 6] = [
        Self::Repository,
        Self::BuiltInGrant,
        Self::Protect,
        Self::UsersGrant,
        Self::Own,
        Self::Link,
    ];
}

impl Origin {
    /// Whether the user wrote the path.
    pub(crate) fn is_users(&self) -> bool {
        matches!(self, Self::File(_) | Self::Option)
    }

    /// Whether somebody asked for the entry. A grant above a checkout is an error if so, and
    /// otherwise makes way for the checkout.
    pub(crate) fn was_asked_for(&self) -> bool {
        !matches!(self, Self::Default(_) | Self::Hook)
    }

    /// Whether it is the `tools` policy, whose wide grants are safe only because the broker keeps
    /// parts of them closed.
    pub(crate) fn is_tools(&self) -> bool {
        matches!(self, Self::Default(name) | Self::BuiltIn(name) if name == TOOLS)
    }

    pub(crate) fn precedence_of_grant(&self) -> Precedence {
        if self.is_users() {
            Precedence::UsersGrant
        } else {
            Precedence::BuiltInGrant
        }
    }
}

/// Writes the origin as `wtjail policy show` names it.
impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default(name) | Self::BuiltIn(name) => write!(out, "built-in {name}"),
            Self::Implied(reason) => out.write_str(reason),
            Self::Hook => out.write_str("the hook"),
            Self::File(path) => out.write_str(path),
            Self::Option => out.write_str("--allow"),
        }
    }
}

impl Shape {
    /// A path that cannot be looked at counts as missing. Landlock then grants nothing for it, and
    /// the broker judges each call.
    pub(crate) fn of(path: &Path) -> Self {
        let Ok(metadata) = fs::metadata(path) else {
            return Self::Missing;
        };

        let kind = metadata.file_type();
        let is_device = kind.is_char_device() || kind.is_block_device();
        if kind.is_dir() {
            Self::Directory
        } else if is_device || kind.is_fifo() || kind.is_socket() {
            Self::Device
        } else {
            Self::File
        }
    }
}

impl Grant {
    pub(crate) fn new(path: &Path, shape: Shape, origin: Origin) -> Self {
        Self {
            path: path.into(),
            shape,
            origin,
        }
    }

    /// The path: absolute, and with its symlinks resolved.
    pub fn path(&self) -> &Path {
        self.path.as_path()
    }
}
