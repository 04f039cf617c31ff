//! Writing a file so that a reader sees all of it or none. It relies on `rename` being atomic.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use nix::fcntl::{OFlag, openat, renameat};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::Mode;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::random::unique_name;
use super::read::IfPresent;
use crate::core::base::Ignore;

const DRAFT_PREFIX: &str = ".wtjail-";
/// Git skips a file with this suffix, wherever it is.
const DRAFT_SUFFIX: &str = ".lock";

pub fn is_draft_name(name: &OsStr) -> bool {
    name.to_str()
        .is_some_and(|name| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX))
}

/// A new file under a temporary name. It is removed on drop unless it has been put in place.
pub struct Draft<D: AsFd> {
    dir: D,
    name: OsString,
    pub file: File,
    is_placed: bool,
}

impl<D: AsFd> Draft<D> {
    pub fn fresh_name() -> OsString {
        format!("{DRAFT_PREFIX}{}{DRAFT_SUFFIX}", unique_name()).into()
    }

    pub fn new(dir: D, name: OsString, mode: u32, content: &[u8]) -> io::Result<Self> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let private = Mode::S_IRUSR | Mode::S_IWUSR;
        let file = File::from(openat(&dir, name.as_os_str(), flags, private)?);
        let mut draft = Self {
            dir,
            name,
            file,
            is_placed: false,
        };

        draft.file.write_all(content)?;
        // Some file systems have no modes to set.
        let _ = draft.file.set_permissions(Permissions::from_mode(mode));
        Ok(draft)
    }

    /// Renames the draft to `name` in the same directory, replacing what is there.
    pub fn place(mut self, name: &OsStr) -> io::Result<()> {
        renameat(&self.dir, self.name.as_os_str(), &self.dir, name)?;
        self.is_placed = true;
        Ok(())
    }
}

impl<D: AsFd> Drop for Draft<D> {
    fn drop(&mut self) {
        if !self.is_placed {
            let _ = unlinkat(&self.dir, self.name.as_os_str(), UnlinkatFlags::NoRemoveDir);
        }
    }
}

/// Replaces `path` so that a reader sees the old content or the new, never a part.
pub fn write_atomically(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    };
    let draft = Draft::new(File::open(dir)?, Draft::<File>::fresh_name(), mode, content)?;
    draft.place(name)
}

/// Replaces a user's file atomically, keeping its mode and its owner. A new file gets `mode`.
pub fn replace_keeping_owner(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).if_present()?;
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir)?;
    }
    let Some(old) = old else {
        return write_atomically(path, mode, content);
    };

    write_atomically(path, old.mode() & 0o777, content)?;
    // Only root can give a file to another user.
    chown(path, Some(old.uid()), Some(old.gid())).ignore("keeping a file's owner");
    Ok(())
}

/// A file that has no path, and is kept in memory.
pub fn memory_file(name: &str) -> nix::Result<File> {
    memfd_create(name, MFdFlags::MFD_CLOEXEC).map(File::from)
}

/// A file in memory from which `content` can be read.
pub fn memory_file_holding(content: &[u8]) -> io::Result<File> {
    let mut file = memory_file("input")?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_whose_mode_cannot_be_read_is_not_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("loop");
        std::os::unix::fs::symlink("loop", &path).unwrap();

        let error = replace_keeping_owner(&path, 0o644, b"new").unwrap_err();

        assert_eq!(error.raw_os_error(), Some(libc::ELOOP));
        assert!(path.is_symlink());
    }
}
