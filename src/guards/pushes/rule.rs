//! The rule for a remote's refs: create freely, and change only your own.
//!
//! It relies on the git rules for which local branch is the jail's, and keeps a ledger of the refs
//! that this worktree's jails created on remotes.

use gix::ObjectId;
use gix::remote::Direction;

use super::packet::RefUpdate;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::digest;
use crate::core::base::{Ignore, Result};
use crate::core::git::{Foreign, GitRules, Standing};
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::store::StateDir;
use crate::status::Commits;

/// What a ref on a remote is to a jail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    /// `--allow-ref` names it, or it is still as a jail of this worktree left it.
    Held,
    Default,
    LaunchBranch,
    /// It is the launch branch's upstream, under another name.
    Upstream,
    /// Making it would change what a name means for everyone.
    Misleading,
    Other,
}

/// Why the update is refused, if it is.
fn judge(
    relation: Relation,
    update: &RefUpdate,
    is_forward: impl Fn() -> bool,
) -> Option<&'static str> {
    match (relation, update.old) {
        (Relation::Held | Relation::LaunchBranch, _) => None,
        (Relation::Misleading, None) => {
            Some("would change what a name or a commit means for everyone")
        }
        (_, None) => None,
        (Relation::Default, _) => Some("is the default branch"),
        (Relation::Upstream, _) if is_forward() => None,
        (Relation::Upstream, _) => Some("is this branch's upstream, which may only move forward"),
        (Relation::Misleading | Relation::Other, _) => {
            Some("is on the remote already, and is not this worktree's")
        }
    }
}

pub struct PushRule {
    created: Ledger,
}

impl PushRule {
    pub fn new(git: &GitRules) -> Self {
        let owner = git.owner();
        let state = owner
            .is_stored()
            .then(|| StateDir::of(&owner.checkout.repo.common));
        Self {
            created: Ledger::of_pushes(state),
        }
    }

    /// Why the jail may not make `update` on `remote`, if it may not.
    pub(super) fn objection(
        &self,
        git: &GitRules,
        remote: &str,
        update: &RefUpdate,
    ) -> Option<&'static str> {
        judge(self.relation(git, remote, update), update, || {
            is_forward(git, update)
        })
    }

    /// Call it before `update` is sent. A ref that it creates is claimed, and a claim that holds is
    /// renewed.
    pub(super) fn claim(&self, git: &GitRules, remote: &str, update: &RefUpdate) {
        let key = key(git, remote, &update.name);
        let Some(new) = update.new else {
            return;
        };

        if let Some(old) = update.old {
            if !self.created.proves(&key, &proof(old)) {
                return;
            }
            // The push may fail. The ledger keeps the last two values, so the old one is written
            // again.
            self.created.record(key.clone(), Some(proof(old)));
        }
        self.created.record(key, Some(proof(new)));
    }

    /// Compacts the ledger if it has grown. Call it when the jail has ended.
    pub fn close(&self, git: &GitRules) {
        self.created
            .tidy(&git.owner().checkout.repo.common, |_| true);
    }

    fn relation(&self, git: &GitRules, remote: &str, update: &RefUpdate) -> Relation {
        let owner = git.owner();
        let name = &update.name;

        let is_as_left = |old| self.created.proves(&key(git, remote, name), &proof(old));
        // An earlier jail can have changed origin/HEAD, so the usual names count too.
        let is_default = |short: &[u8]| {
            owner.default_branch.as_deref() == Some(short) || matches!(short, b"main" | b"master")
        };
        let is_misleading = || {
            matches!(
                owner.standing(name),
                Standing::Foreign(Foreign::Reserved | Foreign::Shadows(_))
            )
        };

        if owner.is_allowed(name) || update.old.is_some_and(is_as_left) {
            Relation::Held
        } else if name.strip_prefix(b"refs/heads/").is_some_and(is_default) {
            Relation::Default
        } else if owner.launch_branch.as_ref() == Some(name) {
            Relation::LaunchBranch
        } else if git.upstream() == Some(name) {
            Relation::Upstream
        } else if update.old.is_none() && is_misleading() {
            Relation::Misleading
        } else {
            Relation::Other
        }
    }
}

/// Whether the update is known to keep every commit that the remote has.
fn is_forward(git: &GitRules, update: &RefUpdate) -> bool {
    let (Some(old), Some(new)) = (update.old, update.new) else {
        return false;
    };
    let compared = git
        .owner()
        .checkout
        .repo
        .open()
        .and_then(|objects| Commits(objects).is_in(old, new));
    compared.ignore("comparing a push's commits") == Some(true)
}

/// A remote's address may hold a password, so only its digest is stored.
fn key(git: &GitRules, remote: &str, name: &[u8]) -> ClaimKey {
    let remote = digest(remote.as_bytes());
    ClaimKey {
        by: git.owner().id.clone(),
        kind: ClaimKind::Ref,
        name: Bytes([remote.as_bytes(), b" ", name].concat()),
    }
}

fn proof(id: ObjectId) -> Proof {
    Proof {
        value: Bytes(id.to_string().into_bytes()),
        stamp: None,
    }
}

/// The hosts of the repository's remotes. A remote that a jail added is left out, or a jail could
/// open any host.
pub fn remote_hosts(git: &GitRules) -> Result<Vec<String>> {
    let owner = git.owner();
    let repo = owner.checkout.repo.open()?;

    let mut hosts = Vec::new();
    for name in repo.remote_names() {
        if owner.was_added_by_a_jail(&name) {
            continue;
        }
        // A remote that cannot be read opens no host.
        let Some(remote) = repo.find_remote(&name[..]).ignore("reading a remote") else {
            continue;
        };
        for direction in [Direction::Fetch, Direction::Push] {
            let host = remote.url(direction).and_then(|url| url.host());
            hosts.extend(host.map(str::to_owned));
        }
    }
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(old: Option<u8>, new: Option<u8>) -> RefUpdate {
        let id = |byte| ObjectId::from([byte; 20]);
        RefUpdate {
            name: b"refs/heads/a"[..].into(),
            old: old.map(id),
            new: new.map(id),
        }
    }

    fn is_allowed(relation: Relation, update: &RefUpdate) -> bool {
        judge(relation, update, || false).is_none()
    }

    #[test]
    fn any_ref_may_be_created_unless_it_misleads() {
        let creation = update(None, Some(1));

        assert!(is_allowed(Relation::Other, &creation));
        assert!(is_allowed(Relation::Default, &creation));
        assert!(!is_allowed(Relation::Misleading, &creation));
    }

    #[test]
    fn only_the_jails_own_refs_may_be_forced_or_deleted() {
        for change in [update(Some(1), Some(2)), update(Some(1), None)] {
            assert!(is_allowed(Relation::Held, &change));
            assert!(is_allowed(Relation::LaunchBranch, &change));
            for relation in [Relation::Default, Relation::Upstream, Relation::Other] {
                assert!(!is_allowed(relation, &change), "{relation:?}");
            }
        }
    }

    #[test]
    fn moving_forward_helps_only_for_the_upstream() {
        let forward = update(Some(1), Some(2));

        assert_eq!(judge(Relation::Upstream, &forward, || true), None);
        assert_eq!(
            judge(Relation::Default, &forward, || true),
            Some("is the default branch")
        );
    }
}
