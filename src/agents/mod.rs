//! One adapter for each agent: its profile, its changes to a launch, and its hook's wire format.
//!
//! Nothing outside this module knows an agent by name. A new agent is added to `ALL`.

mod adapter;
pub mod cause;
pub mod claude;
mod codex;
mod command;
pub mod hooks;
mod profile_only;
pub mod saving;
mod wire;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::core::base::bytes::of_path;
use crate::core::base::files::resolve;
use hooks::{Delegating, Hooks};

pub use adapter::{Adapter, Launching};
pub use command::program_index;

pub const ALL: [&dyn Adapter; 5] = [
    &claude::Claude,
    &codex::Codex,
    &profile_only::GEMINI,
    &profile_only::OPENCODE,
    &profile_only::AIDER,
];

/// The agent that plain `wtjail hook` answers.
pub const HOOKED: &dyn Delegating = &claude::Claude;

/// The agent that `wtjail hook --agent NAME` answers.
pub fn hooked(name: &str) -> Option<&'static dyn Hooks> {
    let with_hooks: [&dyn Hooks; 2] = [HOOKED, &codex::Codex];
    with_hooks.into_iter().find(|agent| agent.name() == name)
}

/// The agent that `program` names, as a command or as a package with any version.
pub fn of_program(program: &OsStr) -> Option<&'static dyn Adapter> {
    let file_name = Path::new(program).file_name()?.to_str()?;
    let command = file_name
        .strip_suffix(".exe")
        .or_else(|| file_name.strip_suffix(".js"))
        .unwrap_or(file_name);

    ALL.into_iter()
        .find(|agent| agent.name() == command || names_package(program, agent.package()))
}

/// Whether `word` is `PACKAGE` or `PACKAGE@VERSION`.
fn names_package(word: &OsStr, package: &str) -> bool {
    let version = word.to_str().and_then(|word| word.strip_prefix(package));
    version.is_some_and(|version| version.is_empty() || version.starts_with('@'))
}

/// The word of `command` that chooses a profile.
pub fn program_in(command: &[OsString]) -> Option<&OsString> {
    command.get(program_index(command)).or(command.first())
}

/// The profile that would grant the resolved `path`, if it is part of an agent's state. For hints.
pub fn profile_for(path: &Path) -> Option<&'static str> {
    for agent in ALL {
        for state in agent.state_paths() {
            if resolve(&state).is_ok_and(|state| belongs_to(path, &state)) {
                return Some(agent.name());
            }
        }
    }
    None
}

/// Whether `path` is in `state`, or is its lock or one of its temporary files.
fn belongs_to(path: &Path, state: &Path) -> bool {
    let suffix = of_path(path).strip_prefix(of_path(state));
    path.starts_with(state)
        || suffix.is_some_and(|suffix| suffix.starts_with(b".lock") || suffix.starts_with(b".tmp"))
}

/// What to tell the user when `program` is refused, if it starts an agent's own sandbox.
pub fn sandbox_hint(program: &str) -> Option<String> {
    let sandboxes = ALL.into_iter().filter_map(Adapter::own_sandbox);
    if !sandboxes
        .clone()
        .any(|sandbox| sandbox.programs.contains(&program))
    {
        return None;
    }

    let ways: Vec<_> = sandboxes.map(|sandbox| sandbox.how_to_turn_off).collect();
    Some(format!(
        "bubblewrap cannot start inside the jail, so the agent's own sandbox fails; \
         turn that one off ({}), and wtjail still confines its writes",
        ways.join("; ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent_in(line: &str) -> Option<&'static str> {
        let command: Vec<_> = line.split(' ').map(OsString::from).collect();
        let program = command.get(program_index(&command))?;
        of_program(program).map(Adapter::name)
    }

    #[test]
    fn an_agent_is_found_behind_wrappers_and_not_among_arguments() {
        for (line, agent) in [
            (
                "/bin/env -u codex A=1 timeout -k 1 5m nice -n 5 claude -p x",
                Some("claude"),
            ),
            ("npx -y @anthropic-ai/claude-code@latest", Some("claude")),
            ("pnpm dlx @openai/codex@1.2 exec", Some("codex")),
            ("bunx --bun @google/gemini-cli", Some("gemini")),
            ("timeout 5 grep claude", None),
            ("pnpm add claude", None),
            ("npm exec claude", None),
            ("env -u claude", None),
            ("env -u", None),
            ("timeout", None),
        ] {
            assert_eq!(agent_in(line), agent, "{line}");
        }
    }
}
