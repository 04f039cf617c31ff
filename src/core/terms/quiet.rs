//! Attempts that programs make and can do without. They are refused like any other, but are not
//! reported.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::grant::Origin;
use crate::core::base::bytes::Bytes;

/// One `[[quiet]]` table of a policy. An attempt must match all of its lists, and an empty list
/// stands for anything.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Quiet {
    pub(crate) paths: Vec<Bytes>,
    /// Globs over the program's name.
    pub programs: Vec<String>,
    /// Globs over the program's first argument that is not an option.
    pub subcommands: Vec<String>,
    /// Globs over the violation's `operation`.
    pub operations: Vec<String>,
    /// Globs over the program's name and arguments, with spaces between them.
    pub commands: Vec<String>,
    /// What the program is told.
    #[serde(default)]
    pub answer: Answer,
    /// The policy that has this table.
    pub origin: Origin,
}

/// What a program is told of an attempt that is refused quietly. Nothing changes in any case.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// The call fails with "permission denied".
    #[default]
    Denied,
    /// The call seems to work, and what the program writes is thrown away.
    Done,
    /// The call fails because the socket's address is in use.
    InUse,
    /// The call fails as if there were no such file.
    Missing,
}

impl Quiet {
    /// Globs over the path, of which one must match.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(Bytes::as_path)
    }
}
