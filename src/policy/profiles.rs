//! Which agent's profile would grant a path, for hints.

use std::path::Path;
use std::sync::LazyLock;

use super::loader::{PolicyLoader, RequestedBy};
use crate::agents::PROFILES;
use crate::core::base::Ignore;
use crate::core::plan::file_of_companion;
use crate::core::terms::Grant;
use crate::spec::Policy;

/// Each profile's name, with what it says.
pub(super) fn profile_policies() -> &'static [(&'static str, Policy)] {
    static POLICIES: LazyLock<Vec<(&str, Policy)>> = LazyLock::new(|| {
        let policy_of = |name: &'static str| {
            let mut loader = PolicyLoader::default();
            let included = loader.include(name.as_ref(), None, RequestedBy::Nobody);
            included.ignore("reading a profile")?;
            Some((name, loader.merged.policy))
        };
        let names = PROFILES.iter().map(|profile| profile.name);
        names.filter_map(policy_of).collect()
    });
    &POLICIES
}

/// The profile that would let the resolved `path` be written. That may be a lock or a temporary of
/// a file that it grants, or a missing directory on the way to one.
pub fn profile_for(path: &Path) -> Option<&'static str> {
    let companion_of = file_of_companion(path);
    let is_held =
        |entry: &Grant| entry.holds(path) || companion_of.as_deref() == Some(entry.path());
    let is_on_the_way = |grant: &Grant| grant.path().starts_with(path) && !path.exists();

    let (name, _) = profile_policies().iter().find(|(_, policy)| {
        let mut grants = policy.write.iter();
        grants.any(|grant| is_held(grant) || is_on_the_way(grant))
            && !policy.protect.iter().any(is_held)
    })?;
    Some(name)
}
