//! How the main checkout changed between two snapshots.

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
    /// Whether its branch moved forward and nothing else happened: each path that changed did so by being committed.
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
        format!(
            "{} \"{}\" by {}",
            self.id.get(..7).unwrap_or_default(),
            shortened(&self.subject, 60),
            self.author
        )
    }
}

/// A value that changed.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// At the start.
    pub before: Option<String>,
    /// At the end.
    pub after: Option<String>,
}

/// A file that changed. If both states are the same, its content did.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathDrift {
    /// Relative to the main checkout.
    pub path: String,
    /// At the start.
    pub before: PathState,
    /// At the end.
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
        if self.before == self.after {
            format!(
                "{}: still {}, with other content",
                self.path,
                self.after.word()
            )
        } else {
            format!(
                "{}: {} -> {}",
                self.path,
                self.before.word(),
                self.after.word()
            )
        }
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
    /// Whether anything changed.
    pub fn happened(&self) -> bool {
        *self != Self::default()
    }

    pub(crate) const MOST_COMMITS: usize = 200;

    /// All that needs saying, if commits are all that happened.
    pub(crate) fn calm_line(&self) -> Option<String> {
        let newest = self.commits.first().filter(|_| self.only_commits)?.line();
        Some(match self.commits.len() {
            1 => format!("the main checkout gained a commit during the run: {newest}"),
            count => {
                let or_more = if count == Self::MOST_COMMITS {
                    " or more"
                } else {
                    ""
                };
                format!(
                    "the main checkout gained {count}{or_more} commits during the run, up to {newest}"
                )
            }
        })
    }

    /// One line for each thing that changed, with at most `most_paths` paths named.
    pub(crate) fn lines(&self, most_paths: usize) -> Vec<String> {
        let sides = |changed: &Changed, absent: &str| {
            let [before, after] =
                [&changed.before, &changed.after].map(|side| side.as_deref().unwrap_or(absent));
            format!("{before} -> {after}")
        };
        let mut lines = Vec::new();
        lines.extend(
            self.head_ref
                .as_ref()
                .map(|changed| format!("HEAD: {}", sides(changed, "detached"))),
        );
        lines.extend(
            self.branch_head
                .as_ref()
                .map(|changed| format!("commit: {}", sides(changed, "none"))),
        );
        lines.extend(
            self.commits
                .iter()
                .take(most_paths)
                .map(|commit| format!("new commit {}", commit.line())),
        );
        if self.commits.len() > most_paths {
            lines.push(format!(
                "and {}",
                counted(self.commits.len() - most_paths, "more commit")
            ));
        }
        lines.extend(self.paths.iter().take(most_paths).map(PathDrift::line));
        if self.paths.len() > most_paths {
            lines.push(format!("and {} more", self.paths.len() - most_paths));
        }
        lines
    }
}
