//! Opening the files and directories that hold wtjail's state.
//!
//! None of these calls waits on a FIFO that has the name. To read a file, use `base::files`.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Whether opening a file makes it.
#[derive(Clone, Copy, PartialEq)]
pub enum Creation {
    /// The file must not exist yet.
    Required,
    /// The file is made if it is missing.
    Allowed,
    /// The file must exist.
    Forbidden,
}

/// Opens a file for reading and appending, without following a symlink.
/// A new file is private to its owner.
pub fn open_for_appending(path: &Path, creation: Creation) -> io::Result<File> {
    File::options()
        .read(true)
        .append(true)
        .create(creation == Creation::Allowed)
        .create_new(creation == Creation::Required)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
}

/// Opens a directory, so that it can be locked.
pub fn open_directory(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_DIRECTORY)
        .open(path)
}
