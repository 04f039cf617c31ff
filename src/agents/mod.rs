//! One adapter for each agent: its profile, its changes to a launch, and its hook's wire format.
//!
//! Nothing outside this module knows an agent by name.

pub mod cause;
pub mod claude;
mod codex;
mod command;
pub mod hooks;
pub mod saving;
mod wire;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::core::base::Result;
use crate::core::base::bytes::of_path;
use crate::core::base::files::resolve;
use crate::env::{directory, directory_or};
pub use command::program_index;
use hooks::{Delegating, Hooks};
use saving::{Kept, Saving};

pub trait Adapter: Sync {
    /// The name of its command, and of its profile.
    fn name(&self) -> &'static str;

    /// The text of the policy that grants its own files.
    fn profile(&self) -> &'static str;

    /// The package that `npx` and its kin run it from.
    fn package(&self) -> &'static str;

    /// The chief of the paths that its profile grants.
    fn homes(&self) -> Vec<PathBuf>;

    /// What it writes beyond its profile, because the user's own settings say so.
    fn chosen_paths(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn saving(&self) -> Option<&'static dyn Saving> {
        None
    }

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
    /// From its own name on.
    pub arguments: &'a mut Vec<OsString>,
    pub variables: &'a mut BTreeMap<OsString, OsString>,
    /// What it saved in earlier jails.
    pub kept: &'a Kept,
    /// Where it will start.
    pub directory: &'a Path,
    pub meta_root: &'a Path,
    pub tmpdir: &'a Path,
    /// Without a broker, a hook could not jail a subagent.
    pub has_broker: bool,
    pub is_writable: &'a dyn Fn(&Path) -> bool,
    /// Whether a policy hides files, so that the hook has to see what the agent's own tools read.
    pub hides_files: bool,
    /// Whether an advisory rule is about the tool of this name.
    pub has_rule_for: &'a dyn Fn(&str) -> bool,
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
    package: &'static str,
    homes: fn() -> Vec<Option<PathBuf>>,
}

impl Adapter for Plain {
    fn name(&self) -> &'static str {
        self.name
    }

    fn profile(&self) -> &'static str {
        self.profile
    }

    fn package(&self) -> &'static str {
        self.package
    }

    fn homes(&self) -> Vec<PathBuf> {
        (self.homes)().into_iter().flatten().collect()
    }
}

pub const ALL: [&dyn Adapter; 5] = [
    &claude::Claude,
    &codex::Codex,
    &Plain {
        name: "gemini",
        profile: include_str!("../../policies/gemini.toml"),
        package: "@google/gemini-cli",
        homes: || vec![directory_or("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini"))],
    },
    &Plain {
        name: "opencode",
        profile: include_str!("../../policies/opencode.toml"),
        package: "opencode-ai",
        homes: || {
            let bases = [
                ("XDG_DATA_HOME", ".local/share"),
                ("XDG_STATE_HOME", ".local/state"),
            ];
            bases
                .map(|(name, usual)| Some(directory_or(name, usual)?.join("opencode")))
                .into()
        },
    },
    &Plain {
        name: "aider",
        profile: include_str!("../../policies/aider.toml"),
        package: "aider-chat",
        homes: || vec![directory("HOME").map(|home| home.join(".aider"))],
    },
];

/// The agent that plain `wtjail hook` answers.
pub const HOOKED: &dyn Delegating = &claude::Claude;

/// The agent that `wtjail hook --agent NAME` answers.
pub fn hooked(name: &str) -> Option<&'static dyn Hooks> {
    [HOOKED as &dyn Hooks, &codex::Codex]
        .into_iter()
        .find(|agent| agent.name() == name)
}

/// The agent that `program` names, as a command or as a package with any version.
pub fn of_program(program: &OsStr) -> Option<&'static dyn Adapter> {
    let name = Path::new(program).file_name()?.to_str()?;
    let name = name
        .strip_suffix(".exe")
        .or_else(|| name.strip_suffix(".js"))
        .unwrap_or(name);
    let is_package = |package: &str| {
        let version = program
            .to_str()
            .and_then(|program| program.strip_prefix(package));
        version.is_some_and(|version| version.is_empty() || version.starts_with('@'))
    };
    ALL.into_iter()
        .find(|agent| agent.name() == name || is_package(agent.package()))
}

/// The word of `command` that chooses a profile.
pub fn program_in(command: &[OsString]) -> Option<&OsString> {
    command.get(program_index(command)).or(command.first())
}

/// The profile of the agent among whose own files the resolved `path` is.
pub fn profile_for(path: &Path) -> Option<&'static str> {
    let holds = |home: PathBuf| {
        let rest = of_path(path).strip_prefix(of_path(&home));
        path.starts_with(&home)
            || rest.is_some_and(|rest| rest.starts_with(b".lock") || rest.starts_with(b".tmp"))
    };
    ALL.into_iter()
        .find(|agent| {
            agent
                .homes()
                .iter()
                .flat_map(|home| resolve(home))
                .any(holds)
        })
        .map(Adapter::name)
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
