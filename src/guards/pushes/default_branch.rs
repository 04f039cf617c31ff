//! Which branch is the default one, although a jail can change or delete `origin/HEAD`.
//!
//! The ledger has the last name that no jail gave it, and the last that one did. Both are the main
//! checkout's claims, so that they hold for every worktree.

use crate::core::base::bytes::Bytes;
use crate::core::git::Owner;
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::repo::WorktreeId;

const OPERATORS: &[u8] = b"default";
const JAILS: &[u8] = b"default of a jail";

pub struct DefaultBranch<'a> {
    pub ledger: &'a Ledger,
    pub owner: &'a Owner,
}

impl DefaultBranch<'_> {
    pub fn is(&self, name: &[u8]) -> bool {
        let Some(short) = name.strip_prefix(b"refs/heads/") else {
            return false;
        };
        self.owner.default_branch.as_deref() == Some(short)
            || matches!(short, b"main" | b"master")
            || self.stored(OPERATORS).as_deref() == Some(short)
    }

    pub fn note_before_git_runs(&self) {
        self.store_if_new(OPERATORS);
    }

    pub fn note_after_run(&self) {
        self.store_if_new(JAILS);
    }

    fn store_if_new(&self, whose: &[u8]) {
        // One that cannot be read changes nothing.
        let Ok(Some(now)) = self.owner.checkout.repo.origin_head() else {
            return;
        };
        let known = [self.stored(OPERATORS), self.stored(JAILS)];
        if !known.iter().flatten().any(|name| *name == now) {
            let proof = Proof {
                value: now,
                stamp: None,
            };
            self.ledger.record(key(whose), Some(proof));
        }
    }

    fn stored(&self, whose: &[u8]) -> Option<Bytes> {
        Some(self.ledger.latest(&key(whose))?.value)
    }
}

fn key(whose: &[u8]) -> ClaimKey {
    ClaimKey {
        by: WorktreeId::MAIN,
        kind: ClaimKind::Ref,
        name: whose.into(),
    }
}
