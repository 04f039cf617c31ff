//! Commits that a `git reset` has left on no branch, going by the reflog of a checkout's HEAD.

use std::fmt;

use gix::ObjectId;

use super::commits::Commits;
use super::open::tip_of;
use crate::core::base::Result;
use crate::core::repo::Checkout;
use crate::wording::counted;

pub struct LeftBehind {
    /// The newest of the commits.
    pub tip: ObjectId,
    count: usize,
}

impl fmt::Display for LeftBehind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let commits = counted(self.count, "commit");
        let tip = self.tip.to_hex_with_len(12);
        write!(
            out,
            "a reset left {commits} on no branch, the newest being {tip}; to see what HEAD has \
             been, in that worktree:  git reflog"
        )
    }
}

impl LeftBehind {
    /// What was left behind, if the last move of HEAD was a reset.
    pub fn by_last_move(checkout: &Checkout) -> Result<Option<Self>> {
        match resets(checkout)?.pop() {
            Some(Some(tip)) => Self::from(checkout, tip),
            _ => Ok(None),
        }
    }

    /// What was left behind, if a reset has moved HEAD away from `tip`.
    pub fn by_reset_from(checkout: &Checkout, tip: ObjectId) -> Result<Option<Self>> {
        if !resets(checkout)?.contains(&Some(tip)) {
            return Ok(None);
        }
        Self::from(checkout, tip)
    }

    fn from(checkout: &Checkout, tip: ObjectId) -> Result<Option<Self>> {
        let mut held = Vec::from_iter(tip_of(checkout)?);
        for prefix in ["refs/heads/", "refs/remotes/"] {
            for (_, target) in checkout.repo.refs.list(prefix.as_bytes())? {
                held.extend(target.id());
            }
        }

        let count = Commits(checkout.repo.open()?).only_in(tip, &held)?.len();
        Ok((count > 0).then_some(Self { tip, count }))
    }
}

/// For each move of HEAD, oldest first, the commit that it left if the move was a reset.
fn resets(checkout: &Checkout) -> Result<Vec<Option<ObjectId>>> {
    let Some(git_dir) = checkout.git_dir() else {
        return Ok(Vec::new());
    };

    let log = checkout.repo.refs.log_in(git_dir, b"HEAD")?;
    let mut moves = Vec::new();
    for (before, entry) in log.iter().zip(log.iter().skip(1)) {
        if entry.id != before.id {
            moves.push(entry.message.starts_with(b"reset: ").then_some(before.id));
        }
    }
    Ok(moves)
}
