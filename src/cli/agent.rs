//! The hook and the shell prefix, which an agent calls, and the commands that install the hook.
//!
//! It relies on `hook` for every decision, and on the agent's adapter for its formats.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde::Serialize;

use super::args::HookCommand;
use super::output;
use crate::agents::cause::Cause;
use crate::agents::hooks::ShellCommand;
use crate::agents::{self, HOOKED};
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::terms::RunId;
use crate::hook;
use crate::hook::shell::{CommandPlace, place_for};
use crate::report::Exit;
use crate::run::{DriftCheck, Launch, Orphans, Tmpdir};

/// Answers the hook event on stdin.
pub fn hook(agent: Option<&str>) -> Result<Exit> {
    let name = agent.unwrap_or(HOOKED.name());
    let Some(agent) = agents::hooked(name) else {
        return Err(Error::usage(format!("there is no hook for `{name}`")));
    };

    let reply = hook::answer(agent, std::io::stdin().lock());
    let code = match output::raw(&reply.output) {
        Ok(()) => reply.code,
        Err(_) => reply.code_if_unwritten,
    };
    Ok(Exit::code(code))
}

/// Runs one of an agent's shell commands, in a jail of its own if it is a subagent's.
pub fn shell(shell: ShellCommand) -> Result<Exit> {
    let jail = match place_for(&shell)? {
        CommandPlace::Jail(jail) => *jail,
        CommandPlace::Here(cause) => return execute(&shell.command, cause),
    };

    let launch = Launch {
        // Under an outer jail the hook tells the agent of refusals. Without one, the summary does.
        quiet: jail.tmpdir.is_some(),
        tmpdir: jail.tmpdir.map_or(Tmpdir::Private, Tmpdir::Shared),
        run: RunId::for_key(&jail.subagent),
        orphans: Orphans::Keep,
        drift: DriftCheck::Skip,
        ..Launch::new(shell.command, jail.checkout, jail.spec)
    };
    launch.run()
}

/// Replaces this process with `command`.
fn execute(command: &[OsString], cause: Option<Cause>) -> Result<Exit> {
    let [program, arguments @ ..] = command else {
        return Ok(Exit::code(0));
    };

    let mut command = Command::new(program);
    command.args(arguments);
    if let Some(cause) = cause {
        command.env(Cause::VARIABLE, cause.value());
    }
    let error = command.exec();
    Err(Error::caused_by(
        format!("cannot run {}", show(program)),
        error,
    ))
}

#[derive(Serialize)]
struct InstallJson {
    settings: String,
    installed: bool,
    changed: bool,
}

/// `hook install` and `hook uninstall`.
pub fn edit_settings(action: HookCommand) -> Result<bool> {
    let installed = matches!(action, HookCommand::Install(_));
    let (HookCommand::Install(options) | HookCommand::Uninstall(options)) = action;
    let Some(file) = options.settings.or_else(|| HOOKED.settings_file()) else {
        return Err(Error::usage("HOME is not set").remedy("name the file with --settings FILE"));
    };

    let changed = HOOKED.set_installed(&file, installed)?;
    let state = match (installed, changed) {
        (true, true) => "the hook is now in",
        (true, false) => "the hook is already in",
        (false, true) => "the hook is now out of",
        (false, false) => "the hook is not in",
    };

    let json = InstallJson {
        settings: show(&file),
        installed,
        changed,
    };
    options
        .format
        .print(&json, || vec![format!("{state} {}", json.settings)])?;
    Ok(true)
}
