//! The questions about a policy that take glob matching to answer.
//!
//! The paths that are asked about must be resolved, as the policy's own are.

use std::path::Path;

use super::Policy;
use crate::core::base::glob;
use crate::core::terms::Grant;

impl Policy {
    /// Whether `unset` matches the name of this variable.
    pub(crate) fn looks_secret(&self, variable: &[u8]) -> bool {
        let name = variable.to_ascii_uppercase();
        self.unset
            .iter()
            .any(|glob| glob::matches_name(glob.to_ascii_uppercase().as_bytes(), &name))
    }

    /// Whether this variable looks secret, and `allow_env` makes no exception for it.
    pub(crate) fn removes(&self, variable: &[u8]) -> bool {
        let is_exception = |glob: &String| glob::matches_name(glob.as_bytes(), variable);
        self.looks_secret(variable) && !self.allow_env.iter().any(is_exception)
    }

    /// The grants of `write`, without the built-in ones that lie in a protected path.
    pub(crate) fn grants_in_force(&self) -> impl Iterator<Item = &Grant> {
        self.write
            .iter()
            .filter(|grant| grant.is_in_force(&self.protect))
    }

    /// Whether one of `entries` holds `path`, and no grant of the user's opens it again.
    pub(crate) fn reserves(&self, entries: &[Grant], path: &Path) -> bool {
        entries
            .iter()
            .any(|entry| entry.holds(path) && !self.user_reopens(entry, path))
    }

    /// Whether the user has granted `path` by naming `reserved` itself or something inside it.
    fn user_reopens(&self, reserved: &Grant, path: &Path) -> bool {
        self.write.iter().any(|grant| {
            grant.origin.is_users() && grant.holds(path) && reserved.holds(grant.path())
        })
    }
}
