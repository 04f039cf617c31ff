//! The names that hard-linked files have in a worktree. A write through any name changes them all.
//!
//! The broker gives a file a copy of its own unless this run made all of its names, so only the
//! links of this run matter.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{FileStat, lstat};

use super::place::{WorktreePlace, is_directory};
use super::select::Selector;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;

/// The broker remembers no more files than this either.
const MAX_FILES: usize = 100_000;

/// Paths from the worktree's root, by device and inode.
#[derive(Default)]
pub struct LinkedNames(HashMap<(u64, u64), Vec<Bytes>>);

fn identity(stat: &FileStat) -> (u64, u64) {
    (stat.st_dev, stat.st_ino)
}

impl LinkedNames {
    pub fn note(&mut self, file: &FileStat, path: &[u8]) {
        if self.0.len() >= MAX_FILES {
            return;
        }
        let names = self.0.entry(identity(file)).or_default();
        if !names.iter().any(|known| **known == *path) {
            names.push(path.into());
        }
    }

    /// The names of `file` in the parts of the worktree at `root` that are saved.
    pub fn of(&mut self, file: &FileStat, root: &Path, selector: &mut Selector) -> Vec<Bytes> {
        let Some(names) = self.0.get_mut(&identity(file)) else {
            return Vec::new();
        };
        let is_still_its_name = |name: &Bytes| {
            let found = lstat(&root.join(name.as_path()));
            found.is_ok_and(|found| identity(&found) == identity(file))
        };

        // A name that has gone may have been moved, perhaps with its directory.
        if !names.iter().all(is_still_its_name) {
            names.clear();
            let top = WorktreePlace {
                dir: AT_FDCWD,
                name: root.as_os_str(),
                path: b"",
            };
            search(top, file, selector, names).ignore("looking for a file's names");
        }
        names.clone()
    }
}

fn search(
    place: WorktreePlace<'_>,
    file: &FileStat,
    selector: &mut Selector,
    names: &mut Vec<Bytes>,
) -> io::Result<()> {
    let Some(stat) = place.stat()? else {
        return Ok(());
    };
    if identity(&stat) == identity(file) {
        names.push(place.path.into());
    } else if is_directory(&stat) && selector.regions.of(place.path).is_saved() {
        place.each_entry(|entry| {
            search(entry, file, selector, names).ignore("looking for a file's names");
            Ok(())
        })?;
    }
    Ok(())
}
