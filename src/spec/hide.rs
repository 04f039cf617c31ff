//! Files that a jail may not read, except through the programs that they belong to.

use serde::{Deserialize, Serialize};

use crate::core::terms::{Grant, Origin};

/// One `[[hide]]` table of a policy.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hide {
    /// Files, and directories with all the files in them.
    pub paths: Vec<Grant>,
    /// Globs over whole paths. Each starts with `**/`.
    pub anywhere: Vec<String>,
    /// Globs over the names of files that git ignores in the repository's other checkouts.
    pub ignored: Vec<String>,
    /// Globs for files that stay readable, over a file's name or its path below one of `paths`.
    pub except: Vec<String>,
    /// Globs over the names of the programs that may read them. A glob may be followed by a space
    /// and a subcommand.
    pub readers: Vec<String>,
    /// The policy that it is from.
    pub origin: Origin,
}
