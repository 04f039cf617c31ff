//! The options and commands. Their names are a promise to users.

mod commands;
mod run;

use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser};

use super::help::after_help;
pub use commands::*;
pub use run::*;

/// Run a command so that it can write only in its own git worktree
#[derive(Parser)]
#[command(name = "wtjail", version, after_help = after_help(), subcommand_value_name = "SUBCOMMAND")]
#[command(
    override_usage = "wtjail [OPTIONS] -- COMMAND [ARG]...\n       wtjail SUBCOMMAND [--json] ..."
)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true
)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<Command>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// An unset shell variable must not stand for the current directory.
fn path() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().try_map(|text| match text.as_encoded_bytes().trim_ascii() {
        [] => Err("it is blank; give a path"),
        _ => Ok(PathBuf::from(text)),
    })
}

/// An unset shell variable must not stand for a check that passes.
fn not_blank(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Err("it is blank")
    } else {
        Ok(text.to_owned())
    }
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    if text.contains('=') {
        Err("give the variable's name, without its value")
    } else {
        not_blank(text)
    }
}
