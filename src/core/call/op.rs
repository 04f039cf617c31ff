//! What a trapped call asks for, and how it ends.

use std::ffi::{CString, OsString};
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::target::Target;
use crate::core::sys::fs::AttrIoctl;

/// A call on a file. `P` is how files are named: as the caller did, or resolved and pinned.
#[derive(Debug)]
pub struct Call<P = Target> {
    pub target: P,
    pub op: Op,
    /// The new name, for a rename or a link.
    pub destination: Option<P>,
}

impl<P> Call<P> {
    /// The file that ends up changed: the destination of a rename or a link, and otherwise the
    /// target.
    pub fn subject(&self) -> &P {
        self.destination.as_ref().unwrap_or(&self.target)
    }

    /// The names that come or go. A link leaves the name of its source alone.
    pub fn changed_names(&self) -> impl Iterator<Item = &P> {
        let changes_target = self.op.changes_a_name() && self.op != Op::Link;
        self.destination
            .iter()
            .chain(changes_target.then_some(&self.target))
    }
}

/// What a call does to its target.
#[derive(Debug, PartialEq)]
pub enum Op {
    Open {
        flags: OFlag,
        mode: u32,
    },
    Truncate {
        length: i64,
    },
    Mkdir {
        mode: u32,
    },
    Mknod {
        mode: u32,
        device: u64,
    },
    Bind,
    Symlink {
        content: OsString,
    },
    Unlink,
    Rmdir,
    Rename {
        flags: RenameFlags,
    },
    Link,
    /// An open that only reads. It is trapped only under a policy that limits reads or hides files.
    Read {
        flags: OFlag,
    },
    /// Connecting or sending to a Unix socket that has a path.
    Connect,
    /// An ioctl that may change the file, and whose argument the broker cannot copy.
    Control,
    /// Landlock does not see these, so they are never passed.
    Meta(Meta),
}

/// A change to a file's metadata.
#[derive(Debug, PartialEq)]
pub enum Meta {
    Chmod(u32),
    Chown(u32, u32),
    /// Access and modification time, each as seconds and nanoseconds.
    Times([(i64, i64); 2]),
    SetXattr {
        name: CString,
        value: Vec<u8>,
        flags: i32,
    },
    RemoveXattr {
        name: CString,
    },
    Ioctl(AttrIoctl, [u8; AttrIoctl::MAX_SIZE]),
    FileAttr(Vec<u8>),
}

impl Meta {
    /// What a plain `touch` asks for.
    pub const TOUCH: Self = Self::Times([(0, libc::UTIME_NOW); 2]);
}

impl Op {
    /// Its name in a violation.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Open { .. } => "open",
            Self::Truncate { .. } => "truncate",
            Self::Mkdir { .. } => "mkdir",
            Self::Mknod { .. } => "mknod",
            Self::Bind => "bind",
            Self::Symlink { .. } => "symlink",
            Self::Unlink => "unlink",
            Self::Rmdir => "rmdir",
            Self::Rename { .. } => "rename",
            Self::Link => "link",
            Self::Read { .. } => "read",
            Self::Connect => "connect",
            Self::Control => "ioctl",
            Self::Meta(Meta::Chmod(_)) => "chmod",
            Self::Meta(Meta::Chown(..)) => "chown",
            Self::Meta(Meta::Times(_)) => "utimes",
            Self::Meta(Meta::SetXattr { .. }) => "setxattr",
            Self::Meta(Meta::RemoveXattr { .. }) => "removexattr",
            Self::Meta(Meta::Ioctl(..) | Meta::FileAttr(_)) => "chattr",
        }
    }

    /// Whether it adds, removes or moves a name, rather than changing the file that has the name.
    pub fn changes_a_name(&self) -> bool {
        !self.changes_a_file() && !self.only_looks()
    }

    /// Whether it swaps two names.
    pub fn is_exchange(&self) -> bool {
        matches!(self, Self::Rename { flags } if flags.contains(RenameFlags::RENAME_EXCHANGE))
    }

    /// Whether it changes neither a file nor a name.
    pub fn only_looks(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Connect)
    }

    /// Whether it changes a file's content or its metadata.
    pub fn changes_a_file(&self) -> bool {
        matches!(
            self,
            Self::Open { .. } | Self::Truncate { .. } | Self::Meta(_) | Self::Control
        )
    }

    /// Whether it empties a file without opening it for writing, which Landlock sees only from ABI
    /// 3.
    pub fn truncates_unopened(&self) -> bool {
        match self {
            Self::Truncate { .. } => true,
            Self::Open { flags, .. } => {
                flags.contains(OFlag::O_TRUNC)
                    && !matches!(
                        flags.bits() & libc::O_ACCMODE,
                        libc::O_WRONLY | libc::O_RDWR
                    )
            }
            _ => false,
        }
    }
}

/// How a trapped call ends.
#[derive(Debug)]
pub enum Outcome {
    /// The kernel goes on with it, and Landlock decides. This never grants anything.
    Pass,
    /// It succeeds.
    Done,
    /// It succeeds, and the caller gets this descriptor.
    Opened(OwnedFd),
    /// The caller has its answer already.
    Answered,
    Failed(Errno),
}

impl From<Result<Option<OwnedFd>, Errno>> for Outcome {
    fn from(result: Result<Option<OwnedFd>, Errno>) -> Self {
        match result {
            Ok(Some(file)) => Self::Opened(file),
            Ok(None) => Self::Done,
            Err(errno) => Self::Failed(errno),
        }
    }
}

impl From<std::io::Error> for Outcome {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.raw_os_error().map_or(Errno::EIO, Errno::from_raw))
    }
}
