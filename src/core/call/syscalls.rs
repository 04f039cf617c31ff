//! The one table of trapped system calls. Both the filter and the decoder are driven by it.
//!
//! It relies on listing every call that can change a file. The filter hides calls that are newer
//! than the table.

use nix::fcntl::OFlag;

use super::op::Op;
use crate::core::sys::fs::{SYS_FILE_SETATTR, SYS_REMOVEXATTRAT, SYS_SETXATTRAT};

/// Which arguments name the file. Each number is the position of an argument.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    /// A path from the current directory, following a last symlink.
    Path(usize),
    /// A path from the current directory, without following a last symlink.
    Entry(usize),
    /// A directory descriptor, and a path in the next argument that is not followed.
    EntryAt(usize),
    /// A directory descriptor and a path first, and `AT_*` flags in this argument, if the call has
    /// any.
    PathAt(Option<usize>),
    /// A descriptor in the first argument.
    Descriptor,
}

/// What the call does. A number is the position of its first argument after those that name the
/// file.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Open(usize),
    #[cfg(target_arch = "x86_64")]
    Creat,
    OpenHow,
    Truncate,
    Mkdir(usize),
    Mknod(usize),
    Bind,
    Connect,
    /// `sendto`, `sendmsg` and `sendmmsg`, each of which can name an address.
    SendTo,
    SendMessage,
    SendMessages,
    /// A write to the descriptor on which a git traces its packets; see `guards/pushes`.
    Trace,
    Symlink,
    #[cfg(target_arch = "x86_64")]
    Unlink,
    #[cfg(target_arch = "x86_64")]
    Rmdir,
    UnlinkAt,
    Rename {
        to: Subject,
        flags: Option<usize>,
    },
    Link {
        to: Subject,
        flags: Option<usize>,
    },
    Chmod(usize),
    Chown(usize),
    /// Sets two times. Each has seconds, and then a fraction in units of this many nanoseconds;
    /// `None` has seconds alone.
    Times(usize, Option<i64>),
    SetXattr,
    SetXattrAt,
    RemoveXattr(usize),
    FileSetattr,
    Ioctl,
    /// Setting the handler of SIGCHLD. It names no file; see `restart`.
    ChildHandler,
}

use Form::*;
use Subject::*;

const EVERYWHERE: &[(i64, Subject, Form)] = &[
    (libc::SYS_openat, EntryAt(0), Open(2)),
    (libc::SYS_openat2, EntryAt(0), OpenHow),
    (libc::SYS_ioctl, Descriptor, Ioctl),
    (libc::SYS_truncate, Path(0), Truncate),
    (libc::SYS_mkdirat, EntryAt(0), Mkdir(2)),
    (libc::SYS_mknodat, EntryAt(0), Mknod(2)),
    (libc::SYS_bind, Descriptor, Bind),
    (libc::SYS_connect, Descriptor, Connect),
    (libc::SYS_sendto, Descriptor, SendTo),
    (libc::SYS_sendmsg, Descriptor, SendMessage),
    (libc::SYS_sendmmsg, Descriptor, SendMessages),
    (libc::SYS_write, Descriptor, Trace),
    (libc::SYS_rt_sigaction, Descriptor, ChildHandler),
    (libc::SYS_symlinkat, EntryAt(1), Symlink),
    (libc::SYS_unlinkat, EntryAt(0), UnlinkAt),
    (
        SYS_RENAMEAT,
        EntryAt(0),
        Rename {
            to: EntryAt(2),
            flags: None,
        },
    ),
    (
        libc::SYS_renameat2,
        EntryAt(0),
        Rename {
            to: EntryAt(2),
            flags: Some(4),
        },
    ),
    (
        libc::SYS_linkat,
        EntryAt(0),
        Link {
            to: EntryAt(2),
            flags: Some(4),
        },
    ),
    (libc::SYS_fchmod, Descriptor, Chmod(1)),
    (libc::SYS_fchmodat, PathAt(None), Chmod(2)),
    (libc::SYS_fchmodat2, PathAt(Some(3)), Chmod(2)),
    (libc::SYS_fchown, Descriptor, Chown(1)),
    (libc::SYS_fchownat, PathAt(Some(4)), Chown(2)),
    (libc::SYS_utimensat, PathAt(Some(3)), Times(2, Some(1))),
    (libc::SYS_setxattr, Path(0), SetXattr),
    (libc::SYS_lsetxattr, Entry(0), SetXattr),
    (libc::SYS_fsetxattr, Descriptor, SetXattr),
    (SYS_SETXATTRAT, PathAt(Some(2)), SetXattrAt),
    (libc::SYS_removexattr, Path(0), RemoveXattr(1)),
    (libc::SYS_lremovexattr, Entry(0), RemoveXattr(1)),
    (libc::SYS_fremovexattr, Descriptor, RemoveXattr(1)),
    (SYS_REMOVEXATTRAT, PathAt(Some(2)), RemoveXattr(3)),
    (SYS_FILE_SETATTR, PathAt(Some(4)), FileSetattr),
];

#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: i64 = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: i64 = 38;

#[cfg(target_arch = "x86_64")]
const LEGACY: &[(i64, Subject, Form)] = &[
    (libc::SYS_open, Entry(0), Open(1)),
    (libc::SYS_creat, Entry(0), Creat),
    (libc::SYS_mkdir, Entry(0), Mkdir(1)),
    (libc::SYS_mknod, Entry(0), Mknod(1)),
    (libc::SYS_symlink, Entry(1), Symlink),
    (libc::SYS_unlink, Entry(0), Unlink),
    (libc::SYS_rmdir, Entry(0), Rmdir),
    (
        libc::SYS_rename,
        Entry(0),
        Rename {
            to: Entry(1),
            flags: None,
        },
    ),
    (
        libc::SYS_link,
        Entry(0),
        Link {
            to: Entry(1),
            flags: None,
        },
    ),
    (libc::SYS_chmod, Path(0), Chmod(1)),
    (libc::SYS_chown, Path(0), Chown(1)),
    (libc::SYS_lchown, Entry(0), Chown(1)),
    (libc::SYS_utime, Path(0), Times(1, None)),
    (libc::SYS_utimes, Path(0), Times(1, Some(1000))),
    (libc::SYS_futimesat, PathAt(None), Times(2, Some(1000))),
];
#[cfg(target_arch = "aarch64")]
const LEGACY: &[(i64, Subject, Form)] = &[];

/// An open can change something only if it has one of these flags.
pub const WRITING_FLAGS: i32 = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

/// The descriptor whose writes are trapped. It is below the usual limit of 1,024, and above what
/// most programs ever have open.
pub const TRACE_DESCRIPTOR: i32 = 1021;

pub fn trapped() -> impl Iterator<Item = (i64, Subject, Form)> {
    EVERYWHERE.iter().chain(LEGACY).copied()
}

pub fn lookup(number: i64) -> Option<(Subject, Form)> {
    trapped()
        .find(|entry| entry.0 == number)
        .map(|(_, subject, form)| (subject, form))
}

impl Form {
    /// Whether it can name an address to connect or send to.
    pub fn reaches_out(self) -> bool {
        matches!(self, Connect | SendTo | SendMessage | SendMessages)
    }

    /// Whether Landlock judges the call on any kernel, so that it may be passed even when its
    /// arguments cannot be read.
    pub fn is_always_covered(self, args: &[u64; 6]) -> bool {
        match self {
            Truncate | OpenHow => false,
            Open(at) => {
                let flags = OFlag::from_bits_retain(args[at] as i32);
                !Op::Open { flags, mode: 0 }.truncates_unopened()
            }
            _ => !self.changes_metadata(),
        }
    }

    /// Whether it is one of the calls that no Landlock sees.
    pub fn changes_metadata(self) -> bool {
        matches!(
            self,
            Chmod(_)
                | Chown(_)
                | Times(..)
                | SetXattr
                | SetXattrAt
                | RemoveXattr(_)
                | FileSetattr
                | Ioctl
        )
    }
}
