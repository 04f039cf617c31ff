//! What the git rules write to a run's journal, so that the next launch can clear up after a kill.

use std::collections::HashMap;
use std::io;

use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::ledger::journal::{Journal, JournalEntry};

#[derive(Default)]
pub struct RunJournal {
    /// `None` in a repository where the broker keeps no records.
    pub file: Option<Journal>,
    may_have_switched: bool,
    /// What the journal last said of each worktree's branch.
    own_branches: HashMap<Bytes, Option<Bytes>>,
}

impl RunJournal {
    /// Records a lock or a temporary. If that fails, a kill may leave the file behind, which blocks
    /// others but opens nothing to a jail.
    pub fn record_lock(&mut self, entry: &JournalEntry) {
        self.write(entry).ignore("writing to the journal");
    }

    /// Records that the jail's worktree may change branch. This must succeed first, or after a kill
    /// the next run would own the new branch.
    pub fn record_switch(&mut self) -> io::Result<()> {
        if !self.may_have_switched {
            self.write(&JournalEntry::Switching)?;
            self.may_have_switched = true;
        }
        Ok(())
    }

    /// Records that a worktree which the jail made may change branch. This too must succeed first.
    pub fn record_switch_in(&mut self, worktree: &Bytes) -> io::Result<()> {
        if self.own_branches.contains_key(worktree) {
            return Ok(());
        }
        self.record_branch(worktree, None)
    }

    /// Records the branch that the jail has put `worktree` on, or `None` if it is not the jail's.
    pub fn record_branch(&mut self, worktree: &Bytes, branch: Option<Bytes>) -> io::Result<()> {
        if self.own_branches.get(worktree) != Some(&branch) {
            self.write(&JournalEntry::OnBranch(worktree.clone(), branch.clone()))?;
            self.own_branches.insert(worktree.clone(), branch);
        }
        Ok(())
    }

    /// The worktrees whose HEAD the jail may have written. `own` is the name of the jail's own.
    pub fn switched_worktrees<'a>(&'a self, own: &'a Bytes) -> Vec<&'a Bytes> {
        let mut names: Vec<_> = self
            .own_branches
            .keys()
            .filter(|name| *name != own)
            .collect();
        if self.may_have_switched {
            names.insert(0, own);
        }
        names
    }

    fn write(&mut self, entry: &JournalEntry) -> io::Result<()> {
        match &mut self.file {
            Some(file) => file.write(entry),
            None => Ok(()),
        }
    }
}
