//! What wtjail needs to know about an agent in order to launch it in a jail.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::saving::{Kept, Saving};
use crate::core::base::Result;

pub trait Adapter: Sync {
    /// The name of the agent's profile.
    fn name(&self) -> &'static str;

    /// What the agent writes beyond its profile, because the user's own settings say so.
    fn configured_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// How the agent saves its settings, if it may do so from a jail.
    fn saving(&self) -> Option<&'static dyn Saving> {
        None
    }

    /// Variables that every jail gets, because without them the agent would hand its work to a
    /// process outside.
    fn variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Changes the agent's arguments and variables just before it starts, or refuses the launch.
    fn prepare(&self, _launch: &mut Launching<'_>) -> Result<()> {
        Ok(())
    }

    fn own_sandbox(&self) -> Option<OwnSandbox> {
        None
    }
}

/// A launch of an agent, while its adapter can still change it.
pub struct Launching<'a> {
    /// The command from the agent's own name on, without the wrappers before it.
    pub arguments: &'a mut Vec<OsString>,
    pub variables: &'a mut BTreeMap<OsString, OsString>,
    /// The names of those that a jailed git has to get. None of them holds a secret.
    pub gits_variables: &'a [&'static str],
    /// The settings that wtjail has kept from the agent's earlier jails.
    pub kept: &'a Kept,
    /// The directory in which the agent will start.
    pub directory: &'a Path,
    /// The main checkout.
    pub main_checkout: &'a Path,
    pub tmpdir: &'a Path,
    /// Without a broker, a hook could not jail a subagent.
    pub has_broker: bool,
    /// Whether the jail may write a path.
    pub is_writable: &'a dyn Fn(&Path) -> bool,
    /// Whether a policy hides files, so that the hook has to see what the agent's own tools read.
    pub hides_files: bool,
    /// Whether an advisory rule is about the tool of this name.
    pub has_rule_for: &'a dyn Fn(&str) -> bool,
}

/// An agent's own sandbox for its commands, which cannot start under Landlock.
pub struct OwnSandbox {
    /// The programs that try to start it.
    pub programs: &'static [&'static str],
    pub how_to_turn_off: &'static str,
}
