//! Merging commits away from any checkout. `list` and `land` both ask git, so that they agree.

use std::process::Command;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{Session, in_meta_root, output_within, with_input};
use super::scratch::Scratch;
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
    merge_each(&mut in_meta_root(repo), &[(ours, theirs)])?
        .pop()
        .ok_or_else(unintelligible)
}

/// What would come of each pair. One git does them all, and nothing is kept or fetched.
pub(super) fn try_merges(repo: &Repo, pairs: &[(ObjectId, ObjectId)]) -> Result<Vec<Merge>> {
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    merge_each(
        Scratch::new(repo)?.takes_objects_of(in_meta_root(repo).env("GIT_NO_LAZY_FETCH", "1")),
        pairs,
    )
}

fn merge_each(git: &mut Command, pairs: &[(ObjectId, ObjectId)]) -> Result<Vec<Merge>> {
    let input: String = pairs
        .iter()
        .map(|(ours, theirs)| format!("{ours} {theirs}\n"))
        .collect();
    git.args(["merge-tree", "--stdin", "--name-only", "--no-messages"]);
    let said = output_within(
        with_input(git, input.as_bytes())?,
        LONG_STEP,
        Session::Shared,
    );
    let said = said.map_err(|error| {
        error
            .at("cannot merge")
            .remedy("this needs git 2.39 or later")
    })?;
    let mut fields = said.split_str("\0");
    let mut next = || {
        let (is_clean, tree) = (
            fields.next()? == b"1",
            ObjectId::from_hex(fields.next()?).ok()?,
        );
        let files = fields
            .by_ref()
            .take_while(|file| !file.is_empty())
            .map(from_bytes)
            .collect();
        Some(if is_clean {
            Merge::Clean { tree }
        } else {
            Merge::Conflicted { files }
        })
    };
    pairs
        .iter()
        .map(|_| next().ok_or_else(unintelligible))
        .collect()
}

fn unintelligible() -> Error {
    Error::program("git merge-tree gave an answer that wtjail cannot read")
}
