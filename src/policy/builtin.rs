//! The policies that are built into the binary: the general ones, and each agent's profile.

use std::ffi::OsStr;

use crate::agents::{OLDEST_PROFILES, PROFILES};

const GENERAL: [(&str, &str); 8] = [
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    ("tools", include_str!("../../policies/tools.toml")),
    ("tmp", include_str!("../../policies/tmp.toml")),
    ("guarded", GUARDED),
    ("own-ports", include_str!("../../policies/own-ports.toml")),
    ("no-cloud", include_str!("../../policies/no-cloud.toml")),
    ("ci", include_str!("../../policies/ci.toml")),
];

/// `build.rs` collects the agents' logins from their profiles.
const GUARDED: &str = concat!(
    include_str!("../../policies/guarded.toml"),
    include_str!(concat!(env!("OUT_DIR"), "/logins.toml"))
);

/// The general policies of wtjail 0.1.
const OLDEST: [&str; 4] = ["default", "strict", "tmp", "ci"];
/// These only narrow a jail, so a repository's own file may ask for them.
pub(super) const NARROWING: [&str; 4] = ["guarded", "own-ports", "no-cloud", "strict"];

/// The hosts that `@packages` stands for.
pub(super) const PACKAGES: &str = include_str!("../../policies/packages.toml");
/// The install command that `wtjail init` chooses for each kind of lock file.
pub const INSTALL: &str = include_str!("../../policies/install.toml");
/// The names by which undo knows generated directories, a build's output and scratch files.
pub const UNDO: &str = include_str!("../../policies/undo.toml");
/// Where a launch looks for code that belongs to another checkout.
pub const ENVIRONMENTS: &str = include_str!("../../policies/environments.toml");
/// The files that can set a removed variable again.
pub(super) const VARIABLES: &str = include_str!("../../policies/variables.toml");
/// The paths that a hint may offer.
pub(super) const HINTS: &str = include_str!("../../policies/hints.toml");
/// The built-in advisory rules.
pub const RULES: &str = include_str!("../../policies/rules.toml");

/// The name and the text of each policy that can be asked for by name.
fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    let profiles = PROFILES.iter().map(|profile| (profile.name, profile.text));
    GENERAL.into_iter().chain(profiles)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

pub fn text(name: &str) -> Option<&'static str> {
    let (_, text) = all().find(|(known, _)| *known == name)?;
    Some(text)
}

/// Whether a user may have had a policy of this name before it was built in.
pub(super) fn is_added_later(name: &OsStr) -> bool {
    let is_oldest = OLDEST
        .iter()
        .chain(&OLDEST_PROFILES)
        .any(|old| name == *old);
    !is_oldest && names().any(|known| name == known)
}
