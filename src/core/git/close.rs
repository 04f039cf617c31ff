//! The end of a run: removing what the jail left in the git directory, and recording where it left
//! its worktrees. The journal goes last, so that `recover` can finish the job after a kill.

use std::cell::LazyCell;
use std::path::Path;

use super::launch_branch::mark_switches;
use super::owner::Owner;
use super::path::STASH;
use super::rules::GitRules;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Ignore, Result, debug, lock};
use crate::core::ledger::ClaimKind;

impl GitRules {
    /// Clears up after the jail's last process, and runs `also` while the journal still says what
    /// is left.
    pub fn close(&self, tmpdir: Option<&Path>, also: impl FnOnce()) -> Result<()> {
        let owner = &self.owner;
        let state = &mut *lock(&self.state);
        if state.is_closed {
            return Ok(());
        }
        state.is_closed = true;

        for undone in state.direct_writes.review(owner) {
            let path = &undone.path;
            debug!("{} was put back after the report was made", show(path));
        }
        state.locks.remove_all(&owner.checkout.repo);
        if owner.ledger.has_claims_of(&owner.id)
            && let Some(tmpdir) = tmpdir
        {
            drop_scratch_worktrees(owner, tmpdir);
        }

        let journal = &mut state.locks.journal;
        let marked = if owner.is_stored() {
            mark_switches(owner, &journal.switched_worktrees(&owner.id.name))
        } else {
            Ok(())
        };
        also();
        drop_dead_claims(owner);

        // A switch that could not be marked stays in the journal, for the next run to try again.
        if let Some(file) = journal.file.take()
            && marked.is_ok()
        {
            file.close();
        }
        marked
    }
}

/// Removes the admin dirs of the worktrees that go with the private TMPDIR. Their branches stay.
/// Whatever cannot be removed is left to `git worktree prune`.
pub fn drop_scratch_worktrees(owner: &Owner, tmpdir: &Path) {
    let repo = &owner.checkout.repo;
    let Some(worktrees) = repo.worktrees().ignore("listing scratch worktrees") else {
        return;
    };

    for worktree in worktrees {
        if worktree.root.starts_with(tmpdir) && owner.made_worktree(&worktree.admin) {
            remove_tree(&worktree.admin).ignore("removing a scratch worktree's entry");
        }
    }
}

/// Drops a claim from the ledger only when its thing is known to be gone.
fn drop_dead_claims(owner: &Owner) {
    let repo = &owner.checkout.repo;
    let stash = LazyCell::new(|| repo.refs.log(STASH).ignore("reading the stash"));

    owner.ledger.tidy(&repo.common, |key| match key.kind {
        ClaimKind::Ref => !matches!(repo.refs.get(&key.name), Ok(None)),
        ClaimKind::Worktree => !matches!(repo.git_dir_named(&key.name).try_exists(), Ok(false)),
        ClaimKind::Stash => match &*stash {
            Some(log) => log
                .iter()
                .any(|entry| entry.id.to_string().as_bytes() == &*key.name),
            None => true,
        },
        ClaimKind::Remote | ClaimKind::Rerere | ClaimKind::Temporary => true,
    });
}
