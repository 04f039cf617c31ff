//! Keeping the store within its age and size. The oldest checkpoints go first, and those that are
//! open or were just offered stay.
//!
//! It holds the lock on the blobs, so it never removes one that a writer is about to name.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::blobs::{Blobs, MAX_IN_MEMORY};
use super::manifest::{Checkpoint, Content};
use super::store::{Store, is_open, read_directory};
use crate::core::base::files::{IfPresent, open_regular};
use crate::core::sys::fs::unshared_size;
use crate::report::Time;
use crate::spec::Retention;
use crate::state::BLOCK;

/// The store is pruned each time that it has grown by its limit divided by this.
const PRUNINGS_PER_LIMIT: u64 = 16;
/// The checkpoints that were last offered for a worktree stay for this long, whatever their size.
const OFFER_HOLDS_FOR: Duration = Duration::from_secs(3600);

/// As much of a checkpoint as pruning needs.
struct Footprint {
    time: Time,
    /// When a line was last added, which for a long command is well after `time`.
    last_used: Option<SystemTime>,
    is_offered: bool,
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
            let is_empty = fs::metadata(&file).is_ok_and(|found| found.len() == 0);
            let is_removed = is_expired(store, &file)? && fs::remove_file(file).is_ok();
            has_unreadable |= !is_removed && !is_empty;
        }

        let offers = found.checkpoints.iter().filter_map(|at| at.offered);
        let last_offer = offers.max();
        let last_offer = last_offer.filter(|&time| Time::now().since(time) < OFFER_HOLDS_FOR);
        for checkpoint in found.checkpoints {
            footprints.push(Footprint::of(store, checkpoint, last_offer));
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
    fn of(store: &Store, checkpoint: Checkpoint, last_offer: Option<Time>) -> Self {
        let mut blobs = Vec::new();
        for entry in checkpoint.entries {
            if let Content::Stored(name) = entry.content {
                blobs.push(name);
            }
        }

        let file = store.file_of(&checkpoint.header);
        let is_offered = last_offer.is_some() && checkpoint.offered == last_offer;
        Self {
            time: checkpoint.header.time,
            last_used: fs::metadata(&file).and_then(|found| found.modified()).ok(),
            is_offered,
            file,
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
    footprints.sort_by_key(|footprint| Reverse((footprint.last_used, footprint.time)));

    let Retention { max_size, keep_for } = store.retention;
    let blobs_path = store.blobs_path();
    let mut needed = HashSet::new();
    let mut total = 0;
    for (index, footprint) in footprints.into_iter().enumerate() {
        let mut new_blobs: HashSet<_> = footprint.blobs.into_iter().collect();
        new_blobs.retain(|name| !needed.contains(name));

        let mut size = size_on_disk(&footprint.file);
        for name in &new_blobs {
            size += size_on_disk(&blobs_path.join(name));
        }
        // One that is too large by itself must not take all the older ones with it.
        let is_too_large = size > max_size;
        if !is_too_large {
            total += size;
        }

        // The newest checkpoint stays whatever its size.
        let is_over_limit = index > 0 && (is_too_large || total > max_size);
        let is_too_old = Time::now().since(footprint.time) > keep_for;
        let is_surplus = is_too_old || (is_over_limit && !footprint.is_offered);
        if is_surplus && !is_open(&footprint.file) {
            fs::remove_file(footprint.file).if_present()?;
        } else {
            needed.extend(new_blobs);
        }
    }
    Ok(needed)
}

/// The room that removing a file would free. One that cannot be examined counts as empty, which
/// can only keep more checkpoints.
fn size_on_disk(path: &Path) -> u64 {
    let length = fs::metadata(path).map_or(0, |found| found.len().next_multiple_of(BLOCK));
    if length <= MAX_IN_MEMORY {
        return length;
    }

    // A larger one may be a reflink. A file system that cannot say so makes none.
    let unshared = open_regular(path).and_then(|file| Ok(unshared_size(file.as_fd())?));
    unshared.unwrap_or(length)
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
