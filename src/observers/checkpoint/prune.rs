//! Keeping the store within its age and size.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io;

use super::manifest::Content;
use super::store::{Store, read_directory};
use crate::core::base::files::IfPresent;
use crate::core::store::lock::LockMode;
use crate::report::Time;
use crate::state::BLOCK;

impl Store {
    /// Counts what a checkpoint has added, and prunes if it is time to.
    pub(crate) fn after_adding(&self, bytes: u64) -> io::Result<()> {
        if !self
            .dir
            .is_due_after(bytes + BLOCK, self.retention.max_size / 16)?
        {
            return Ok(());
        }
        let blobs = File::open(self.blobs())?;
        crate::core::store::lock::lock_soon(&blobs, LockMode::Exclusive)?;
        self.prune()
    }

    fn prune(&self) -> io::Result<()> {
        // Of each: its time, its file, and the blobs that it needs.
        let (mut all, mut has_unknown) = (Vec::new(), false);
        for dir in fs::read_dir(self.worktrees())? {
            let found = read_directory(&dir?.path())?;
            for path in found.unreadable {
                let is_old = fs::metadata(&path)?
                    .modified()?
                    .elapsed()
                    .is_ok_and(|age| age > self.retention.keep_for);
                has_unknown |= !is_old || fs::remove_file(path).is_err();
            }
            all.extend(found.checkpoints.into_iter().map(|checkpoint| {
                let stored = |entry: super::manifest::Entry| {
                    if let Content::Stored(name) = entry.content {
                        Some(name)
                    } else {
                        None
                    }
                };
                let needed: Vec<_> = checkpoint.entries.into_iter().filter_map(stored).collect();
                (
                    Reverse(checkpoint.header.time),
                    self.file_of(&checkpoint.header),
                    needed,
                )
            }));
        }
        all.sort();
        let size_of = |path: &std::path::Path| {
            fs::metadata(path).map_or(0, |found| found.len().next_multiple_of(BLOCK))
        };
        let (mut kept, mut total) = (HashSet::new(), 0);
        for (index, (Reverse(time), file, needed)) in all.into_iter().enumerate() {
            let new: HashSet<_> = needed
                .into_iter()
                .filter(|name| !kept.contains(name))
                .collect();
            total += size_of(&file)
                + new
                    .iter()
                    .map(|name| size_of(&self.blobs().join(name)))
                    .sum::<u64>();
            // The newest stays even if it is too large by itself.
            if (index > 0 && total > self.retention.max_size)
                || Time::now().since(time) > self.retention.keep_for
            {
                fs::remove_file(file).if_present()?;
            } else {
                kept.extend(new);
            }
        }
        // A checkpoint of a newer wtjail may need any of the blobs.
        for blob in fs::read_dir(self.blobs())?.filter(|_| !has_unknown) {
            let blob = blob?;
            if blob
                .file_name()
                .to_str()
                .is_none_or(|name| !kept.contains(name))
            {
                fs::remove_file(blob.path()).if_present()?;
            }
        }
        Ok(())
    }
}
