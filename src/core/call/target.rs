//! A file that a call is aimed at: its resolved path, and a pin that later renames and symlinks
//! cannot move.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{FileStat, Mode, SFlag, fstatat};

use crate::core::sys::fs::{FileId, proc_path};

/// These flags open a file only to hold on to it, whatever happens to its name.
pub(super) const PIN: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);
/// What the kernel adds to the name of an open file that has been removed.
pub(super) const DELETED: &[u8] = b" (deleted)";

#[derive(Debug)]
pub struct Target {
    /// Absolute, with every symlink resolved. For a pipe or a socket it is the kernel's relative
    /// label.
    pub path: PathBuf,
    /// What the caller's path stood for at each symlink on the way: the link, and the rest.
    pub through_links: Vec<PathBuf>,
    /// The directory that holds the last component of `path`; or, when `pins_file`, the file
    /// itself.
    pin: OwnedFd,
    pins_file: bool,
    /// Whether the caller's path ended in a slash, so that it must name a directory.
    pub(super) ends_in_slash: bool,
    /// The caller's descriptor, if it named the file by one.
    pub(super) descriptor: Option<i32>,
    stat: OnceCell<Result<FileStat, Errno>>,
}

impl Target {
    pub(super) fn in_dir(dir: OwnedFd, path: PathBuf) -> Self {
        Self {
            path,
            through_links: Vec::new(),
            pin: dir,
            pins_file: false,
            ends_in_slash: false,
            descriptor: None,
            stat: OnceCell::new(),
        }
    }

    pub(super) fn pinned(file: OwnedFd, path: PathBuf) -> Self {
        Self {
            pins_file: true,
            ..Self::in_dir(file, path)
        }
    }

    /// Whether it is a name in a directory. A file that was reached through a descriptor, `.` or
    /// `..` is not.
    pub fn is_entry(&self) -> bool {
        !self.pins_file
    }

    /// A descriptor and a name for the `*at` calls. The name is empty when the descriptor is the
    /// file itself.
    pub fn at(&self) -> (BorrowedFd<'_>, &OsStr) {
        match self.path.file_name() {
            Some(name) if !self.pins_file => (self.pin.as_fd(), name),
            _ => (self.pin.as_fd(), OsStr::new("")),
        }
    }

    /// What is there, without following a symlink. It is looked at once.
    pub fn stat(&self) -> Result<&FileStat, Errno> {
        let stat = self.stat.get_or_init(|| {
            let (dir, name) = self.at();
            fstatat(
                dir,
                name,
                AtFlags::AT_SYMLINK_NOFOLLOW | AtFlags::AT_EMPTY_PATH,
            )
        });
        stat.as_ref().map_err(|&errno| errno)
    }

    pub fn exists(&self) -> bool {
        self.stat().is_ok()
    }

    pub fn is(&self, kind: SFlag) -> bool {
        self.stat()
            .is_ok_and(|stat| stat.st_mode & libc::S_IFMT == kind.bits())
    }

    pub fn id(&self) -> Result<FileId, Errno> {
        let (dir, name) = self.at();
        FileId::at(dir, Path::new(name))
    }

    /// Whether it is a pipe, a socket, a memory file or a deleted file. It has no name, so nobody
    /// else depends on it.
    pub fn is_nameless(&self) -> bool {
        self.pins_file
            && (self.path.is_relative() || self.stat().is_ok_and(|stat| stat.st_nlink == 0))
    }

    /// Opens the file itself, and never what a symlink in its place points to.
    pub(super) fn open(&self, flags: OFlag, mode: Mode) -> Result<OwnedFd, Errno> {
        let flags = flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY;
        let (pin, name) = self.at();
        if self.pins_file {
            open(proc_path(pin).as_str(), flags - OFlag::O_NOFOLLOW, mode)
        } else {
            openat(pin, name, flags | OFlag::O_NOFOLLOW, mode)
        }
    }

    pub fn open_for_reading(&self) -> Result<File, Errno> {
        self.open(OFlag::O_RDONLY | OFlag::O_NONBLOCK, Mode::empty())
            .map(File::from)
    }

    /// Runs `action` on an `O_PATH` descriptor of the file itself.
    pub(super) fn with_pin<T>(
        &self,
        action: impl FnOnce(BorrowedFd<'_>) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        if self.pins_file {
            return action(self.pin.as_fd());
        }
        let pin = self.open(PIN, Mode::empty())?;
        action(pin.as_fd())
    }
}
