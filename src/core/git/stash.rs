//! The rules for the stash, which all worktrees share. A jail may push entries and drop its own,
//! and every other entry must stay, in order.

use std::collections::HashSet;

use gix::ObjectId;

use super::owner::Owner;
use super::path::STASH;
use super::reason::Reason;
use crate::core::repo::refs::LogEntry;

/// The stash at one moment.
pub struct Stash {
    /// The value of `refs/stash`.
    pub top: Option<ObjectId>,
    /// Its entries, oldest first.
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

    /// Checks that `log` still has every entry of the other worktrees, in order.
    pub fn check_log(&self, owner: &Owner, log: &[LogEntry]) -> Result<(), Reason> {
        let kept: HashSet<_> = log.iter().map(|entry| (entry.id, &entry.detail)).collect();
        let mut rest = log.iter();

        for entry in &self.log {
            // Searching for an entry that was dropped would use up the rest of the log.
            let is_kept = kept.contains(&(entry.id, &entry.detail));
            let is_in_order = is_kept && rest.any(|other| other == entry);
            if !is_in_order && !owner.owns_stash(entry.id) {
                return Err(Reason::Stash);
            }
        }
        Ok(())
    }

    /// Checks `log`, and claims the entries that are new in it.
    pub fn admit_log(&self, owner: &Owner, log: &[LogEntry]) -> Result<(), Reason> {
        self.check_log(owner, log)?;

        let known = self.ids();
        for entry in log {
            if !known.contains(&entry.id) {
                owner.claim_stash(entry.id);
            }
        }
        Ok(())
    }

    /// Claims an entry that is about to be pushed, unless it is a copy of one that is there.
    pub fn claim(&self, owner: &Owner, id: ObjectId) {
        if !self.ids().contains(&id) {
            owner.claim_stash(id);
        }
    }

    /// Checks that the ref may become `top`, given that the log is `log`.
    pub fn check_top(
        &self,
        owner: &Owner,
        top: Option<ObjectId>,
        log: &[LogEntry],
    ) -> Result<(), Reason> {
        let is_allowed = match (top, log.last()) {
            (Some(top), Some(newest)) => top == newest.id,
            // Without a ref or without a log, whatever the stash has held is lost.
            _ => {
                self.top.is_none_or(|id| owner.owns_stash(id))
                    && log.iter().all(|entry| owner.owns_stash(entry.id))
            }
        };
        if is_allowed {
            Ok(())
        } else {
            Err(Reason::Stash)
        }
    }

    fn ids(&self) -> HashSet<ObjectId> {
        self.log
            .iter()
            .map(|entry| entry.id)
            .chain(self.top)
            .collect()
    }
}
