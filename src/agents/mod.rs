//! The agents that wtjail knows. Each has a profile in `policies/`. One whose launch has to be
//! changed, as for a hook, also has an adapter here.
//!
//! Nothing outside this module knows an agent by name.

mod adapter;
pub mod cause;
pub mod claude;
mod codex;
mod command;
mod gemini;
pub mod hooks;
mod profile;
pub mod saving;
mod wire;

use std::ffi::{OsStr, OsString};

use hooks::{Delegating, Hooks};

pub use adapter::{Adapter, Launching};
pub use command::program_index;
pub use profile::{PROFILES, Profile, is_question};

pub const ADAPTERS: [&dyn Adapter; 3] = [&claude::Claude, &codex::Codex, &gemini::Gemini];

/// The profiles that wtjail 0.1 had.
pub const OLDEST_PROFILES: [&str; 5] = ["claude", "codex", "gemini", "opencode", "aider"];

/// The agent that plain `wtjail hook` answers.
pub const HOOKED: &dyn Delegating = &claude::Claude;

/// The agent that `wtjail hook --agent NAME` answers.
pub fn hooked(name: &str) -> Option<&'static dyn Hooks> {
    let with_hooks: [&dyn Hooks; 3] = [HOOKED, &codex::Codex, &gemini::Gemini];
    with_hooks.into_iter().find(|agent| agent.name() == name)
}

/// The profile of the agent that `program` names.
pub fn profile_of(program: &OsStr) -> Option<&'static Profile> {
    PROFILES.iter().find(|profile| profile.is_for(program))
}

/// The adapter of the agent that `program` names, if it has one.
pub fn adapter_of(program: &OsStr) -> Option<&'static dyn Adapter> {
    let name = profile_of(program)?.name;
    ADAPTERS.into_iter().find(|adapter| adapter.name() == name)
}

/// The agent that `command` starts, and the arguments that it is given.
pub fn invoked_by(command: &[OsString]) -> Option<(&'static Profile, &[OsString])> {
    let (program, arguments) = command.get(program_index(command)..)?.split_first()?;
    Some((profile_of(program)?, arguments))
}

/// The word of `command` that chooses a profile.
pub fn program_in(command: &[OsString]) -> Option<&OsString> {
    command.get(program_index(command)).or(command.first())
}

/// What to tell the user when `program` is refused, if it starts an agent's own sandbox.
pub fn sandbox_hint(program: &str) -> Option<String> {
    let sandboxes = ADAPTERS.into_iter().filter_map(Adapter::own_sandbox);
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
        invoked_by(&command).map(|(profile, _)| profile.name)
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
