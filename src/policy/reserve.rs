//! Paths inside a grant that only certain programs may delete or write: an agent's records, and its login.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::grant::{Grant, Origin};

/// One `[[reserve]]` table of a policy.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reserve {
    /// The programs that it is for, by the names of their files.
    pub programs: Vec<String>,
    /// What others may delete or move away only if the run made it.
    pub deleting: Vec<Grant>,
    /// What others may not change at all.
    pub writing: Vec<Grant>,
    /// The policy that it is from.
    pub origin: Origin,
}

impl Reserve {
    pub(crate) fn covers_writing(&self, path: &Path) -> bool {
        self.writing.iter().any(|entry| entry.holds(path))
    }

    pub(crate) fn covers_deleting(&self, path: &Path) -> bool {
        self.deleting.iter().any(|entry| entry.holds(path))
    }

    /// Whether moving the directory `path` would carry something reserved away.
    pub(crate) fn lies_below(&self, path: &Path) -> bool {
        let mut entries = self.deleting.iter().chain(&self.writing);
        entries.any(|entry| entry.path().parent().is_some_and(|dir| dir.starts_with(path)))
    }

    pub(crate) fn hint(&self) -> String {
        format!(
            "this is one of {}'s own records, which only it may remove or replace; do that outside the jail",
            self.programs.join(" or ")
        )
    }
}
