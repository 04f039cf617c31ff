//! From a system call's registers and memory to a `Call`. What is read here is the broker's own
//! copy from then on.
//!
//! A mistake in the arguments gets the error that the kernel would give.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::address::{Address, Memory, addresses};
use super::ioctls;
use super::op::{Call, Meta, Op};
use super::syscalls::{Form, Subject, WRITING_FLAGS};
use crate::core::sys::fs::AttrIoctl;

pub(super) const PAGE: u64 = 4096;
const PATH_MAX: usize = libc::PATH_MAX as usize;
const XATTR_NAME_MAX: usize = 255;
pub(super) const XATTR_SIZE_MAX: u64 = 64 << 10;
/// The least sizes of `struct open_how` and `struct xattr_args`.
const OPEN_HOW_SIZE: u64 = 24;
const XATTR_ARGS_SIZE: u64 = 16;

/// A file as the caller named it.
#[derive(Debug, PartialEq)]
pub struct CallerPath {
    /// A descriptor of the caller's, or `AT_FDCWD`.
    pub from: i32,
    /// `None` names the descriptor itself.
    pub path: Option<Vec<u8>>,
    /// Whether a symlink at the end of the path is followed.
    pub follow: bool,
    /// The `RESOLVE_*` flags of `openat2`.
    pub limits: u64,
}

impl CallerPath {
    fn new(from: i32, path: Option<Vec<u8>>, follow: bool) -> Self {
        Self {
            from,
            path,
            follow,
            limits: 0,
        }
    }
}

type Decoded = Result<Option<Call<CallerPath>>, Errno>;

/// Returns `None` for a call that is on no file, such as binding a network socket.
pub fn decode(subject: Subject, form: Form, args: &[u64; 6], memory: &impl Memory) -> Decoded {
    let decoder = Decoder {
        subject,
        args,
        memory,
    };
    let op = match form {
        Form::Open(at) => return decoder.open(args[at] as i32, args[at + 1] as u32, 0),
        #[cfg(target_arch = "x86_64")]
        Form::Creat => {
            return decoder.open(
                libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
                args[1] as u32,
                0,
            );
        }
        Form::OpenHow if args[3] < OPEN_HOW_SIZE => return Err(Errno::EINVAL),
        Form::OpenHow => {
            let [flags, mode, limits] = decoder.words(args[2])?;
            return decoder.open(flags as i32, mode as u32, limits);
        }
        Form::Bind => return Ok(decoder.socket(form, Op::Bind)),
        Form::Connect | Form::SendTo | Form::SendMessage | Form::SendMessages => {
            return Ok(decoder.socket(form, Op::Connect));
        }
        Form::Rename { to, flags } => return decoder.rename(to, flags),
        Form::Link { to, flags } => return decoder.link(to, flags),
        Form::Times(at, unit) => return decoder.set_times(args[at], unit),
        Form::ChildHandler | Form::Trace => return Ok(None),

        Form::Truncate if (args[1] as i64) < 0 => return Err(Errno::EINVAL),
        Form::Truncate => Op::Truncate {
            length: args[1] as i64,
        },
        Form::Mkdir(at) => Op::Mkdir {
            mode: args[at] as u32,
        },
        Form::Mknod(at) => Op::Mknod {
            mode: args[at] as u32 & 0xffff,
            device: args[at + 1] & 0xffff_ffff,
        },
        Form::Symlink => Op::Symlink {
            content: OsString::from_vec(decoder.path(args[0])?),
        },
        #[cfg(target_arch = "x86_64")]
        Form::Unlink => Op::Unlink,
        #[cfg(target_arch = "x86_64")]
        Form::Rmdir => Op::Rmdir,
        Form::UnlinkAt if decoder.flags(Some(2), libc::AT_REMOVEDIR)? == 0 => Op::Unlink,
        Form::UnlinkAt => Op::Rmdir,

        Form::Chmod(at) => Op::Meta(Meta::Chmod(args[at] as u32 & 0o7777)),
        Form::Chown(at) => Op::Meta(Meta::Chown(args[at] as u32, args[at + 1] as u32)),
        Form::SetXattr => decoder.set_xattr(args[1], args[2], args[3], args[4] as i32)?,
        Form::SetXattrAt if args[5] < XATTR_ARGS_SIZE => return Err(Errno::EINVAL),
        Form::SetXattrAt => {
            let [value, size_and_flags] = decoder.words(args[4])?;
            decoder.set_xattr(
                args[3],
                value,
                size_and_flags & 0xffff_ffff,
                (size_and_flags >> 32) as i32,
            )?
        }
        Form::RemoveXattr(at) => Op::Meta(Meta::RemoveXattr {
            name: decoder.xattr_name(args[at])?,
        }),
        Form::FileSetattr => Op::Meta(Meta::FileAttr(decoder.bytes(args[2], args[3], PAGE)?)),
        Form::Ioctl => match decoder.ioctl()? {
            Some(op) => op,
            None => return Ok(None),
        },
    };
    Ok(Some(Call {
        target: decoder.name(subject)?,
        op,
        destination: None,
    }))
}

struct Decoder<'a, M> {
    subject: Subject,
    args: &'a [u64; 6],
    memory: &'a M,
}

impl<M: Memory> Decoder<'_, M> {
    fn open(&self, flags: i32, mode: u32, limits: u64) -> Decoded {
        if flags & libc::O_PATH != 0 {
            return Ok(None);
        }
        let writes = flags & WRITING_FLAGS != 0;
        let flags = OFlag::from_bits_retain(flags);

        let follow =
            !flags.contains(OFlag::O_NOFOLLOW) && !flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
        let target = CallerPath {
            follow,
            limits,
            ..self.name(self.subject)?
        };
        let op = if writes {
            Op::Open {
                flags,
                mode: mode & 0o7777,
            }
        } else {
            Op::Read { flags }
        };
        Ok(Some(Call {
            target,
            op,
            destination: None,
        }))
    }

    /// Returns `None` unless the address is the path of a Unix socket. One that cannot be read is
    /// left to the kernel, unless a guard needs it.
    fn socket(&self, form: Form, op: Op) -> Option<Call<CallerPath>> {
        for address in addresses(form, self.args, self.memory).ok()? {
            if let Address::Path(path) = address {
                let target = CallerPath::new(libc::AT_FDCWD, Some(path), op == Op::Connect);
                return Some(Call {
                    target,
                    op,
                    destination: None,
                });
            }
        }
        None
    }

    fn rename(&self, to: Subject, flags: Option<usize>) -> Decoded {
        let flags = self.flags(flags, RenameFlags::all().bits() as i32)?;
        let op = Op::Rename {
            flags: RenameFlags::from_bits_retain(flags as u32),
        };

        let destination = Some(self.name(to)?);
        Ok(Some(Call {
            target: self.name(self.subject)?,
            op,
            destination,
        }))
    }

    fn link(&self, to: Subject, flags: Option<usize>) -> Decoded {
        let flags = self.flags(flags, libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH)?;
        let destination = Some(self.name(to)?);

        let mut target = if flags == 0 {
            self.name(self.subject)?
        } else {
            self.name_at(flags)?
        };
        target.follow = flags & libc::AT_SYMLINK_FOLLOW != 0;
        Ok(Some(Call {
            target,
            op: Op::Link,
            destination,
        }))
    }

    fn set_times(&self, address: u64, unit: Option<i64>) -> Decoded {
        let op = Op::Meta(self.times(address, unit)?);
        let target = match self.subject {
            // With a null path, the call is on the descriptor itself and takes no flags.
            Subject::PathAt(flags)
                if self.args[1] == 0 && self.args[0] as i32 != libc::AT_FDCWD =>
            {
                self.flags(flags, 0)?;
                self.name(Subject::Descriptor)?
            }
            subject => self.name(subject)?,
        };
        Ok(Some(Call {
            target,
            op,
            destination: None,
        }))
    }

    /// `unit` is the nanoseconds in one fraction of a second. Without it, the times are whole
    /// seconds.
    fn times(&self, address: u64, unit: Option<i64>) -> Result<Meta, Errno> {
        if address == 0 {
            return Ok(Meta::TOUCH);
        }
        let Some(unit) = unit else {
            let [access, change] = self.words(address)?;
            return Ok(Meta::Times([(access as i64, 0), (change as i64, 0)]));
        };

        let [access, access_fraction, change, change_fraction] =
            self.words(address)?.map(|word| word as i64);
        // Nanoseconds go to the kernel as they are, since they may be `UTIME_NOW` or `UTIME_OMIT`.
        let valid = 0..1_000_000_000 / unit;
        if unit > 1 && !(valid.contains(&access_fraction) && valid.contains(&change_fraction)) {
            return Err(Errno::EINVAL);
        }
        Ok(Meta::Times([
            (access, access_fraction * unit),
            (change, change_fraction * unit),
        ]))
    }

    fn set_xattr(&self, name: u64, value: u64, size: u64, flags: i32) -> Result<Op, Errno> {
        let name = self.xattr_name(name)?;
        let value = self.bytes(value, size, XATTR_SIZE_MAX)?;
        Ok(Op::Meta(Meta::SetXattr { name, value, flags }))
    }

    /// Returns `None` for a request that changes no file.
    fn ioctl(&self) -> Result<Option<Op>, Errno> {
        let request = self.args[1] as u32;
        let Some(known) = AttrIoctl::ALL
            .into_iter()
            .find(|&known| known as u32 == request)
        else {
            return Ok(ioctls::may_change_a_file(request).then_some(Op::Control));
        };

        let mut argument = [0; AttrIoctl::MAX_SIZE];
        self.memory
            .read(self.args[2], &mut argument[..known.size()])?;
        Ok(Some(Op::Meta(Meta::Ioctl(known, argument))))
    }

    fn name(&self, subject: Subject) -> Result<CallerPath, Errno> {
        let path_in = |argument: usize| self.path(self.args[argument]).map(Some);
        match subject {
            Subject::Path(at) => Ok(CallerPath::new(libc::AT_FDCWD, path_in(at)?, true)),
            Subject::Entry(at) => Ok(CallerPath::new(libc::AT_FDCWD, path_in(at)?, false)),
            Subject::EntryAt(at) => Ok(CallerPath::new(
                self.args[at] as i32,
                path_in(at + 1)?,
                false,
            )),
            Subject::PathAt(flags) => {
                self.name_at(self.flags(flags, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)?)
            }
            Subject::Descriptor if (self.args[0] as i32) < 0 => Err(Errno::EBADF),
            Subject::Descriptor => Ok(CallerPath::new(self.args[0] as i32, None, true)),
        }
    }

    /// The descriptor and the path in the first two arguments, under `AT_*` flags.
    fn name_at(&self, flags: i32) -> Result<CallerPath, Errno> {
        let address = self.args[1];
        let path = if flags & libc::AT_EMPTY_PATH == 0 {
            Some(self.path(address)?)
        } else if address == 0 {
            None
        } else {
            let path = self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?;
            (!path.is_empty()).then_some(path)
        };
        Ok(CallerPath::new(
            self.args[0] as i32,
            path,
            flags & libc::AT_SYMLINK_NOFOLLOW == 0,
        ))
    }

    /// The flags in the argument `at`, if the call has one. Any beyond `known` are an error.
    fn flags(&self, at: Option<usize>, known: i32) -> Result<i32, Errno> {
        let flags = at.map_or(0, |at| self.args[at] as i32);
        if flags & !known != 0 {
            return Err(Errno::EINVAL);
        }
        Ok(flags)
    }

    fn xattr_name(&self, address: u64) -> Result<CString, Errno> {
        let name = self.string(address, XATTR_NAME_MAX + 1, Errno::ERANGE)?;
        CString::new(name).map_err(|_| Errno::EINVAL)
    }

    fn path(&self, address: u64) -> Result<Vec<u8>, Errno> {
        let path = self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?;
        if path.is_empty() {
            return Err(Errno::ENOENT);
        }
        Ok(path)
    }

    /// A C string of fewer than `limit` bytes.
    fn string(&self, mut address: u64, limit: usize, too_long: Errno) -> Result<Vec<u8>, Errno> {
        let mut string = Vec::new();
        while string.len() < limit {
            // No read crosses a page, since the next one may not be mapped.
            let start = string.len();
            let step = (PAGE - address % PAGE).min(256).min((limit - start) as u64);
            string.resize(start + step as usize, 0);
            self.memory.read(address, &mut string[start..])?;

            if let Some(end) = string[start..].iter().position(|&byte| byte == 0) {
                string.truncate(start + end);
                return Ok(string);
            }
            address = address.checked_add(step).ok_or(Errno::EFAULT)?;
        }
        Err(too_long)
    }

    fn bytes(&self, address: u64, size: u64, limit: u64) -> Result<Vec<u8>, Errno> {
        if size > limit {
            return Err(Errno::E2BIG);
        }
        let mut bytes = vec![0; size as usize];
        if size > 0 {
            self.memory.read(address, &mut bytes)?;
        }
        Ok(bytes)
    }

    fn words<const N: usize>(&self, address: u64) -> Result<[u64; N], Errno> {
        let mut words = [[0; 8]; N];
        self.memory.read(address, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }
}
