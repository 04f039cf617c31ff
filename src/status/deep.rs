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

/// It does not follow a symlink at the end of `path`.
pub fn open(path: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    let step = |dir: &Option<OwnedFd>, part: &[u8], flags: OFlag| {
        let dir = dir.as_ref().map_or(AT_FDCWD, AsFd::as_fd);
        openat(
            dir,
            part,
            flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
    };
    let (mut dir, mut rest) = (None, of_path(path));
    while rest.len() >= PATH_MAX {
        let slash = rest[..PATH_MAX]
            .rfind_byte(b'/')
            .ok_or(Errno::ENAMETOOLONG)?;
        dir = Some(step(
            &dir,
            &rest[..slash],
            OFlag::O_PATH | OFlag::O_DIRECTORY,
        )?);
        rest = &rest[slash + 1..];
    }
    step(&dir, if rest.is_empty() { b"." } else { rest }, flags)
}

/// Opens a regular file for reading, and never waits for a FIFO's writer.
pub fn open_file(path: &Path) -> io::Result<File> {
    let file = File::from(open(
        path,
        OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY,
    )?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

pub fn read_link(path: &Path) -> io::Result<Vec<u8>> {
    Ok(readlinkat(open(path, OFlag::O_PATH)?, "")?.into_vec())
}
