//! wtjail as Claude Code's shell prefix, through which it runs every command.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use gix::bstr::ByteSlice;

use crate::agents::hooks::ShellCommand;
use crate::env::variable;

/// The prefix is wtjail's own path with this before its name. It cannot be a flag, because Claude Code takes the whole
/// prefix for a file's name when it starts an MCP server; and unlike a symlink, it needs no place to be kept in.
const MARK: &str = "/././";

pub fn prefix_for(binary: &str) -> String {
    binary
        .rsplit_once('/')
        .map(|(dir, name)| format!("{dir}{MARK}{name}"))
        .unwrap_or_default()
}

pub fn is_prefix(program: impl AsRef<OsStr>) -> bool {
    program
        .as_ref()
        .as_bytes()
        .rsplit_once_str(MARK)
        .is_some_and(|(_, name)| !name.contains(&b'/'))
}

/// The same kind of mark, for the hook. A Claude Code that does not know a hook's `args` runs the program without them.
const HOOK_MARK: &str = "/.//";

pub fn hook_program(binary: &str) -> String {
    binary
        .rsplit_once('/')
        .map(|(dir, name)| format!("{dir}{HOOK_MARK}{name}"))
        .unwrap_or_default()
}

pub fn is_hook_program(program: &OsStr) -> bool {
    program
        .as_bytes()
        .rsplit_once_str(HOOK_MARK)
        .is_some_and(|(_, name)| !name.contains(&b'/'))
}

/// Holds the prefix that the user had before wtjail's took its place.
pub const NEXT_PREFIX: &str = "WTJAIL_NEXT_SHELL_PREFIX";

/// Claude Code's own commands, such as hooks, go through the prefix too.
fn is_harness() -> bool {
    variable("AI_AGENT").is_some_and(|agent| agent.ends_with(b"_harness"))
}

pub fn command(script: &OsString) -> ShellCommand {
    ShellCommand {
        command: without_wtjail(script),
        is_agents_own: is_harness(),
        lead_in: "eval",
    }
}

fn without_wtjail(script: &OsString) -> Vec<OsString> {
    if let Some(prefix) = variable(NEXT_PREFIX) {
        // Claude Code quotes a prefix up to its last option, and leaves the rest to the shell.
        let (program, options) = prefix.split_at(prefix.rfind(" -").unwrap_or(prefix.len()));
        let line = [b"exec \"$0\"", options, b" \"$1\""].concat();
        return vec![
            "/bin/sh".into(),
            "-c".into(),
            OsString::from_vec(line),
            OsString::from_vec(program.to_vec()),
            script.clone(),
        ];
    }
    // It sets SHELL to the one that it wrote the script for.
    let shell = variable("SHELL")
        .filter(|shell| !is_harness() && (shell.contains_str("bash") || shell.contains_str("zsh")));
    vec![
        shell.map_or("/bin/sh".into(), OsString::from_vec),
        "-c".into(),
        script.clone(),
    ]
}
