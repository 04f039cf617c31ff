//! The rule for a remote's refs: create freely, and change only your own.

use gix::ObjectId;

use super::guard::GitGuard;
use super::packet::Update;
use super::standing::{Foreign, Standing};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::digest;
use crate::core::base::{Ignore, Result};
use crate::core::ledger::{ClaimKey, ClaimKind, Proof};
use crate::status::Commits;

/// What a ref on a remote is to a jail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Relation {
    /// `--allow-ref` names it, or a jail of this worktree left it as it is.
    Held,
    Default,
    LaunchBranch,
    /// The launch branch's upstream, under another name.
    Upstream,
    /// Making it would change what a name means for everyone.
    Misleading,
    Other,
}

/// Why the update is refused, if it is.
fn judge(
    relation: Relation,
    update: &Update,
    is_forward: impl Fn() -> bool,
) -> Option<&'static str> {
    match (relation, update.old) {
        (Relation::Held, _) => None,
        (Relation::Misleading, None) => {
            Some("would change what a name or a commit means for everyone")
        }
        (_, None) | (Relation::LaunchBranch, _) => None,
        (Relation::Default, _) => Some("is the default branch"),
        (Relation::Upstream, _) => {
            (!is_forward()).then_some("is this branch's upstream, which may only move forward")
        }
        (Relation::Misleading | Relation::Other, _) => {
            Some("is on the remote already, and is not this worktree's")
        }
    }
}

fn proof(id: ObjectId) -> Proof {
    Proof {
        value: Bytes(id.to_string().into_bytes()),
        stamp: None,
    }
}

impl GitGuard {
    /// Why this jail may not make `update` on `remote`, if it may not.
    pub fn objection_to_push(&self, remote: &str, update: &Update) -> Option<&'static str> {
        let is_forward = || {
            let history = |(old, new)| Commits(self.owner.checkout.repo.open()?).is_in(old, new);
            update
                .old
                .zip(update.new)
                .and_then(|ids| history(ids).ignore("comparing a push's commits"))
                == Some(true)
        };
        judge(self.relation(remote, update), update, is_forward)
    }

    fn relation(&self, remote: &str, Update { name, old, .. }: &Update) -> Relation {
        let (owner, short) = (&self.owner, name.strip_prefix(b"refs/heads/"));
        let is_misleading = || {
            matches!(
                owner.standing(name),
                Standing::Foreign(Foreign::Reserved | Foreign::Shadows(_))
            )
        };
        // An earlier jail can have changed origin/HEAD, so the usual names count too.
        let is_default = |short| {
            owner.default_branch.as_deref() == Some(short) || matches!(short, b"main" | b"master")
        };
        if owner.is_allowed(name)
            || old.is_some_and(|old| self.pushed.proves(&self.key(remote, name), &proof(old)))
        {
            Relation::Held
        } else if short.is_some_and(is_default) {
            Relation::Default
        } else if owner.launch_branch.as_ref() == Some(name) {
            Relation::LaunchBranch
        } else if self.settings.upstream.as_ref() == Some(name) {
            Relation::Upstream
        } else if old.is_none() && is_misleading() {
            Relation::Misleading
        } else {
            Relation::Other
        }
    }

    /// Call it before `update` is sent. A ref that it creates is claimed, and so is one that was claimed already.
    pub fn note_push(&self, remote: &str, update: &Update) {
        let key = self.key(remote, &update.name);
        if let Some(new) = update.new.filter(|_| {
            update
                .old
                .is_none_or(|old| self.pushed.proves(&key, &proof(old)))
        }) {
            // The push may fail, and the ledger keeps the last two values.
            update
                .old
                .into_iter()
                .chain([new])
                .for_each(|id| self.pushed.record(key.clone(), Some(proof(id))));
        }
    }

    /// A remote's address may hold a password, so only its digest is stored.
    fn key(&self, remote: &str, name: &[u8]) -> ClaimKey {
        ClaimKey {
            by: self.owner.id.clone(),
            kind: ClaimKind::Ref,
            name: Bytes([digest(remote.as_bytes()).as_bytes(), b" ", name].concat()),
        }
    }

    /// The hosts of the repository's remotes. One that a jail added is left out, or a jail could open any host.
    pub fn remote_hosts(&self) -> Result<Vec<String>> {
        let repo = self.owner.checkout.repo.open()?;
        let names = repo
            .remote_names()
            .into_iter()
            .filter(|name| !self.owner.ledger.is_claimed(ClaimKind::Remote, name));
        let remotes: Vec<_> = names
            .filter_map(|name| repo.find_remote(&name[..]).ignore("reading a remote"))
            .collect();
        let directions = [gix::remote::Direction::Fetch, gix::remote::Direction::Push];
        let urls = remotes
            .iter()
            .flat_map(|remote| directions.map(|direction| remote.url(direction)));
        Ok(urls
            .filter_map(|url| Some(url?.host()?.to_owned()))
            .collect())
    }
}
