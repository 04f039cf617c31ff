//! The JSON report of one run. Its field names are a promise to users.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::core::terms::RunId;
use crate::report::{Drift, Time, Violation};

/// All that is known of one run: what `--report` writes, and what `wtjail log --json` lists.
///
/// Bytes of a path or an argument that are not UTF-8 appear as `\xNN`.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// That of this format. Adding a field does not change it.
    pub version: u32,
    /// Only reports of wtjail 0.1 lack it.
    #[serde(default)]
    pub run: Option<Run>,
    /// The command and its arguments.
    pub command: Vec<String>,
    /// The worktree that it could write.
    pub worktree_root: String,
    /// The main checkout.
    pub meta_root: String,
    /// What held it.
    pub enforcement: Enforcement,
    /// How it ended.
    pub exit: Exit,
    /// Whether the main checkout changed. `None` if that was not looked at, or is unknown.
    pub meta_root_state_drift: Option<bool>,
    /// How it changed.
    pub drift: Option<Drift>,
    /// What was refused, in the order of the first attempts.
    pub violations: Vec<Violation>,
    /// The attempts that are not in `violations`, which holds 1,000.
    pub violations_dropped: u64,
    /// The worktree at the end. `None` if no report was asked for, or if it cannot be read.
    pub changes: Option<Changes>,
    /// What the run made in `/tmp` and its like, and left there.
    #[serde(default)]
    pub left_in_tmp: Vec<String>,
}

impl Report {
    pub(crate) const VERSION: u32 = 1;
}

/// Which run a report is of, and how far it has got.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// What `wtjail log --run` takes.
    pub id: RunId,
    /// The worktree, as `wtjail list` names it.
    pub name: String,
    /// When the command was started.
    pub started: Time,
    /// `None` unless the state is [`RunState::Ended`].
    pub ended: Option<Time>,
    /// How far it has got.
    pub state: RunState,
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

/// What held a run.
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

/// Which layers hold a jail.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// Landlock and the broker.
    Broker,
    /// Landlock alone, as with `--landlock-only`.
    LandlockOnly,
}

/// How a command ended: with a code or by a signal, never both. It has neither while that is unknown.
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

    /// As a shell would give it.
    pub(crate) fn status(self) -> i32 {
        self.code.unwrap_or(128 + self.signal.unwrap_or(0))
    }

    /// Whether wtjail ended it, whatever it then exited with.
    pub(crate) fn was_cut_short(self) -> bool {
        self.timed_out || self.stopped
    }

    /// Whether it exited 0, in time.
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

/// A worktree against its base, committed or not.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// `None` on a detached HEAD.
    pub branch: Option<String>,
    /// The number of commits that the base lacks.
    pub commits: usize,
    /// The files that differ from the base, relative to the worktree.
    pub files: Vec<String>,
    /// With `--touches`: the changed files that were not declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outside_touches: Option<Vec<String>>,
}
