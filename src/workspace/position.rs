//! Where a worktree's branch stands against its target, which is the branch that it would land on.
//!
//! It relies on the history, on the branch's reflog, and on trial merges that change nothing.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::branch::target_of;
use super::held::{BranchWork, Held, Prover};
use super::merge::{Merge, MergeTarget};
use super::merge_settings::MergeSettings;
use super::workspaces::Workspaces;
use super::worktrees::branch_of;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Ignore, Result};
use crate::core::repo::refs::LogEntry;
use crate::core::repo::{Checkout, Repo};
use crate::status::{Commits, tip_of};

/// How many of the target's commits are searched for a squash of the branch.
const MAX_SQUASH_SEARCH: usize = 1000;
/// How many possible squashes of one branch get a trial merge.
const MAX_SQUASH_CANDIDATES: usize = 8;

/// The files that each commit changes, for the commits that have been looked at.
type ChangedFiles = HashMap<ObjectId, BTreeSet<Bytes>>;

pub(super) struct Position {
    /// The full name of the target.
    pub target: Bytes,
    pub target_tip: ObjectId,
    pub tip: ObjectId,
    /// The commits that only the worktree has, newest first.
    pub ahead: Vec<ObjectId>,
    /// The commits that only the target has, newest first.
    pub behind: Vec<ObjectId>,
    pub outlook: Outlook,
    /// The same against origin's branch of the target's name, if that has commits which the target
    /// lacks. A forge may have merged the work there.
    pub on_origin: Option<Box<Self>>,
}

/// What landing the branch would come to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    /// The branch has no commit of its own.
    Untouched,
    /// Its tip is in the target's history, or one of the target's commits holds all of its work.
    Merged,
    Clean,
    Conflicts,
    /// Both sides have moved, and a merge has not been tried or has failed.
    Unknown,
}

impl Position {
    /// Returns `None` if either side has no commit.
    ///
    /// It runs no git, so it may leave the outlook unknown for `try_merging` to settle.
    pub fn of(
        workspaces: &Workspaces,
        checkout: &Checkout,
        commits: &Commits,
    ) -> Result<Option<Self>> {
        let repo = &workspaces.repo;
        let Some(target) = target_of(checkout, workspaces.settings.default_branch.as_deref())?
        else {
            return Ok(None);
        };
        let target_tip = repo.refs.id_of(&target)?;
        let Some((target_tip, tip)) = target_tip.zip(tip_of(checkout)?) else {
            return Ok(None);
        };

        let mut position = Self::against(checkout, commits, &target, target_tip, tip)?;
        if !position.ahead.is_empty()
            && let Some(origins) = origins_tip(repo, &target)?
            && !commits.is_in(origins, target_tip)?
        {
            let on_origin = Self::against(checkout, commits, &target, origins, tip)?;
            if on_origin.outlook == Outlook::Untouched {
                position.outlook = Outlook::Untouched;
            }
            position.on_origin = Some(Box::new(on_origin));
        }
        Ok(Some(position))
    }

    fn against(
        checkout: &Checkout,
        commits: &Commits,
        target: &Bytes,
        target_tip: ObjectId,
        tip: ObjectId,
    ) -> Result<Self> {
        let repo = &checkout.repo;
        let ahead = commits.only_in(tip, &[target_tip])?;
        let behind = commits.only_in(target_tip, &[tip])?;
        let outlook = if ahead.is_empty() {
            let log = match branch_of(repo, checkout)? {
                Some(branch) if branch != *target => repo.refs.log(&branch)?,
                _ => Vec::new(),
            };
            if has_own_commit(commits, &log, tip) {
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
        Ok(Self {
            target: target.clone(),
            target_tip,
            tip,
            ahead,
            behind,
            outlook,
            on_origin: None,
        })
    }

    /// Whether the target holds all of its work, here or on origin.
    pub fn is_merged(&self) -> bool {
        self.outlook == Outlook::Merged || self.merged_on_origin().is_some()
    }

    /// Its position against origin, if only origin's branch holds its work.
    pub fn merged_on_origin(&self) -> Option<&Self> {
        let on_origin = self
            .on_origin
            .as_deref()
            .filter(|_| self.outlook != Outlook::Merged)?;
        (on_origin.outlook == Outlook::Merged).then_some(on_origin)
    }

    /// A position whose outlook is known, after a trial merge if that takes one.
    pub fn settled(
        workspaces: &Workspaces,
        checkout: &Checkout,
        commits: &Commits,
    ) -> Result<Option<Self>> {
        let mut position = Self::of(workspaces, checkout, commits)?;
        try_merging(&workspaces.repo, commits, &mut position)?;
        Ok(position)
    }

    /// Returns `None` if the two have no history in common.
    pub fn work(&self, commits: &Commits) -> Result<Option<BranchWork>> {
        let Some(fork) = commits.fork(self.tip, &[self.target_tip])? else {
            return Ok(None);
        };
        BranchWork::of(commits, self.tip, fork, &self.ahead).map(Some)
    }

    /// The files that the branch's own commits change.
    fn files(&self, commits: &Commits) -> Result<BTreeSet<Bytes>> {
        let fork = commits.fork(self.tip, &[self.target_tip])?;
        files_between(commits, fork, self.tip)
    }

    /// The target's oldest few commits since the fork that change every file that the branch does.
    /// One that is older than the tip may be the squash of an earlier state, and is left out.
    fn squash_candidates(
        &self,
        commits: &Commits,
        cache: &mut ChangedFiles,
    ) -> Result<Vec<ObjectId>> {
        let files = self.files(commits)?;
        let mut candidates = Vec::new();
        for &commit in self.behind.iter().rev().take(MAX_SQUASH_SEARCH) {
            let changed = match cache.entry(commit) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => {
                    let parent = commits.first_parent(commit)?;
                    unknown.insert(files_between(commits, parent, commit)?)
                }
            };
            if files.is_subset(changed) && commits.time(commit)? >= commits.time(self.tip)? {
                candidates.push(commit);
            }
            if candidates.len() == MAX_SQUASH_CANDIDATES {
                break;
            }
        }
        Ok(candidates)
    }
}

fn files_between(
    commits: &Commits,
    old: Option<ObjectId>,
    new: ObjectId,
) -> Result<BTreeSet<Bytes>> {
    let differences = commits.differences(old, Some(new))?;
    Ok(differences.into_keys().collect())
}

/// Settles each outlook that is unknown, by a trial merge.
pub(super) fn try_merging<'a>(
    repo: &Repo,
    commits: &Commits,
    positions: impl IntoIterator<Item = &'a mut Position>,
) -> Result<()> {
    let mut positions: Vec<_> = positions.into_iter().collect();
    settle(repo, commits, positions.iter_mut().map(|own| &mut **own))?;

    positions.retain(|position| position.outlook != Outlook::Merged);
    let on_origin = positions
        .into_iter()
        .filter_map(|own| own.on_origin.as_deref_mut());
    settle(repo, commits, on_origin)
}

fn settle<'a>(
    repo: &Repo,
    commits: &Commits,
    positions: impl Iterator<Item = &'a mut Position>,
) -> Result<()> {
    let mut by_target: BTreeMap<_, Vec<&mut Position>> = BTreeMap::new();
    for position in positions {
        if position.outlook == Outlook::Unknown {
            let target = (position.target.clone(), position.target_tip);
            by_target.entry(target).or_default().push(position);
        }
    }

    for ((name, tip), mut open) in by_target {
        let target = MergeTarget {
            repo,
            commits,
            tip,
            settings: &MergeSettings::of(&commits.0, &name)?,
        };
        let tips: Vec<_> = open.iter().map(|position| position.tip).collect();
        let merges = target.try_merges(&tips)?;

        let mut suspects = Vec::new();
        let mut cache = ChangedFiles::new();
        for (position, merge) in open.iter_mut().zip(merges) {
            suspects.extend(Suspect::of(position, &merge, commits, &mut cache)?);
        }
        recognise_squashes(repo, commits, suspects)?;
    }
    Ok(())
}

/// A branch that may have been squashed.
struct Suspect<'a> {
    position: &'a mut Position,
    work: BranchWork,
    /// The commits that may hold it. The first is the target's tip.
    holders: Vec<ObjectId>,
}

impl<'a> Suspect<'a> {
    /// Notes the outcome of the trial `merge` in `position`.
    fn of(
        position: &'a mut Position,
        merge: &Merge,
        commits: &Commits,
        cache: &mut ChangedFiles,
    ) -> Result<Option<Self>> {
        let mut holders = vec![position.target_tip];
        let is_suspect = match merge {
            Merge::Clean { tree } => {
                position.outlook = Outlook::Clean;
                *tree == commits.tree(position.target_tip)?
            }
            Merge::Conflicted { .. } => {
                position.outlook = Outlook::Conflicts;
                true
            }
        };
        if !is_suspect || position.files(commits)?.is_empty() {
            return Ok(None);
        }

        // The target's tip no longer shows it once the same lines have changed again.
        holders.extend(position.squash_candidates(commits, cache)?);
        if position.outlook == Outlook::Conflicts && holders.len() == 1 {
            return Ok(None);
        }
        let work = position.work(commits)?;
        Ok(work.map(|work| Self {
            position,
            work,
            holders,
        }))
    }
}

/// Marks as merged each branch whose work one of the target's commits is shown to hold.
fn recognise_squashes(repo: &Repo, commits: &Commits, suspects: Vec<Suspect<'_>>) -> Result<()> {
    if suspects.is_empty() {
        return Ok(());
    }
    let mut questions = Vec::new();
    for Suspect { work, holders, .. } in &suspects {
        questions.extend(holders.iter().map(|&holder| (holder, work)));
    }
    // If this fails, no branch counts as merged, and so all are kept.
    let answers = Prover::new(repo, commits)?.held(&questions);
    let mut answers = answers.ignore("looking for a squash").into_iter().flatten();

    for suspect in suspects {
        let held: Vec<_> = answers.by_ref().take(suspect.holders.len()).collect();
        if held.contains(&Held::Wholly) && held.first() != Some(&Held::ButForAReversal) {
            suspect.position.outlook = Outlook::Merged;
        }
    }
    Ok(())
}

/// Whether a commit was made on the branch whose reflog is `log`, and is still part of it.
///
/// Once a branch is merged, only its reflog tells its own commits from those that it was moved to.
pub(super) fn has_own_commit(commits: &Commits, log: &[LogEntry], tip: ObjectId) -> bool {
    let was_rebased = log.last().is_some_and(is_rebase);

    // The first entry is where the branch began.
    for entry in log.iter().skip(1).rev() {
        if only_moves(entry) {
            continue;
        }
        // A rebase gives the commit another id. A commit that cannot be read may have been pruned,
        // and a branch that is not taken for merged is kept.
        if was_rebased || matches!(commits.is_in(entry.id, tip), Ok(true)) {
            return true;
        }
    }
    false
}

/// Whether a reflog entry moved the branch to a commit without adding work to it.
fn only_moves(entry: &LogEntry) -> bool {
    let message = entry.message.to_ascii_lowercase();
    let is_move = ["branch:", "reset:", "checkout:", "clone:", "fetch"]
        .iter()
        .any(|action| message.starts_with(action.as_bytes()));
    let is_fast_forward = message.ends_with(b": fast-forward") && !message.starts_with(b"commit");

    is_move || is_fast_forward || is_rebase(entry)
}

fn is_rebase(entry: &LogEntry) -> bool {
    let message = entry.message.to_ascii_lowercase();
    let action = message.split_str(":").next();
    action.is_some_and(|action| action.starts_with(b"rebase") || action.ends_with(b"(finish)"))
}

/// The commit of origin's branch that has the same name as the local `branch`.
pub(super) fn origins_tip(repo: &Repo, branch: &Bytes) -> Result<Option<ObjectId>> {
    repo.refs.id_of(&on_origin(branch))
}

pub(super) fn on_origin(branch: &Bytes) -> Bytes {
    Bytes(branch.replacen("refs/heads/", "refs/remotes/origin/", 1))
}
