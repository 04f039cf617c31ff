//! A directory in the state directory that only one user can read, and when to prune it.
//!
//! Other users of a shared repository can write its parent, so its owner is checked before use.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::unistd::geteuid;

use crate::core::base::files::IfPresent;
use crate::core::store::{Creation, StateDir, open_for_appending};

/// How much of a disk the smallest file takes up.
pub const BLOCK: u64 = 4096;
const PRUNE_EVERY: Duration = Duration::from_secs(86_400);

/// The directory `PARENT/UID`. Each user of a shared repository has their own.
#[derive(Clone)]
pub struct PrivateDir {
    state: StateDir,
    parent: &'static str,
    pub path: PathBuf,
}

impl PrivateDir {
    pub fn of(common: &Path, parent: &'static str) -> Self {
        let state = StateDir::of(common);
        Self {
            path: state.path(parent).join(geteuid().to_string()),
            state,
            parent,
        }
    }

    pub fn make(&self) -> io::Result<()> {
        if self.exists()? {
            return Ok(());
        }

        self.state.open_dir(self.parent)?;
        match DirBuilder::new().mode(0o700).create(&self.path) {
            // Somebody has just made it, so check that it is this user's.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.exists().map(drop),
            made => made,
        }
    }

    /// Fails if anything but this user's directory is there. Another user could have put it there,
    /// to read or to forge what is stored.
    pub fn exists(&self) -> io::Result<bool> {
        let Some(found) = fs::symlink_metadata(&self.path).if_present()? else {
            return Ok(false);
        };
        if !found.is_dir() {
            return Err(io::Error::other("it is not a directory"));
        }
        if found.uid() != geteuid().as_raw() {
            return Err(io::Error::other("it is another user's"));
        }
        Ok(true)
    }

    /// Counts `added` bytes, and says whether to prune now: once a day, or once `every` bytes have
    /// been added.
    ///
    /// Pruning looks at everything, so it is not done each time. One file keeps count. It has a
    /// byte for each block that was added, and its modification time is that of the last pruning.
    pub fn is_due_after(&self, added: u64, every: u64) -> io::Result<bool> {
        let mut tally = open_for_appending(&self.path.join("since-pruning"), Creation::Allowed)?;
        let found = tally.metadata()?;
        let pruned_at = found.modified()?;
        let added_blocks = added.div_ceil(BLOCK);

        // A time in the future is not recent, or a wrong clock could put pruning off for years.
        let is_recent = pruned_at.elapsed().is_ok_and(|age| age < PRUNE_EVERY);
        if is_recent && found.len() + added_blocks < every / BLOCK {
            tally.write_all(&vec![b'.'; added_blocks as usize])?;
            tally.set_modified(pruned_at)?;
            return Ok(false);
        }

        tally.set_len(0)?;
        tally.set_modified(SystemTime::now())?;
        Ok(true)
    }
}
