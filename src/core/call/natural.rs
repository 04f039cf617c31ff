//! What would have come of a call without the jail. One that would have failed, or changed nothing, is no violation.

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
        let (missing, is_dir) = (target.stat().err(), target.is(SFlag::S_IFDIR));
        let taken = |target: &Target, errno| {
            target
                .stat()
                .map_or_else(|e| (e != Errno::ENOENT).then_some(e), |_| Some(errno))
        };
        if target.ends_in_slash
            && missing.is_none()
            && !is_dir
            && !matches!(self.op, Op::Mkdir { .. })
        {
            return Some(Errno::ENOTDIR);
        }
        match &self.op {
            Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE) => {
                missing.or((!is_dir).then_some(Errno::ENOTDIR))
            }
            Op::Open { flags, .. } => match missing {
                Some(Errno::ENOENT) if flags.contains(OFlag::O_CREAT) => {
                    target.ends_in_slash.then_some(Errno::EISDIR)
                }
                Some(errno) => Some(errno),
                None if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) => Some(Errno::EEXIST),
                None if is_dir => Some(Errno::EISDIR),
                None if flags.contains(OFlag::O_DIRECTORY) => Some(Errno::ENOTDIR),
                None if target.is(SFlag::S_IFLNK) => Some(Errno::ELOOP),
                None => target.is(SFlag::S_IFSOCK).then_some(Errno::ENXIO),
            },
            Op::Mkdir { .. } => taken(target, Errno::EEXIST),
            Op::Mknod { .. } | Op::Symlink { .. } => {
                taken(target, Errno::EEXIST).or(target.ends_in_slash.then_some(Errno::ENOENT))
            }
            Op::Bind => taken(target, Errno::EADDRINUSE),
            Op::Unlink | Op::Truncate { .. } => missing.or(is_dir.then_some(Errno::EISDIR)),
            Op::Rmdir if !is_dir => missing.or(Some(Errno::ENOTDIR)),
            Op::Rmdir => has_entries(target).then_some(Errno::ENOTEMPTY),
            Op::Meta(_) | Op::Read { .. } | Op::Connect | Op::Control => missing,
            Op::Link => missing.or_else(|| taken(self.destination.as_ref()?, Errno::EEXIST)),
            Op::Rename { flags } => missing.or_else(|| {
                let destination = self.destination.as_ref()?;
                if fstat(destination.at().0).ok()?.st_dev != fstat(target.at().0).ok()?.st_dev {
                    Some(Errno::EXDEV)
                } else if destination.ends_in_slash && !is_dir {
                    Some(Errno::ENOTDIR)
                } else {
                    taken(destination, Errno::EEXIST)
                        .filter(|_| flags.contains(RenameFlags::RENAME_NOREPLACE))
                }
            }),
        }
    }

    /// The error that ordinary permissions, or a read-only file system, would give for `target`.
    pub fn permission_error(&self, target: &Target) -> Option<Errno> {
        let (pin, name) = target.at();
        let is_owner = target
            .stat()
            .is_ok_and(|stat| geteuid().is_root() || stat.st_uid == geteuid().as_raw());
        let writable = |name: &std::ffi::OsStr| {
            if name.is_empty() {
                faccessat(
                    pin,
                    proc_path(pin).as_str(),
                    AccessFlags::W_OK,
                    AtFlags::empty(),
                )
                .err()
            } else {
                faccessat(pin, name, AccessFlags::W_OK, AtFlags::empty()).err()
            }
        };
        match &self.op {
            Op::Meta(_) if is_owner => writable(name).filter(|&errno| errno == Errno::EROFS),
            Op::Meta(Meta::Chmod(_) | Meta::Chown(..)) => Some(Errno::EPERM),
            op if op.changes_a_name() || !target.exists() => writable(".".as_ref()),
            _ => writable(name),
        }
    }

    /// Whether it asks for the mode or the owner that the file already has.
    pub fn changes_nothing(&self) -> bool {
        self.target.stat().is_ok_and(|stat| match self.op {
            Op::Meta(Meta::Chmod(mode)) => stat.st_mode & 0o7777 == mode,
            Op::Meta(Meta::Chown(user, group)) => {
                [u32::MAX, stat.st_uid].contains(&user) && [u32::MAX, stat.st_gid].contains(&group)
            }
            _ => false,
        })
    }

    /// Whether it opens a file that is there, for reading, with `O_CREAT` only in case it was not. `flock` does that.
    pub fn only_reads(&self) -> bool {
        let writes = OFlag::O_ACCMODE | OFlag::O_TRUNC;
        matches!(self.op, Op::Open { flags, .. } if !flags.intersects(writes))
            && self.target.exists()
    }
}

fn has_entries(dir: &Target) -> bool {
    let listing = dir
        .open(OFlag::O_DIRECTORY, Mode::empty())
        .and_then(Dir::from_fd);
    listing.is_ok_and(|mut listing| {
        listing
            .iter()
            .flatten()
            .any(|entry| ![c".", c".."].contains(&entry.file_name()))
    })
}
