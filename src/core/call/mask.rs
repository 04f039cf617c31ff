//! Giving a new file the mode that the caller's umask would give it.
//!
//! A umask belongs to the whole process. If the broker took on the caller's for one call, a file
//! that another thread made at that moment would get it too, such as a checkpoint or another jail's
//! file. Docker denies a thread a umask of its own. So the broker never changes its umask, and
//! corrects the mode where the two differ.

use std::os::fd::BorrowedFd;

use nix::errno::Errno;
use nix::sys::stat::{Mode, fstat};

use super::caller::Caller;
use crate::core::base::Ignore;
use crate::core::sys::fs::{chmod, has_default_acl};

/// How to make one new file.
pub struct NewMode {
    /// The mode to ask the kernel for.
    pub requested: Mode,
    /// The bits of it that the broker's own umask will take away.
    missing: Mode,
}

impl NewMode {
    /// `mode` is what the caller asked for, and `dir` is where the file is made.
    pub fn of(mode: u32, dir: BorrowedFd<'_>, caller: &Caller<'_>) -> Result<Self, Errno> {
        let mode = Mode::from_bits_truncate(mode);
        let own = caller.proc.own_umask()?;
        let theirs = caller.umask()?;

        // In a directory with a default ACL, the kernel applies no umask at all.
        if theirs == own || has_default_acl(dir) {
            return Ok(Self {
                requested: mode,
                missing: Mode::empty(),
            });
        }
        let requested = mode - theirs;
        Ok(Self {
            requested,
            missing: requested & own,
        })
    }

    pub fn needs_correcting(&self) -> bool {
        !self.missing.is_empty()
    }

    /// Adds the missing bits to `file`, which the broker has just made.
    pub fn correct(&self, file: BorrowedFd<'_>) {
        let corrected =
            fstat(file).and_then(|stat| chmod(file, stat.st_mode & 0o7777 | self.missing.bits()));
        // Some file systems have no modes to set, and the file is then only more private.
        corrected.ignore("correcting a new file's mode");
    }
}
