//! Keeping the store within its age and size. The oldest checkpoints go first.
//!
//! It holds the lock on the blobs, so it never removes one that a writer is about to name.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::blobs::Blobs;
use super::manifest::{Checkpoint, Content};
use super::store::{Store, read_directory};
use crate::core::base::files::IfPresent;
use crate::report::Time;
use crate::state::BLOCK;

/// The store is pruned each time that it has grown by its limit divided by this.
const PRUNINGS_PER_LIMIT: u64 = 16;

/// As much of a checkpoint as pruning needs.
struct Footprint {
    time: Time,
    file: PathBuf,
    blobs: Vec<String>,
}

/// Counts the `bytes` that a checkpoint has added, and prunes if it is time to.
pub fn after_adding(store: &Store, bytes: u64) -> io::Result<()> {
    let interval = store.retention.max_size / PRUNINGS_PER_LIMIT;
    if store.dir.is_due_after(bytes + BLOCK, interval)? {
        prune(store)?;
    }
    Ok(())
}

pub fn prune(store: &Store) -> io::Result<()> {
    let blobs = Blobs::at(&store.blobs_path())?;
    blobs.lock_for_pruning()?;

    let mut footprints = Vec::new();
    let mut has_unreadable = false;
    for worktree in fs::read_dir(store.worktrees_path())? {
        let found = read_directory(&worktree?.path())?;
        for file in found.unreadable {
            let is_removed = is_expired(store, &file)? && fs::remove_file(file).is_ok();
            has_unreadable |= !is_removed;
        }
        for checkpoint in found.checkpoints {
            footprints.push(Footprint::of(store, checkpoint));
        }
    }

    let needed = remove_surplus(store, footprints)?;
    // An unreadable checkpoint may be a newer wtjail's, and may need any of the blobs.
    if !has_unreadable {
        remove_other_blobs(store, &needed)?;
    }
    Ok(())
}

impl Footprint {
    fn of(store: &Store, checkpoint: Checkpoint) -> Self {
        let mut blobs = Vec::new();
        for entry in checkpoint.entries {
            if let Content::Stored(name) = entry.content {
                blobs.push(name);
            }
        }

        Self {
            time: checkpoint.header.time,
            file: store.file_of(&checkpoint.header),
            blobs,
        }
    }
}

/// A file from the future has not expired.
fn is_expired(store: &Store, file: &Path) -> io::Result<bool> {
    let age = fs::metadata(file)?.modified()?.elapsed();
    Ok(age.is_ok_and(|age| age > store.retention.keep_for))
}

/// Removes the checkpoints that are too old or do not fit, and returns the blobs that the rest
/// need.
fn remove_surplus(store: &Store, mut footprints: Vec<Footprint>) -> io::Result<HashSet<String>> {
    footprints.sort_by_cached_key(|footprint| (Reverse(footprint.time), footprint.file.clone()));

    let blobs_path = store.blobs_path();
    let mut needed = HashSet::new();
    let mut total = 0;
    for (index, footprint) in footprints.into_iter().enumerate() {
        let mut new_blobs: HashSet<_> = footprint.blobs.into_iter().collect();
        new_blobs.retain(|name| !needed.contains(name));

        total += size_on_disk(&footprint.file);
        for name in &new_blobs {
            total += size_on_disk(&blobs_path.join(name));
        }

        // The newest checkpoint stays even if it is too large by itself.
        let is_over_limit = index > 0 && total > store.retention.max_size;
        let is_too_old = Time::now().since(footprint.time) > store.retention.keep_for;
        if is_over_limit || is_too_old {
            fs::remove_file(footprint.file).if_present()?;
        } else {
            needed.extend(new_blobs);
        }
    }
    Ok(needed)
}

/// A file that cannot be examined counts as empty, which can only keep more checkpoints.
fn size_on_disk(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |found| found.len().next_multiple_of(BLOCK))
}

fn remove_other_blobs(store: &Store, needed: &HashSet<String>) -> io::Result<()> {
    for blob in fs::read_dir(store.blobs_path())? {
        let blob = blob?;
        let name = blob.file_name();

        let is_needed = name.to_str().is_some_and(|name| needed.contains(name));
        if !is_needed {
            fs::remove_file(blob.path()).if_present()?;
        }
    }
    Ok(())
}
