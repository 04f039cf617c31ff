//! Merging commits away from any checkout, as `git merge` would on the target.
//!
//! It relies on `git merge-tree`. Both `list` and `land` use it, so they agree.

use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{GitSession, output_within, set_input};
use super::merge_place::MergePlace;
use super::merge_settings::MergeSettings;
use super::scratch::ScratchObjects;
use super::wait::LONG_STEP;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::core::repo::Repo;
use crate::status::Commits;

pub(super) enum Merge {
    Clean { tree: ObjectId },
    Conflicted { files: Vec<String> },
}

/// The branch that others are merged into.
pub(super) struct MergeTarget<'a> {
    pub repo: &'a Repo,
    pub commits: &'a Commits,
    pub tip: ObjectId,
    pub settings: &'a MergeSettings,
}

impl MergeTarget<'_> {
    /// Merges `theirs`, and keeps the tree in the repository.
    pub fn merge(&self, theirs: ObjectId) -> Result<Merge> {
        let mut merges = self.merge_all(&[theirs], None)?;
        merges.pop().ok_or_else(unreadable_answer)
    }

    /// What would come of merging each of `tips`. One git does them all, and nothing is kept or
    /// fetched.
    pub fn try_merges(&self, tips: &[ObjectId]) -> Result<Vec<Merge>> {
        self.merge_all(tips, Some(&ScratchObjects::new(self.repo)?))
    }

    fn merge_all(&self, tips: &[ObjectId], scratch: Option<&ScratchObjects>) -> Result<Vec<Merge>> {
        let place = MergePlace::of(self.repo, self.commits, self.tip, tips)?;
        let mut git = place.git(self.repo);
        if let Some(scratch) = scratch {
            git.env("GIT_NO_LAZY_FETCH", "1");
            scratch.receive_from(&mut git);
        }

        let pairs: Vec<_> = tips.iter().map(|&tip| (self.tip, tip)).collect();
        merge_with(git, &self.settings.strategy_options, &pairs)
    }
}

/// Has `git` merge the second commit of each pair into the first.
pub(super) fn merge_each(git: Command, pairs: &[(ObjectId, ObjectId)]) -> Result<Vec<Merge>> {
    merge_with(git, &[], pairs)
}

fn merge_with(
    mut git: Command,
    strategy_options: &[String],
    pairs: &[(ObjectId, ObjectId)],
) -> Result<Vec<Merge>> {
    let input: String = pairs
        .iter()
        .map(|(ours, theirs)| format!("{ours} {theirs}\n"))
        .collect();
    git.args(["merge-tree", "--stdin", "--name-only", "--no-messages"]);
    for option in strategy_options {
        git.arg(format!("--strategy-option={option}"));
    }
    set_input(&mut git, input.as_bytes())?;

    let remedy = match strategy_options {
        [] => "this needs git 2.39 or later",
        _ => "-X in the branch's mergeOptions needs git 2.43 or later",
    };
    let answer = output_within(&mut git, LONG_STEP, GitSession::Shared)
        .map_err(|error| error.at("cannot merge").remedy(remedy))?;

    let mut fields = answer.split_str("\0");
    let mut merges = Vec::new();
    for _ in pairs {
        merges.push(parse_merge(&mut fields).ok_or_else(unreadable_answer)?);
    }
    Ok(merges)
}

/// Reads one merge: its status, its tree, and its conflicted files up to an empty field.
fn parse_merge<'a>(fields: &mut impl Iterator<Item = &'a [u8]>) -> Option<Merge> {
    let is_clean = fields.next()? == b"1";
    let tree = ObjectId::from_hex(fields.next()?).ok()?;
    let files = fields
        .take_while(|file| !file.is_empty())
        .map(from_bytes)
        .collect();

    if is_clean {
        Some(Merge::Clean { tree })
    } else {
        Some(Merge::Conflicted { files })
    }
}

fn unreadable_answer() -> Error {
    Error::program("git merge-tree gave an answer that wtjail cannot read")
}
