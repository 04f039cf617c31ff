//! The options of a launch, some of which the commands share.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};

use super::{path, variable_name};
use crate::core::base::glob::ref_glob;
use crate::spec::host;
use crate::spec::limits::parse_duration;
use crate::workspace;
use crate::workspace::Name;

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
        workspace::Start {
            base: self.base.clone(),
            branch: self.branch.clone(),
            fetches: !self.no_fetch,
        }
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
