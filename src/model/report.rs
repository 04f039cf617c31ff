//! The JSON report of one run. Its field names are a promise to users.

use serde::{Deserialize, Serialize};

use super::Violation;

#[derive(Debug, Serialize)]
pub struct Report {
    pub version: u32,
    pub command: Vec<String>,
    pub worktree_root: String,
    pub meta_root: String,
    pub enforcement: Enforcement,
    pub exit: Exit,
    pub meta_root_state_drift: Option<bool>,
    pub drift: Option<Drift>,
    pub violations: Vec<Violation>,
    pub violations_dropped: u64,
    pub changes: Option<Changes>,
}

impl Report {
    pub const VERSION: u32 = 1;
}

#[derive(Debug, Serialize)]
pub struct Enforcement {
    pub mode: Mode,
    pub landlock_abi: u32,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Broker,
    LandlockOnly,
}

/// How the command ended: with a code or by a signal, never both.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub timed_out: bool,
}

impl Exit {
    pub fn code(code: i32) -> Self {
        Self { code: Some(code), ..Self::default() }
    }

    pub fn signal(signal: i32) -> Self {
        Self { signal: Some(signal), ..Self::default() }
    }

    pub fn succeeded(self) -> bool {
        self == Self::code(0)
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Drift {
    /// The branch that the meta-root has checked out; `null` on either side is a detached HEAD.
    pub head_ref: Option<Changed>,
    pub branch_head: Option<Changed>,
    pub paths: Vec<PathDrift>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Changed {
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct PathDrift {
    pub path: String,
    pub before: PathState,
    pub after: PathState,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PathState {
    #[default]
    Clean,
    Staged,
    Modified,
    Deleted,
    Untracked,
    Conflicted,
}

impl PathState {
    fn word(self) -> &'static str {
        match self {
            Self::Clean => "clean",
            Self::Staged => "staged",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
            Self::Untracked => "untracked",
            Self::Conflicted => "conflicted",
        }
    }
}

impl Drift {
    pub fn happened(&self) -> bool {
        *self != Self::default()
    }

    /// One line for each thing that changed, with at most `most_paths` paths named.
    pub fn lines(&self, most_paths: usize) -> Vec<String> {
        let sides = |changed: &Changed, absent: &str| {
            let [before, after] = [&changed.before, &changed.after].map(|side| side.as_deref().unwrap_or(absent));
            format!("{before} -> {after}")
        };
        let mut lines = Vec::new();
        lines.extend(self.head_ref.as_ref().map(|changed| format!("HEAD: {}", sides(changed, "detached"))));
        lines.extend(self.branch_head.as_ref().map(|changed| format!("commit: {}", sides(changed, "none"))));
        lines.extend(self.paths.iter().take(most_paths).map(|drift| match drift.before == drift.after {
            true => format!("{}: still {}, with other content", drift.path, drift.after.word()),
            false => format!("{}: {} -> {}", drift.path, drift.before.word(), drift.after.word()),
        }));
        if self.paths.len() > most_paths {
            lines.push(format!("and {} more", self.paths.len() - most_paths));
        }
        lines
    }
}

/// A worktree against its base, committed or not.
#[derive(Clone, Debug, Serialize)]
pub struct Changes {
    pub branch: Option<String>,
    pub commits: usize,
    pub files: Vec<String>,
    /// With `--touches`: the changed files that were not declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside_touches: Option<Vec<String>>,
}
