//! A directory in the state directory that only one user can read, and that prunes itself now and then.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::unistd::geteuid;

use crate::core::base::files::IfPresent;
use crate::core::store::StateDir;

/// What the smallest file takes of a disk.
pub const BLOCK: u64 = 4096;
const PRUNE_EVERY: Duration = Duration::from_secs(86_400);

/// `PARENT/UID`. Each user of a shared repository has their own.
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
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => self.exists().map(drop),
            made => made,
        }
    }

    /// It is an error if something else is there, since another user could have put it there to read or forge.
    pub fn exists(&self) -> io::Result<bool> {
        match fs::symlink_metadata(&self.path).if_present()? {
            Some(found) if !found.is_dir() => Err(io::Error::other("it is not a directory")),
            Some(found) if found.uid() != geteuid().as_raw() => {
                Err(io::Error::other("it is another user's"))
            }
            found => Ok(found.is_some()),
        }
    }

    /// Counts `added` bytes, and says whether to prune now: once a day, or once `every` bytes have been added.
    ///
    /// Pruning looks at everything, so it is not done each time. One file keeps count: it has a byte for each block
    /// that was added, and the time of the last pruning as its own.
    pub fn is_due_after(&self, added: u64, every: u64) -> io::Result<bool> {
        let mut options = File::options();
        options
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let mut tally = options.open(self.path.join("since-pruning"))?;
        let (found, added) = (tally.metadata()?, added.div_ceil(BLOCK));
        let pruned_at = found.modified()?;
        let is_recent = pruned_at.elapsed().is_ok_and(|age| age < PRUNE_EVERY);
        if is_recent && found.len() + added < every / BLOCK {
            tally.write_all(&vec![b'.'; added as usize])?;
            return tally.set_modified(pruned_at).map(|()| false);
        }
        tally.set_len(0)?;
        tally.set_modified(SystemTime::now()).map(|()| true)
    }
}
