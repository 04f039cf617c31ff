//! Opening paths of any length. A working tree can be deeper than the kernel takes in one call.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, readlinkat};
use nix::sys::stat::Mode;

use crate::core::base::bytes::of_path;

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// Opens `path` without following a symlink at its end.
pub fn open(path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    let mut dir = None;
    let mut rest = of_path(path);

    while rest.len() >= PATH_MAX {
        let Some(slash) = rest[..PATH_MAX].rfind_byte(b'/') else {
            return Err(Errno::ENAMETOOLONG);
        };
        let pin_only = OFlag::O_PATH | OFlag::O_DIRECTORY;
        dir = Some(open_in(dir.as_ref(), &rest[..slash], pin_only)?);
        rest = &rest[slash + 1..];
    }

    if rest.is_empty() {
        rest = b".";
    }
    open_in(dir.as_ref(), rest, flags)
}

fn open_in(dir: Option<&OwnedFd>, path: &[u8], flags: OFlag) -> nix::Result<OwnedFd> {
    let dir = dir.map_or(AT_FDCWD, AsFd::as_fd);
    let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    openat(dir, path, flags, Mode::empty())
}

/// Opens a regular file for reading, and never waits for a FIFO's writer.
pub fn open_file(path: &Path) -> io::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let file = File::from(open(path, flags)?);

    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

pub fn read_link(path: &Path) -> io::Result<Vec<u8>> {
    let link = open(path, OFlag::O_PATH)?;
    Ok(readlinkat(link, "")?.into_vec())
}
