//! From a system call's registers and memory to a `Call`. What is read here is the broker's own copy from then on.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::op::{Call, Meta, Op};
use super::syscalls::{Form, Subject, WRITING_FLAGS};
use crate::sys::fs::AttrIoctl;

const PAGE: u64 = 4096;
const PATH_MAX: usize = libc::PATH_MAX as usize;
const XATTR_NAME_MAX: usize = 255;
const XATTR_SIZE_MAX: u64 = 64 << 10;

pub trait Memory {
    /// Fills `buffer` from `address`. `EFAULT` is the caller's mistake; any other error means that it cannot be read.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno>;
}

/// A file as the caller named it.
#[derive(Debug, PartialEq)]
pub struct CallerPath {
    /// A descriptor of the caller's, or `AT_FDCWD`.
    pub from: i32,
    /// `None` names the descriptor itself.
    pub path: Option<Vec<u8>>,
    pub follow: bool,
}

/// `None` is a call that writes to no file, such as binding a network socket.
pub fn decode(
    subject: Subject,
    form: Form,
    args: &[u64; 6],
    memory: &impl Memory,
) -> Result<Option<Call<CallerPath>>, Errno> {
    let decoder = Decoder { args, memory };
    let meta = |meta| Ok::<_, Errno>((decoder.name(subject)?, Op::Meta(meta)));
    let plain = |op| Ok::<_, Errno>((decoder.name(subject)?, op));
    let mut destination = None;
    let (target, op) = match form {
        Form::Open(at) => return decoder.open(subject, args[at] as i32, args[at + 1] as u32),
        #[cfg(target_arch = "x86_64")]
        Form::Creat => return decoder.open(subject, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, args[1] as u32),
        Form::OpenHow if args[3] < 24 => return Err(Errno::EINVAL),
        Form::OpenHow => {
            let [flags, mode, resolve] = decoder.words(args[2])?;
            // With a root of its own the path means something else, so that one is left to Landlock.
            let has_own_root = resolve & libc::RESOLVE_IN_ROOT != 0;
            return if has_own_root { Ok(None) } else { decoder.open(subject, flags as i32, mode as u32) };
        }
        Form::Bind => return decoder.bind(),
        Form::Truncate if (args[1] as i64) < 0 => return Err(Errno::EINVAL),
        Form::Truncate => plain(Op::Truncate { length: args[1] as i64 })?,
        Form::Mkdir(at) => plain(Op::Mkdir { mode: args[at] as u32 })?,
        Form::Mknod(at) => plain(Op::Mknod { mode: args[at] as u32 & 0xffff, device: args[at + 1] & 0xffff_ffff })?,
        Form::Symlink => plain(Op::Symlink { content: OsString::from_vec(decoder.path(args[0])?) })?,
        #[cfg(target_arch = "x86_64")]
        Form::Unlink => plain(Op::Unlink)?,
        #[cfg(target_arch = "x86_64")]
        Form::Rmdir => plain(Op::Rmdir)?,
        Form::UnlinkAt if decoder.flags(Some(2), libc::AT_REMOVEDIR)? == 0 => plain(Op::Unlink)?,
        Form::UnlinkAt => plain(Op::Rmdir)?,
        Form::Rename { to, flags } => {
            let flags = RenameFlags::from_bits_retain(decoder.flags(flags, RenameFlags::all().bits() as i32)? as u32);
            destination = Some(decoder.name(to)?);
            plain(Op::Rename { flags })?
        }
        Form::Link { to, flags } => {
            let flags = decoder.flags(flags, libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH)?;
            destination = Some(decoder.name(to)?);
            let source = if flags == 0 { decoder.name(subject)? } else { decoder.at(flags)? };
            (CallerPath { follow: flags & libc::AT_SYMLINK_FOLLOW != 0, ..source }, Op::Link)
        }
        Form::Chmod(at) => meta(Meta::Chmod(args[at] as u32 & 0o7777))?,
        Form::Chown(at) => meta(Meta::Chown(args[at] as u32, args[at + 1] as u32))?,
        Form::Times(at, unit) => {
            let times = decoder.times(args[at], unit)?;
            match subject {
                Subject::PathAt(flags) if args[1] == 0 && args[0] as i32 != libc::AT_FDCWD => {
                    decoder.flags(flags, 0)?;
                    (decoder.name(Subject::Descriptor)?, Op::Meta(times))
                }
                _ => meta(times)?,
            }
        }
        Form::SetXattr => meta(decoder.set_xattr(args[1], args[2], args[3], args[4] as i32)?)?,
        Form::SetXattrAt if args[5] < 16 => return Err(Errno::EINVAL),
        Form::SetXattrAt => {
            let [value, size_and_flags] = decoder.words(args[4])?;
            meta(decoder.set_xattr(args[3], value, size_and_flags & 0xffff_ffff, (size_and_flags >> 32) as i32)?)?
        }
        Form::RemoveXattr(at) => meta(Meta::RemoveXattr { name: decoder.xattr_name(args[at])? })?,
        Form::FileSetattr => meta(Meta::FileAttr(decoder.bytes(args[2], args[3], PAGE)?))?,
        Form::Ioctl => {
            let request =
                AttrIoctl::ALL.into_iter().find(|&known| known as u32 == args[1] as u32).ok_or(Errno::ENOTTY)?;
            let mut argument = [0; 28];
            memory.read(args[2], &mut argument[..request.size()])?;
            meta(Meta::Ioctl(request, argument))?
        }
    };
    Ok(Some(Call { target, op, destination }))
}

struct Decoder<'a, M> {
    args: &'a [u64; 6],
    memory: &'a M,
}

impl<M: Memory> Decoder<'_, M> {
    fn name(&self, subject: Subject) -> Result<CallerPath, Errno> {
        let named = |from, at: usize, follow| Ok(CallerPath { from, path: Some(self.path(self.args[at])?), follow });
        match subject {
            Subject::Path(at) => named(libc::AT_FDCWD, at, true),
            Subject::Entry(at) => named(libc::AT_FDCWD, at, false),
            Subject::EntryAt(at) => named(self.args[at] as i32, at + 1, false),
            Subject::PathAt(flags) => self.at(self.flags(flags, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)?),
            Subject::Descriptor if (self.args[0] as i32) < 0 => Err(Errno::EBADF),
            Subject::Descriptor => Ok(CallerPath { from: self.args[0] as i32, path: None, follow: true }),
        }
    }

    /// The descriptor and path in the first two arguments, under `AT_*` flags.
    fn at(&self, flags: i32) -> Result<CallerPath, Errno> {
        let path = match self.args[1] {
            address if flags & libc::AT_EMPTY_PATH == 0 => Some(self.path(address)?),
            0 => None,
            address => Some(self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?).filter(|path| !path.is_empty()),
        };
        Ok(CallerPath { from: self.args[0] as i32, path, follow: flags & libc::AT_SYMLINK_NOFOLLOW == 0 })
    }

    fn flags(&self, at: Option<usize>, known: i32) -> Result<i32, Errno> {
        Some(at.map_or(0, |at| self.args[at] as i32)).filter(|flags| flags & !known == 0).ok_or(Errno::EINVAL)
    }

    fn open(&self, subject: Subject, flags: i32, mode: u32) -> Result<Option<Call<CallerPath>>, Errno> {
        if flags & WRITING_FLAGS == 0 || flags & libc::O_PATH != 0 {
            return Ok(None);
        }
        let flags = OFlag::from_bits_retain(flags);
        let follow = !flags.contains(OFlag::O_NOFOLLOW) && !flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
        let target = CallerPath { follow, ..self.name(subject)? };
        Ok(Some(Call { target, op: Op::Open { flags, mode: mode & 0o7777 }, destination: None }))
    }

    fn bind(&self) -> Result<Option<Call<CallerPath>>, Errno> {
        let Ok(address) = self.bytes(self.args[1], self.args[2] & 0xffff_ffff, 110) else { return Ok(None) };
        let path = address
            .strip_prefix(&(libc::AF_UNIX as u16).to_ne_bytes())
            .and_then(|path| path.split(|&byte| byte == 0).next());
        Ok(path.filter(|path| !path.is_empty()).map(|path| Call {
            target: CallerPath { from: libc::AT_FDCWD, path: Some(path.to_vec()), follow: false },
            op: Op::Bind,
            destination: None,
        }))
    }

    fn times(&self, address: u64, unit: Option<i64>) -> Result<Meta, Errno> {
        if address == 0 {
            return Ok(Meta::TOUCH);
        }
        let Some(unit) = unit else { return Ok(Meta::Times(self.words(address)?.map(|seconds| (seconds as i64, 0)))) };
        let [access, access_part, change, change_part] = self.words(address)?.map(|word| word as i64);
        if unit > 1 && ![access_part, change_part].iter().all(|part| (0..1_000_000_000 / unit).contains(part)) {
            return Err(Errno::EINVAL);
        }
        Ok(Meta::Times([(access, access_part * unit), (change, change_part * unit)]))
    }

    fn set_xattr(&self, name: u64, value: u64, size: u64, flags: i32) -> Result<Meta, Errno> {
        Ok(Meta::SetXattr { name: self.xattr_name(name)?, value: self.bytes(value, size, XATTR_SIZE_MAX)?, flags })
    }

    fn xattr_name(&self, address: u64) -> Result<CString, Errno> {
        CString::new(self.string(address, XATTR_NAME_MAX + 1, Errno::ERANGE)?).map_err(|_| Errno::EINVAL)
    }

    fn path(&self, address: u64) -> Result<Vec<u8>, Errno> {
        Some(self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?).filter(|path| !path.is_empty()).ok_or(Errno::ENOENT)
    }

    /// A C string of fewer than `limit` bytes. No read crosses a page, as the next one may not be mapped.
    fn string(&self, mut address: u64, limit: usize, too_long: Errno) -> Result<Vec<u8>, Errno> {
        let mut string = Vec::new();
        while string.len() < limit {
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
