//! The rule for a remote's refs: create freely, and change only your own.
//!
//! It relies on the git rules for which local branch is the jail's. Its ledger has the refs that
//! this worktree's jails created on remotes, what the worktree was given, and the default branch.

use std::sync::OnceLock;

use gix::ObjectId;

use super::default_branch::DefaultBranch;
use super::given::{Given, WorktreePosition};
use super::own_commits;
use super::packet::RefUpdate;
use super::watch::Push;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::digest;
use crate::core::git::{Foreign, GitRules, Standing};
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::store::StateDir;
use crate::status::Commits;

/// The name of a worktree's `Given` in the ledger.
const GIVEN: &[u8] = b"given";

/// What a ref on a remote is to a jail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    /// `--allow-ref` names it, or it is still as a jail of this worktree left it.
    Held,
    Default,
    /// It has the launch branch's name. Others may have pushed to it too.
    OwnName,
    /// It is the launch branch's upstream, under another name.
    Upstream,
    /// Making it would change what a name means for everyone.
    Misleading,
    Other,
}

pub struct PushRule {
    ledger: Ledger,
    given: OnceLock<Given>,
}

impl PushRule {
    pub fn new(git: &GitRules) -> Self {
        let owner = git.owner();
        let state = owner
            .is_stored()
            .then(|| StateDir::of(&owner.checkout.repo.common));
        Self {
            ledger: Ledger::of_pushes(state),
            given: OnceLock::new(),
        }
    }

    /// Takes note of what the jail's first git finds, before that can change it.
    pub(super) fn before_git_runs(&self, git: &GitRules) -> &Given {
        self.given.get_or_init(|| {
            self.default_branch(git).note_before_git_runs();

            let stored = self.stored_given(git);
            let mut given = match (stored, WorktreePosition::of(&git.owner().checkout)) {
                (None, Some(now)) => Given::all_of(now),
                (None, None) => Given::default(),
                // A jail that is running here may have made the changes.
                (Some(mut given), Some(now)) if git.occupant.is_none() => {
                    given.add_changes(now);
                    given
                }
                (Some(given), _) => given,
            };
            given.left = None;
            self.store_given(git, &given);
            given
        })
    }

    /// Why the jail may not make this push, if it may not.
    pub(super) fn objection(&self, git: &GitRules, push: &Push) -> Option<String> {
        let RefUpdate { old, new, .. } = push.update;
        let why = match (self.relation(git, push), old) {
            (Relation::Misleading, None) => {
                "would change what a name or a commit means for everyone"
            }
            (Relation::Held, _) | (_, None) => return None,
            (Relation::OwnName | Relation::Upstream, Some(old)) if is_forward(git, old, new) => {
                return None;
            }
            (Relation::OwnName, Some(old)) => return self.objection_to_forcing(git, old, new),
            (Relation::Default, _) => "is the default branch",
            (Relation::Upstream, _) => "is this branch's upstream, which may only move forward",
            (Relation::Misleading | Relation::Other, _) => {
                "is on the remote already, and is not this worktree's"
            }
        };
        Some(why.into())
    }

    fn objection_to_forcing(
        &self,
        git: &GitRules,
        old: ObjectId,
        new: Option<ObjectId>,
    ) -> Option<String> {
        let lost = own_commits::first_lost(git.owner(), self.before_git_runs(git), old, new);
        Some(match lost.ignore("finding the commits that a push drops") {
            Some(lost) => format!(
                "has the commit {}, which this worktree neither made nor was given",
                lost?.to_hex_with_len(7)
            ),
            None => "has commits that this repository has not fetched".into(),
        })
    }

    /// Call it once the remote has accepted `push`. A ref that it created is claimed, and a claim
    /// that held is renewed.
    pub(super) fn claim(&self, git: &GitRules, push: &Push) {
        let RefUpdate { old, new, .. } = push.update;
        let key = key_of_ref(git, push);

        if old.is_none_or(|old| self.ledger.proves(&key, &proof(old))) {
            // The ledger would keep the earlier value too, to which somebody else may move the ref.
            self.ledger.record(key.clone(), None);
            if let Some(new) = new {
                self.ledger.record(key, Some(proof(new)));
            }
        }
    }

    /// Records how the jail has left its worktree, and compacts the ledger if it has grown.
    pub fn close(&self, git: &GitRules) {
        let checkout = &git.owner().checkout;
        if let Some(given) = self.given.get() {
            self.default_branch(git).note_after_run();
            let left = WorktreePosition::of(checkout);
            let given = Given {
                left,
                ..given.clone()
            };
            self.store_given(git, &given);
        }
        self.ledger.tidy(&checkout.repo.common, |_| true);
    }

    fn relation(&self, git: &GitRules, push: &Push) -> Relation {
        let owner = git.owner();
        let RefUpdate { name, old, .. } = &push.update;
        let given = self.before_git_runs(git);

        let is_as_left = |old| self.ledger.proves(&key_of_ref(git, push), &proof(old));
        let is_given = owner.launch_branch.is_some() && given.branch == owner.launch_branch;
        let is_misleading = || {
            matches!(
                owner.standing(name),
                Standing::Foreign(Foreign::Reserved | Foreign::Shadows(_))
            )
        };

        if owner.is_allowed(name) || old.is_some_and(is_as_left) {
            Relation::Held
        } else if self.default_branch(git).is(name) {
            Relation::Default
        } else if owner.launch_branch.as_ref() == Some(name)
            && (old.is_none() || is_given || self.has_worked_on(git, push))
        {
            Relation::OwnName
        } else if is_given && given.upstream.as_ref() == Some(name) {
            Relation::Upstream
        } else if old.is_none() && is_misleading() {
            Relation::Misleading
        } else {
            Relation::Other
        }
    }

    /// Whether this worktree created the remote's ref, or made the commit that it is on.
    fn has_worked_on(&self, git: &GitRules, push: &Push) -> bool {
        if self.ledger.latest(&key_of_ref(git, push)).is_some() {
            return true;
        }
        let made = own_commits::made_in(git.owner()).ignore("reading the log of HEAD");
        made.zip(push.update.old)
            .is_some_and(|(made, old)| made.contains(&old))
    }

    fn default_branch<'a>(&'a self, git: &'a GitRules) -> DefaultBranch<'a> {
        DefaultBranch {
            ledger: &self.ledger,
            owner: git.owner(),
        }
    }

    /// A record that cannot be read gives nothing.
    fn stored_given(&self, git: &GitRules) -> Option<Given> {
        let stored = self.ledger.latest(&key(git, GIVEN))?;
        let given = serde_json::from_slice(&stored.value).ignore("reading what was given");
        Some(given.unwrap_or_default())
    }

    fn store_given(&self, git: &GitRules, given: &Given) {
        if let Some(value) = serde_json::to_vec(given).ignore("writing what was given") {
            let value = Bytes(value);
            let proof = Proof { value, stamp: None };
            self.ledger.record(key(git, GIVEN), Some(proof));
        }
    }
}

/// Whether the update is known to keep every commit that the remote has.
fn is_forward(git: &GitRules, old: ObjectId, new: Option<ObjectId>) -> bool {
    let Some(new) = new else {
        return false;
    };
    let repo = &git.owner().checkout.repo;
    let compared = repo
        .open()
        .and_then(|objects| Commits(objects).is_in(old, new));
    compared.ignore("comparing a push's commits") == Some(true)
}

/// A remote's address may hold a password, so only its digest is stored.
fn key_of_ref(git: &GitRules, push: &Push) -> ClaimKey {
    let remote = digest(push.remote.as_bytes());
    let name = [remote.as_bytes(), b" ", &push.update.name].concat();
    key(git, &name)
}

fn key(git: &GitRules, name: &[u8]) -> ClaimKey {
    ClaimKey {
        by: git.owner().id.clone(),
        kind: ClaimKind::Ref,
        name: name.into(),
    }
}

fn proof(id: ObjectId) -> Proof {
    Proof {
        value: Bytes(id.to_string().into_bytes()),
        stamp: None,
    }
}
