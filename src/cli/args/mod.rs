//! The options and commands, as clap parses them. Their names are a promise to users.

mod commands;
mod run;
mod shared;
mod values;

use clap::Parser;

use super::help::after_help;
pub use commands::*;
pub use run::{FailingDrift, OrphanFate, RunArgs};
pub use shared::{Format, GrantArgs, PlaceArgs};

/// Run a command so that it can write only in its own git worktree
#[derive(Parser)]
#[command(name = "wtjail", version, after_help = after_help())]
#[command(subcommand_value_name = "SUBCOMMAND")]
#[command(
    override_usage = "wtjail [OPTIONS] -- COMMAND [ARG]...\n       wtjail SUBCOMMAND [--json] ..."
)]
#[command(
    args_conflicts_with_subcommands = true,
    subcommand_negates_reqs = true,
    arg_required_else_help = true,
    args_override_self = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<Command>,
    #[command(flatten)]
    pub run: RunArgs,
}
