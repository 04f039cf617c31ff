//! Where a worktree's branch stands against the one that it would land on.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::branch::short_name;
use super::merge::{Merge, try_merges};
use super::record::WorkspaceRecord;
use super::workspaces::Workspaces;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Ignore, Result};
use crate::core::repo::refs::LogEntry;
use crate::core::repo::{Checkout, Repo};
use crate::status::{Commits, tip_of};
use crate::wording::{counted, shell_word};

/// From this many commits on, resuming a branch is worth a word.
const FAR_BEHIND: usize = 20;

pub(super) struct Position {
    pub target: Bytes,
    pub target_tip: ObjectId,
    pub tip: ObjectId,
    /// The commits that only the worktree has, and those that only the target has. Newest first.
    pub ahead: Vec<ObjectId>,
    pub behind: Vec<ObjectId>,
    pub outlook: Outlook,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    /// It has no commit of its own.
    Untouched,
    Merged,
    Clean,
    Conflicts,
    /// Both sides have moved, and no merge has been tried, or it failed.
    Unknown,
}

impl Workspaces {
    /// `None` if either side has no commit. It runs no git, so the outlook may be left for `try_merging`.
    pub(super) fn position(
        &self,
        checkout: &Checkout,
        commits: &Commits,
    ) -> Result<Option<Position>> {
        let Some(target) = self.target_of(checkout)? else {
            return Ok(None);
        };
        let Some((target_tip, tip)) = self.repo.refs.id_of(&target)?.zip(tip_of(checkout)?) else {
            return Ok(None);
        };
        let (ahead, behind) = (
            commits.only_in(tip, &[target_tip])?,
            commits.only_in(target_tip, &[tip])?,
        );
        let outlook = if ahead.is_empty() {
            let branch = checkout
                .git_dir()
                .map(|git_dir| self.repo.branch_at(git_dir))
                .transpose()?
                .flatten();
            let log = branch
                .filter(|branch| *branch != target)
                .map(|branch| self.repo.refs.log(&branch))
                .transpose()?;
            if has_own_commit(commits, &log.unwrap_or_default(), tip) {
                Outlook::Merged
            } else {
                Outlook::Untouched
            }
        } else if behind.is_empty() {
            Outlook::Clean
        } else if commits.fork(tip, &[target_tip])?.is_none() {
            Outlook::Conflicts
        } else {
            Outlook::Unknown
        };
        Ok(Some(Position {
            target,
            target_tip,
            tip,
            ahead,
            behind,
            outlook,
        }))
    }

    /// The same, with the merge tried.
    pub(super) fn full_position(
        &self,
        checkout: &Checkout,
        commits: &Commits,
    ) -> Result<Option<Position>> {
        let mut position = self.position(checkout, commits)?;
        try_merging(&self.repo, commits, &mut position).map(|()| position)
    }

    /// What someone who is about to work in a workspace may not expect.
    pub(super) fn surprises(&self, checkout: &Checkout) -> Result<Vec<String>> {
        let commits = Commits(self.repo.open()?);
        let Some(position) = self.full_position(checkout, &commits)? else {
            return Ok(Vec::new());
        };
        let (branch, target) = (
            checkout.short_branch()?.unwrap_or_else(|| "HEAD".into()),
            short_name(&position.target),
        );
        let has_base = WorkspaceRecord::of(checkout)?.is_some_and(|record| record.base.is_some());
        let is_at_origin = self.origins_tip(&position.target)? == Some(position.tip) && !has_base;
        let behind = counted(position.behind.len(), "commit");
        Ok(Vec::from_iter(if position.outlook == Outlook::Merged {
            Some(format!(
                "the branch {branch} is already merged into {target}; for new work, choose a new name"
            ))
        } else if is_at_origin && !position.behind.is_empty() {
            let option = format!("--base {}", shell_word(&target));
            Some(format!(
                "{target} is {behind} ahead of origin/{target}, where {branch} starts; to start from it, use {option}"
            ))
        } else {
            (position.behind.len() >= FAR_BEHIND)
                .then(|| format!("the branch {branch} is {behind} behind {target}"))
        }))
    }

    /// Where origin's branch of the same name is.
    pub(super) fn origins_tip(&self, branch: &Bytes) -> Result<Option<ObjectId>> {
        self.repo
            .refs
            .id_of(&branch.replacen("refs/heads/", "refs/remotes/origin/", 1))
    }
}

/// Once a branch is merged, only its log tells its own commits from those that it was merely moved to.
fn has_own_commit(commits: &Commits, log: &[LogEntry], tip: ObjectId) -> bool {
    let action = |entry: &LogEntry| entry.message.to_ascii_lowercase();
    let is_rebase = |entry: &LogEntry| {
        action(entry)
            .split_str(":")
            .next()
            .is_some_and(|verb| verb.starts_with(b"rebase") || verb.ends_with(b"(finish)"))
    };
    let only_moves = |entry: &LogEntry| {
        let (action, verbs) = (
            action(entry),
            ["branch:", "reset:", "checkout:", "clone:", "fetch"],
        );
        let is_forward = action.ends_with(b": fast-forward") && !action.starts_with(b"commit");
        verbs.iter().any(|verb| action.starts_with(verb.as_bytes()))
            || is_forward
            || is_rebase(entry)
    };
    // The first entry is where the branch began.
    let mut made = log
        .iter()
        .enumerate()
        .skip(1)
        .rev()
        .filter(|(_, entry)| !only_moves(entry));
    made.any(|(at, entry)| {
        log[at..].last().is_some_and(is_rebase) || commits.is_in(entry.id, tip).unwrap_or(false)
    })
}

/// Settles each outlook that is unknown.
pub(super) fn try_merging<'a>(
    repo: &Repo,
    commits: &Commits,
    positions: impl IntoIterator<Item = &'a mut Position>,
) -> Result<()> {
    let mut open: Vec<_> = positions
        .into_iter()
        .filter(|position| position.outlook == Outlook::Unknown)
        .collect();
    let pairs: Vec<_> = open
        .iter()
        .map(|position| (position.target_tip, position.tip))
        .collect();
    let (mut squashes, mut touched) = (Vec::new(), HashMap::new());
    for (index, (position, merge)) in open.iter_mut().zip(try_merges(repo, &pairs)?).enumerate() {
        position.outlook = match merge {
            Merge::Clean { tree }
                if tree == commits.tree(position.target_tip)?
                    && !position.files(commits)?.is_empty() =>
            {
                Outlook::Merged
            }
            Merge::Clean { .. } => Outlook::Clean,
            Merge::Conflicted { .. } => {
                squashes.extend(
                    position
                        .possible_squashes(commits, &mut touched)?
                        .into_iter()
                        .map(|commit| (index, commit)),
                );
                Outlook::Conflicts
            }
        };
    }
    // A squash conflicts with its branch once its lines have changed again. It added nothing to the squash itself.
    let pairs: Vec<_> = squashes
        .iter()
        .map(|&(index, commit)| (commit, open[index].tip))
        .collect();
    for ((index, commit), merge) in squashes.into_iter().zip(
        try_merges(repo, &pairs)
            .ignore("looking for a squash")
            .unwrap_or_default(),
    ) {
        if matches!(merge, Merge::Clean { tree } if tree == commits.tree(commit)?) {
            open[index].outlook = Outlook::Merged;
        }
    }
    Ok(())
}

impl Position {
    /// The files that its own commits change.
    fn files(&self, commits: &Commits) -> Result<BTreeSet<Bytes>> {
        Ok(commits
            .differences(commits.fork(self.tip, &[self.target_tip])?, Some(self.tip))?
            .into_keys()
            .collect())
    }

    /// The target's first few commits that change every one of those files. `touched` remembers what each changes.
    fn possible_squashes(
        &self,
        commits: &Commits,
        touched: &mut HashMap<ObjectId, BTreeSet<Bytes>>,
    ) -> Result<Vec<ObjectId>> {
        const MOST_LOOKED_AT: usize = 1000;
        const MOST_TRIED: usize = 8;
        let (files, mut found) = (self.files(commits)?, Vec::new());
        for &commit in self.behind.iter().rev().take(MOST_LOOKED_AT) {
            let changed = match touched.entry(commit) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(
                    commits
                        .differences(commits.first_parent(commit)?, Some(commit))?
                        .into_keys()
                        .collect(),
                ),
            };
            found.extend(files.is_subset(changed).then_some(commit));
            if found.len() == MOST_TRIED {
                break;
            }
        }
        Ok(found)
    }
}
