//! Merging commits away from any checkout.
//!
//! It relies on `git merge-tree`. Both `list` and `land` use it, so they agree.

use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{GitSession, in_main_checkout, output_within, set_input};
use super::scratch::ScratchObjects;
use super::wait::LONG_STEP;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Result};
use crate::core::repo::Repo;

pub(super) enum Merge {
    Clean { tree: ObjectId },
    Conflicted { files: Vec<String> },
}

/// Merges `theirs` into `ours`, and keeps the tree in the repository.
pub(super) fn merge(repo: &Repo, ours: ObjectId, theirs: ObjectId) -> Result<Merge> {
    let mut merges = merge_each(in_main_checkout(repo), &[(ours, theirs)])?;
    merges.pop().ok_or_else(unreadable_answer)
}

/// What would come of merging each pair. One git does them all, and nothing is kept or fetched.
pub(super) fn try_merges(repo: &Repo, pairs: &[(ObjectId, ObjectId)]) -> Result<Vec<Merge>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = ScratchObjects::new(repo)?;
    let mut git = in_main_checkout(repo);
    git.env("GIT_NO_LAZY_FETCH", "1");
    scratch.receive_from(&mut git);
    merge_each(git, pairs)
}

fn merge_each(mut git: Command, pairs: &[(ObjectId, ObjectId)]) -> Result<Vec<Merge>> {
    let input: String = pairs
        .iter()
        .map(|(ours, theirs)| format!("{ours} {theirs}\n"))
        .collect();
    git.args(["merge-tree", "--stdin", "--name-only", "--no-messages"]);
    set_input(&mut git, input.as_bytes())?;

    let remedy = "this needs git 2.39 or later";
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
