//! The options of a launch.
//!
//! Doc comments on fields are the help text, so notes for the reader are plain comments.

use std::ffi::OsString;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint, value_parser};

use super::shared::{GrantArgs, PlaceArgs, StartArgs};
use super::values::{path, run_id, run_kind};
use crate::core::base::glob::ref_glob;
use crate::core::terms::RunId;
use crate::policy::units::parse_duration;
use crate::report::RunKind;
use crate::workspace::{Name, Notes};

#[derive(Args)]
pub struct RunArgs {
    /// The command to jail, and its arguments
    #[arg(last = true, required = true, value_hint = ValueHint::CommandName)]
    pub command: Vec<OsString>,
    /// Print no summary on stderr
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten, next_help_heading = "Where it runs")]
    pub place: PlaceArgs,
    /// Create the workspace NAME, or reuse it, and run there
    #[arg(long, value_name = "NAME", conflicts_with_all = ["worktree", "in_place"])]
    pub new: Option<Name>,
    #[command(flatten)]
    pub start: StartArgs,
    /// Files that this worker expects to change; refused if a running jail declared any of them
    #[arg(long, value_name = "GLOB")]
    pub touches: Vec<String>,

    #[command(flatten, next_help_heading = "What it may do")]
    pub grants: GrantArgs,
    /// More refs that it may change, such as 'refs/heads/release/*'
    #[arg(long, value_name = "GLOB", value_parser = ref_glob)]
    pub allow_ref: Vec<String>,
    /// Allow no network
    #[arg(long, value_name = "MODE")]
    pub net: Option<NetMode>,
    /// Allow TCP to this port, and no other network
    #[arg(
        long,
        value_name = "PORT",
        value_delimiter = ',',
        allow_negative_numbers = true
    )]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub allow_port: Vec<u16>,
    /// End the command and all its children after 30, 90s, 10m, ...
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// What becomes of processes that outlive the command
    #[arg(long, value_name = "FATE", default_value = "kill")]
    pub orphans: OrphanFate,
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
    #[arg(long, value_name = "N", help_heading = "What it reports")]
    #[arg(allow_negative_numbers = true, value_parser = value_parser!(RawFd).range(0..))]
    pub report_fd: Option<RawFd>,
    /// Append each violation to FILE as a line of JSON, when it happens
    #[arg(long, value_name = "FILE", help_heading = "What it reports", value_parser = path())]
    pub events: Option<PathBuf>,
    /// Exit 123 if the command succeeded but the main checkout changed
    #[arg(long, help_heading = "What it reports", conflicts_with_all = ["no_drift", "in_place"])]
    #[arg(value_name = "WHICH", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "any")]
    pub fail_on_drift: Option<FailingDrift>,
    /// Exit 123 if the command succeeded but a write was refused
    #[arg(long, help_heading = "What it reports")]
    pub fail_on_violation: bool,
    /// Take no snapshots of the main checkout
    #[arg(long, help_heading = "What it reports")]
    pub no_drift: bool,

    /// Take all that the jail may do from the spec on descriptor N. For wtjail itself, and for the
    /// library.
    #[arg(long, value_name = "N", hide = true)]
    #[arg(conflicts_with_all = [
        "policy", "allow", "allow_read", "allow_env", "allow_host", "allow_ref", "net",
        "allow_port", "timeout", "landlock_only", "no_checkpoints", "max_memory", "keep_free",
    ])]
    pub spec_fd: Option<RawFd>,
    /// What the run is for. For wtjail itself.
    #[arg(long, hide = true, requires = "spec_fd", value_parser = run_kind)]
    pub run_kind: Option<RunKind>,
    /// The run's id. For wtjail itself.
    #[arg(long, hide = true, requires = "spec_fd", value_parser = run_id)]
    pub run_id: Option<RunId>,
    /// Write every event to descriptor N. For the library.
    #[arg(long, value_name = "N", hide = true)]
    pub client_fd: Option<RawFd>,
}

impl RunArgs {
    pub fn notes(&self) -> Notes {
        if self.quiet {
            Notes::Hidden
        } else {
            Notes::Shown
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OrphanFate {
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
pub enum NetMode {
    None,
}
