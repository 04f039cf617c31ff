//! The commits that a forced push may drop: those that the worktree made or was given.
//!
//! What it made is in the log of its HEAD. A commit that it only fetched, merged or checked out is
//! somebody else's.

use std::collections::HashSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::given::Given;
use crate::core::base::Result;
use crate::core::git::Owner;
use crate::status::Commits;

/// How a log entry starts if its command wrote a new commit.
const MAKING_COMMANDS: [&str; 4] = ["commit", "cherry-pick", "revert", "am"];
/// The steps of a rebase that write one.
const MAKING_STEPS: [&str; 7] = [
    "(pick)",
    "(reword)",
    "(edit)",
    "(squash)",
    "(fixup)",
    "(continue)",
    "(merge)",
];

pub fn made_in(owner: &Owner) -> Result<HashSet<ObjectId>> {
    let Some(git_dir) = owner.checkout.git_dir() else {
        return Ok(HashSet::new());
    };
    let mut log = owner.checkout.repo.refs.log_in(git_dir, b"HEAD")?;
    log.retain(|entry| makes_a_commit(&entry.message));
    Ok(log.iter().map(|entry| entry.id).collect())
}

fn makes_a_commit(message: &[u8]) -> bool {
    let Some((action, detail)) = message.split_once_str(": ") else {
        return false;
    };
    if detail.eq_ignore_ascii_case(b"fast-forward") {
        return false;
    }

    let command = action.fields().next().unwrap_or(action);
    MAKING_COMMANDS
        .iter()
        .any(|word| command == word.as_bytes())
        || MAKING_STEPS.iter().any(|step| action.ends_with_str(step))
        || detail.starts_with(b"Merge made by")
}

/// The newest commit of somebody else's that `old` has and `new` lacks.
///
/// The default branch keeps its commits, so they are not lost.
pub fn first_lost(
    owner: &Owner,
    given: &Given,
    old: ObjectId,
    new: Option<ObjectId>,
) -> Result<Option<ObjectId>> {
    let repo = &owner.checkout.repo;
    let commits = Commits(repo.open()?);

    let mut kept = Vec::from_iter(new);
    if let Some(default) = &owner.default_branch {
        for prefix in [&b"refs/heads/"[..], b"refs/remotes/origin/"] {
            kept.extend(repo.refs.id_of(&[prefix, default].concat())?);
        }
    }

    let mut own = made_in(owner)?;
    for ends in given.gifts.iter().filter_map(|gift| gift.ends()) {
        // Git may have pruned an old gift, which then counts for nothing.
        match ends {
            (tip, _) if !commits.0.has_object(tip) => {}
            (tip, None) => kept.push(tip),
            (tip, Some(beyond)) if commits.0.has_object(beyond) => {
                own.extend(commits.only_in(tip, &[beyond])?);
            }
            (_, Some(_)) => {}
        }
    }

    let dropped = commits.only_in(old, &kept)?;
    Ok(dropped.into_iter().find(|id| !own.contains(id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_was_only_moved_to_was_not_made() {
        for message in [
            "commit (amend): a",
            "pull --rebase origin a:b (pick): a",
            "merge origin/a: Merge made by the 'ort' strategy.",
            "am: a",
        ] {
            assert!(makes_a_commit(message.as_bytes()), "{message}");
        }
        for message in [
            "pull: Fast-forward",
            "cherry-pick: fast-forward",
            "rebase (start): checkout origin/a",
            "rebase (finish): returning to refs/heads/a",
            "reset: moving to origin/a",
            "am --abort",
            "",
        ] {
            assert!(!makes_a_commit(message.as_bytes()), "{message}");
        }
    }
}
