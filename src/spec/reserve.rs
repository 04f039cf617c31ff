//! Paths inside a grant that only certain programs may delete or write, such as an agent's records
//! and its login. Only the broker enforces this.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::terms::{Grant, Origin};

/// One `[[reserve]]` table of a policy.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reserve {
    /// The programs that the paths are reserved for, by the names of their files.
    pub programs: Vec<String>,
    /// Paths that other programs may delete or move away only if the run made them.
    pub deleting: Vec<Grant>,
    /// Paths that other programs may not change at all.
    pub writing: Vec<Grant>,
    /// The policy that it is from.
    pub origin: Origin,
}

impl Reserve {
    /// What to tell a program that this table has refused.
    pub(crate) fn hint(&self) -> String {
        if self.programs.is_empty() {
            return "this takes effect outside the jail, so change it from outside".into();
        }
        format!(
            "this is one of {}'s own records, which only it may remove or replace; \
             do that outside the jail",
            self.programs.join(" or ")
        )
    }
}

/// Whether one of `entries` lies below `dir`, so that renaming `dir` would move or replace it.
pub fn lies_below(entries: &[Grant], dir: &Path) -> bool {
    entries
        .iter()
        .filter_map(|entry| entry.path().parent())
        .any(|parent| parent.starts_with(dir))
}
