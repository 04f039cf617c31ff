//! The command line: arguments in, text or JSON and an exit status out.
//!
//! Each command is a function that prints its own result. It returns `Ok(true)` for yes or done and
//! `Ok(false)` for no, which become the exit statuses 0 and 1. An error becomes 125.

mod agent;
mod args;
mod descriptors;
mod fleet;
mod help;
mod here;
mod init;
mod inspect;
mod land;
mod launch;
mod launch_line;
mod list;
mod log;
mod output;
mod policy;
mod policy_rows;
mod rules;
mod shim;
mod shim_entry;
mod site;
mod undo;
mod usage;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use nix::sys::prctl::set_dumpable;
use nix::sys::resource::{Resource, setrlimit};

use crate::agents::{self, HOOKED};
use crate::client::PRINT_SPEC_FLAG;
use crate::core::base::{Error, Ignore, Result};
use crate::core::sys::process::raise_with_default_action;
use crate::report::Exit;
use crate::run::forget_report;
use crate::{doctor, shims};
use args::{Cli, Command, PolicyCommand, RulesCommand};
use launch_line::LaunchLine;

/// The exit status for an error of wtjail's own.
const CANNOT_START: i32 = 125;

/// The definition of the command line, from which the man page and the completions are generated.
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs wtjail with this process's arguments. It may fork, so call it before any thread is started.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let outcome = std::panic::catch_unwind(|| dispatch(&arguments))
        .unwrap_or_else(|_| Err(Error::bug("this is a bug in wtjail")));
    let exit = match outcome {
        Ok(exit) => exit,
        Err(error) => {
            output::error(&error);
            if asks_for_json(&arguments) {
                output::error_as_json(&error);
            }
            Exit::code(CANNOT_START)
        }
    };

    // If a signal ended the command, the same signal ends wtjail.
    if let Some(signal) = exit.signal {
        // The command has dumped its own core, if that was wanted.
        setrlimit(Resource::RLIMIT_CORE, 0, 0).ignore("turning core dumps off");
        set_dumpable(false).ignore("turning core dumps off");
        raise_with_default_action(signal);
    }
    ExitCode::from(exit.status() as u8)
}

/// It goes by the words, since they may be what is wrong. A launch has no such option, and a shim's
/// arguments are its program's.
fn asks_for_json(arguments: &[OsString]) -> bool {
    let mut words = arguments
        .iter()
        .skip(1)
        .take_while(|word| *word != "--")
        .peekable();
    let is_subcommand = |word: &&OsString| !word.as_encoded_bytes().starts_with(b"-");
    words.peek().is_some_and(is_subcommand) && words.any(|word| word == "--json")
}

fn dispatch(arguments: &[OsString]) -> Result<Exit> {
    if let Some(command) = HOOKED.shell_command(arguments) {
        return agent::shell(command);
    }
    match arguments {
        // The hook runs around every command of an agent's. Building the parser would be much of
        // its time.
        [_, word] if word == "hook" => return agent::hook(None),
        [program] if HOOKED.is_hook_program(program) => return agent::hook(None),
        [_, flag, file, given @ ..] if flag == shims::ENTRY_FLAG => {
            return shim_entry::enter(file.as_ref(), given);
        }
        [_, flag, granted, other] if flag == doctor::PROBE_FLAG => {
            return Ok(doctor::probe(granted.as_ref(), other.as_ref()));
        }
        [_, flag, dir, program, policies @ ..] if flag == PRINT_SPEC_FLAG => {
            return policy::print_spec(dir.as_ref(), program, policies);
        }
        _ => {}
    }

    let cli = match parse(arguments) {
        Ok(cli) => cli,
        // Clap reports `--help` and `--version` as errors that go to stdout.
        Err(help) if !help.use_stderr() => {
            output::raw(help.render().to_string().as_bytes())?;
            return Ok(Exit::code(0));
        }
        Err(mistake) => {
            launch::forget_reports_in(arguments);
            usage::explain(&mistake, arguments.get(1));
            if asks_for_json(arguments) {
                output::error_as_json(&usage::as_error(&mistake));
            }
            return Ok(Exit::code(CANNOT_START));
        }
    };
    match cli.subcommand {
        Some(command) => run_subcommand(command),
        None => {
            if let Some(report) = &cli.run.report {
                forget_report(report);
            }
            launch::run(LaunchLine::typed(cli.run, arguments)?)
        }
    }
}

fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let mut matches = help::grouped(command()).try_get_matches_from(arguments)?;
    Cli::from_arg_matches_mut(&mut matches)
}

fn run_subcommand(command: Command) -> Result<Exit> {
    let is_yes = match command {
        Command::Hook { action, agent, .. } => match action {
            Some(action) => agent::edit_settings(action)?,
            // The agent's protocol sets the hook's exit status.
            None => return agent::hook(agent.as_deref()),
        },
        Command::Rules(RulesCommand::List(format)) => rules::list(format)?,
        Command::Rules(RulesCommand::Test(format)) => rules::test(format)?,
        Command::Check {
            paths,
            place,
            grants,
            format,
        } => policy::check(&paths, &place, &grants, format)?,
        Command::Policy(PolicyCommand::Show {
            command,
            place,
            grants,
            format,
        }) => policy::show_grants(agents::program_in(&command), &place, &grants, format)?,
        Command::Snapshot(_) => inspect::snapshot()?,
        Command::Drift { snapshot, format } => inspect::drift(&snapshot, format)?,
        Command::Log(options) => log::run(&options)?,
        Command::Checkpoints { name, format } => undo::list(name.as_deref(), format)?,
        Command::Undo(options) => undo::run(options)?,
        Command::Violations(format) => inspect::violations(format)?,
        Command::Init(format) => init::run(format)?,
        Command::Shim(options) => shim::run(&options)?,
        Command::Doctor(format) => inspect::doctor(format)?,
        Command::Allow(options) => fleet::allow(&options)?,
        Command::Stop { name, format } => fleet::stop(&name, format)?,
        Command::Land(options) => land::run(&options)?,
        Command::Workspace(command) => workspace::run(command)?,
    };
    Ok(Exit::code(if is_yes { 0 } else { 1 }))
}
