//! The descriptors that the command inherits: those that wtjail was given, and none of wtjail's own.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd, RawFd};

use nix::fcntl::OFlag;
use nix::sys::stat::fstat;

use crate::core::sys::fs::{descriptor_flags, duplicate, redirect};

fn inherited() -> Vec<(RawFd, OFlag)> {
    let names = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let numbers = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    numbers
        .filter_map(|fd| {
            Some((
                fd,
                descriptor_flags(fd)
                    .ok()
                    .filter(|flags| !flags.contains(OFlag::O_CLOEXEC))?,
            ))
        })
        .collect()
}

/// Copies of the inherited files that are open for writing. `/dev/stdout` and its kin open those again by name.
pub fn writable_files() -> Vec<OwnedFd> {
    let writable = inherited()
        .into_iter()
        .filter(|(_, flags)| flags.intersects(OFlag::O_ACCMODE));
    let is_file = |copy: &OwnedFd| {
        fstat(copy).is_ok_and(|stat| stat.st_mode & libc::S_IFMT != libc::S_IFSOCK)
    };
    writable
        .filter_map(|(fd, _)| duplicate(fd).ok())
        .filter(is_file)
        .collect()
}

/// Lets go of the descriptors that wtjail was given, so that their other ends see who really has them.
pub fn release() {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        inherited()
            .into_iter()
            .for_each(|(fd, _)| redirect(fd, null.as_fd()));
    }
}
