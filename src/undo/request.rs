//! One undo: choosing the checkpoint, putting its entries back, and saying what was done.
//!
//! The request and its outcome also travel as JSON between a jailed `wtjail undo` and its broker.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::restore::Restorer;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::observers::checkpoint::{Checkpoint, Content, Purpose, SavedEntry, SavedVersion, Store};
use crate::report::Time;
use crate::status::LeftBehind;

/// What to put back.
#[derive(Deserialize, Serialize)]
pub struct UndoRequest {
    /// The start of a checkpoint's id. The default is the newest that has not been undone.
    pub to: Option<String>,
    /// Paths from the worktree's root. An empty list stands for all.
    pub paths: Vec<Bytes>,
    pub is_dry_run: bool,
    /// In a jail with several worktrees, the one that is meant. The default is its first.
    #[serde(default)]
    pub root: Option<Bytes>,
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
    /// What else may be missing: checkpoints that are damaged, and commits that a reset has left.
    #[serde(default)]
    pub warnings: Vec<String>,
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

        let found = store.list(&checkout.root)?;
        let mut outcome = Undone {
            dry_run: self.is_dry_run,
            warnings: found.damage(),
            ..Undone::default()
        };
        let chosen = self.choose(found.checkpoints, &checkout.root, &outcome.warnings)?;

        // Undo moves no ref.
        if let Some(Some(left)) = LeftBehind::by_last_move(checkout).ignore("reading the reflog") {
            outcome.warnings.push(left.to_string());
        }
        let Some(checkpoint) = chosen else {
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

        // This fails on a full disk, where some files may still be put back.
        let now = Time::now();
        let marked = store.mark_offered(&checkpoint, now);
        marked.ignore("marking the start of an undo");

        let id = &checkpoint.header.id;
        let mut restorer = Restorer::new(store, checkout, id, run, may_write)?;
        for entry in in_restoring_order(&checkpoint) {
            match restorer.restore(entry).context(|| entry.path.to_string()) {
                Ok(()) if entry.is_directory() => {}
                Ok(()) => outcome.files.push(entry.path.to_string()),
                Err(error) => outcome.failures.push(error.message),
            }
        }
        outcome.replaced = restorer.offer_replaced(now);

        // Entries that failed are marked too, or a plain `undo` could never get past them. `--to`
        // tries them again.
        store.mark_undone(&checkpoint).context(failed)?;
        Ok(outcome)
    }

    /// The checkpoint to undo, with only the entries that are wanted. `damage` says what is not
    /// among `checkpoints`.
    fn choose(
        &self,
        mut checkpoints: Vec<Checkpoint>,
        root: &Path,
        damage: &[String],
    ) -> Result<Option<Checkpoint>> {
        match &self.to {
            None => checkpoints.retain(|checkpoint| checkpoint.header.purpose == Purpose::Loss),
            Some(prefix) => {
                checkpoints.retain(|checkpoint| checkpoint.header.id.starts_with(prefix));
                require_one(&checkpoints, root, prefix, damage)?;
            }
        }

        for mut checkpoint in checkpoints {
            checkpoint.entries.retain(|entry| self.covers(&entry.path));
            if self.to.is_none() {
                keep_what_is_due(&mut checkpoint, root);
            }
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

/// Drops the entries that have been put back, and all of them if they are only of files that were
/// opened for writing and are as they were.
fn keep_what_is_due(checkpoint: &mut Checkpoint, root: &Path) {
    let undone = &checkpoint.undone;
    checkpoint
        .entries
        .retain(|entry| !undone.contains(&entry.path));

    let is_unchanged = |entry: &SavedEntry| SavedVersion::of(entry.clone()).is_in(root);
    let is_no_loss = |entry: &SavedEntry| {
        let is_committed = matches!(entry.content, Content::Committed { .. });
        is_committed || (entry.opened && is_unchanged(entry))
    };
    if checkpoint.files().any(|entry| entry.opened) && checkpoint.files().all(is_no_loss) {
        checkpoint.entries.clear();
    }
}

fn require_one(
    matching: &[Checkpoint],
    root: &Path,
    prefix: &str,
    damage: &[String],
) -> Result<()> {
    let name = format!("/{prefix}");
    let count = match matching {
        [_] => return Ok(()),
        [] if let Some(line) = damage.iter().find(|line| line.contains(&name)) => {
            return Err(Error::data(line.clone()));
        }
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
