//! Paths inside a grant that only certain programs may delete or write: an agent's records, and its login.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::terms::{Grant, Origin};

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
    pub(crate) fn hint(&self) -> String {
        match self.programs.as_slice() {
            [] => "this takes effect outside the jail, so change it from outside".into(),
            programs => format!(
                "this is one of {}'s own records, which only it may remove or replace; do that outside the jail",
                programs.join(" or ")
            ),
        }
    }
}

/// Whether a change to the name `dir` would carry one of `entries` away, or put another in its place.
pub fn lies_below(entries: &[Grant], dir: &Path) -> bool {
    entries.iter().any(|entry| {
        entry
            .path()
            .parent()
            .is_some_and(|parent| parent.starts_with(dir))
    })
}
