//! The options and commands. Their names are a promise to users.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum, ValueHint};

use crate::agents::HOOKED;
use crate::policy::glob::ref_glob;
use crate::policy::host;
use crate::policy::limits::parse_duration;
use crate::workspace::{self, Name};

fn after_help() -> String {
    let agent = HOOKED.name();
    let examples = [
        (format!("wtjail -- {agent}"), "in the linked worktree that you are in"),
        (format!("wtjail --new fix-parser -- {agent}"), "from anywhere in the repository"),
        ("wtjail --in-place -- make test".into(), "in CI's plain checkout"),
    ];
    let examples = examples.map(|(command, place)| format!("  {command:38}{place}\n")).concat();
    format!("Examples:\n{examples}\n{EXIT_STATUS}")
}

const EXIT_STATUS: &str = "\
The exit status is the command's own, or:
  123  --fail-on-drift or --fail-on-violation applied
  124  --timeout or `wtjail stop` ended the command
  125  wtjail could not start, and nothing ran
  126  the command is not executable
  127  the command was not found
The other commands exit 0 for yes or done, 1 for no, and 125 for an error.";

/// Run a command so that it can write only in its own git worktree
#[derive(Parser)]
#[command(name = "wtjail", version, after_help = after_help(), subcommand_value_name = "SUBCOMMAND")]
#[command(override_usage = "wtjail [OPTIONS] -- COMMAND [ARG]...\n       wtjail SUBCOMMAND [--json] ...")]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true, arg_required_else_help = true)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<Command>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct Run {
    /// The command to jail, and its arguments
    #[arg(last = true, required = true, value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,
    /// Print no summary on stderr
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten, next_help_heading = "Where it runs")]
    pub place: Place,
    /// Create the workspace NAME, or reuse it, and run there
    #[arg(long, value_name = "NAME", conflicts_with_all = ["worktree", "in_place"])]
    pub new: Option<Name>,
    #[command(flatten)]
    pub start: Start,
    /// Files that this worker expects to change; refused if a running jail declared any of them
    #[arg(long, value_name = "GLOB")]
    pub touches: Vec<String>,

    #[command(flatten, next_help_heading = "What it may do")]
    pub grants: Grants,
    /// More refs that it may change, such as 'refs/heads/release/*'
    #[arg(long, value_name = "GLOB", value_parser = ref_glob)]
    pub allow_ref: Vec<String>,
    /// Allow no network
    #[arg(long, value_name = "MODE")]
    pub net: Option<Net>,
    /// Allow TCP to this port, and no other network
    #[arg(long, value_name = "PORT", value_delimiter = ',', allow_negative_numbers = true, value_parser = clap::value_parser!(u16).range(1..))]
    pub allow_port: Vec<u16>,
    /// End the command and all its children after 30, 90s, 10m, ...
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// What becomes of processes that outlive the command
    #[arg(long, value_name = "FATE", default_value = "kill")]
    pub orphans: Orphans,
    /// Save nothing for `wtjail undo`
    #[arg(long)]
    pub no_checkpoints: bool,
    /// Use no broker: any ref can be moved, and refusals are not reported
    #[arg(long, conflicts_with_all = ["fail_on_violation", "events", "allow_ref"])]
    pub landlock_only: bool,

    /// Write the JSON report to FILE, however the command ends
    #[arg(long, value_name = "FILE", help_heading = "What it reports", value_parser = path())]
    pub report: Option<PathBuf>,
    /// Write the JSON report to descriptor N
    #[arg(long, value_name = "N", help_heading = "What it reports", allow_negative_numbers = true, value_parser = clap::value_parser!(RawFd).range(0..))]
    pub report_fd: Option<RawFd>,
    /// Append each violation to FILE as a line of JSON, when it happens
    #[arg(long, value_name = "FILE", help_heading = "What it reports", value_parser = path())]
    pub events: Option<PathBuf>,
    /// Exit 123 if the command succeeded but the main checkout changed
    #[arg(long, help_heading = "What it reports", conflicts_with_all = ["no_drift", "in_place"])]
    #[arg(value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "any")]
    pub fail_on_drift: Option<FailingDrift>,
    /// Exit 123 if the command succeeded but a write was refused
    #[arg(long, help_heading = "What it reports")]
    pub fail_on_violation: bool,
    /// Take no snapshots of the main checkout
    #[arg(long, help_heading = "What it reports")]
    pub no_drift: bool,

    /// Take all that the jail may do from the spec on descriptor N. For wtjail itself, and for the library.
    #[arg(long, value_name = "N", hide = true)]
    #[arg(conflicts_with_all = ["policy", "allow", "allow_read", "allow_env", "allow_host", "allow_ref", "net", "allow_port", "timeout", "landlock_only", "no_checkpoints"])]
    pub spec_fd: Option<RawFd>,
    /// Write every event to descriptor N. For the library.
    #[arg(long, value_name = "N", hide = true)]
    pub client_fd: Option<RawFd>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Orphans {
    /// End them when the command ends
    Kill,
    /// Wait until they have ended
    Wait,
    /// Leave them running, still jailed and served
    Keep,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FailingDrift {
    /// Any change
    Any,
    /// Any but new commits on its branch
    Unexplained,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Net {
    None,
}

#[derive(Args)]
pub struct Start {
    /// Branch from REF instead of origin's default branch
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Name the branch; the default is the workspace's name
    #[arg(long, value_name = "BRANCH")]
    pub branch: Option<String>,
    /// Do not fetch origin first
    #[arg(long)]
    pub no_fetch: bool,
}

impl Start {
    pub fn for_workspace(&self) -> workspace::Start {
        workspace::Start { base: self.base.clone(), branch: self.branch.clone(), fetches: !self.no_fetch }
    }
}

#[derive(Args)]
pub struct Place {
    /// Use the worktree at PATH instead of the current one
    #[arg(long, value_name = "PATH", value_hint = ValueHint::DirPath, value_parser = path())]
    pub worktree: Option<PathBuf>,
    /// Take the main checkout as the worktree, as in CI
    #[arg(long)]
    pub in_place: bool,
}

#[derive(Args)]
pub struct Grants {
    /// Add a policy: guarded, strict, tmp, ci, an agent's, or a file of yours
    #[arg(long, value_name = "NAME|FILE", value_hint = ValueHint::FilePath, value_parser = path())]
    pub policy: Vec<PathBuf>,
    /// Also allow writes to PATH, or connections if it is a socket
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
    pub allow: Vec<PathBuf>,
    /// Allow reading PATH, although a policy hides it
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
    pub allow_read: Vec<PathBuf>,
    /// Pass this variable on, although a policy removes it
    #[arg(long, value_name = "NAME", value_parser = variable_name)]
    pub allow_env: Vec<String>,
    /// Reach only these hosts, beside loopback: example.com, *.example.com, @agent, @packages or @remotes
    #[arg(long, value_name = "HOST[:PORT]", value_parser = host::checked)]
    pub allow_host: Vec<String>,
}

#[derive(Args, Clone, Copy)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Workspace(WorkspaceCommand),
    /// Let a worktree's running jails do more, until they end
    Allow(Allow),
    /// End a worktree's jails, and wait for their reports; exit 1 if none is running
    Stop {
        /// The worktree, as `list` names it
        name: String,
        #[command(flatten)]
        format: Format,
    },
    /// Merge a worktree's branch into the one that it was made from, and remove the workspace
    Land(Land),
    /// Say whether a write to each path would be allowed
    Check {
        /// The paths, which need not exist
        #[arg(value_name = "PATH", required = true, value_hint = ValueHint::AnyPath, value_parser = path())]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        grants: Grants,
        #[command(flatten)]
        format: Format,
    },
    /// Print the state of the main checkout, for `drift`
    Snapshot(Format),
    /// Compare the main checkout with a snapshot; exit 1 if it has changed
    Drift {
        /// What `wtjail snapshot` printed, or - for stdin
        #[arg(value_name = "SNAPSHOT_FILE", value_hint = ValueHint::FilePath, value_parser = path())]
        snapshot: PathBuf,
        #[command(flatten)]
        format: Format,
    },
    /// List the repository's runs, newest first
    Log(Log),
    /// List what commands have destroyed in a worktree, newest first
    Checkpoints {
        /// The worktree; the default is the current one
        name: Option<Name>,
        #[command(flatten)]
        format: Format,
    },
    /// Put back the files of the newest checkpoint that has not been undone
    Undo(Undo),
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
    /// Try what this machine can enforce; exit 1 if a jail cannot start
    Doctor(Format),
}

#[derive(Args)]
#[command(group = ArgGroup::new("grant").required(true).multiple(true))]
pub struct Allow {
    /// The worktree, as `list` names it
    pub name: String,
    /// Allow writes to these, as --allow does
    #[arg(group = "grant", value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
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
pub struct Land {
    /// The worktree, as `list` names it
    pub name: String,
    /// Make one commit of all its work
    #[arg(long)]
    pub squash: bool,
    /// The message of the merge or the squash
    #[arg(short, long, allow_hyphen_values = true, value_parser = not_blank)]
    pub message: Option<String>,
    /// Land only if this shell command succeeds, in a jail, on the merged tree
    #[arg(long, value_name = "COMMAND", value_parser = not_blank)]
    pub check: Option<String>,
    /// Keep the workspace and its branch
    #[arg(long)]
    pub keep: bool,
    #[command(flatten)]
    pub format: Format,
    #[command(flatten, next_help_heading = "For the check")]
    pub grants: Grants,
}

#[derive(Args)]
pub struct Remove {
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
}

#[derive(Args)]
pub struct Undo {
    /// The worktree; the default is the current one
    pub name: Option<Name>,
    /// Use this checkpoint; the start of its id is enough
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub to: Option<String>,
    /// Only list the files
    #[arg(long)]
    pub dry_run: bool,
    /// Put back only these files or directories
    #[arg(last = true, value_name = "PATH", value_hint = ValueHint::AnyPath, value_parser = path())]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Log {
    /// Only the runs in this worktree
    pub name: Option<String>,
    /// Show one run in full; the start of its id is enough
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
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
    New(Making),
    /// Bring back a removed, deleted or damaged workspace, and print its path
    Restore(Making),
    /// Print a workspace's path
    Path(Named),
    /// Exit 0 if a workspace is a valid working tree
    Exists(Named),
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
    Remove(Remove),
}

#[derive(Args)]
pub struct Named {
    /// The workspace: letters, digits, _ and -
    pub name: Name,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct Making {
    #[command(flatten)]
    pub named: Named,
    #[command(flatten)]
    pub start: Start,
    /// Print no notes on stderr
    #[arg(short, long)]
    pub quiet: bool,
    #[command(flatten, next_help_heading = "For post_create commands and checkout hooks")]
    pub grants: Grants,
}

#[derive(Subcommand)]
pub enum HookCommand {
    /// Add the hook to the agent's settings
    Install(SettingsFile),
    /// Take the hook out of the agent's settings
    Uninstall(SettingsFile),
}

#[derive(Args)]
pub struct SettingsFile {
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
        place: Place,
        #[command(flatten)]
        grants: Grants,
        #[command(flatten)]
        format: Format,
    },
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
    if text.trim().is_empty() { Err("it is blank") } else { Ok(text.to_owned()) }
}

fn variable_name(text: &str) -> Result<String, &'static str> {
    if text.contains('=') { Err("give the variable's name, without its value") } else { not_blank(text) }
}
