//! One path that a policy names, where it came from, and which of two entries wins.

use std::fmt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::glob;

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
    /// wtjail itself, for this reason. What it protects so stays writable if it lies in the
    /// worktree.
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

    /// A grant that nobody asked for makes way for a checkout in it. One that was asked for is an
    /// error.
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

/// As `wtjail policy show` names it.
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
    pub(crate) fn of(path: &Path) -> Self {
        match std::fs::metadata(path).map(|found| found.file_type()) {
            Ok(kind) if kind.is_dir() => Self::Directory,
            Ok(kind)
                if kind.is_char_device()
                    || kind.is_block_device()
                    || kind.is_fifo()
                    || kind.is_socket() =>
            {
                Self::Device
            }
            Ok(_) => Self::File,
            Err(_) => Self::Missing,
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

    /// A protected path wins over the built-in grants in it, and not over the user's.
    pub(crate) fn is_in_force(&self, protect: &[Grant]) -> bool {
        self.origin.is_users() || !protect.iter().any(|entry| entry.holds(self.path()))
    }

    /// Whether `other` is this path or lies below it.
    pub(crate) fn holds(&self, other: &Path) -> bool {
        let pattern = (self.shape == Shape::Pattern)
            .then(|| self.path().parent().zip(self.path().file_name()));
        let Some((dir, name)) = pattern.flatten() else {
            return other.starts_with(self.path());
        };
        let first = other
            .strip_prefix(dir)
            .ok()
            .and_then(|rest| rest.iter().next());
        first.is_some_and(|first| {
            glob::matches_name(of_path(name.as_ref()), of_path(first.as_ref()))
        })
    }
}
