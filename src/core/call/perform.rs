//! Making a call on the caller's behalf, from the broker's copy of its arguments and on pinned
//! descriptors.
//!
//! It relies on the call having been judged. Each function returns a descriptor if the call is an
//! open.

use std::os::fd::{AsFd, OwnedFd};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, FcntlArg, OFlag, RenameFlags, fcntl, renameat2};
use nix::sys::resource::Resource;
use nix::sys::stat::{Mode, SFlag, fstat, mkdirat, mknodat};
use nix::unistd::{UnlinkatFlags, ftruncate, linkat, symlinkat, unlinkat};

use super::caller::Caller;
use super::mask::NewMode;
use super::op::{Call, Meta, Op};
use super::target::Target;
use crate::core::base::Ignore;
use crate::core::sys::fs::{self, proc_path};
use crate::core::sys::process::limits_of;

impl Call {
    pub(in crate::core) fn perform(&self, caller: &Caller<'_>) -> Result<Option<OwnedFd>, Errno> {
        self.op
            .perform(&self.target, self.destination.as_ref(), caller)
    }

    /// Makes the call, but fails rather than touch a file that has the new name already.
    pub(in crate::core) fn perform_exclusively(
        &self,
        caller: &Caller<'_>,
    ) -> Result<Option<OwnedFd>, Errno> {
        match self.op {
            Op::Open { flags, mode } if flags.contains(OFlag::O_CREAT) => self
                .target
                .create(flags | OFlag::O_EXCL, mode, caller)
                .map(Some),
            Op::Rename { flags } => {
                let exclusive = Op::Rename {
                    flags: flags | RenameFlags::RENAME_NOREPLACE,
                };
                exclusive.perform(&self.target, self.destination.as_ref(), caller)
            }
            Op::Mkdir { .. } | Op::Mknod { .. } | Op::Symlink { .. } | Op::Link => {
                self.perform(caller)
            }
            _ => Err(Errno::ENOENT),
        }
    }
}

impl Op {
    /// Makes the operation on `target`, whichever file the call named.
    pub(in crate::core) fn perform(
        &self,
        target: &Target,
        destination: Option<&Target>,
        caller: &Caller<'_>,
    ) -> Result<Option<OwnedFd>, Errno> {
        let (dir, name) = target.at();
        let destination = destination.ok_or(Errno::EINVAL);

        match self {
            Op::Open { flags, mode } => return target.create(*flags, *mode, caller).map(Some),
            Op::Read { flags } => return open(target, *flags, Mode::empty()).map(Some),
            Op::Truncate { length } => truncate(target, *length, caller)?,
            Op::Mkdir { mode } => make_node(target, *mode, SFlag::S_IFDIR, caller, |mode| {
                mkdirat(dir, name, mode)
            })?,
            Op::Mknod { mode, device } => {
                let kind = SFlag::from_bits_truncate(*mode);
                make_node(target, *mode, kind, caller, |mode| {
                    mknodat(dir, name, kind, mode, *device)
                })?;
            }
            Op::Symlink { content } => symlinkat(content.as_os_str(), dir, name)?,
            Op::Unlink => unlinkat(dir, name, UnlinkatFlags::NoRemoveDir)?,
            Op::Rmdir => unlinkat(dir, name, UnlinkatFlags::RemoveDir)?,
            Op::Rename { flags } => {
                let (to_dir, to_name) = destination?.at();
                renameat2(dir, name, to_dir, to_name, *flags)?;
            }
            Op::Link => link(target, destination?)?,
            Op::Meta(meta) => change_metadata(target, meta)?,
            // These act on a descriptor of the caller's, and there is no way to borrow it that all
            // containers allow.
            Op::Bind | Op::Connect | Op::Control => return Err(Errno::EACCES),
        }
        Ok(None)
    }
}

impl Target {
    /// Opens the file as the caller would. If `flags` make it, it gets `mode` less the caller's
    /// umask.
    pub(in crate::core) fn create(
        &self,
        flags: OFlag,
        mode: u32,
        caller: &Caller<'_>,
    ) -> Result<OwnedFd, Errno> {
        let is_nameless = flags.contains(OFlag::O_TMPFILE);
        let mode = if is_nameless {
            self.with_pin(|dir| NewMode::of(mode, dir, caller))?
        } else if flags.contains(OFlag::O_CREAT) {
            NewMode::of(mode, self.at().0, caller)?
        } else {
            return open(self, flags, Mode::empty());
        };
        if !mode.needs_correcting() {
            return open(self, flags, mode.requested);
        }

        // A file that was there keeps its mode, and only an exclusive open shows that it was not.
        let exclusive = if is_nameless {
            flags
        } else {
            flags | OFlag::O_EXCL
        };
        match open(self, exclusive, mode.requested) {
            Ok(file) => {
                mode.correct(file.as_fd());
                Ok(file)
            }
            Err(Errno::EEXIST) => open(self, flags, mode.requested),
            Err(errno) => Err(errno),
        }
    }
}

fn open(target: &Target, flags: OFlag, mode: Mode) -> Result<OwnedFd, Errno> {
    // Opening a FIFO waits for its other end, and a caller that is being served cannot be
    // interrupted.
    let file = target.open(flags | OFlag::O_NONBLOCK, mode)?;
    fcntl(&file, FcntlArg::F_SETFL(flags))?;
    Ok(file)
}

/// Makes a directory or a special file with `make`, and gives it the mode that the caller's umask
/// would.
fn make_node(
    target: &Target,
    mode: u32,
    kind: SFlag,
    caller: &Caller<'_>,
    make: impl FnOnce(Mode) -> Result<(), Errno>,
) -> Result<(), Errno> {
    let mode = NewMode::of(mode, target.at().0, caller)?;
    make(mode.requested)?;

    if mode.needs_correcting() {
        // To `mknod`, no kind means a regular file.
        let kind = if kind.is_empty() {
            SFlag::S_IFREG
        } else {
            kind
        };
        let corrected = target.with_pin(|made| {
            // The jail may have put something else there by now, such as a link to a file that is
            // not its own.
            let stat = fstat(made)?;
            if stat.st_mode & libc::S_IFMT == kind.bits()
                && (kind == SFlag::S_IFDIR || stat.st_nlink == 1)
            {
                mode.correct(made);
            }
            Ok(())
        });
        corrected.ignore("finding a new file again");
    }
    Ok(())
}

fn truncate(target: &Target, length: i64, caller: &Caller<'_>) -> Result<(), Errno> {
    if !target.is(SFlag::S_IFREG) {
        return Err(Errno::EINVAL);
    }
    // The caller's own limit on a file's size holds here too.
    let (limit, _) = limits_of(caller.thread, Resource::RLIMIT_FSIZE)?;
    if length.unsigned_abs() > limit && length > target.stat()?.st_size {
        return Err(Errno::EFBIG);
    }

    ftruncate(open(target, OFlag::O_WRONLY, Mode::empty())?, length)
}

fn link(target: &Target, destination: &Target) -> Result<(), Errno> {
    let (pin, name) = target.at();
    let (to_dir, to_name) = destination.at();
    if target.is_entry() {
        linkat(pin, name, to_dir, to_name, AtFlags::empty())
    } else {
        linkat(
            AT_FDCWD,
            proc_path(pin).as_str(),
            to_dir,
            to_name,
            AtFlags::AT_SYMLINK_FOLLOW,
        )
    }
}

fn change_metadata(target: &Target, meta: &Meta) -> Result<(), Errno> {
    if target.ends_in_slash && !target.is(SFlag::S_IFDIR) {
        target.stat()?;
        return Err(Errno::ENOTDIR);
    }

    target.with_pin(|file| match meta {
        Meta::Chmod(mode) => fs::chmod(file, *mode),
        Meta::Chown(user, group) => fs::chown(file, *user, *group),
        Meta::Times(times) => fs::set_times(file, *times),
        Meta::SetXattr { name, value, flags } => fs::set_xattr(file, name, value, *flags),
        Meta::RemoveXattr { name } => fs::remove_xattr(file, name),
        Meta::FileAttr(attr) => fs::set_file_attr(file, attr),
        Meta::Ioctl(..) if !target.is(SFlag::S_IFREG) && !target.is(SFlag::S_IFDIR) => {
            Err(Errno::ENOTTY)
        }
        Meta::Ioctl(request, argument) => {
            request.call(target.open_for_reading()?.as_fd(), argument)
        }
    })
}
