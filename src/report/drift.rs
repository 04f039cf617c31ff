//! How the main checkout changed between two snapshots, and how that is put into words.

use serde::{Deserialize, Serialize};

use crate::wording::{counted, shortened};

/// How the main checkout changed during a run, whoever changed it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// The branch that it has checked out. `None` on either side is a detached HEAD.
    pub head_ref: Option<Changed>,
    /// The commit that it has checked out.
    pub branch_head: Option<Changed>,
    /// The files whose state or uncommitted content changed.
    pub paths: Vec<PathDrift>,
    /// The commits that it has gained, newest first. At most 200 are listed.
    #[serde(default)]
    pub commits: Vec<Commit>,
    /// Whether its branch moved forward and nothing else happened: each path that changed did so by
    /// being committed.
    #[serde(default)]
    pub only_commits: bool,
}

/// A commit that the main checkout has gained.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Commit {
    /// Its full hash.
    pub id: String,
    /// The first line of its message.
    pub subject: String,
    /// Its author's name.
    pub author: String,
}

impl Commit {
    fn line(&self) -> String {
        let short_id = self.id.get(..7).unwrap_or(&self.id);
        let subject = shortened(&self.subject, 60);
        format!("{short_id} \"{subject}\" by {}", self.author)
    }
}

/// A value that changed.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// The value at the start of the run.
    pub before: Option<String>,
    /// The value at the end of the run.
    pub after: Option<String>,
}

impl Changed {
    /// "BEFORE -> AFTER", with the word `absent` for a side that has no value.
    fn transition(&self, absent: &str) -> String {
        let before = self.before.as_deref().unwrap_or(absent);
        let after = self.after.as_deref().unwrap_or(absent);
        format!("{before} -> {after}")
    }
}

/// A file that changed. If both states are the same, its content did.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathDrift {
    /// Its path, relative to the main checkout.
    pub path: String,
    /// Its state at the start of the run.
    pub before: PathState,
    /// Its state at the end of the run.
    pub after: PathState,
}

/// A file's state, as `git status` sees it.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PathState {
    /// As in HEAD, or ignored, or absent.
    #[default]
    Clean,
    /// Changed in the index alone.
    Staged,
    /// Different from the index.
    Modified,
    /// Tracked, and missing.
    Deleted,
    /// Neither tracked nor ignored.
    Untracked,
    /// In an unresolved merge.
    Conflicted,
}

impl PathDrift {
    fn line(&self) -> String {
        let path = &self.path;
        let after = self.after.word();
        if self.before == self.after {
            return format!("{path}: still {after}, with other content");
        }
        format!("{path}: {} -> {after}", self.before.word())
    }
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
    /// The limit on the length of `commits`.
    pub(crate) const MOST_COMMITS: usize = 200;

    /// Whether anything changed.
    pub fn happened(&self) -> bool {
        *self != Self::default()
    }

    /// The whole drift in one line, if commits are all that happened.
    pub(crate) fn commits_only_line(&self) -> Option<String> {
        if !self.only_commits {
            return None;
        }
        let newest = self.commits.first()?.line();

        let count = self.commits.len();
        let gained = match count {
            1 => "a commit during the run:".to_owned(),
            Self::MOST_COMMITS => format!("{count} or more commits during the run, up to"),
            _ => format!("{count} commits during the run, up to"),
        };
        Some(format!("the main checkout gained {gained} {newest}"))
    }

    /// One line for each thing that changed. At most `limit` commits and `limit` paths are named.
    pub(crate) fn lines(&self, limit: usize) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(branch) = &self.head_ref {
            lines.push(format!("HEAD: {}", branch.transition("detached")));
        }
        if let Some(commit) = &self.branch_head {
            lines.push(format!("commit: {}", commit.transition("none")));
        }

        for commit in self.commits.iter().take(limit) {
            lines.push(format!("new commit {}", commit.line()));
        }
        if self.commits.len() > limit {
            let rest = counted(self.commits.len() - limit, "more commit");
            lines.push(format!("and {rest}"));
        }

        for path in self.paths.iter().take(limit) {
            lines.push(path.line());
        }
        if self.paths.len() > limit {
            lines.push(format!("and {} more", self.paths.len() - limit));
        }
        lines
    }
}
