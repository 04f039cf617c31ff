//! The policies that are built into the binary.

use std::ffi::OsStr;
use std::path::Path;

macro_rules! policies {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../policies/", $name, ".toml")))),*] };
}

const GENERAL: &[(&str, &str)] = policies!["default", "strict", "tmp", "ci"];

/// Each is added by itself when the command has its name.
const AGENTS: &[(&str, &str)] = policies!["claude", "codex", "gemini", "opencode", "aider"];

pub const RULES: &str = include_str!("../../policies/rules.toml");

pub fn names() -> impl Iterator<Item = &'static str> {
    GENERAL.iter().chain(AGENTS).map(|(name, _)| *name)
}

pub fn text(name: &str) -> Option<&'static str> {
    GENERAL.iter().chain(AGENTS).find(|(known, _)| *known == name).map(|(_, text)| *text)
}

pub fn agent_of(program: &OsStr) -> Option<&'static str> {
    let name = Path::new(program).file_name()?.to_str()?;
    let name = name.strip_suffix(".exe").or_else(|| name.strip_suffix(".js")).unwrap_or(name);
    AGENTS.iter().map(|(agent, _)| *agent).find(|agent| *agent == name)
}
