//! Whose a ref, a stash entry or a scratch worktree is.
//!
//! It relies on the ledger, where each claim comes with a proof of what the jail wrote. A claim
//! lapses when somebody else changes the thing. What cannot be read is not the jail's own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gix::ObjectId;

use super::path::{STASH, is_per_worktree};
use super::standing::{Foreign, Standing};
use crate::core::base::bytes::Bytes;
use crate::core::base::{Ignore, Result, glob, lock};
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::repo::refs::{RefTarget, RefValue};
use crate::core::repo::{Checkout, CheckoutKind, WorktreeId};

/// The prefixes that may be left out of a ref's name.
const OPTIONAL_PREFIXES: [&[u8]; 3] = [b"refs/", b"refs/tags/", b"refs/heads/"];

/// What git puts before and after a short name to find its ref, in git's order.
const EXPANSIONS: [(&[u8], &[u8]); 6] = [
    (b"", b""),
    (b"refs/", b""),
    (b"refs/tags/", b""),
    (b"refs/heads/", b""),
    (b"refs/remotes/", b""),
    (b"refs/remotes/", b"/HEAD"),
];

pub struct Owner {
    pub checkout: Checkout,
    pub id: WorktreeId,
    pub(super) ledger: Arc<Ledger>,
    pub launch_branch: Option<Bytes>,
    /// The branch that each of the jail's worktrees is on, by the worktree's name, if the jail
    /// owned it on getting there.
    pub(super) own_branches: Mutex<HashMap<Bytes, Bytes>>,
    /// The default branch's short name. It is fixed at the launch, since the jail can change
    /// `origin/HEAD`.
    pub default_branch: Option<Bytes>,
    /// The globs of `--allow-ref`, and those that the operator has added since.
    pub(super) allowed: Mutex<Vec<String>>,
    /// The jail that this one is inside, in the same repository. It must own whatever this one
    /// does.
    pub(super) parent: Option<Arc<Owner>>,
}

/// The standing of refs.
impl Owner {
    pub fn standing(&self, name: &[u8]) -> Standing {
        let own = match self.standing_without_parent(name) {
            Ok(standing) => standing,
            Err(error) => Standing::Foreign(Foreign::Unreadable(error)),
        };
        let Some(parent) = &self.parent else {
            return own;
        };

        let outer = parent.standing(name);
        match (&own, &outer) {
            (Standing::Foreign(_), _) => own,
            (_, Standing::Foreign(_) | Standing::Stash) => outer,
            // The outer jail may own it by a claim, which each write must then renew.
            (Standing::Open, _) => outer,
            _ => own,
        }
    }

    /// Whether `--allow-ref` names the ref.
    pub fn is_allowed(&self, name: &[u8]) -> bool {
        let globs = lock(&self.allowed);
        globs
            .iter()
            .any(|glob| glob::matches_name(glob.as_bytes(), name))
    }

    fn standing_without_parent(&self, name: &[u8]) -> Result<Standing> {
        let is_main_checkout = self.checkout.kind == CheckoutKind::Main;

        // In the common dir, a ref such as HEAD is the main checkout's.
        if is_per_worktree(name) {
            if is_main_checkout {
                return Ok(Standing::Open);
            }
            return Ok(Standing::Foreign(Foreign::Theirs));
        }
        if name.starts_with(b"refs/remotes/") || self.is_allowed(name) {
            return Ok(Standing::Open);
        }
        if name == STASH {
            return Ok(Standing::Stash);
        }

        let is_default = self.is_default_branch(name);
        if is_default && !is_main_checkout {
            return Ok(Standing::Foreign(Foreign::Default));
        }
        if let Some(root) = self.checked_out_elsewhere(name)? {
            return Ok(Standing::Foreign(Foreign::CheckedOut(root)));
        }
        if self.is_launch_branch(name) {
            return Ok(Standing::Open);
        }

        Ok(match self.checkout.repo.refs.get(name)? {
            Some(value) if self.has_claimed_ref(name, &value) => Standing::Made,
            Some(_) if self.own_branch_of(&self.id.name).as_deref() == Some(name) => Standing::Made,
            Some(_) if is_default => Standing::Foreign(Foreign::Default),
            Some(_) => Standing::Foreign(Foreign::Theirs),
            None if name.starts_with(b"refs/replace/") => Standing::Foreign(Foreign::Reserved),
            // Jujutsu makes one for every commit, and never changes it.
            None if name.starts_with(b"refs/jj/keep/") => Standing::Open,
            None => match self.shadowed_by(name)? {
                Some(other) => Standing::Foreign(Foreign::Shadows(other)),
                None => Standing::New,
            },
        })
    }

    fn is_launch_branch(&self, name: &[u8]) -> bool {
        self.launch_branch.as_deref() == Some(name)
    }

    fn is_default_branch(&self, name: &[u8]) -> bool {
        let short = name.strip_prefix(b"refs/heads/");
        short.is_some() && short == self.default_branch.as_deref()
    }

    /// The root of another checkout that is on the branch `name`.
    fn checked_out_elsewhere(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let repo = &self.checkout.repo;
        if !name.starts_with(b"refs/heads/") {
            return Ok(None);
        }

        let main_is_anothers = !repo.bare && self.checkout.kind != CheckoutKind::Main;
        if main_is_anothers && repo.branch_at(&repo.common)?.as_deref() == Some(name) {
            return Ok(Some(repo.main_checkout().to_owned()));
        }

        // The siblings were looked at when it became the launch branch, and git keeps them off it
        // while this worktree is on it.
        if self.is_launch_branch(name)
            && let Some(git_dir) = self.checkout.git_dir()
            && let Ok(Some(branch)) = repo.branch_at(git_dir)
            && *branch == *name
        {
            return Ok(None);
        }

        let Some(admin) = self.sibling_on(name)? else {
            return Ok(None);
        };
        for worktree in repo.worktrees()? {
            if worktree.admin == admin {
                return Ok(Some(worktree.root));
            }
        }
        Ok(Some(admin))
    }

    /// The admin dir of somebody else's linked worktree that is on the branch `name`. It is an
    /// error if such a worktree's branch cannot be read.
    pub(super) fn sibling_on(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let repo = &self.checkout.repo;
        for admin in repo.admin_dirs()? {
            match repo.branch_of_worktree(&admin) {
                Ok(branch) if branch.as_deref() != Some(name) => {}
                _ if self.owns_admin(&admin) => {}
                Ok(_) => return Ok(Some(admin)),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// A ref of somebody else's that a short form of the new `name` already means.
    fn shadowed_by(&self, name: &[u8]) -> Result<Option<Bytes>> {
        for optional in OPTIONAL_PREFIXES {
            let Some(short) = name.strip_prefix(optional) else {
                continue;
            };
            if short == b"HEAD" {
                return Ok(Some(short.into()));
            }

            for (prefix, suffix) in EXPANSIONS {
                let other = [prefix, short, suffix].concat();
                if !other.starts_with(b"refs/") || other == name || self.is_launch_branch(&other) {
                    continue;
                }
                if let Some(value) = self.checkout.repo.refs.get(&other)?
                    && !self.has_claimed_ref(&other, &value)
                {
                    return Ok(Some(Bytes(other)));
                }
            }
        }
        Ok(None)
    }
}

/// The branches that the jail's worktrees are on.
impl Owner {
    /// The branch of the jail's own that `worktree` is still on. The operator may have moved it or
    /// renamed it.
    pub(super) fn own_branch_of(&self, worktree: &Bytes) -> Option<Bytes> {
        let repo = &self.checkout.repo;
        let own = lock(&self.own_branches).get(worktree)?.clone();
        let git_dir = repo.git_dir_named(worktree);
        let now = self.branch_at(&git_dir)?;
        if now == own {
            return Some(now);
        }

        // A jail can write the name of the branch that is being rebased unseen, but not HEAD.
        let head = repo.refs.head(&git_dir);
        let is_attached = head.is_ok_and(|head| head.target.id().is_none());
        if is_attached && matches!(repo.refs.was_renamed(&own, &now), Ok(true)) {
            return Some(now);
        }
        None
    }

    /// Call it before the jail writes the HEAD of `worktree`. The branch that it may leave stays
    /// its own by a claim.
    pub(super) fn leave_branch(&self, worktree: &Bytes) {
        if let Some(branch) = self.own_branch_of(worktree)
            && !self.is_launch_branch(&branch)
            && let Ok(Some(value)) = self.checkout.repo.refs.get(&branch)
            && !self.has_claimed_ref(&branch, &value)
            && self.standing(&branch) == Standing::Made
        {
            self.claim_ref(&branch, &value);
        }
        lock(&self.own_branches).remove(worktree);
    }

    /// Call it once the HEAD of `worktree` is written. Returns the branch that the worktree is on,
    /// if that is the jail's own.
    pub(super) fn arrive_on_branch(&self, worktree: &Bytes) -> Option<Bytes> {
        if let Some(parent) = &self.parent {
            parent.arrive_on_branch(worktree);
        }

        let branch = self.branch_at(&self.checkout.repo.git_dir_named(worktree))?;
        if !self.is_launch_branch(&branch) && self.standing(&branch) != Standing::Made {
            return None;
        }
        lock(&self.own_branches).insert(worktree.clone(), branch.clone());
        Some(branch)
    }

    /// A branch that cannot be read counts as none, which can only leave the jail owning less.
    fn branch_at(&self, git_dir: &Path) -> Option<Bytes> {
        let branch = self.checkout.repo.branch_at(git_dir);
        branch.ignore("reading a worktree's branch")?
    }
}

/// Claims in the ledger.
impl Owner {
    /// Whether claims are written to the repository, and so outlast the run.
    pub fn is_stored(&self) -> bool {
        self.ledger.is_stored()
    }

    /// Whether a jail of any worktree added the remote `name`.
    pub fn was_added_by_a_jail(&self, name: &[u8]) -> bool {
        self.ledger.is_claimed(ClaimKind::Remote, name)
    }

    pub(super) fn has_claimed_ref(&self, name: &[u8], now: &RefValue) -> bool {
        self.proves(ClaimKind::Ref, name, &proof_of(now))
    }

    pub(super) fn claim_ref(&self, name: &[u8], value: &RefValue) {
        self.record(ClaimKind::Ref, name, Some(proof_of(value)));
    }

    pub(super) fn owns_stash(&self, id: ObjectId) -> bool {
        let name = id.to_string();
        self.proves(ClaimKind::Stash, name.as_bytes(), &Proof::default())
    }

    pub(super) fn claim_stash(&self, id: ObjectId) {
        let name = id.to_string();
        self.record(ClaimKind::Stash, name.as_bytes(), Some(Proof::default()));
    }

    /// Whether `admin` belongs to this worktree, or to one that its jails made.
    pub(super) fn owns_admin(&self, admin: &Path) -> bool {
        Some(admin) == self.checkout.admin() || self.made_worktree(admin)
    }

    pub(super) fn made_worktree(&self, admin: &Path) -> bool {
        let Some(id) = WorktreeId::of_admin(admin) else {
            return false;
        };
        self.proves(ClaimKind::Worktree, &id.name, &Proof::made_at(id.born))
    }

    /// Whether this worktree has claimed the thing, and it is still as it was then.
    pub(super) fn proves(&self, kind: ClaimKind, name: &[u8], now: &Proof) -> bool {
        self.ledger.proves(&self.key(kind, name), now)
    }

    /// Claims a thing for this jail and those around it. Without a proof, gives it up.
    pub(super) fn record(&self, kind: ClaimKind, name: &[u8], proof: Option<Proof>) {
        if let Some(parent) = &self.parent
            && parent.id != self.id
        {
            parent.record(kind, name, proof.clone());
        }
        self.ledger.record(self.key(kind, name), proof);
    }

    fn key(&self, kind: ClaimKind, name: &[u8]) -> ClaimKey {
        ClaimKey {
            by: self.id.clone(),
            kind,
            name: name.into(),
        }
    }
}

fn proof_of(value: &RefValue) -> Proof {
    let target = match &value.target {
        RefTarget::Id(id) => Bytes(id.to_string().into_bytes()),
        RefTarget::Symbolic(name) => name.clone(),
    };
    Proof {
        value: target,
        stamp: value.stamp,
    }
}
