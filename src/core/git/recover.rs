//! Does for a jail that was killed what `close` would have done, going by the jail's journal.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::close::drop_scratch_worktrees;
use super::launch_branch::mark_switches;
use super::locks::remove_leftovers;
use super::owner::Owner;
use crate::core::base::files::remove_tree;
use crate::core::base::{Ignore, Result};
use crate::core::ledger::Ledger;
use crate::core::ledger::journal::JournalState;
use crate::core::repo::{Checkout, CheckoutKind, Repo, WorktreeId};
use crate::core::store::{StateDir, is_tmpdir_name};

/// Clears up after a killed jail. If this returns an error, the jail's journal must stay.
pub fn recover(repo: &Repo, ended: &JournalState) -> Result<()> {
    remove_leftovers(repo, ended.held.clone());
    let tmpdir = private_tmpdir(ended);

    // A worktree of that name with another birth time may be a copy, so its switch is marked all
    // the same.
    let mut marked = Ok(());
    if let Some(id) = &ended.run.worktree {
        let owner = owner_from_journal(repo, id, ended);
        if let Some(tmpdir) = tmpdir {
            drop_scratch_worktrees(&owner, tmpdir);
        }
        marked = mark_recorded_switches(owner, ended);
    }

    if let Some(tmpdir) = tmpdir {
        remove_tree(tmpdir).ignore("removing a killed jail's TMPDIR");
    }
    marked
}

/// The run's TMPDIR. It is about to be removed, so it must have a name that wtjail gives.
fn private_tmpdir(ended: &JournalState) -> Option<&Path> {
    let tmpdir = ended.run.tmpdir.as_ref()?.as_path();
    is_tmpdir_name(tmpdir.file_name()?).then_some(tmpdir)
}

/// The owner that the killed jail had, without its default branch and its `--allow-ref`.
fn owner_from_journal(repo: &Repo, id: &WorktreeId, ended: &JournalState) -> Owner {
    let run = &ended.run;
    let kind = if id.name.is_empty() {
        CheckoutKind::Main
    } else {
        CheckoutKind::Linked {
            admin: repo.git_dir_named(&id.name),
        }
    };

    let mut own_branches = HashMap::new();
    if let Some(branch) = &run.launch_branch {
        own_branches.insert(id.name.clone(), branch.clone());
    }
    for (worktree, branch) in &ended.own_branches {
        if let Some(branch) = branch {
            own_branches.insert(worktree.clone(), branch.clone());
        }
    }

    Owner {
        checkout: Checkout {
            repo: repo.clone(),
            root: run.root.as_path().to_owned(),
            kind,
        },
        id: id.clone(),
        ledger: Arc::new(Ledger::new(Some(StateDir::of(&repo.common)))),
        launch_branch: run.launch_branch.clone(),
        own_branches: Mutex::new(own_branches),
        default_branch: None,
        allowed: Mutex::default(),
        parent: None,
    }
}

fn mark_recorded_switches(mut owner: Owner, ended: &JournalState) -> Result<()> {
    if !ended.may_have_switched && ended.own_branches.is_empty() {
        return Ok(());
    }
    owner.default_branch = owner.checkout.repo.default_branch(None)?;

    let own = &owner.id.name;
    let mut worktrees = Vec::new();
    if ended.may_have_switched {
        worktrees.push(own);
    }
    worktrees.extend(ended.own_branches.keys().filter(|name| *name != own));
    mark_switches(&owner, &worktrees)
}
