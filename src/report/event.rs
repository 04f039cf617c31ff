//! The events of a run. The report, the summary, `--events` and the log are all made from them.

use serde::{Deserialize, Serialize};

use super::drift::Drift;
use super::outcome::{Changes, Enforcement, Exit, OtherRepository, RunKind};
use super::time::Time;
use super::violation::Violation;
use crate::core::base::Error;
use crate::core::terms::RunId;

/// One thing that happened in a run. In JSON it is one flat object, whose `event` names its kind.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// The run that it is part of.
    pub run: RunId,
    /// That run's worktree, as `wtjail list` names it.
    pub name: String,
    /// When it happened.
    pub time: Time,
    /// The jailed process that caused it, if one did and is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Process>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// A process in a jail.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// Its process id.
    pub pid: u32,
    /// The name of its program.
    pub program: String,
}

/// What an event says.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// The command starts. This is a run's first event.
    Started(Start),
    /// Something was refused. Its `count` is the number of attempts that this event stands for.
    Refused(Violation),
    /// More attempts were refused, and are only counted.
    Dropped {
        /// The number of attempts.
        count: u64,
    },
    /// The operator has widened the jail, with `wtjail allow`.
    Allowed(Allowed),
    /// A remark for the report.
    Note {
        /// The remark, in one line.
        text: String,
    },
    /// A remark that the summary shows too.
    Warning {
        /// The remark, in one line.
        text: String,
    },
    /// The command has ended. Processes that `--orphans keep` left may still be refused later.
    Ended(Ending),
    /// The launcher was killed before the command had ended.
    Lost,
    /// The jail could not be started, and nothing ran. This is the only event of such a launch.
    Failed {
        /// Why it could not be started.
        error: Error,
    },
    /// An event of a newer wtjail.
    #[serde(other)]
    Unknown,
}

/// What `wtjail allow` added to a running jail.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Allowed {
    /// Paths that it may write.
    pub paths: Vec<String>,
    /// Globs over refs that it may change.
    pub refs: Vec<String>,
    /// Hosts that it may reach.
    pub hosts: Vec<String>,
}

impl Allowed {
    /// Everything that was allowed, separated by commas.
    pub(crate) fn listed(&self) -> String {
        let all = [self.paths.as_slice(), &self.refs, &self.hosts].concat();
        all.join(", ")
    }
}

/// What is known of a run when it starts. The fields are those of a [`Report`](crate::Report).
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Start {
    /// The version of the format of this run's events.
    pub version: u32,
    /// What the run is for.
    #[serde(default)]
    pub kind: RunKind,
    /// The command and its arguments.
    pub command: Vec<String>,
    /// The worktree that the command can write.
    pub worktree_root: String,
    /// The main checkout.
    pub meta_root: String,
    /// What confines the command.
    pub enforcement: Enforcement,
    /// The further repositories that the command has a worktree of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<OtherRepository>,
}

impl Start {
    pub(crate) const VERSION: u32 = 1;
}

/// What is found out when a run ends. The fields are those of a [`Report`](crate::Report).
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ending {
    /// How the command ended.
    pub exit: Exit,
    /// How the main checkout changed. `None` if that was not looked at, or is unknown.
    pub drift: Option<Drift>,
    /// How the worktree differs from its base.
    pub changes: Option<Changes>,
    /// What the run made and left in shared directories such as `/tmp`.
    #[serde(default)]
    pub left_in_tmp: Vec<String>,
    /// The further repositories that the command has a worktree of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<OtherRepository>,
}

impl Ending {
    /// Whether any main checkout changed. It is unknown unless one did, or all are known not to.
    pub(crate) fn has_drifted(&self) -> Option<bool> {
        let mut answers = vec![self.drift.as_ref().map(Drift::happened)];
        answers.extend(self.others.iter().map(|other| other.meta_root_state_drift));

        if answers.contains(&Some(true)) {
            Some(true)
        } else if answers.contains(&None) {
            None
        } else {
            Some(false)
        }
    }
}
