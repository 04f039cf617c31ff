//! The policies that are built into the binary.

use crate::agents;

const GENERAL: [(&str, &str); 5] = [
    ("default", include_str!("../../policies/default.toml")),
    ("strict", include_str!("../../policies/strict.toml")),
    ("tools", include_str!("../../policies/tools.toml")),
    ("tmp", include_str!("../../policies/tmp.toml")),
    ("ci", include_str!("../../policies/ci.toml")),
];

pub const RULES: &str = include_str!("../../policies/rules.toml");

fn all() -> impl Iterator<Item = (&'static str, &'static str)> {
    GENERAL.into_iter().chain(agents::ALL.map(|agent| (agent.name(), agent.profile())))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    all().map(|(name, _)| name)
}

pub fn text(name: &str) -> Option<&'static str> {
    all().find(|(known, _)| *known == name).map(|(_, text)| text)
}
