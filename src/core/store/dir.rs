//! A repository's state directory, `wtjail` in the common dir: its modes, its locks and its files.
//!
//! Its locks are `flock`s on its directories, so a killed holder leaves nothing behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::lock::{LockMode, lock_soon};
use super::open::{Creation, open_directory, open_for_appending};
use crate::core::base::Ignore;
use crate::core::base::files::IfPresent;

/// In its methods, a `name` is a relative path, and an empty one is the state directory itself.
#[derive(Clone, Debug)]
pub struct StateDir {
    root: PathBuf,
    /// The common dir's mode, so that everyone who shares the repository can use what is made here.
    mode: u32,
}

impl StateDir {
    pub fn of(common: &Path) -> Self {
        let mode = match fs::metadata(common) {
            Ok(found) => found.permissions().mode() & 0o2777,
            // Nothing can be made in such a directory, and the first attempt will say why.
            Err(_) => 0o755,
        };
        let root = common.join("wtjail");
        Self { root, mode }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Opens the directory `name`, making it if need be.
    pub fn open_dir(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let path = self.path(name);
        if let Ok(dir) = open_directory(&path) {
            return Ok(dir);
        }

        self.make_dirs(&path)?;
        open_directory(&path)
    }

    /// Makes each missing directory from the state directory down to `path`.
    fn make_dirs(&self, path: &Path) -> io::Result<()> {
        if !path.starts_with(&self.root) {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.make_dirs(parent)?;
        }

        match fs::create_dir(path) {
            Ok(()) => {
                // Some file systems have no modes to set.
                let shared = Permissions::from_mode(self.mode);
                fs::set_permissions(path, shared).ignore("sharing a directory");
                Ok(())
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Locks the directory `name` until the result is dropped. It waits a few seconds at most.
    pub fn lock(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let dir = self.open_dir(name)?;
        lock_soon(&dir, LockMode::Exclusive)?;
        Ok(dir)
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: impl AsRef<Path>) -> io::Result<()> {
        fs::remove_file(self.path(name)).if_present()?;
        Ok(())
    }

    /// Replaces a file atomically.
    pub fn write(&self, name: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let parent = name.as_ref().parent().unwrap_or(Path::new(""));
        self.open_dir(parent)?;

        // Every writer uses the same draft, under a lock, so killed writers leave at most one.
        let _exclusive = self.lock("drafts")?;
        let draft = self.path("drafts/next");
        fs::remove_file(&draft).if_present()?;
        self.create_for_appending(&draft)?.write_all(content)?;
        fs::rename(draft, self.path(name))
    }

    /// Makes a new file that everyone who shares the repository can use.
    pub fn create_for_appending(&self, path: &Path) -> io::Result<File> {
        let file = open_for_appending(path, Creation::Required)?;
        // Some file systems have no modes to set.
        let shared = Permissions::from_mode(self.mode & 0o666);
        file.set_permissions(shared).ignore("sharing a file");
        Ok(file)
    }
}

/// The config file and the ignore file that keep shared paths out of one worktree's `git status`.
/// Both are relative to the state directory.
pub fn hiding_files(admin: &Path) -> [PathBuf; 2] {
    let stem = Path::new("hidden").join(admin.file_name().unwrap_or_default());
    ["config", "ignore"].map(|kind| stem.with_added_extension(kind))
}
