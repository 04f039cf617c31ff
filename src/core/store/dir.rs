//! The state directory itself: its modes, its locks, and replacing a file in it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::open::{Creation, open_directory, open_for_appending};
use crate::core::base::Ignore;
use crate::core::base::files::IfPresent;
use crate::core::store::lock::LockMode;
use crate::core::store::lock::lock_soon;

#[derive(Clone, Debug)]
pub struct StateDir {
    root: PathBuf,
    /// That of the common dir, so that everyone who shares the repository can use what is made here.
    mode: u32,
}

impl StateDir {
    pub fn of(common: &Path) -> Self {
        let mode = fs::metadata(common).map_or(0o755, |found| found.permissions().mode() & 0o2777);
        Self {
            root: common.join("wtjail"),
            mode,
        }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Opens the directory `name` in it, making it if need be. An empty name is the directory itself.
    pub fn open_dir(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let path = self.path(&name);
        open_directory(&path).or_else(|_| {
            for dir in path
                .ancestors()
                .take_while(|dir| dir.starts_with(&self.root))
                .collect::<Vec<_>>()
                .into_iter()
                .rev()
            {
                match fs::create_dir(dir) {
                    Ok(()) => drop(
                        fs::set_permissions(dir, fs::Permissions::from_mode(self.mode))
                            .ignore("sharing a directory"),
                    ),
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    Err(error) => return Err(error),
                }
            }
            open_directory(&path)
        })
    }

    /// Holds the lock on the directory `name` until the result is dropped or the process dies. The wait is short.
    pub fn lock(&self, name: impl AsRef<Path>) -> io::Result<File> {
        let dir = self.open_dir(name)?;
        lock_soon(&dir, LockMode::Exclusive)?;
        Ok(dir)
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: impl AsRef<Path>) -> io::Result<()> {
        fs::remove_file(self.path(name)).if_present().map(drop)
    }

    /// Replaces a file whole. Every writer uses the same draft, under a lock, so killed writers leave at most one.
    pub fn write(&self, name: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        self.open_dir(name.as_ref().parent().unwrap_or(Path::new("")))?;
        let (_exclusive, draft) = (self.lock("drafts")?, self.path("drafts/next"));
        fs::remove_file(&draft).if_present()?;
        self.create_for_appending(&draft)?.write_all(content)?;
        fs::rename(draft, self.path(name))
    }

    pub fn create_for_appending(&self, path: &Path) -> io::Result<File> {
        let file = open_for_appending(path, Creation::Required)?;
        // Some file systems have no modes to set.
        file.set_permissions(fs::Permissions::from_mode(self.mode & 0o666))
            .ignore("sharing a file");
        Ok(file)
    }
}

/// The config file and the ignore file that keep shared paths out of one worktree's status, in the state directory.
pub fn hiding_files(admin: &Path) -> [PathBuf; 2] {
    ["config", "ignore"].map(|kind| {
        Path::new("hidden")
            .join(admin.file_name().unwrap_or_default())
            .with_added_extension(kind)
    })
}
