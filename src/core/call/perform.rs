//! Making a call on the caller's behalf, from the broker's copy of its arguments and on pinned descriptors.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, FcntlArg, OFlag, RenameFlags, fcntl, renameat2};
use nix::sys::resource::Resource;
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat, umask};
use nix::unistd::{UnlinkatFlags, ftruncate, linkat, symlinkat, unlinkat};

use super::caller::Caller;
use super::op::{Call, Meta, Op};
use super::target::Target;
use crate::core::base::lock;
use crate::core::sys;

impl Call {
    /// Returns the descriptor, if the call is an open.
    pub fn perform(&self, caller: &Caller<'_>) -> Result<Option<OwnedFd>, Errno> {
        self.op
            .perform(&self.target, self.destination.as_ref(), caller)
    }

    /// The same, but it fails rather than touch a file that has the new name already.
    pub fn perform_exclusively(&self, caller: &Caller<'_>) -> Result<Option<OwnedFd>, Errno> {
        match (&self.op, &self.destination) {
            (Op::Open { flags, mode }, _) if flags.contains(OFlag::O_CREAT) => self
                .target
                .create(*flags | OFlag::O_EXCL, *mode, caller)
                .map(Some),
            (Op::Rename { flags }, Some(to)) => {
                let ((dir, name), (to_dir, to_name)) = (self.target.at(), to.at());
                renameat2(
                    dir,
                    name,
                    to_dir,
                    to_name,
                    *flags | RenameFlags::RENAME_NOREPLACE,
                )
                .map(|()| None)
            }
            (Op::Mkdir { .. } | Op::Mknod { .. } | Op::Symlink { .. } | Op::Link, _) => {
                self.perform(caller)
            }
            _ => Err(Errno::ENOENT),
        }
    }
}

impl Op {
    /// Makes it on `target`, whichever file it named.
    pub fn perform(
        &self,
        target: &Target,
        destination: Option<&Target>,
        caller: &Caller<'_>,
    ) -> Result<Option<OwnedFd>, Errno> {
        let (dir, name) = target.at();
        let destination = || destination.map(Target::at).ok_or(Errno::EINVAL);
        let mode = |bits| Mode::from_bits_truncate(bits);
        match self {
            Op::Open { flags, mode: bits } => {
                return open(target, *flags, mode(*bits), caller).map(Some);
            }
            Op::Read { flags } => return open(target, *flags, Mode::empty(), caller).map(Some),
            Op::Truncate { .. } if !target.is(SFlag::S_IFREG) => Err(Errno::EINVAL),
            Op::Truncate { length } if is_too_large(*length, target, caller)? => Err(Errno::EFBIG),
            Op::Truncate { length } => ftruncate(
                open(target, OFlag::O_WRONLY, Mode::empty(), caller)?,
                *length,
            ),
            Op::Mkdir { mode: bits } => with_umask_of(caller, || mkdirat(dir, name, mode(*bits))),
            Op::Mknod { mode: bits, device } => with_umask_of(caller, || {
                mknodat(
                    dir,
                    name,
                    SFlag::from_bits_truncate(*bits),
                    mode(*bits),
                    *device,
                )
            }),
            // The descriptor is the caller's, and there is no way to borrow it that containers allow.
            Op::Bind | Op::Connect | Op::Control => Err(Errno::EACCES),
            Op::Symlink { content } => symlinkat(content.as_os_str(), dir, name),
            Op::Unlink => unlinkat(dir, name, UnlinkatFlags::NoRemoveDir),
            Op::Rmdir => unlinkat(dir, name, UnlinkatFlags::RemoveDir),
            Op::Rename { flags } => {
                destination().and_then(|(to_dir, to)| renameat2(dir, name, to_dir, to, *flags))
            }
            Op::Link if target.is_entry() => destination()
                .and_then(|(to_dir, to)| linkat(dir, name, to_dir, to, AtFlags::empty())),
            Op::Link => destination().and_then(|(to_dir, to)| {
                linkat(
                    AT_FDCWD,
                    sys::fs::proc_path(dir).as_str(),
                    to_dir,
                    to,
                    AtFlags::AT_SYMLINK_FOLLOW,
                )
            }),
            Op::Meta(_) if target.ends_in_slash && !target.is(SFlag::S_IFDIR) => {
                target.stat().and(Err(Errno::ENOTDIR))
            }
            Op::Meta(meta) => change(target, meta),
        }
        .map(|()| None)
    }
}

impl Target {
    /// Opens it as the caller would, with other flags than it gave.
    pub fn create(&self, flags: OFlag, mode: u32, caller: &Caller<'_>) -> Result<OwnedFd, Errno> {
        open(self, flags, Mode::from_bits_truncate(mode), caller)
    }
}

fn open(target: &Target, flags: OFlag, mode: Mode, caller: &Caller<'_>) -> Result<OwnedFd, Errno> {
    // Opening a FIFO waits for its other end, and a caller that is being served cannot be interrupted.
    let open = |flags| target.open(flags | OFlag::O_NONBLOCK, mode);
    let creates = flags.contains(OFlag::O_CREAT) || flags.contains(OFlag::O_TMPFILE);
    let file = if creates {
        with_umask_of(caller, || open(flags))?
    } else {
        open(flags)?
    };
    fcntl(&file, FcntlArg::F_SETFL(flags))?;
    Ok(file)
}

/// Whether the caller's own limit forbids growing the file to `length`.
fn is_too_large(length: i64, target: &Target, caller: &Caller<'_>) -> Result<bool, Errno> {
    let (limit, _) = sys::process::limits_of(caller.thread, Resource::RLIMIT_FSIZE)?;
    Ok(length.unsigned_abs() > limit && length > target.stat()?.st_size)
}

/// The kernel applies the mask, since only it knows whether a default ACL overrides it.
fn with_umask_of<T>(
    caller: &Caller<'_>,
    create: impl FnOnce() -> Result<T, Errno>,
) -> Result<T, Errno> {
    static UMASK: Mutex<()> = Mutex::new(());
    let theirs = caller.umask()?;
    let _only_user = lock(&UMASK);
    let own = umask(theirs);
    let result = create();
    umask(own);
    result
}

fn change(target: &Target, meta: &Meta) -> Result<(), Errno> {
    target.with_pin(|file| match meta {
        Meta::Chmod(mode) => sys::fs::chmod(file, *mode),
        Meta::Chown(user, group) => sys::fs::chown(file, *user, *group),
        Meta::Times(times) => sys::fs::set_times(file, *times),
        Meta::SetXattr { name, value, flags } => sys::fs::set_xattr(file, name, value, *flags),
        Meta::RemoveXattr { name } => sys::fs::remove_xattr(file, name),
        Meta::FileAttr(attr) => sys::fs::set_file_attr(file, attr),
        Meta::Ioctl(..) if !target.is(SFlag::S_IFREG) && !target.is(SFlag::S_IFDIR) => {
            Err(Errno::ENOTTY)
        }
        Meta::Ioctl(request, argument) => {
            request.call(target.open_for_reading()?.as_fd(), argument)
        }
    })
}
