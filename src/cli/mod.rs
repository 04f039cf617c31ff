//! The command line: arguments in, text or JSON and an exit status out.

mod agent;
mod args;
mod fleet;
mod help;
mod here;
mod init;
mod inspect;
mod launch;
mod list;
mod log;
mod output;
mod policy;
mod undo;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches};
use nix::sys::resource::{Resource, setrlimit};

use crate::agents;
use crate::agents::HOOKED;
use crate::core::base::text::{for_terminal, print_error};
use crate::core::base::{Error, Ignore, Result};
use crate::core::sys;
use crate::doctor;
use crate::report::Exit;
use args::{Cli, Command, HookCommand, PolicyCommand, RulesCommand};

const CANNOT_START: i32 = 125;

/// The definition of the command line, from which the man page and the completions are generated.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs wtjail with this process's arguments. It may fork, so call it before any thread is started.
pub fn main() -> ExitCode {
    let outcome = std::panic::catch_unwind(|| dispatch(std::env::args_os().collect()));
    let exit = outcome
        .unwrap_or_else(|_| Err(Error::bug("this is a bug in wtjail")))
        .unwrap_or_else(|error| {
            print_error(format_args!("wtjail: {error}"));
            Exit::code(CANNOT_START)
        });
    if let Some(signal) = exit.signal {
        // The command has dumped its own core, if that was wanted.
        setrlimit(Resource::RLIMIT_CORE, 0, 0)
            .and(nix::sys::prctl::set_dumpable(false))
            .ignore("turning core dumps off");
        sys::process::raise_with_default_action(signal);
    }
    ExitCode::from(exit.status() as u8)
}

fn dispatch(arguments: Vec<OsString>) -> Result<Exit> {
    if let Some(command) = HOOKED.shell_command(&arguments) {
        return agent::shell(command);
    }
    match arguments.as_slice() {
        // This runs around an agent's every command, and building the parser would be much of its time.
        [_, word] if word == "hook" => return agent::hook(None),
        [program] if HOOKED.is_hook_program(program) => return agent::hook(None),
        [_, flag, granted, other] if flag == doctor::PROBE_FLAG => {
            return Ok(doctor::probe(granted.as_ref(), other.as_ref()));
        }
        _ => {}
    }
    let parsed = help::grouped(command()).try_get_matches_from(&arguments);
    let cli = match parsed.and_then(|mut matches| Cli::from_arg_matches_mut(&mut matches)) {
        Ok(cli) => cli,
        Err(error) => {
            if error.use_stderr() {
                launch::forget_reports_in(&arguments);
            }
            return usage(&error, arguments.get(1));
        }
    };
    let is_yes = match cli.subcommand {
        None => return launch::run(cli.run),
        Some(Command::Hook {
            action: None,
            agent,
            ..
        }) => return agent::hook(agent.as_deref()),
        Some(Command::Hook {
            action: Some(HookCommand::Install(file)),
            ..
        }) => agent::set_installed(file, true),
        Some(Command::Hook {
            action: Some(HookCommand::Uninstall(file)),
            ..
        }) => agent::set_installed(file, false),
        Some(Command::Rules(RulesCommand::List(format))) => agent::list_rules(format),
        Some(Command::Rules(RulesCommand::Test(format))) => agent::test_rules(format),
        Some(Command::Check {
            paths,
            place,
            grants,
            format,
        }) => policy::check(&paths, &place, &grants, format),
        Some(Command::Policy(PolicyCommand::Show {
            command,
            place,
            grants,
            format,
        })) => policy::show(agents::program_in(&command), &place, &grants, format),
        Some(Command::Snapshot(_)) => inspect::snapshot(),
        Some(Command::Drift { snapshot, format }) => inspect::drift(&snapshot, format),
        Some(Command::Log(options)) => log::run(&options),
        Some(Command::Checkpoints { name, format }) => undo::list(name.as_ref(), format),
        Some(Command::Undo(options)) => undo::run(options),
        Some(Command::Violations(format)) => inspect::violations(format),
        Some(Command::Init(format)) => init::run(format),
        Some(Command::Doctor(format)) => inspect::doctor(format),
        Some(Command::Allow(options)) => fleet::allow(&options),
        Some(Command::Stop { name, format }) => fleet::stop(&name, format),
        Some(Command::Land(options)) => fleet::land(&options),
        Some(Command::Workspace(command)) => workspace::run(command),
    }?;
    Ok(Exit::code(if is_yes { 0 } else { 1 }))
}

/// `first` is the first argument, where a subcommand would be.
fn usage(error: &clap::Error, first: Option<&OsString>) -> Result<Exit> {
    let text = error.render().to_string();
    if !error.use_stderr() {
        return output::raw(text.as_bytes()).map(|()| Exit::code(0));
    }
    let text = text
        .strip_prefix("error: ")
        .map_or(text.clone(), |rest| format!("wtjail: {rest}"));
    text.lines()
        .for_each(|line| print_error(for_terminal(line)));
    let stray = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let word = stray
        .map(ToString::to_string)
        .filter(|word| !word.starts_with('-'));
    if let Some(meant) = word
        .as_deref()
        .filter(|word| first.is_some_and(|first| first == word))
        .and_then(subcommand_like)
    {
        print_error(format_args!("A similar subcommand is:  wtjail {meant}"));
    }
    if word.is_some() || error.kind() == ErrorKind::InvalidSubcommand {
        print_error("To jail a command, put -- before it:  wtjail -- COMMAND");
    }
    Ok(Exit::code(CANNOT_START))
}

/// Clap suggests none where a command may follow `--`, so it is asked again with the subcommands alone.
fn subcommand_like(word: &str) -> Option<String> {
    let names = command().get_subcommands().cloned().collect::<Vec<_>>();
    let error = clap::Command::new("wtjail")
        .subcommands(names)
        .try_get_matches_from(["wtjail", word])
        .err()?;
    match error.get(ContextKind::SuggestedSubcommand)? {
        ContextValue::Strings(similar) => similar.last().cloned(),
        _ => None,
    }
}
