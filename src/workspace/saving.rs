//! Saving a workspace's files for undo before it is removed, and saying what cannot come back.

use std::path::Path;

use super::loss::{Loss, losses};
use super::name::Name;
use super::worktrees::{Occupant, damaged_checkout, occupant, valid_checkout};
use crate::core::repo::Repo;
use crate::observers::checkpoint::{NotSaved, OwnSaver, StagedVersion, Store};
use crate::spec::Retention;

/// What a forced removal takes, beside the files.
#[derive(Default)]
struct BeyondFiles {
    staged: Vec<StagedVersion>,
    /// A line on each thing that no checkpoint can hold.
    lost: Vec<String>,
}

/// Saves whatever git could not give back. Unless it `is_forced`, the workspace at `path` has been
/// found to hold no uncommitted work.
pub(super) fn save_for_undo(
    repo: &Repo,
    name: &Name,
    path: &Path,
    is_forced: bool,
    retention: Retention,
) -> NotSaved {
    if path.is_symlink() || !path.is_dir() || occupant(repo, path) == Occupant::OtherRepository {
        return NotSaved::default();
    }
    let (cause, beyond) = if is_forced {
        let cause = format!("wtjail remove --force {name}");
        (cause, BeyondFiles::of(repo, path))
    } else {
        (format!("wtjail remove {name}"), BeyondFiles::default())
    };

    // A damaged workspace has no commit to compare with, so all of it is saved.
    let checkout = valid_checkout(repo, path).unwrap_or_else(|| damaged_checkout(repo, path));
    let store = Store::of(&repo.common, retention);
    let mut saver = OwnSaver::new(&checkout, store, beyond.lost.is_empty());
    for version in &beyond.staged {
        saver.save_staged(&format!("{cause} (the staged versions)"), version);
    }
    saver.save(&cause, b"");

    let mut not_saved = saver.finish();
    not_saved.others.extend(beyond.lost);
    not_saved
}

impl BeyondFiles {
    fn of(repo: &Repo, root: &Path) -> Self {
        let mut beyond = Self::default();
        for loss in losses(repo, root).unwrap_or_else(|error| vec![Loss::Unknown(error)]) {
            match &loss {
                Loss::Staged {
                    path,
                    blob,
                    git_dir,
                } => {
                    if let Ok(relative) = path.strip_prefix(root) {
                        beyond.staged.push(StagedVersion {
                            path: relative.into(),
                            blob: *blob,
                            git_dir: git_dir.clone(),
                        });
                    }
                }
                // A git dir inside the workspace is saved with the other files.
                Loss::History { git_dir, .. } if git_dir.starts_with(root) => {}
                Loss::History { .. } | Loss::Operation(_) => {
                    beyond
                        .lost
                        .push(format!("undo cannot bring this back: {loss}"));
                }
                Loss::Unknown(_) => {
                    let line = format!("undo may bring back no more than the files: {loss}");
                    beyond.lost.push(line);
                }
                Loss::File(_) | Loss::Deletion(_) | Loss::Truncation(_) => {}
            }
        }
        beyond
    }
}
