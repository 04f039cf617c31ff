//! What would have come of a call without the jail. One that would have failed, or changed nothing,
//! is no violation.
//!
//! A wrong answer here only chooses between two errors, or whether a refusal is reported.

use std::ffi::OsStr;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, RenameFlags};
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::unistd::{AccessFlags, faccessat, geteuid};

use super::op::{Call, Meta, Op};
use super::target::Target;
use crate::core::sys::fs::proc_path;

impl Call {
    /// The error that the state of the files would give.
    pub fn natural_error(&self) -> Option<Errno> {
        let target = &self.target;
        let missing = target.stat().err();
        let is_dir = target.is(SFlag::S_IFDIR);
        if target.ends_in_slash
            && missing.is_none()
            && !is_dir
            && !matches!(self.op, Op::Mkdir { .. })
        {
            return Some(Errno::ENOTDIR);
        }

        match &self.op {
            // These make a name.
            Op::Open { flags, .. } => error_of_opening(target, *flags),
            Op::Mkdir { .. } => error_if_taken(target, Errno::EEXIST),
            Op::Mknod { .. } | Op::Symlink { .. } => error_if_taken(target, Errno::EEXIST)
                .or(target.ends_in_slash.then_some(Errno::ENOENT)),
            Op::Bind => error_if_taken(target, Errno::EADDRINUSE),

            // The rest need a file that is there.
            _ if missing.is_some() => missing,
            Op::Unlink | Op::Truncate { .. } => is_dir.then_some(Errno::EISDIR),
            Op::Rmdir if !is_dir => Some(Errno::ENOTDIR),
            Op::Rmdir => has_entries(target).then_some(Errno::ENOTEMPTY),
            Op::Link => error_if_taken(self.destination.as_ref()?, Errno::EEXIST),
            Op::Rename { flags } => error_of_renaming(target, self.destination.as_ref()?, *flags),
            Op::Meta(_) | Op::Read { .. } | Op::Connect | Op::Control => None,
        }
    }

    /// The error that ordinary permissions, or a read-only file system, would give for `target`.
    pub fn permission_error(&self, target: &Target) -> Option<Errno> {
        let (pin, name) = target.at();
        let error_of_writing =
            |name: &OsStr| faccessat(pin, name, AccessFlags::W_OK, AtFlags::empty()).err();
        let on_the_file = || {
            if name.is_empty() {
                error_of_writing(proc_path(pin).as_ref())
            } else {
                error_of_writing(name)
            }
        };

        let user = geteuid();
        let is_owner = target
            .stat()
            .is_ok_and(|stat| user.is_root() || stat.st_uid == user.as_raw());
        match &self.op {
            Op::Meta(_) if is_owner => on_the_file().filter(|&errno| errno == Errno::EROFS),
            Op::Meta(Meta::Chmod(_) | Meta::Chown(..)) => Some(Errno::EPERM),
            op if op.changes_a_name() || !target.exists() => error_of_writing(".".as_ref()),
            _ => on_the_file(),
        }
    }

    /// Whether it asks for the mode or the owner that the file already has.
    pub fn changes_nothing(&self) -> bool {
        const UNCHANGED: u32 = u32::MAX;
        let Ok(stat) = self.target.stat() else {
            return false;
        };

        match self.op {
            Op::Meta(Meta::Chmod(mode)) => stat.st_mode & 0o7777 == mode,
            Op::Meta(Meta::Chown(user, group)) => {
                [UNCHANGED, stat.st_uid].contains(&user)
                    && [UNCHANGED, stat.st_gid].contains(&group)
            }
            _ => false,
        }
    }

    /// Whether it opens a file that is there, for reading, with `O_CREAT` only in case it was not.
    /// `flock` does that.
    pub fn only_reads(&self) -> bool {
        let writes = OFlag::O_ACCMODE | OFlag::O_TRUNC;
        matches!(self.op, Op::Open { flags, .. } if !flags.intersects(writes))
            && self.target.exists()
    }
}

/// Returns `errno` if something has the name.
fn error_if_taken(target: &Target, errno: Errno) -> Option<Errno> {
    match target.stat() {
        Ok(_) => Some(errno),
        Err(Errno::ENOENT) => None,
        Err(other) => Some(other),
    }
}

fn error_of_opening(target: &Target, flags: OFlag) -> Option<Errno> {
    let is_dir = target.is(SFlag::S_IFDIR);
    let is_nameless = flags.contains(OFlag::O_TMPFILE);

    match target.stat() {
        Err(Errno::ENOENT) if flags.contains(OFlag::O_CREAT) && !is_nameless => {
            target.ends_in_slash.then_some(Errno::EISDIR)
        }
        Err(errno) => Some(errno),
        Ok(_) if is_nameless => (!is_dir).then_some(Errno::ENOTDIR),
        Ok(_) if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) => Some(Errno::EEXIST),
        Ok(_) if is_dir => Some(Errno::EISDIR),
        Ok(_) if flags.contains(OFlag::O_DIRECTORY) => Some(Errno::ENOTDIR),
        Ok(_) if target.is(SFlag::S_IFLNK) => Some(Errno::ELOOP),
        Ok(_) if target.is(SFlag::S_IFSOCK) => Some(Errno::ENXIO),
        Ok(_) => None,
    }
}

fn error_of_renaming(from: &Target, to: &Target, flags: RenameFlags) -> Option<Errno> {
    let from_device = fstat(from.at().0).ok()?.st_dev;
    let to_device = fstat(to.at().0).ok()?.st_dev;

    if from_device != to_device {
        Some(Errno::EXDEV)
    } else if to.ends_in_slash && !from.is(SFlag::S_IFDIR) {
        Some(Errno::ENOTDIR)
    } else if flags.contains(RenameFlags::RENAME_NOREPLACE) {
        error_if_taken(to, Errno::EEXIST)
    } else {
        None
    }
}

/// Whether the directory is known not to be empty.
fn has_entries(dir: &Target) -> bool {
    let Ok(mut listing) = dir
        .open(OFlag::O_DIRECTORY, Mode::empty())
        .and_then(Dir::from_fd)
    else {
        return false;
    };
    listing
        .iter()
        .flatten()
        .any(|entry| entry.file_name() != c"." && entry.file_name() != c"..")
}
