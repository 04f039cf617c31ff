//! Whose a ref, a stash entry or a scratch worktree is.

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

pub struct Owner {
    pub checkout: Checkout,
    pub id: WorktreeId,
    pub(super) ledger: Arc<Ledger>,
    pub launch_branch: Option<Bytes>,
    /// The branch that each of the jail's worktrees is on, by the worktree's name, if the jail
    /// owned it on getting there.
    pub(super) own_branches: Mutex<HashMap<Bytes, Bytes>>,
    /// Fixed at launch, since the jail can change `origin/HEAD`.
    pub default_branch: Option<Bytes>,
    /// The globs of `--allow-ref`, and those that the operator has added since.
    pub(super) allowed: Mutex<Vec<String>>,
    /// The jail that this one is inside, in the same repository. It must own whatever this one
    /// does.
    pub(super) parent: Option<Arc<Owner>>,
}

pub fn proof_of(value: &RefValue) -> Proof {
    let text = match &value.target {
        RefTarget::Id(id) => Bytes(id.to_string().into_bytes()),
        RefTarget::Symbolic(name) => name.clone(),
    };
    Proof {
        value: text,
        stamp: value.stamp,
    }
}

impl Owner {
    pub fn standing(&self, name: &[u8]) -> Standing {
        let own = self
            .own_standing(name)
            .unwrap_or_else(|error| Standing::Foreign(Foreign::Unreadable(error)));
        match (
            own,
            self.parent.as_ref().map(|parent| parent.standing(name)),
        ) {
            (foreign @ Standing::Foreign(_), _)
            | (_, Some(foreign @ (Standing::Foreign(_) | Standing::Stash))) => foreign,
            // The outer jail may own it by a claim, which each write must then renew.
            (Standing::Open, Some(claimed)) => claimed,
            (own, _) => own,
        }
    }

    /// Whether its claims are written to the repository, and so outlast the run.
    pub fn is_stored(&self) -> bool {
        self.ledger.is_stored()
    }

    /// Whether a jail of any worktree added the remote `name`.
    pub fn was_added_by_a_jail(&self, name: &[u8]) -> bool {
        self.ledger.is_claimed(ClaimKind::Remote, name)
    }

    pub fn is_allowed(&self, name: &[u8]) -> bool {
        lock(&self.allowed)
            .iter()
            .any(|glob| glob::matches_name(glob.as_bytes(), name))
    }

    fn own_standing(&self, name: &[u8]) -> Result<Standing> {
        let foreign = |why| Ok(Standing::Foreign(why));
        if is_per_worktree(name) {
            return if self.checkout.kind == CheckoutKind::Main {
                Ok(Standing::Open)
            } else {
                foreign(Foreign::Theirs)
            };
        }
        if name.starts_with(b"refs/remotes/") || self.is_allowed(name) {
            return Ok(Standing::Open);
        }
        if name == STASH {
            return Ok(Standing::Stash);
        }
        let is_launch = self.launch_branch.as_deref() == Some(name);
        let is_default = name
            .strip_prefix(b"refs/heads/")
            .is_some_and(|short| self.default_branch.as_deref() == Some(short));
        if is_default && self.checkout.kind != CheckoutKind::Main {
            return foreign(Foreign::Default);
        }
        if let Some(root) = self.checked_out_elsewhere(name)? {
            return foreign(Foreign::CheckedOut(root));
        }
        if is_launch {
            return Ok(Standing::Open);
        }
        match self.checkout.repo.refs.get(name)? {
            Some(value) if self.proves(ClaimKind::Ref, name, &proof_of(&value)) => {
                Ok(Standing::Made)
            }
            Some(_) if self.stays_on(&self.id.name).as_deref() == Some(name) => Ok(Standing::Made),
            Some(_) => foreign(if is_default {
                Foreign::Default
            } else {
                Foreign::Theirs
            }),
            None if name.starts_with(b"refs/replace/") => foreign(Foreign::Reserved),
            // Jujutsu makes one for every commit, and never changes it.
            None if name.starts_with(b"refs/jj/keep/") => Ok(Standing::Open),
            None => Ok(self.shadowed_by(name)?.map_or(Standing::New, |other| {
                Standing::Foreign(Foreign::Shadows(other))
            })),
        }
    }

    /// The branch of the jail's own that `worktree` is still on. The operator may have moved it or
    /// renamed it.
    pub fn stays_on(&self, worktree: &Bytes) -> Option<Bytes> {
        let repo = &self.checkout.repo;
        let (own, git_dir) = (
            lock(&self.own_branches).get(worktree)?.clone(),
            repo.git_dir_named(worktree),
        );
        let now = repo
            .branch_at(&git_dir)
            .ignore("reading a worktree's branch")??;
        // A jail can write the name of the branch that is being rebased unseen, but not HEAD.
        let is_attached = || {
            repo.refs
                .head(&git_dir)
                .is_ok_and(|head| head.target.id().is_none())
        };
        (now == own || (is_attached() && repo.refs.was_renamed(&own, &now).unwrap_or(false)))
            .then_some(now)
    }

    /// Call it before the jail writes the HEAD of `worktree`. The branch that it may leave stays
    /// its own by a claim.
    pub(super) fn leave_branch(&self, worktree: &Bytes) {
        if let Some(branch) = self
            .stays_on(worktree)
            .filter(|branch| self.launch_branch.as_ref() != Some(branch))
            && let Ok(Some(value)) = self.checkout.repo.refs.get(&branch)
            && !self.proves(ClaimKind::Ref, &branch, &proof_of(&value))
            && self.standing(&branch) == Standing::Made
        {
            self.record(ClaimKind::Ref, &branch, Some(proof_of(&value)));
        }
        lock(&self.own_branches).remove(worktree);
    }

    /// Call it once that HEAD is written. Returns the branch that `worktree` is on, if it is the
    /// jail's own.
    pub(super) fn arrive_on_branch(&self, worktree: &Bytes) -> Option<Bytes> {
        if let Some(parent) = &self.parent {
            parent.arrive_on_branch(worktree);
        }
        let repo = &self.checkout.repo;
        let branch = repo
            .branch_at(&repo.git_dir_named(worktree))
            .ignore("reading a worktree's branch")??;
        let is_own = self.launch_branch.as_ref() == Some(&branch)
            || self.standing(&branch) == Standing::Made;
        is_own.then(|| {
            lock(&self.own_branches).insert(worktree.clone(), branch.clone());
            branch
        })
    }

    /// Another checkout that is on the branch `name`.
    fn checked_out_elsewhere(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let repo = &self.checkout.repo;
        if !name.starts_with(b"refs/heads/") {
            return Ok(None);
        }
        if !repo.bare
            && self.checkout.kind != CheckoutKind::Main
            && repo.branch_at(&repo.common)?.as_deref() == Some(name)
        {
            return Ok(Some(repo.main_checkout().to_owned()));
        }
        // The siblings were looked at when it became the launch branch, and git keeps them off it
        // while it is in use.
        let is_on = |git_dir| {
            repo.branch_at(git_dir)
                .is_ok_and(|branch| branch.as_deref() == Some(name))
        };
        if self.launch_branch.as_deref() == Some(name) && self.checkout.git_dir().is_some_and(is_on)
        {
            return Ok(None);
        }
        let Some(admin) = self.sibling_on(name)? else {
            return Ok(None);
        };
        Ok(Some(
            repo.worktrees()?
                .into_iter()
                .find(|worktree| worktree.admin == admin)
                .map_or(admin, |found| found.root),
        ))
    }

    /// The admin dir of somebody else's linked worktree that is on the branch `name`.
    pub fn sibling_on(&self, name: &[u8]) -> Result<Option<PathBuf>> {
        let repo = &self.checkout.repo;
        for admin in repo.admin_dirs()? {
            match repo.branch_of_worktree(&admin) {
                Ok(branch) if branch.as_deref() != Some(name) => {}
                _ if self.owns_admin(&admin) => {}
                found => return found.map(|_| Some(admin)),
            }
        }
        Ok(None)
    }

    /// A ref of somebody else's that a short form of the new `name` already means.
    fn shadowed_by(&self, name: &[u8]) -> Result<Option<Bytes>> {
        const RULES: [(&str, &str); 6] = [
            ("", ""),
            ("refs/", ""),
            ("refs/tags/", ""),
            ("refs/heads/", ""),
            ("refs/remotes/", ""),
            ("refs/remotes/", "/HEAD"),
        ];
        for short in RULES[1..4]
            .iter()
            .filter_map(|(prefix, _)| name.strip_prefix(prefix.as_bytes()))
        {
            if short == b"HEAD" {
                return Ok(Some(short.into()));
            }
            for other in
                RULES.map(|(prefix, suffix)| [prefix.as_bytes(), short, suffix.as_bytes()].concat())
            {
                if other.starts_with(b"refs/")
                    && other != name
                    && self.launch_branch.as_deref() != Some(&other)
                    && let Some(value) = self.checkout.repo.refs.get(&other)?
                    && !self.proves(ClaimKind::Ref, &other, &proof_of(&value))
                {
                    return Ok(Some(Bytes(other)));
                }
            }
        }
        Ok(None)
    }

    pub fn owns_stash(&self, id: ObjectId) -> bool {
        self.proves(
            ClaimKind::Stash,
            id.to_string().as_bytes(),
            &Proof::default(),
        )
    }

    pub(super) fn claim_stash(&self, id: ObjectId) {
        self.record(
            ClaimKind::Stash,
            id.to_string().as_bytes(),
            Some(Proof::default()),
        );
    }

    /// Whether `admin` is this worktree's, or that of one which its jails made.
    pub fn owns_admin(&self, admin: &Path) -> bool {
        Some(admin) == self.checkout.admin() || self.made_worktree(admin)
    }

    pub fn made_worktree(&self, admin: &Path) -> bool {
        WorktreeId::of_admin(admin)
            .is_some_and(|id| self.proves(ClaimKind::Worktree, &id.name, &Proof::made_at(id.born)))
    }

    pub fn proves(&self, kind: ClaimKind, name: &[u8], now: &Proof) -> bool {
        self.ledger.proves(
            &ClaimKey {
                by: self.id.clone(),
                kind,
                name: name.into(),
            },
            now,
        )
    }

    /// Claims a thing for this jail and those around it, or gives it up.
    pub(super) fn record(&self, kind: ClaimKind, name: &[u8], proof: Option<Proof>) {
        if let Some(parent) = self.parent.as_ref().filter(|parent| parent.id != self.id) {
            parent.record(kind, name, proof.clone());
        }
        self.ledger.record(
            ClaimKey {
                by: self.id.clone(),
                kind,
                name: name.into(),
            },
            proof,
        );
    }
}
