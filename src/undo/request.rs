//! One undo: choosing the checkpoint, putting its entries back, and saying what was done.
//!
//! The request and its outcome also travel as JSON between a jailed `wtjail undo` and its broker.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::restore::Restorer;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::observers::checkpoint::{Checkpoint, Purpose, SavedEntry, Store};

/// What to put back.
#[derive(Deserialize, Serialize)]
pub struct UndoRequest {
    /// The start of a checkpoint's id. The default is the newest that has not been undone.
    pub to: Option<String>,
    /// Paths from the worktree's root. An empty list stands for all.
    pub paths: Vec<Bytes>,
    pub is_dry_run: bool,
}

/// The JSON of `wtjail undo`.
#[derive(Default, Deserialize, Serialize)]
pub struct Undone {
    /// Whether there was anything to undo.
    pub undone: bool,
    pub dry_run: bool,
    pub id: Option<String>,
    pub cause: Option<String>,
    /// The files that were put back, or that would be in a dry run.
    pub files: Vec<String>,
    /// The checkpoint of what was replaced, if anything was.
    pub replaced: Option<String>,
    /// Why each of the other files could not be put back.
    pub failures: Vec<String>,
}

impl UndoRequest {
    /// `may_write` is asked about each absolute path before it is changed.
    pub fn run(
        &self,
        store: &Store,
        checkout: &Checkout,
        run: Option<RunId>,
        may_write: &dyn Fn(&Path) -> bool,
    ) -> Result<Undone> {
        let failed = || format!("cannot undo in {}", show(&checkout.root));
        let _lock = store.lock_for_undo(&checkout.root).context(failed)?;

        let mut outcome = Undone {
            dry_run: self.is_dry_run,
            ..Undone::default()
        };
        let Some(checkpoint) = self.choose(store, &checkout.root)? else {
            return Ok(outcome);
        };
        outcome.undone = true;
        outcome.id = Some(checkpoint.header.id.clone());
        outcome.cause = Some(checkpoint.header.cause.clone());

        if self.is_dry_run {
            let paths = checkpoint.files().map(|entry| entry.path.to_string());
            outcome.files = paths.collect();
            return Ok(outcome);
        }

        let id = &checkpoint.header.id;
        let mut restorer = Restorer::new(store, checkout, id, run, may_write)?;
        for entry in in_restoring_order(&checkpoint) {
            match restorer.restore(entry).context(|| entry.path.to_string()) {
                Ok(()) if entry.is_directory() => {}
                Ok(()) => outcome.files.push(entry.path.to_string()),
                Err(error) => outcome.failures.push(error.message),
            }
        }
        outcome.replaced = restorer.id_of_replaced();

        // Entries that failed are marked too, or a plain `undo` could never get past them. `--to`
        // tries them again.
        store.mark_undone(&checkpoint).context(failed)?;
        Ok(outcome)
    }

    /// The checkpoint to undo, with only the entries that are wanted.
    fn choose(&self, store: &Store, root: &Path) -> Result<Option<Checkpoint>> {
        let mut checkpoints = store.list(root)?.checkpoints;
        match &self.to {
            None => checkpoints.retain(|checkpoint| checkpoint.header.purpose == Purpose::Loss),
            Some(prefix) => {
                checkpoints.retain(|checkpoint| checkpoint.header.id.starts_with(prefix));
                require_one(&checkpoints, root, prefix)?;
            }
        }

        for mut checkpoint in checkpoints {
            checkpoint.entries.retain(|entry| {
                let is_due = self.to.is_some() || !checkpoint.undone.contains(&entry.path);
                is_due && self.covers(&entry.path)
            });
            if checkpoint.has_files() {
                return Ok(Some(checkpoint));
            }
        }
        Ok(None)
    }

    fn covers(&self, path: &Bytes) -> bool {
        let is_below = |named: &Bytes| path.as_path().starts_with(named.as_path());
        self.paths.is_empty() || self.paths.iter().any(is_below)
    }
}

fn require_one(matching: &[Checkpoint], root: &Path, prefix: &str) -> Result<()> {
    let count = match matching {
        [_] => return Ok(()),
        [] => "no",
        _ => "more than one",
    };
    let message = format!("{} has {count} checkpoint {prefix}", show(root));
    Err(Error::usage(message).remedy("list them:  wtjail checkpoints"))
}

/// Directories come last, so that a read-only one gets its mode only once it has been filled.
fn in_restoring_order(checkpoint: &Checkpoint) -> impl Iterator<Item = &SavedEntry> {
    let entries = checkpoint.entries.iter();
    let directories = entries.filter(|entry| entry.is_directory());
    checkpoint.files().chain(directories)
}
