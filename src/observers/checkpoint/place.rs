//! Reading one name in a worktree, through its directory's descriptor.
//!
//! The jail can change the worktree meanwhile, so no symlink is followed and no FIFO is waited on.
//! Nothing here writes.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstatat};
use nix::unistd::{AccessFlags, faccessat};

use crate::core::base::bytes::Bytes;
use crate::status::sha256;

/// Deeper trees are reported as not saved.
const MAX_DEPTH: usize = 256;

/// The entry `name` of `dir`, whether or not anything is there.
#[derive(Clone, Copy)]
pub struct WorktreePlace<'a> {
    pub dir: BorrowedFd<'a>,
    pub name: &'a OsStr,
    /// Its path from the worktree's root.
    pub path: &'a [u8],
}

impl WorktreePlace<'_> {
    /// Returns `None` if nothing is there.
    pub fn stat(&self) -> io::Result<Option<FileStat>> {
        match fstatat(self.dir, self.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(stat)),
            Err(Errno::ENOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Whether its permissions keep this user from reading it.
    pub(super) fn is_unreadable(&self) -> bool {
        let access = faccessat(self.dir, self.name, AccessFlags::R_OK, AtFlags::empty());
        access == Err(Errno::EACCES)
    }

    /// Opens the regular file that is here, for reading.
    pub(super) fn open(&self) -> io::Result<File> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let file = File::from(openat(self.dir, self.name, flags, Mode::empty())?);

        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(file)
    }

    /// The hash of the regular file that is here, which is the name that its blob would have.
    pub fn hash(&self) -> io::Result<String> {
        sha256(self.open()?)
    }

    pub(super) fn read_link(&self) -> io::Result<Bytes> {
        Ok(Bytes(readlinkat(self.dir, self.name)?.into_vec()))
    }

    /// Whether this is known to be a symlink to `target`.
    pub fn is_link_to(&self, target: &Bytes) -> bool {
        self.read_link().is_ok_and(|found| found == *target)
    }

    /// Calls `visit` for each entry of the directory that is here.
    pub fn each_entry(
        &self,
        mut visit: impl FnMut(WorktreePlace<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        let depth = self.path.iter().filter(|&&byte| byte == b'/').count();
        if depth > MAX_DEPTH {
            return Err(io::Error::other("it lies too deep"));
        }

        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let mut dir = Dir::openat(self.dir, self.name, flags, Mode::empty())?;
        let entries = dir.iter().collect::<nix::Result<Vec<_>>>()?;

        for entry in &entries {
            let name = entry.file_name().to_bytes();
            if matches!(name, b"." | b"..") {
                continue;
            }
            visit(WorktreePlace {
                dir: dir.as_fd(),
                name: OsStr::from_bytes(name),
                path: &self.path_of_entry(name),
            })?;
        }
        Ok(())
    }

    fn path_of_entry(&self, name: &[u8]) -> Vec<u8> {
        if self.path.is_empty() {
            return name.to_vec();
        }
        [self.path, b"/", name].concat()
    }
}

pub fn is_directory(stat: &FileStat) -> bool {
    stat.st_mode & libc::S_IFMT == libc::S_IFDIR
}

pub fn is_regular(stat: &FileStat) -> bool {
    stat.st_mode & libc::S_IFMT == libc::S_IFREG
}

pub fn is_symlink(stat: &FileStat) -> bool {
    stat.st_mode & libc::S_IFMT == libc::S_IFLNK
}

/// The permission bits, with the set-id and sticky bits.
pub fn permissions_of(stat: &FileStat) -> u32 {
    stat.st_mode & 0o7777
}
