//! Content, by its hash.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;

use gix::hash::Kind;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstatat};

use crate::core::base::files::{Draft, unique_name};
use crate::core::sys::fs::reflink;
use crate::state::BLOCK;

/// Up to this size a file is read into memory.
const SMALL: u64 = 1 << 20;
/// Above this size a file is saved only by reflink, and is not read at all.
pub const LARGE: u64 = 100 << 20;
/// What the name of such a blob starts with, in place of a hash.
pub const UNHASHED: &str = "large-";

/// Stores the content of `file` in the directory `blobs`. Returns its name there, and how many bytes that added.
pub fn add(blobs: &File, mut file: File, size: u64) -> io::Result<(String, u64)> {
    let is_there = |name: &str, size: u64| {
        fstatat(blobs, name, AtFlags::AT_SYMLINK_NOFOLLOW)
            .is_ok_and(|found| found.st_size.unsigned_abs() == size)
    };
    if size <= SMALL {
        let mut content = Vec::with_capacity(size as usize + 1);
        file.take(LARGE).read_to_end(&mut content)?;
        let (name, size) = (hash(&content[..])?, content.len() as u64);
        if is_there(&name, size) {
            return Ok((name, 0));
        }
        // A draft would double the cost. One that a kill cuts short has the wrong size, and is completed next time.
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        File::from(openat(
            blobs,
            name.as_str(),
            flags,
            Mode::S_IRUSR | Mode::S_IWUSR,
        )?)
        .write_all(&content)?;
        return Ok((name, size.next_multiple_of(BLOCK)));
    }
    let draft_name = Draft::<File>::fresh_name();
    let mut draft = Draft::new(blobs, draft_name.clone(), 0o600, b"")?;
    if size > LARGE {
        reflink(file.as_fd(), draft.file.as_fd()).map_err(|_| {
            io::Error::other("it is over 100 MiB, and this file system makes no reflink of it")
        })?;
        let name = format!("{UNHASHED}{}", unique_name());
        return draft.place(name.as_ref()).map(|()| (name, size));
    }
    // The copy is what gets hashed, since the file may be changing.
    let size = io::copy(&mut file, &mut draft.file)?;
    let name = hash(File::from(openat(
        blobs,
        draft_name.as_os_str(),
        OFlag::O_CLOEXEC,
        Mode::empty(),
    )?))?;
    if is_there(&name, size) {
        Ok((name, 0))
    } else {
        draft.place(name.as_ref()).map(|()| (name, size))
    }
}

/// Opens a blob, after checking that it is whole.
pub fn open(blobs: &File, name: &str) -> io::Result<File> {
    if name.contains('/') {
        return Err(Errno::EINVAL.into());
    }
    let mut file = File::from(openat(
        blobs,
        name,
        OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC,
        Mode::empty(),
    )?);
    if !name.starts_with(UNHASHED) && hash(&file)? != name {
        return Err(io::Error::other("its saved content is damaged"));
    }
    file.rewind().map(|()| file)
}

pub fn hash(mut source: impl Read) -> io::Result<String> {
    let (mut hasher, mut block) = (gix::hash::hasher(Kind::Sha256), [0; 16 << 10]);
    loop {
        match source.read(&mut block)? {
            0 => {
                return hasher
                    .try_finalize()
                    .map(|id| id.to_string())
                    .map_err(io::Error::other);
            }
            length => hasher.update(&block[..length]),
        }
    }
}
