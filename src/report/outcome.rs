//! The JSON report of one run. Its field names are a promise to users.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::drift::Drift;
use super::time::Time;
use super::violation::Violation;
use crate::core::terms::RunId;

/// All that is known of one run: what `--report` writes, and what `wtjail log --json` lists.
///
/// Bytes of a path or an argument that are not UTF-8 appear as `\xNN`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of the report's format. Adding a field does not change it.
    pub version: u32,
    /// Which run this is. Only the reports of wtjail 0.1 lack it.
    #[serde(default)]
    pub run: Option<Run>,
    /// The command and its arguments.
    pub command: Vec<String>,
    /// The worktree that the command could write.
    pub worktree_root: String,
    /// The main checkout.
    pub meta_root: String,
    /// What confined the command.
    pub enforcement: Enforcement,
    /// How the command ended.
    pub exit: Exit,
    /// Whether the main checkout changed, or that of any of the `others`. `None` if that was not
    /// looked at, or is unknown.
    pub meta_root_state_drift: Option<bool>,
    /// How the main checkout changed.
    pub drift: Option<Drift>,
    /// What was refused, in the order of the first attempts.
    pub violations: Vec<Violation>,
    /// The number of refused attempts that are not in `violations`, which lists at most 1,000.
    pub violations_dropped: u64,
    /// How the worktree differed from its base at the end. `None` if no report was asked for, or if
    /// the worktree cannot be read.
    pub changes: Option<Changes>,
    /// What the run made and left in shared directories such as `/tmp`.
    #[serde(default)]
    pub left_in_tmp: Vec<String>,
    /// The further repositories that the command had a worktree of.
    #[serde(default)]
    pub others: Vec<OtherRepository>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;

    /// Each repository's main checkout, with how it changed if that is known.
    pub(crate) fn drifts(&self) -> impl Iterator<Item = (&str, Option<&Drift>)> {
        let others = self.others.iter();
        [(self.meta_root.as_str(), self.drift.as_ref())]
            .into_iter()
            .chain(others.map(|other| (other.meta_root.as_str(), other.drift.as_ref())))
    }
}

/// One further repository. The fields are those that a [`Report`](crate::Report) has for the first.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OtherRepository {
    /// The worktree that the command could write.
    pub worktree_root: String,
    /// The main checkout.
    pub meta_root: String,
    /// Whether the main checkout changed. `None` if that was not looked at, or is unknown.
    pub meta_root_state_drift: Option<bool>,
    /// How the main checkout changed.
    pub drift: Option<Drift>,
    /// How the worktree differed from its base at the end.
    pub changes: Option<Changes>,
}

impl OtherRepository {
    /// One of which nothing is known yet but where it is.
    pub(crate) fn at(worktree_root: String, meta_root: String) -> Self {
        Self {
            worktree_root,
            meta_root,
            meta_root_state_drift: None,
            drift: None,
            changes: None,
        }
    }

    pub(crate) fn set_drift(&mut self, drift: Option<Drift>) {
        self.meta_root_state_drift = drift.as_ref().map(Drift::happened);
        self.drift = drift;
    }
}

/// Which run a report is of, and how far it has got.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The run's id, which `wtjail log --run` takes.
    pub id: RunId,
    /// The worktree, as `wtjail list` names it.
    pub name: String,
    /// When the command was started.
    pub started: Time,
    /// When the command ended. `None` unless the state is [`RunState::Ended`].
    pub ended: Option<Time>,
    /// How far it has got.
    pub state: RunState,
    /// What it is for. The runs of wtjail 0.2 all read as commands.
    #[serde(default)]
    pub kind: RunKind,
}

/// What a run is for.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// A step in making a workspace or a check's copy, such as a `post_create` command.
    Setup,
    /// The check of a landing.
    Check,
    /// A `pre_remove` command.
    Teardown,
    /// A command that the user gave. A kind from a newer wtjail is read as this one too.
    #[default]
    #[serde(other)]
    Command,
}

impl RunKind {
    pub(crate) const ALL: [Self; 4] = [Self::Command, Self::Setup, Self::Check, Self::Teardown];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Setup => "setup",
            Self::Check => "check",
            Self::Teardown => "teardown",
        }
    }
}

/// How far a run has got.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// The command has yet to end.
    Running,
    /// The report is complete.
    Ended,
    /// The launcher was killed, so the exit and the drift are unknown.
    Lost,
}

/// What confined a run.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Enforcement {
    /// Which layers were in place.
    pub mode: Mode,
    /// The kernel's Landlock ABI.
    pub landlock_abi: u32,
    /// What was not protected, and what went wrong around the command.
    pub notes: Vec<String>,
    /// The names of the variables that a policy's `unset` kept from the command.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub removed_variables: Vec<String>,
}

/// Which layers confine a jail.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Landlock and the broker.
    Broker,
    /// Landlock alone, as with `--landlock-only`.
    LandlockOnly,
}

/// How a command ended: with a code or by a signal, never both. Neither is set while it is unknown.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Exit {
    /// Its exit code.
    pub code: Option<i32>,
    /// The signal that ended it.
    pub signal: Option<i32>,
    /// Whether `--timeout` ended it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
    /// Whether `wtjail stop` ended it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stopped: bool,
}

impl Exit {
    pub(crate) fn code(code: i32) -> Self {
        Self {
            code: Some(code),
            ..Self::default()
        }
    }

    pub(crate) fn signal(signal: i32) -> Self {
        Self {
            signal: Some(signal),
            ..Self::default()
        }
    }

    /// The exit status, as a shell would give it in `$?`.
    pub(crate) fn status(self) -> i32 {
        match self.code {
            Some(code) => code,
            None => 128 + self.signal.unwrap_or(0),
        }
    }

    /// Whether wtjail ended it, whatever it then exited with.
    pub(crate) fn was_cut_short(self) -> bool {
        self.timed_out || self.stopped
    }

    /// Whether it exited 0, without a timeout or a stop.
    pub fn succeeded(self) -> bool {
        self == Self::code(0)
    }
}

/// A word or two, for a table.
impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal) {
            _ if self.timed_out => out.write_str("timed out"),
            _ if self.stopped => out.write_str("stopped"),
            (Some(code), _) => write!(out, "exit {code}"),
            (_, Some(signal)) => write!(out, "signal {signal}"),
            _ => out.write_str("unknown"),
        }
    }
}

/// How a worktree differs from its base, in its commits and in its uncommitted files.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// The worktree's branch. `None` on a detached HEAD.
    pub branch: Option<String>,
    /// The number of commits that the base lacks.
    pub commits: usize,
    /// The files that differ from the base, relative to the worktree.
    pub files: Vec<String>,
    /// With `--touches`: the changed files that were not declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside_touches: Option<Vec<String>>,
}
