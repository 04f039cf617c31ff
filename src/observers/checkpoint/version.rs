//! A version of a file that has been saved, and whether the worktree has that version now.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::FileStat;

use super::blobs::is_hashed;
use super::manifest::{Content, SavedEntry};
use super::place::WorktreePlace;

#[derive(Clone)]
pub struct SavedVersion {
    pub entry: SavedEntry,
    /// It stands for the content of a file that is too large to hash.
    stamp: Option<ChangeStamp>,
}

/// The kernel changes it with every write, and no program can set it.
#[derive(Clone, Copy, PartialEq)]
struct ChangeStamp {
    inode: u64,
    changed: (i64, i64),
}

impl ChangeStamp {
    fn of(stat: &FileStat) -> Self {
        Self {
            inode: stat.st_ino,
            changed: (stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

impl SavedVersion {
    /// `stat` is from before the content was saved.
    pub fn new(entry: SavedEntry, stat: &FileStat) -> Self {
        // A second write within one tick of the file system's clock would keep the stamp.
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let is_settled = now.is_ok_and(|now| now.as_secs() as i64 > stat.st_ctime + 1);
        let stamp = is_settled.then(|| ChangeStamp::of(stat));
        Self { entry, stamp }
    }

    /// An entry as it was read from the store.
    pub fn of(entry: SavedEntry) -> Self {
        Self { entry, stamp: None }
    }

    /// Whether `place` has this content. What cannot be compared counts as changed.
    pub fn is_at(&self, place: WorktreePlace<'_>) -> bool {
        match &self.entry.content {
            Content::Stored(name) if is_hashed(name) => {
                place.hash().is_ok_and(|hash| hash == *name)
            }
            Content::Stored(_) => match place.stat() {
                Ok(Some(stat)) => self.stamp == Some(ChangeStamp::of(&stat)),
                _ => false,
            },
            Content::Symlink(target) => place.is_link_to(target),
            Content::Committed { .. } | Content::Directory => true,
        }
    }

    /// Whether the worktree at `root` has this content under its name.
    pub fn is_in(&self, root: &Path) -> bool {
        let absolute = root.join(self.entry.path.as_path());
        self.is_at(WorktreePlace {
            dir: AT_FDCWD,
            name: absolute.as_os_str(),
            path: &self.entry.path,
        })
    }
}
