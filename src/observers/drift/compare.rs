//! How two snapshots differ, and whether new commits account for all of it.

use std::collections::{BTreeMap, BTreeSet};

use gix::ObjectId;

use super::snapshot::{Dirty, Snapshot};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;
use crate::report::{Changed, Commit, Drift, PathDrift, PathState};
use crate::status::Commits;

/// One path in two snapshots. It is `None` in a snapshot in which it is clean.
#[derive(Default)]
struct PathChange<'a> {
    before: Option<&'a Dirty>,
    after: Option<&'a Dirty>,
}

/// What a move of the main checkout's commit brought.
#[derive(Default)]
struct Gained {
    commits: Vec<Commit>,
    /// Whether the old commit is in the history of the new one.
    is_forward: bool,
    /// The paths that differ between the two commits.
    paths: BTreeSet<Bytes>,
}

impl Snapshot {
    /// Without `repo`, the new commits are not looked at.
    pub fn drift_to(&self, after: &Self, repo: Option<&Repo>) -> Drift {
        let changes = changed_paths(&self.dirty, &after.dirty);

        // Commits that cannot be read account for nothing, so all drift is then reported in full.
        let gained = repo
            .and_then(|repo| Gained::between(self, after, repo).ignore("reading the new commits"))
            .unwrap_or_default();
        let only_commits = self.head_ref == after.head_ref
            && gained.is_forward
            && changes
                .iter()
                .all(|(path, change)| gained.accounts_for(path, change));

        let paths = changes.iter().map(|(path, change)| PathDrift {
            path: path.to_string(),
            before: state_of(change.before),
            after: state_of(change.after),
        });
        Drift {
            head_ref: changed(self.head_ref.as_ref(), after.head_ref.as_ref()),
            branch_head: changed(self.branch_head.as_ref(), after.branch_head.as_ref()),
            only_commits,
            paths: paths.collect(),
            commits: gained.commits,
        }
    }

    fn commit(&self) -> Result<Option<ObjectId>> {
        let Some(text) = &self.branch_head else {
            return Ok(None);
        };
        let id = text.parse::<ObjectId>();
        id.map(Some).context(|| "a snapshot names no commit")
    }
}

fn changed_paths<'a>(
    before: &'a [Dirty],
    after: &'a [Dirty],
) -> BTreeMap<&'a Bytes, PathChange<'a>> {
    let mut changes: BTreeMap<_, PathChange<'_>> = BTreeMap::new();
    // Most often nothing has changed, among many thousands of paths.
    if before == after {
        return changes;
    }

    for dirty in before {
        changes.entry(&dirty.path).or_default().before = Some(dirty);
    }
    for dirty in after {
        changes.entry(&dirty.path).or_default().after = Some(dirty);
    }
    changes.retain(|_, change| change.before != change.after);
    changes
}

fn state_of(dirty: Option<&Dirty>) -> PathState {
    dirty.map_or(PathState::Clean, |dirty| dirty.state)
}

fn changed<T: ToString>(before: Option<&T>, after: Option<&T>) -> Option<Changed> {
    let before = before.map(T::to_string);
    let after = after.map(T::to_string);
    (before != after).then_some(Changed { before, after })
}

impl Gained {
    fn between(before: &Snapshot, after: &Snapshot, repo: &Repo) -> Result<Self> {
        let old = before.commit()?;
        let new = match after.commit()? {
            Some(new) if Some(new) != old => new,
            _ => return Ok(Self::default()),
        };

        let history = Commits(repo.open()?);
        let ids = history.only_in(new, old.as_slice())?;
        let mut commits = Vec::new();
        for id in ids.into_iter().take(Drift::MOST_COMMITS) {
            commits.push(history.describe(id)?);
        }

        let is_forward = match old {
            Some(old) => history.is_in(old, new)?,
            None => true,
        };
        Ok(Self {
            commits,
            is_forward,
            paths: history.differences(old, Some(new))?.into_keys().collect(),
        })
    }

    /// Whether `path` changed only by being committed.
    fn accounts_for(&self, path: &[u8], change: &PathChange<'_>) -> bool {
        // A nested repository's path ends in a slash until it is committed as a submodule.
        let path = path.strip_suffix(b"/").unwrap_or(path);
        if !self.paths.contains(path) {
            return false;
        }

        // A path that is not clean now must at least have the file that it had.
        match (change.before, change.after) {
            (_, None) => true,
            (Some(before), Some(after)) => before.content.has_same_file(&after.content),
            (None, Some(_)) => false,
        }
    }
}
