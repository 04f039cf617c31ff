//! The arguments and the variables that the command gets.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use super::Launch;
use crate::broker::Jail;
use crate::confine::spawn::Command;
use crate::gitguard::for_jailed_git;
use crate::hook;
use crate::model::{Context, Result};
use crate::policy::expand::directory_or;
use crate::policy::{builtin, glob};
use crate::repo::LOCATION_VARIABLES;

pub fn command(launch: &Launch, jail: &Jail, is_nested: bool) -> Result<Command> {
    let checkout = &launch.checkout;
    let is_passed = |name: &OsString| {
        let is_listed =
            |globs: &Vec<String>| globs.iter().any(|glob| glob::matches_name(glob.as_bytes(), name.as_bytes()));
        !LOCATION_VARIABLES.iter().any(|location| name == location) && jail.policy.env.as_ref().is_none_or(is_listed)
    };
    let mut variables: BTreeMap<_, _> = std::env::vars_os().filter(|(name, _)| is_passed(name)).collect();
    variables.insert("WTJAIL_WORKTREE".into(), checkout.root.clone().into());
    variables.insert("WTJAIL_META_ROOT".into(), checkout.repo.meta_root().into());
    if let Some(tmpdir) = &jail.tmpdir {
        variables.insert("TMPDIR".into(), tmpdir.into());
        for name in ["TMP", "TEMP"] {
            variables.entry(name.into()).and_modify(|value| *value = tmpdir.into());
        }
    }
    if let Some(directory) = &launch.directory {
        variables.insert("PWD".into(), directory.into());
    }
    let count =
        variables.get(&OsString::from("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse::<u16>().ok());
    for (index, (key, value)) in (usize::from(count.unwrap_or(0))..).zip(for_jailed_git(checkout, !is_nested)) {
        variables.insert(format!("GIT_CONFIG_KEY_{index}").into(), key);
        variables.insert(format!("GIT_CONFIG_VALUE_{index}").into(), value);
        variables.insert("GIT_CONFIG_COUNT".into(), (index + 1).to_string().into());
    }
    let mut arguments = launch.command.clone();
    match (arguments.first().and_then(|program| builtin::agent_of(program)), &jail.tmpdir) {
        (Some("claude"), Some(tmpdir)) if !launch.options.landlock_only => {
            hook::settings::add_to_command(&mut arguments, launch.directory.as_deref(), tmpdir)?;
        }
        (Some("codex"), _) if std::io::stdout().is_terminal() => keep_codex_from_its_daemon(&mut arguments),
        _ => {}
    }
    let assignments = variables.into_iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let failed = || "the command or its environment holds a NUL";
    Ok(Command {
        arguments: arguments
            .into_iter()
            .map(|word| CString::new(word.into_vec()))
            .collect::<Result<_, _>>()
            .context(failed)?,
        environment: assignments.map(CString::new).collect::<Result<_, _>>().context(failed)?,
        directory: launch.directory.clone(),
    })
}

/// Interactive Codex hands its commands to a daemon that all sessions share, which must be neither outside the jail
/// nor in it. An older Codex passes over the setting, but not the option, so that goes only where a daemon has run.
fn keep_codex_from_its_daemon(arguments: &mut Vec<OsString>) {
    if !arguments.iter().any(|word| word == "--no-daemon") {
        let has_daemon =
            directory_or("CODEX_HOME", ".codex").is_some_and(|home| home.join("app-server-control").exists());
        arguments
            .insert(1, if has_daemon { "--no-daemon" } else { "--config=features.daemon_auto_start=false" }.into());
    }
}
