//! wtjail as Claude Code's shell prefix, through which it runs every command.
//!
//! wtjail tells its role from the spelling of its own path. A flag would not do, because Claude
//! Code takes the whole prefix for a file's name when it starts an MCP server. A symlink would need
//! a place to be kept in.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use gix::bstr::ByteSlice;

use crate::agents::hooks::ShellCommand;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::env::running_binary;
use crate::env::variable;

/// Stands before the binary's name when wtjail is called as the shell prefix.
const PREFIX_MARK: &str = "/././";

/// Stands before the binary's name when wtjail is called as the hook. A Claude Code that does not
/// know a hook's `args` runs the program without them.
const HOOK_MARK: &str = "/.//";

/// The variable that holds the shell prefix.
pub const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";

/// The variable that holds the prefix which the user had before wtjail's took its place.
pub const NEXT_PREFIX: &str = "WTJAIL_NEXT_SHELL_PREFIX";

/// The path of wtjail's own binary, if Claude Code can call it there.
pub fn own_binary() -> Result<String> {
    let binary = running_binary()?;
    match binary.to_str() {
        // Claude Code would take what follows " -" for an option.
        Some(path) if !path.contains(" -") => Ok(path.to_owned()),
        _ => Err(Error::config(format!(
            "Claude Code cannot call wtjail at {}",
            show(&binary)
        ))
        .remedy("install it at a path that is UTF-8 and has no ` -` in it")),
    }
}

/// The absolute path `binary`, spelt as the shell prefix.
pub fn prefix_for(binary: &str) -> String {
    with_mark(binary, PREFIX_MARK)
}

pub fn is_prefix(program: impl AsRef<OsStr>) -> bool {
    has_mark(program.as_ref(), PREFIX_MARK)
}

/// The absolute path `binary`, spelt as the hook.
pub fn hook_program(binary: &str) -> String {
    with_mark(binary, HOOK_MARK)
}

pub fn is_hook_program(program: &OsStr) -> bool {
    has_mark(program, HOOK_MARK)
}

fn with_mark(binary: &str, mark: &str) -> String {
    let (dir, name) = binary.rsplit_once('/').unwrap_or((".", binary));
    format!("{dir}{mark}{name}")
}

fn has_mark(program: &OsStr, mark: &str) -> bool {
    let parts = program.as_bytes().rsplit_once_str(mark);
    parts.is_some_and(|(_, name)| !name.contains(&b'/'))
}

/// The command that Claude Code wants run when it gives its prefix `script`.
pub fn command(script: &OsStr) -> ShellCommand {
    let command = match variable(NEXT_PREFIX) {
        Some(prefix) => through_users_prefix(&prefix, script),
        None => vec![shell(), "-c".into(), script.to_owned()],
    };
    ShellCommand {
        command,
        is_agents_own: is_claudes_own_command(),
        lead_in: "eval",
    }
}

/// Claude Code's own commands, such as hooks, go through the prefix too.
fn is_claudes_own_command() -> bool {
    variable("AI_AGENT").is_some_and(|agent| agent.ends_with(b"_harness"))
}

fn through_users_prefix(prefix: &[u8], script: &OsStr) -> Vec<OsString> {
    // Claude Code quotes a prefix up to its last option, and leaves the rest to the shell.
    let options_start = prefix.rfind(" -").unwrap_or(prefix.len());
    let (program, options) = prefix.split_at(options_start);
    let line = [b"exec \"$0\"", options, b" \"$1\""].concat();

    vec![
        "/bin/sh".into(),
        "-c".into(),
        OsString::from_vec(line),
        OsStr::from_bytes(program).to_owned(),
        script.to_owned(),
    ]
}

/// For a command of the model's, Claude Code sets SHELL to the one that it wrote the script for.
fn shell() -> OsString {
    if !is_claudes_own_command()
        && let Some(shell) = variable("SHELL")
        && (shell.contains_str("bash") || shell.contains_str("zsh"))
    {
        return OsString::from_vec(shell);
    }
    "/bin/sh".into()
}
