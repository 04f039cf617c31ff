//! Where one user's checkpoints in one repository are.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::manifest::{Checkpoint, Header, Line};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{IfPresent, digest, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::store::lines::json_line;
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;
use crate::spec::Retention;
use crate::state::PrivateDir;

const MAX_MANIFEST: u64 = 1 << 30;

#[derive(Clone)]
pub struct Store {
    pub(crate) dir: PrivateDir,
    pub(crate) retention: Retention,
}

/// The checkpoints that could be read, newest first, and the files that could not.
#[derive(Default)]
pub struct Found {
    pub checkpoints: Vec<Checkpoint>,
    pub unreadable: Vec<PathBuf>,
}

impl Store {
    pub fn of(common: &Path, retention: Retention) -> Self {
        Self {
            dir: PrivateDir::of(common, "checkpoints"),
            retention,
        }
    }

    pub(crate) fn blobs(&self) -> PathBuf {
        self.dir.path.join("blobs")
    }

    pub(crate) fn worktrees(&self) -> PathBuf {
        self.dir.path.join("worktrees")
    }

    /// By its path, so that checkpoints outlive a workspace and are there when it is restored.
    fn dir_of(&self, root: &Path) -> PathBuf {
        self.worktrees().join(digest(of_path(root)))
    }

    pub(crate) fn file_of(&self, header: &Header) -> PathBuf {
        self.dir_of(header.root.as_path())
            .join(&header.id)
            .with_added_extension("jsonl")
    }

    /// Makes its directories, and opens the one that holds the blobs. That is also its lock: whoever adds a blob or
    /// relies on one holds it shared, and pruning holds it alone.
    pub(crate) fn open(&self, root: &Path) -> io::Result<File> {
        self.dir.make()?;
        for dir in [self.dir_of(root), self.blobs()] {
            DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        }
        File::open(self.blobs())
    }

    /// Keeps other undos out of the worktree at `root`. `None` if it has no checkpoints.
    pub(crate) fn take_turn(&self, root: &Path) -> io::Result<Option<File>> {
        let dir = File::open(self.dir_of(root)).if_present()?;
        dir.map(|dir| lock_soon(&dir, LockMode::Exclusive).map(|()| dir))
            .transpose()
    }

    pub(crate) fn while_shared<T>(
        blobs: &File,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        lock_soon(blobs, LockMode::Shared)?;
        let result = action();
        blobs.unlock().and(result)
    }

    /// Starts a checkpoint's file with its header and `lines`. If that fails it can be tried again.
    pub(crate) fn create(&self, header: &Header, lines: &[u8]) -> io::Result<File> {
        let path = self.file_of(header);
        let mut file = File::options()
            .append(true)
            .create_new(true)
            .mode(0o600)
            .open(&path)?;
        match file
            .write_all(&json_line(header))
            .and_then(|()| file.write_all(lines))
        {
            Ok(()) => Ok(file),
            Err(error) => fs::remove_file(path).and(Err(error)),
        }
    }

    pub(crate) fn append(&self, header: &Header, line: &Line) -> io::Result<()> {
        File::options()
            .append(true)
            .open(self.file_of(header))?
            .write_all(&line.to_bytes())
    }

    /// The checkpoints of the worktree at `root`.
    pub fn list(&self, root: &Path) -> Result<Found> {
        let read = || {
            if self.dir.exists()? {
                read_directory(&self.dir_of(root))
            } else {
                Ok(Found::default())
            }
        };
        let mut found = read()
            .context(|| format!("cannot read the checkpoints in {}", show(&self.dir.path)))?;
        found.checkpoints.retain(|checkpoint| {
            checkpoint.header.root.as_path() == root && checkpoint.files().next().is_some()
        });
        Ok(found)
    }
}

pub(crate) fn read_directory(dir: &Path) -> io::Result<Found> {
    let mut found = Found::default();
    for entry in fs::read_dir(dir).if_present()?.into_iter().flatten() {
        let path = entry?.path();
        let is_its_name = |checkpoint: &Checkpoint| {
            path.file_stem()
                .is_some_and(|stem| *stem == *checkpoint.header.id)
        };
        match read_if_present(&path, MAX_MANIFEST) {
            // It was killed before its first line, or has just been pruned.
            Ok(None) => {}
            Ok(Some(content)) if content.is_empty() => {}
            read => match read
                .ok()
                .flatten()
                .and_then(|content| Checkpoint::parse(&content))
                .filter(is_its_name)
            {
                Some(checkpoint) => found.checkpoints.push(checkpoint),
                None => found.unreadable.push(path),
            },
        }
    }
    found.checkpoints.sort_by_cached_key(|checkpoint| {
        Reverse((checkpoint.header.time, checkpoint.header.id.clone()))
    });
    Ok(found)
}
