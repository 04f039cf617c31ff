//! Whether a commit holds all of a branch's work, although the branch is not in its history.
//!
//! That a merge would add nothing does not show it. A merge driver may drop the branch's side. And
//! git merges from the fork, so it does not see a commit that takes back what a squash has already
//! landed. So the branch is merged as plain text, from the fork and from each of its own commits.

use std::collections::{BTreeSet, HashSet};
use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{in_main_checkout, merging_as_text, output};
use super::merge::{Merge, merge_each};
use super::scratch::ScratchObjects;
use crate::core::base::Result;
use crate::core::base::text::from_bytes;
use crate::core::repo::Repo;
use crate::status::Commits;

/// The commits from which a branch's tip is compared.
pub(super) struct BranchWork {
    tip: ObjectId,
    /// The fork, and then the branch's own commits after it, without the tip.
    bases: Vec<ObjectId>,
}

impl BranchWork {
    /// `ahead` are the commits that only the branch has.
    pub fn of(
        commits: &Commits,
        tip: ObjectId,
        fork: ObjectId,
        ahead: &[ObjectId],
    ) -> Result<Self> {
        let mut bases = vec![fork];
        let mut known = HashSet::from([fork]);
        // One pass finds them all, unless merges have put a commit before its parent.
        let mut count = 0;
        while count < bases.len() {
            count = bases.len();
            for &commit in ahead.iter().rev() {
                let follows = commits.parents(commit)?.iter().any(|id| known.contains(id));
                if follows && commit != tip && known.insert(commit) {
                    bases.push(commit);
                }
            }
        }
        Ok(Self { tip, bases })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Held {
    Wholly,
    /// The commit has something that the branch has taken back since.
    ButForAReversal,
    NotShown,
}

/// The files in which a commit is not shown to hold a branch's work.
#[derive(Default)]
pub(super) struct LeftOut {
    pub files: Vec<String>,
    /// Whether the commit is seen to have something that the branch has taken back.
    pub has_reversal: bool,
}

pub(super) struct Prover<'a> {
    repo: &'a Repo,
    commits: &'a Commits,
    scratch: ScratchObjects,
}

impl<'a> Prover<'a> {
    pub fn new(repo: &'a Repo, commits: &'a Commits) -> Result<Self> {
        Ok(Self {
            repo,
            commits,
            scratch: ScratchObjects::new(repo)?,
        })
    }

    /// How far each commit holds the work beside it. One git answers for all.
    pub fn held(&self, questions: &[(ObjectId, &BranchWork)]) -> Result<Vec<Held>> {
        let mut pairs = Vec::new();
        for &(holder, work) in questions {
            pairs.extend(self.pairs_for(holder, work)?);
        }
        let mut merges = merge_each(self.git()?, &pairs)?.into_iter();

        let mut answers = Vec::new();
        for &(holder, work) in questions {
            let tree = self.commits.tree(holder)?;
            let mut held = Held::Wholly;
            for (index, merge) in merges.by_ref().take(work.bases.len()).enumerate() {
                held = match merge {
                    Merge::Clean { tree: merged } if merged == tree => held,
                    Merge::Clean { .. } if index > 0 => Held::ButForAReversal,
                    _ if held == Held::Wholly => Held::NotShown,
                    _ => held,
                };
            }
            answers.push(held);
        }
        Ok(answers)
    }

    /// What `merged` lacks of `work`. It is the commit that came of merging that into `target`.
    pub fn left_out(
        &self,
        merged: ObjectId,
        target: ObjectId,
        work: &BranchWork,
    ) -> Result<LeftOut> {
        let tree = self.commits.tree(merged)?;
        let mut pairs = vec![(target, work.tip)];
        pairs.extend(self.pairs_for(merged, work)?);
        let mut merges = merge_each(self.git()?, &pairs)?.into_iter();

        // If a plain merge gives the same tree, that has all the changes since the fork.
        let is_plain = matches!(merges.next(), Some(Merge::Clean { tree: plain }) if plain == tree);
        let mut files = BTreeSet::new();
        let mut has_reversal = false;
        for (index, merge) in merges.enumerate().skip(usize::from(is_plain)) {
            match merge {
                Merge::Clean { tree: other } if other == tree => {}
                Merge::Clean { tree: other } => {
                    has_reversal |= index > 0 && is_plain;
                    files.extend(self.files_between(tree, other)?);
                }
                Merge::Conflicted { files: named } if named.is_empty() => {
                    files.insert("its files".to_owned());
                }
                Merge::Conflicted { files: named } => files.extend(named),
            }
        }
        Ok(LeftOut {
            files: files.into_iter().collect(),
            has_reversal,
        })
    }

    /// For each base, two commits that git merges from there: one with `holder`'s files, and the
    /// tip. Before 2.40, git cannot be told which base to take.
    fn pairs_for(&self, holder: ObjectId, work: &BranchWork) -> Result<Vec<(ObjectId, ObjectId)>> {
        let tree = self.commits.tree(holder)?;
        let mut pairs = Vec::new();
        for &base in &work.bases {
            pairs.push((self.scratch.add_commit(tree, base)?, work.tip));
        }
        Ok(pairs)
    }

    fn files_between(&self, one: ObjectId, other: ObjectId) -> Result<Vec<String>> {
        let mut git = in_main_checkout(self.repo);
        self.scratch.receive_from(&mut git);
        git.args([
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            "--ignore-submodules=none",
        ]);
        git.args([one.to_string(), other.to_string()]);

        let names = output(&mut git)?;
        let names = names.split_str("\0").filter(|name| !name.is_empty());
        Ok(names.map(from_bytes).collect())
    }

    fn git(&self) -> Result<Command> {
        let mut git = merging_as_text(self.repo)?;
        git.env("GIT_NO_LAZY_FETCH", "1");
        self.scratch.receive_from(&mut git);
        Ok(git)
    }
}
