//! The commands, and the options of each.
//!
//! Doc comments here are the help text, so notes for the reader are plain comments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Subcommand, ValueEnum, ValueHint};

use super::shared::{Format, GrantArgs, PlaceArgs, StartArgs};
use super::values::{not_blank, path, program_name};
use crate::core::base::glob::ref_glob;
use crate::policy::units::parse_duration;
use crate::spec::host;
use crate::workspace::Name;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Workspace(WorkspaceCommand),
    /// Let a worktree's running jails do more, until they end
    Allow(AllowArgs),
    /// End a worktree's jails or its check, and wait for them; exit 1 if none is running
    Stop {
        /// The worktree, as `list` names it
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Merge a worktree's branch into the one that it was made from, and remove the workspace
    Land(LandArgs),
    /// Say whether a write to each path would be allowed
    Check {
        /// The paths, which need not exist
        #[arg(value_name = "PATH", required = true)]
        #[arg(value_hint = ValueHint::AnyPath, value_parser = path())]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        place: PlaceArgs,
        #[command(flatten)]
        grants: GrantArgs,
        #[command(flatten)]
        format: Format,
    },
    /// Print the state of the main checkout, for `drift`
    Snapshot(Format),
    /// Compare the main checkout with a snapshot; exit 1 if it has changed
    Drift {
        /// What `wtjail snapshot` printed, or - for stdin
        #[arg(value_name = "SNAPSHOT_FILE")]
        #[arg(value_hint = ValueHint::FilePath, value_parser = path())]
        snapshot: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// List the repository's runs, newest first
    Log(LogArgs),
    /// List what commands have destroyed in a worktree, newest first
    Checkpoints {
        /// The worktree, by its name or its path; the default is the current one
        name: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Put back the files of the newest checkpoint that has not been undone
    Undo(UndoArgs),
    /// Inside a jail: list what has been refused so far, and why
    Violations(Format),
    /// Answer an agent's hook event on stdin, or install the hook
    Hook {
        #[command(subcommand)]
        action: Option<HookCommand>,
        /// The agent that sends the event, if it is not the one that the hook is installed for
        #[arg(long, value_name = "NAME", hide = true)]
        agent: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List or test the hook's advisory rules
    #[command(subcommand)]
    Rules(RulesCommand),
    /// Show what the policies grant
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Write a .wtjail.toml that fits this project, with the guarded policy; exit 1 if there is one
    Init(Format),
    /// Write executables that run programs jailed, for launchers that take only a path or a name
    Shim(ShimArgs),
    /// Try what this machine can enforce; exit 1 if a jail cannot start
    Doctor(Format),
}

#[derive(Args)]
#[command(group = ArgGroup::new("grant").required(true).multiple(true))]
#[command(
    override_usage = "wtjail allow [OPTIONS] <NAME> [PATH]... [--ref <GLOB>] [--host <HOST>]"
)]
pub struct AllowArgs {
    /// The worktree, as `list` names it
    pub name: String,
    /// Allow writes to these, as --allow does
    #[arg(group = "grant", value_name = "PATH")]
    #[arg(value_hint = ValueHint::AnyPath, value_parser = path())]
    pub paths: Vec<PathBuf>,
    /// Allow changes to these refs, as --allow-ref does
    #[arg(group = "grant", long = "ref", value_name = "GLOB", value_parser = ref_glob)]
    pub refs: Vec<String>,
    /// Allow connections to this host, as --allow-host does
    #[arg(group = "grant", long = "host", value_name = "HOST", value_parser = host::checked)]
    pub hosts: Vec<String>,
    /// Also keep it for this project, in your config; no jail needs to be running
    #[arg(long)]
    pub save: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct ShimArgs {
    /// The programs, by their names on PATH
    #[arg(value_name = "NAME", required = true, value_parser = program_name)]
    #[arg(value_hint = ValueHint::CommandName)]
    pub names: Vec<String>,
    /// What a shim does outside a linked worktree
    #[arg(long, value_name = "WHAT", default_value = "refuse")]
    pub outside: OutsideChoice,
    /// Remove the shims; exit 1 if one is not there
    #[arg(long, conflicts_with_all = ["outside", "GrantArgs"])]
    pub remove: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "For its jails")]
    pub grants: GrantArgs,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OutsideChoice {
    /// Answer a question for the version or help, and otherwise exit 125
    Refuse,
    /// Run the program unjailed
    Run,
}

#[derive(Args)]
pub struct LandArgs {
    /// The worktree, as `list` names it
    pub name: String,
    /// Make one commit of all its work
    #[arg(long)]
    pub squash: bool,
    /// The message of the merge or the squash
    #[arg(short, long, allow_hyphen_values = true, value_parser = not_blank)]
    pub message: Option<String>,
    /// Land only if this shell command succeeds, in a jail, on the merged tree; the default is
    /// the setting `check`
    #[arg(long, value_name = "COMMAND", value_parser = not_blank)]
    pub check: Option<String>,
    /// End the check, and each command of its set-up, after 30, 90s, 10m, ...
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Keep the workspace and its branch
    #[arg(long)]
    pub keep: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "For the check and pre_remove")]
    pub grants: GrantArgs,
}

#[derive(Args)]
pub struct RemoveArgs {
    /// The workspaces
    #[arg(value_name = "NAME", required_unless_present = "merged")]
    pub name: Vec<Name>,
    /// Remove every workspace whose commits have all landed
    #[arg(long, conflicts_with_all = ["name", "force"])]
    pub merged: bool,
    /// Delete its branch too, if wtjail made it and its commits are held elsewhere
    #[arg(long)]
    pub delete_branch: bool,
    /// Remove it even if work is lost or a jail is running there
    #[arg(short, long)]
    pub force: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "For pre_remove")]
    pub grants: GrantArgs,
}

#[derive(Args)]
pub struct UndoArgs {
    /// The worktree, by its name or its path; the default is the current one
    pub name: Option<String>,
    /// Use this checkpoint; the start of its id is enough
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub to: Option<String>,
    /// Only list the files
    #[arg(long)]
    pub dry_run: bool,
    /// Put back only these files or directories
    #[arg(last = true, value_name = "PATH")]
    #[arg(value_hint = ValueHint::AnyPath, value_parser = path())]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct LogArgs {
    /// Only the runs in this worktree
    pub name: Option<String>,
    /// Show one run in full; the start of its id is enough
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub run: Option<String>,
    /// Print events as they happen
    #[arg(short, long)]
    pub follow: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum WorkspaceCommand {
    /// Create a workspace, and print its path
    New(NewArgs),
    /// Bring back a removed, deleted or damaged workspace, and print its path
    Restore(NewArgs),
    /// Print a worktree's path
    Path {
        /// The worktree, as `wtjail list` names it
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Exit 0 if a workspace is a valid working tree
    Exists(NameArgs),
    /// Show each worktree's state, its last run, and whether its work has landed
    List {
        /// Print only the names, for shell completion
        #[arg(long, hide = true)]
        names: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Show a worktree's commits and files against its base
    Changes {
        /// The worktree; the default is the current one
        name: Option<String>,
        /// Print the diff
        #[arg(long)]
        patch: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Remove workspaces, and keep their branches
    Remove(RemoveArgs),
}

#[derive(Args)]
pub struct NameArgs {
    /// The workspace: letters, digits, _ and -
    pub name: Name,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct NewArgs {
    #[command(flatten)]
    pub named: NameArgs,
    #[command(flatten)]
    pub start: StartArgs,
    /// Print no notes on stderr
    #[arg(short, long)]
    pub quiet: bool,
    #[command(
        flatten,
        next_help_heading = "For post_create commands and checkout hooks"
    )]
    pub grants: GrantArgs,
}

#[derive(Subcommand)]
pub enum HookCommand {
    /// Add the hook to the agent's settings
    Install(InstallArgs),
    /// Take the hook out of the agent's settings
    Uninstall(InstallArgs),
}

#[derive(Args)]
pub struct InstallArgs {
    /// The file to edit; the default is the agent's own, in your home directory
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = path())]
    pub settings: Option<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Subcommand)]
pub enum RulesCommand {
    /// List the rules in force
    List(Format),
    /// Run each rule's examples
    Test(Format),
}

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// List every grant in force, with the file that it came from
    Show {
        /// The command, whose name may add an agent's profile
        #[arg(last = true)]
        command: Vec<OsString>,
        #[command(flatten)]
        place: PlaceArgs,
        #[command(flatten)]
        grants: GrantArgs,
        #[command(flatten)]
        format: Format,
    },
}
