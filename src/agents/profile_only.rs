//! The agents that need nothing from wtjail but a profile.

use std::path::PathBuf;

use super::adapter::Adapter;
use crate::env::{directory, directory_or};

pub const GEMINI: ProfileOnly = ProfileOnly {
    name: "gemini",
    profile: include_str!("../../policies/gemini.toml"),
    package: "@google/gemini-cli",
    state_name: ".gemini",
    state_parents: || vec![directory_or("GEMINI_CLI_HOME", "")],
};

pub const OPENCODE: ProfileOnly = ProfileOnly {
    name: "opencode",
    profile: include_str!("../../policies/opencode.toml"),
    package: "opencode-ai",
    state_name: "opencode",
    state_parents: || {
        vec![
            directory_or("XDG_DATA_HOME", ".local/share"),
            directory_or("XDG_STATE_HOME", ".local/state"),
        ]
    },
};

pub const AIDER: ProfileOnly = ProfileOnly {
    name: "aider",
    profile: include_str!("../../policies/aider.toml"),
    package: "aider-chat",
    state_name: ".aider",
    state_parents: || vec![directory("HOME")],
};

pub struct ProfileOnly {
    name: &'static str,
    profile: &'static str,
    package: &'static str,
    /// The name of the agent's state directories.
    state_name: &'static str,
    /// The directories that hold them. One is `None` if its variables are not set.
    state_parents: fn() -> Vec<Option<PathBuf>>,
}

impl Adapter for ProfileOnly {
    fn name(&self) -> &'static str {
        self.name
    }

    fn profile(&self) -> &'static str {
        self.profile
    }

    fn package(&self) -> &'static str {
        self.package
    }

    fn state_paths(&self) -> Vec<PathBuf> {
        let parents = (self.state_parents)().into_iter().flatten();
        parents.map(|dir| dir.join(self.state_name)).collect()
    }
}
