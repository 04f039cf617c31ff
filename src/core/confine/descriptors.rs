//! The descriptors that the command inherits: those that wtjail was given, and none of wtjail's
//! own.
//!
//! It relies on wtjail opening all of its own with `O_CLOEXEC`.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::fcntl::OFlag;
use nix::sys::stat::fstat;

use crate::core::sys::fs::{descriptor_flags, duplicate, redirect};

/// Without `/proc` none is found, and the command then cannot open one again by name.
fn inherited() -> Vec<(RawFd, OFlag)> {
    let Ok(entries) = std::fs::read_dir("/proc/self/fd") else {
        return Vec::new();
    };

    let mut found = Vec::new();
    for entry in entries.flatten() {
        if let Some(fd) = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse().ok())
            && let Ok(flags) = descriptor_flags(fd)
            && !flags.contains(OFlag::O_CLOEXEC)
        {
            found.push((fd, flags));
        }
    }
    found
}

/// Copies of the inherited files that are open for writing. `/dev/stdout` and the like open those
/// again by name.
pub fn writable_files() -> Vec<OwnedFd> {
    let mut files = Vec::new();
    for (fd, flags) in inherited() {
        if flags.intersects(OFlag::O_ACCMODE)
            && let Ok(copy) = duplicate(fd)
            && fstat(&copy).is_ok_and(|stat| stat.st_mode & libc::S_IFMT != libc::S_IFSOCK)
        {
            files.push(copy);
        }
    }
    files
}

/// Lets go of the descriptors that wtjail was given, so that their other ends see who really has
/// them.
pub fn release() {
    let Ok(null) = File::options().read(true).write(true).open("/dev/null") else {
        return;
    };
    for (fd, _) in inherited() {
        redirect(fd, null.as_fd());
    }
}
