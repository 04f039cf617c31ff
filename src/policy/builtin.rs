//! The policies that are built into the binary.

use crate::agents;

const GENERAL: [(&str, &str); 6] = [
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    ("tools", include_str!("../../policies/tools.toml")),
    ("tmp", include_str!("../../policies/tmp.toml")),
    ("guarded", include_str!("../../policies/guarded.toml")),
    ("ci", include_str!("../../policies/ci.toml")),
];

/// These came after wtjail 0.1, so a user may have a policy of their own by such a name.
pub const LATER: [&str; 2] = ["tools", "guarded"];
/// These only narrow a jail, so a repository's own file may ask for them.
pub const NARROWING: [&str; 2] = ["guarded", "strict"];

pub const PACKAGES: &str = include_str!("../../policies/packages.toml");
pub const INSTALL: &str = include_str!("../../policies/install.toml");
pub const RULES: &str = include_str!("../../policies/rules.toml");

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    GENERAL
        .into_iter()
        .chain(agents::ALL.map(|agent| (agent.name(), agent.profile())))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

pub fn text(name: &str) -> Option<&'static str> {
    all()
        .find(|(known, _)| *known == name)
        .map(|(_, text)| text)
}
