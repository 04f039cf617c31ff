//! The saved content of files, each stored once under its SHA-256.
//!
//! The directory is also a lock. A writer holds it shared until its checkpoint names the blob, and
//! pruning holds it alone.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use crate::core::base::files::{Draft, unique_name};
use crate::core::store::lock::{LockMode, lock_soon};
use crate::core::store::open_directory;
use crate::core::sys::fs::reflink;
use crate::state::BLOCK;
use crate::status::sha256;

/// Up to this size a file is read into memory.
pub const MAX_IN_MEMORY: u64 = 1 << 20;
/// Above this size a file is saved only by reflink, and is not read at all.
pub const MAX_COPIED: u64 = 100 << 20;
/// A blob that was saved by reflink has no hash, so its name is this and a random part.
const UNHASHED_PREFIX: &str = "large-";

pub struct Blobs {
    dir: File,
}

pub struct AddedBlob {
    pub name: String,
    /// The bytes by which the store grew, which is zero if it had the content already.
    pub growth: u64,
}

impl Blobs {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let dir = open_directory(path)?;
        Ok(Self { dir })
    }

    /// Runs `action` with pruning kept out.
    pub(super) fn while_shared<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        lock_soon(&self.dir, LockMode::Shared)?;
        let result = action();
        self.dir.unlock()?;
        result
    }

    /// Keeps writers out until `self` is dropped.
    pub(super) fn lock_for_pruning(&self) -> io::Result<()> {
        lock_soon(&self.dir, LockMode::Exclusive)
    }

    /// Stores the content of `file`, which was `size` bytes long when it was last looked at.
    pub(super) fn add(&self, file: File, size: u64) -> io::Result<AddedBlob> {
        if size <= MAX_IN_MEMORY {
            self.add_from_memory(file, size)
        } else if size <= MAX_COPIED {
            self.add_by_copy(file)
        } else {
            self.add_by_reflink(&file, size)
        }
    }

    fn add_from_memory(&self, file: File, expected_size: u64) -> io::Result<AddedBlob> {
        let mut content = Vec::with_capacity(expected_size as usize + 1);
        file.take(MAX_COPIED).read_to_end(&mut content)?;

        let name = sha256(&content[..])?;
        let size = content.len() as u64;
        if self.has(&name) {
            return Ok(AddedBlob { name, growth: 0 });
        }

        // A draft would double the cost. A blob that a kill cuts short has the wrong hash, and so
        // is written again the next time.
        let mut blob = self.open_file(name.as_ref(), OFlag::O_WRONLY | OFlag::O_CREAT)?;
        blob.write_all(&content)?;
        blob.set_len(size)?;

        let growth = size.next_multiple_of(BLOCK);
        Ok(AddedBlob { name, growth })
    }

    fn add_by_copy(&self, mut file: File) -> io::Result<AddedBlob> {
        let draft_name = Draft::<File>::fresh_name();
        let mut draft = Draft::new(&self.dir, draft_name.clone(), 0o600, b"")?;
        let size = io::copy(&mut file, &mut draft.file)?;

        // The copy is what gets hashed, since the file may be changing.
        let name = sha256(self.open_file(&draft_name, OFlag::O_RDONLY)?)?;
        if self.has(&name) {
            return Ok(AddedBlob { name, growth: 0 });
        }

        draft.place(name.as_ref())?;
        Ok(AddedBlob { name, growth: size })
    }

    fn add_by_reflink(&self, file: &File, size: u64) -> io::Result<AddedBlob> {
        let draft = Draft::new(&self.dir, Draft::<File>::fresh_name(), 0o600, b"")?;
        if reflink(file.as_fd(), draft.file.as_fd()).is_err() {
            let why = "it is over 100 MiB, and this file system makes no reflink of it";
            return Err(io::Error::other(why));
        }

        let name = format!("{UNHASHED_PREFIX}{}", unique_name());
        draft.place(name.as_ref())?;
        Ok(AddedBlob { name, growth: size })
    }

    /// A blob that is damaged or cannot be read counts as missing, and so is written again.
    fn has(&self, name: &str) -> bool {
        self.open(name).is_ok()
    }

    /// Opens a blob, after checking that it is whole.
    pub fn open(&self, name: &str) -> io::Result<File> {
        if name.contains('/') {
            return Err(Errno::EINVAL.into());
        }

        let mut blob = self.open_file(name.as_ref(), OFlag::O_RDONLY | OFlag::O_NONBLOCK)?;
        if is_hashed(name) && sha256(&blob)? != name {
            return Err(io::Error::other("its saved content is damaged"));
        }
        blob.rewind()?;
        Ok(blob)
    }

    fn open_file(&self, name: &OsStr, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let private = Mode::S_IRUSR | Mode::S_IWUSR;
        Ok(openat(&self.dir, name, flags, private)?.into())
    }
}

/// Whether a blob's name is the hash of its content.
pub fn is_hashed(name: &str) -> bool {
    !name.starts_with(UNHASHED_PREFIX)
}
