//! Which new values refs may take, whatever they are stored in.

use std::collections::HashSet;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::owner::{Owner, proof_of};
use super::path::{STASH, is_per_worktree};
use super::reason::Reason;
use super::standing::{Foreign, Standing};
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::ledger::ClaimKind;
use crate::core::repo::refs::{LogEntry, RefTarget, RefValue, Refs};

/// Checks that a ref of this standing may be set to `new`, or deleted. The stash has rules of its own.
pub fn admit(
    owner: &Owner,
    name: &[u8],
    standing: &Standing,
    new: Option<&RefTarget>,
) -> Result<(), Reason> {
    if let Standing::Foreign(why) = standing {
        return Err(Reason::Ref(name.into(), why.clone()));
    }
    let is_valid = match new {
        _ if is_per_worktree(name) => return Ok(()),
        None => return Ok(()),
        Some(RefTarget::Id(id)) => !id.is_null(),
        Some(RefTarget::Symbolic(target)) => name.strip_suffix(b"HEAD").is_some_and(|remote| {
            remote.starts_with(b"refs/remotes/")
                && remote.len() > "refs/remotes/".len()
                && remote.ends_with(b"/")
                && target.starts_with(remote)
        }),
    };
    if !is_valid {
        return Err(Reason::BadTarget(name.into()));
    }
    if *standing == Standing::New {
        // Git checks this itself. A file written by hand could take the directory that a packed ref needs.
        let in_the_way = nested_with(&owner.checkout.repo.refs, name)
            .map_err(|error| Reason::Ref(name.into(), Foreign::Unreadable(error)))?;
        if let Some(other) =
            in_the_way.filter(|other| matches!(owner.standing(other), Standing::Foreign(_)))
        {
            return Err(Reason::Ref(name.into(), Foreign::Shadows(other)));
        }
    }
    Ok(())
}

/// A ref whose name is a directory above `name`, or lies below it. Git cannot have both.
fn nested_with(refs: &Refs, name: &[u8]) -> Result<Option<Bytes>> {
    for above in name.find_iter("/").skip(1).map(|slash| &name[..slash]) {
        if refs.get(above)?.is_some() {
            return Ok(Some(above.into()));
        }
    }
    Ok(refs
        .list(&[name, b"/"].concat())?
        .pop()
        .map(|(below, _)| below))
}

/// Puts a ref that is about to be written in the ledger, if its standing rests on that.
pub fn claim(owner: &Owner, name: &[u8], standing: &Standing, value: &RefValue) {
    if matches!(standing, Standing::New | Standing::Made) {
        owner.record(ClaimKind::Ref, name, Some(proof_of(value)));
    }
}

/// The stash at one moment.
pub struct Stash {
    pub top: Option<ObjectId>,
    pub log: Vec<LogEntry>,
}

impl Stash {
    pub fn current(owner: &Owner) -> Result<Self, Reason> {
        let refs = &owner.checkout.repo.refs;
        Ok(Self {
            top: refs.id_of(STASH)?,
            log: refs.log(STASH)?,
        })
    }

    /// Checks that `log` still has every entry of the other worktrees', in order.
    pub fn check_log(&self, owner: &Owner, log: &[LogEntry]) -> Result<(), Reason> {
        let kept: HashSet<_> = log.iter().map(|entry| (entry.id, &entry.detail)).collect();
        let mut rest = log.iter();
        let is_preserved = |entry: &LogEntry| {
            let is_in_order =
                kept.contains(&(entry.id, &entry.detail)) && rest.any(|other| other == entry);
            is_in_order || owner.owns_stash(entry.id)
        };
        if self.log.iter().all(is_preserved) {
            Ok(())
        } else {
            Err(Reason::Stash)
        }
    }

    /// The same, and claims the new ones.
    pub fn admit_log(&self, owner: &Owner, log: &[LogEntry]) -> Result<(), Reason> {
        self.check_log(owner, log)?;
        let known = self.ids();
        log.iter()
            .filter(|entry| !known.contains(&entry.id))
            .for_each(|entry| owner.claim_stash(entry.id));
        Ok(())
    }

    /// Claims an entry that is about to be pushed, unless it is a copy of one that is there.
    pub fn claim(&self, owner: &Owner, id: ObjectId) {
        if !self.ids().contains(&id) {
            owner.claim_stash(id);
        }
    }

    /// Checks that the ref may become `top`, now that the log is `log`.
    pub fn admit_top(
        &self,
        owner: &Owner,
        top: Option<ObjectId>,
        log: &[LogEntry],
    ) -> Result<(), Reason> {
        let is_fine = match (top, log.last()) {
            (Some(top), Some(newest)) => top == newest.id,
            _ => self
                .top
                .into_iter()
                .chain(log.iter().map(|entry| entry.id))
                .all(|id| owner.owns_stash(id)),
        };
        if is_fine { Ok(()) } else { Err(Reason::Stash) }
    }

    fn ids(&self) -> HashSet<ObjectId> {
        self.log
            .iter()
            .map(|entry| entry.id)
            .chain(self.top)
            .collect()
    }
}
