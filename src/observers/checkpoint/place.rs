//! A name in a worktree, reached without following any link.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstatat};

use crate::core::base::bytes::Bytes;

pub const DIRECTORY: OFlag = OFlag::O_DIRECTORY
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);
/// Deeper trees are reported as not saved.
const MAX_DEPTH: usize = 256;

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub dir: BorrowedFd<'a>,
    pub name: &'a OsStr,
    /// From the worktree's root.
    pub path: &'a [u8],
}

impl Place<'_> {
    /// `None` if nothing is there.
    pub fn stat(&self) -> io::Result<Option<FileStat>> {
        match fstatat(self.dir, self.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub fn open(&self) -> io::Result<File> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let file = File::from(openat(self.dir, self.name, flags, Mode::empty())?);
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other("it is not a regular file"))
        }
    }

    pub fn link(&self) -> io::Result<Bytes> {
        Ok(Bytes(readlinkat(self.dir, self.name)?.into_vec()))
    }

    /// Calls `visit` for each entry of this directory.
    pub fn each_entry(&self, mut visit: impl FnMut(Place<'_>) -> io::Result<()>) -> io::Result<()> {
        if self.path.iter().filter(|&&byte| byte == b'/').count() > MAX_DEPTH {
            return Err(io::Error::other("it lies too deep"));
        }
        let mut dir = Dir::openat(self.dir, self.name, DIRECTORY, Mode::empty())?;
        let entries = dir.iter().collect::<nix::Result<Vec<_>>>()?;
        for name in entries
            .iter()
            .map(|entry| entry.file_name().to_bytes())
            .filter(|name| !matches!(*name, b"." | b".."))
        {
            let path = if self.path.is_empty() {
                name.to_vec()
            } else {
                [self.path, b"/", name].concat()
            };
            visit(Place {
                dir: dir.as_fd(),
                name: OsStr::from_bytes(name),
                path: &path,
            })?;
        }
        Ok(())
    }
}

pub fn is(stat: &FileStat, kind: libc::mode_t) -> bool {
    stat.st_mode & libc::S_IFMT == kind
}
