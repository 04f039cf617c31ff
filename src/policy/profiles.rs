//! Which agent's profile would grant a path, for hints.

use std::path::Path;
use std::sync::LazyLock;

use super::loader::{PolicyLoader, RequestedBy};
use crate::agents::PROFILES;
use crate::core::base::Ignore;
use crate::core::plan::file_of_companion;
use crate::core::terms::Grant;

/// Each profile's name, with what it lets a jail write.
static GRANTS: LazyLock<Vec<(&str, Vec<Grant>)>> = LazyLock::new(|| {
    let grants_of = |name: &'static str| {
        let mut loader = PolicyLoader::default();
        let included = loader.include(name.as_ref(), None, RequestedBy::Nobody);
        included.ignore("reading a profile")?;
        Some((name, loader.merged.policy.write))
    };
    PROFILES
        .iter()
        .filter_map(|profile| grants_of(profile.name))
        .collect()
});

/// The profile that would grant the resolved `path`, or the file whose lock or temporary it is.
pub fn profile_for(path: &Path) -> Option<&'static str> {
    let companion_of = file_of_companion(path);
    let is_held = |grant: &Grant| {
        grant.holds(path)
            || companion_of
                .as_deref()
                .is_some_and(|file| file == grant.path())
    };
    let (name, _) = GRANTS
        .iter()
        .find(|(_, grants)| grants.iter().any(is_held))?;
    Some(name)
}
