//! Reading files and directories with a limit on size, and without waiting on a FIFO.
//!
//! A file that is absent is told apart from one that cannot be read.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::core::base::text::show;
use crate::core::base::{Context, Result};

/// Reads all of `source`, and fails as soon as it proves longer than `limit` bytes.
pub fn read_at_most(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    read_expecting(source, 32 << 10, limit)
}

fn read_expecting(source: impl Read, likely_length: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    content.try_reserve_exact(likely_length.min(limit) as usize + 1)?;

    let mut limited = source.take(limit.saturating_add(1));
    limited.read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        let message = format!("it is over the limit of {} MiB", limit >> 20);
        return Err(io::Error::new(ErrorKind::FileTooLarge, message));
    }
    Ok(content)
}

/// Opens a regular file for reading. A FIFO that a jail left in its place must not hang wtjail.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_with_length(path).map(|(file, _)| file)
}

fn open_with_length(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;

    let found = file.metadata()?;
    if found.is_dir() {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    }
    if !found.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, found.len()))
}

/// The content of a regular file, or `None` when there is no file of that name.
pub fn read_if_present(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    match open_with_length(path).if_present()? {
        Some((file, length)) => read_expecting(file, length, limit).map(Some),
        None => Ok(None),
    }
}

/// The entries of a directory. One that does not exist has none.
pub fn entries(dir: &Path) -> Result<Vec<fs::DirEntry>> {
    let failed = || format!("cannot list {}", show(dir));
    match fs::read_dir(dir).if_present().context(failed)? {
        Some(listing) => listing.map(|entry| entry.context(failed)).collect(),
        None => Ok(Vec::new()),
    }
}

/// Whether `error` says that nothing has the name.
pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether `error` says that the disk, or the user's share of it, has no room.
pub fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

/// Whether it is certain that nothing is at `path`. A path that cannot be looked at is not missing.
pub fn is_missing(path: &Path) -> bool {
    fs::symlink_metadata(path).is_err_and(|error| is_absent(&error))
}

/// Turns "no such file" into `None`, and keeps every other error.
pub trait IfPresent<T> {
    fn if_present(self) -> io::Result<Option<T>>;
}

impl<T> IfPresent<T> for io::Result<T> {
    fn if_present(self) -> io::Result<Option<T>> {
        match self {
            Err(error) if is_absent(&error) => Ok(None),
            result => result.map(Some),
        }
    }
}
