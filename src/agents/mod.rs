//! One adapter for each agent: its profile, its changes to a launch, and its hook's wire format.
//!
//! Nothing outside this module knows an agent by name.

pub mod claude;
mod codex;
pub mod hooks;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::model::Result;
use hooks::Hooks;

pub trait Adapter: Sync {
    /// The name of its command, and of its profile.
    fn name(&self) -> &'static str;

    /// The text of the policy that grants its own files.
    fn profile(&self) -> &'static str;

    /// Variables that every jail gets, because without them the agent would hand its work to a process outside.
    fn variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn prepare(&self, _launch: &mut Launching<'_>) -> Result<()> {
        Ok(())
    }

    fn own_sandbox(&self) -> Option<OwnSandbox> {
        None
    }
}

/// A launch of an agent, while its adapter can still change it.
pub struct Launching<'a> {
    pub arguments: &'a mut Vec<OsString>,
    /// Where it will start.
    pub directory: &'a Path,
    pub meta_root: &'a Path,
    pub tmpdir: &'a Path,
    /// Without a broker, a hook could not jail a subagent.
    pub has_broker: bool,
    pub is_writable: &'a dyn Fn(&Path) -> bool,
}

/// An agent's sandbox for its commands, which cannot start under Landlock.
pub struct OwnSandbox {
    /// The programs that fail to start it.
    programs: &'static [&'static str],
    how_to_turn_off: &'static str,
}

/// An agent that needs nothing but its profile.
struct Plain {
    name: &'static str,
    profile: &'static str,
}

impl Adapter for Plain {
    fn name(&self) -> &'static str {
        self.name
    }

    fn profile(&self) -> &'static str {
        self.profile
    }
}

pub const ALL: [&dyn Adapter; 5] = [
    &claude::Claude,
    &codex::Codex,
    &Plain { name: "gemini", profile: include_str!("../../policies/gemini.toml") },
    &Plain { name: "opencode", profile: include_str!("../../policies/opencode.toml") },
    &Plain { name: "aider", profile: include_str!("../../policies/aider.toml") },
];

/// The agent that `wtjail hook` answers.
pub const HOOKED: &dyn Hooks = &claude::Claude;

/// The agent that the command `program` starts.
pub fn of_program(program: &OsStr) -> Option<&'static dyn Adapter> {
    let name = Path::new(program).file_name()?.to_str()?;
    let name = name.strip_suffix(".exe").or_else(|| name.strip_suffix(".js")).unwrap_or(name);
    ALL.into_iter().find(|agent| agent.name() == name)
}

/// What to tell the user when `program` is refused, if it is one that starts an agent's own sandbox.
pub fn sandbox_hint(program: &str) -> Option<String> {
    let sandboxes = || ALL.into_iter().filter_map(Adapter::own_sandbox);
    sandboxes().find(|sandbox| sandbox.programs.contains(&program))?;
    let ways: Vec<_> = sandboxes().map(|sandbox| sandbox.how_to_turn_off).collect();
    Some(format!(
        "bubblewrap cannot start inside the jail, so the agent's own sandbox fails; turn that one off ({}), and wtjail \
         still confines its writes",
        ways.join("; ")
    ))
}
