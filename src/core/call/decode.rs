//! From a system call's registers and memory to a `Call`. What is read here is the broker's own
//! copy from then on.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};

use super::address::{Address, Memory, addresses};
use super::ioctls;
use super::op::{Call, Meta, Op};
use super::syscalls::{Form, Subject, WRITING_FLAGS};
use crate::core::sys::fs::AttrIoctl;

const PAGE: u64 = 4096;
const PATH_MAX: usize = libc::PATH_MAX as usize;
const XATTR_NAME_MAX: usize = 255;
const XATTR_SIZE_MAX: u64 = 64 << 10;

/// A file as the caller named it.
#[derive(Debug, PartialEq)]
pub struct CallerPath {
    /// A descriptor of the caller's, or `AT_FDCWD`.
    pub from: i32,
    /// `None` names the descriptor itself.
    pub path: Option<Vec<u8>>,
    pub follow: bool,
    /// The `RESOLVE_*` flags of `openat2`.
    pub limits: u64,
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
        Form::Creat => {
            return decoder.open(
                subject,
                libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC,
                args[1] as u32,
            );
        }
        Form::OpenHow if args[3] < 24 => return Err(Errno::EINVAL),
        Form::OpenHow => {
            let [flags, mode, resolve] = decoder.words(args[2])?;
            let mut call = decoder.open(subject, flags as i32, mode as u32)?;
            call.iter_mut()
                .for_each(|call| call.target.limits = resolve);
            return Ok(call);
        }
        Form::Bind => return Ok(decoder.socket(form, Op::Bind)),
        Form::Connect | Form::SendTo | Form::SendMessage | Form::SendMessages => {
            return Ok(decoder.socket(form, Op::Connect));
        }
        Form::ChildHandler | Form::Trace => return Ok(None),
        Form::Truncate if (args[1] as i64) < 0 => return Err(Errno::EINVAL),
        Form::Truncate => plain(Op::Truncate {
            length: args[1] as i64,
        })?,
        Form::Mkdir(at) => plain(Op::Mkdir {
            mode: args[at] as u32,
        })?,
        Form::Mknod(at) => plain(Op::Mknod {
            mode: args[at] as u32 & 0xffff,
            device: args[at + 1] & 0xffff_ffff,
        })?,
        Form::Symlink => plain(Op::Symlink {
            content: OsString::from_vec(decoder.path(args[0])?),
        })?,
        #[cfg(target_arch = "x86_64")]
        Form::Unlink => plain(Op::Unlink)?,
        #[cfg(target_arch = "x86_64")]
        Form::Rmdir => plain(Op::Rmdir)?,
        Form::UnlinkAt if decoder.flags(Some(2), libc::AT_REMOVEDIR)? == 0 => plain(Op::Unlink)?,
        Form::UnlinkAt => plain(Op::Rmdir)?,
        Form::Rename { to, flags } => {
            let flags = RenameFlags::from_bits_retain(
                decoder.flags(flags, RenameFlags::all().bits() as i32)? as u32,
            );
            destination = Some(decoder.name(to)?);
            plain(Op::Rename { flags })?
        }
        Form::Link { to, flags } => {
            let flags = decoder.flags(flags, libc::AT_SYMLINK_FOLLOW | libc::AT_EMPTY_PATH)?;
            destination = Some(decoder.name(to)?);
            let source = if flags == 0 {
                decoder.name(subject)?
            } else {
                decoder.at(flags)?
            };
            (
                CallerPath {
                    follow: flags & libc::AT_SYMLINK_FOLLOW != 0,
                    ..source
                },
                Op::Link,
            )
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
            meta(decoder.set_xattr(
                args[3],
                value,
                size_and_flags & 0xffff_ffff,
                (size_and_flags >> 32) as i32,
            )?)?
        }
        Form::RemoveXattr(at) => meta(Meta::RemoveXattr {
            name: decoder.xattr_name(args[at])?,
        })?,
        Form::FileSetattr => meta(Meta::FileAttr(decoder.bytes(args[2], args[3], PAGE)?))?,
        Form::Ioctl => match AttrIoctl::ALL
            .into_iter()
            .find(|&known| known as u32 == args[1] as u32)
        {
            Some(request) => {
                let mut argument = [0; 28];
                memory.read(args[2], &mut argument[..request.size()])?;
                meta(Meta::Ioctl(request, argument))?
            }
            None if ioctls::may_change_a_file(args[1] as u32) => plain(Op::Control)?,
            None => return Ok(None),
        },
    };
    Ok(Some(Call {
        target,
        op,
        destination,
    }))
}

struct Decoder<'a, M> {
    args: &'a [u64; 6],
    memory: &'a M,
}

impl<M: Memory> Decoder<'_, M> {
    fn name(&self, subject: Subject) -> Result<CallerPath, Errno> {
        let named = |from, at: usize, follow| {
            Ok(CallerPath {
                from,
                path: Some(self.path(self.args[at])?),
                follow,
                limits: 0,
            })
        };
        match subject {
            Subject::Path(at) => named(libc::AT_FDCWD, at, true),
            Subject::Entry(at) => named(libc::AT_FDCWD, at, false),
            Subject::EntryAt(at) => named(self.args[at] as i32, at + 1, false),
            Subject::PathAt(flags) => {
                self.at(self.flags(flags, libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH)?)
            }
            Subject::Descriptor if (self.args[0] as i32) < 0 => Err(Errno::EBADF),
            Subject::Descriptor => Ok(CallerPath {
                from: self.args[0] as i32,
                path: None,
                follow: true,
                limits: 0,
            }),
        }
    }

    /// The descriptor and path in the first two arguments, under `AT_*` flags.
    fn at(&self, flags: i32) -> Result<CallerPath, Errno> {
        let path = match self.args[1] {
            address if flags & libc::AT_EMPTY_PATH == 0 => Some(self.path(address)?),
            0 => None,
            address => Some(self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?)
                .filter(|path| !path.is_empty()),
        };
        Ok(CallerPath {
            from: self.args[0] as i32,
            path,
            follow: flags & libc::AT_SYMLINK_NOFOLLOW == 0,
            limits: 0,
        })
    }

    fn flags(&self, at: Option<usize>, known: i32) -> Result<i32, Errno> {
        Some(at.map_or(0, |at| self.args[at] as i32))
            .filter(|flags| flags & !known == 0)
            .ok_or(Errno::EINVAL)
    }

    fn open(
        &self,
        subject: Subject,
        flags: i32,
        mode: u32,
    ) -> Result<Option<Call<CallerPath>>, Errno> {
        if flags & libc::O_PATH != 0 {
            return Ok(None);
        }
        let flags = OFlag::from_bits_retain(flags);
        let follow =
            !flags.contains(OFlag::O_NOFOLLOW) && !flags.contains(OFlag::O_CREAT | OFlag::O_EXCL);
        let target = CallerPath {
            follow,
            ..self.name(subject)?
        };
        let op = if flags.bits() & WRITING_FLAGS == 0 {
            Op::Read { flags }
        } else {
            Op::Open {
                flags,
                mode: mode & 0o7777,
            }
        };
        Ok(Some(Call {
            target,
            op,
            destination: None,
        }))
    }

    /// `None` unless the address is the path of a Unix socket.
    fn socket(&self, form: Form, op: Op) -> Option<Call<CallerPath>> {
        let path = |address| {
            if let Address::Path(path) = address {
                Some(path)
            } else {
                None
            }
        };
        let path = Some(
            addresses(form, self.args, self.memory)
                .ok()?
                .into_iter()
                .find_map(path)?,
        );
        let target = CallerPath {
            from: libc::AT_FDCWD,
            path,
            follow: op == Op::Connect,
            limits: 0,
        };
        Some(Call {
            target,
            op,
            destination: None,
        })
    }

    fn times(&self, address: u64, unit: Option<i64>) -> Result<Meta, Errno> {
        if address == 0 {
            return Ok(Meta::TOUCH);
        }
        let Some(unit) = unit else {
            return Ok(Meta::Times(
                self.words(address)?.map(|seconds| (seconds as i64, 0)),
            ));
        };
        let [access, access_part, change, change_part] =
            self.words(address)?.map(|word| word as i64);
        if unit > 1
            && ![access_part, change_part]
                .iter()
                .all(|part| (0..1_000_000_000 / unit).contains(part))
        {
            return Err(Errno::EINVAL);
        }
        Ok(Meta::Times([
            (access, access_part * unit),
            (change, change_part * unit),
        ]))
    }

    fn set_xattr(&self, name: u64, value: u64, size: u64, flags: i32) -> Result<Meta, Errno> {
        Ok(Meta::SetXattr {
            name: self.xattr_name(name)?,
            value: self.bytes(value, size, XATTR_SIZE_MAX)?,
            flags,
        })
    }

    fn xattr_name(&self, address: u64) -> Result<CString, Errno> {
        CString::new(self.string(address, XATTR_NAME_MAX + 1, Errno::ERANGE)?)
            .map_err(|_| Errno::EINVAL)
    }

    fn path(&self, address: u64) -> Result<Vec<u8>, Errno> {
        Some(self.string(address, PATH_MAX, Errno::ENAMETOOLONG)?)
            .filter(|path| !path.is_empty())
            .ok_or(Errno::ENOENT)
    }

    /// A C string of fewer than `limit` bytes. No read crosses a page, as the next one may not be
    /// mapped.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::call::syscalls::{lookup, trapped};

    const CWD: u64 = libc::AT_FDCWD as u64;
    /// Addresses of "a", "b" and "" in `STRINGS`.
    const A: u64 = PAGE;
    const B: u64 = PAGE + 2;
    const EMPTY: u64 = PAGE + 3;
    const STRINGS: &[u8] = b"a\0b\0";

    /// Whole pages from the address `PAGE` on. Nothing else is mapped.
    struct Pages(Vec<u8>);

    impl Memory for Pages {
        fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
            let start = address.checked_sub(PAGE).ok_or(Errno::EFAULT)? as usize;
            buffer.copy_from_slice(
                self.0
                    .get(start..)
                    .and_then(|rest| rest.get(..buffer.len()))
                    .ok_or(Errno::EFAULT)?,
            );
            Ok(())
        }
    }

    fn call(number: i64, given: &[u64], memory: &[u8]) -> Result<Option<Call<CallerPath>>, Errno> {
        let ((subject, form), mut args, mut pages) =
            (lookup(number).unwrap(), [0; 6], memory.to_vec());
        args[..given.len()].copy_from_slice(given);
        pages.resize(pages.len().next_multiple_of(PAGE as usize), 0);
        decode(subject, form, &args, &Pages(pages))
    }

    fn decoded(number: i64, args: &[u64]) -> Call<CallerPath> {
        call(number, args, STRINGS).unwrap().unwrap()
    }

    fn words(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    #[test]
    fn an_open_follows_a_link_as_the_kernel_would() {
        for (flags, follow) in [
            (libc::O_WRONLY, true),
            (libc::O_CREAT, true),
            (libc::O_CREAT | libc::O_EXCL, false),
            (libc::O_RDWR | libc::O_NOFOLLOW, false),
        ] {
            let open = decoded(libc::SYS_openat, &[7, A, flags as u64, 0o100644]);
            assert_eq!(
                open.target,
                CallerPath {
                    from: 7,
                    path: Some(b"a".into()),
                    follow,
                    limits: 0
                }
            );
            assert_eq!(
                open.op,
                Op::Open {
                    flags: OFlag::from_bits_retain(flags),
                    mode: 0o644
                }
            );
        }
    }

    #[test]
    fn an_open_that_cannot_write_is_no_change() {
        for flags in [libc::O_RDONLY, libc::O_PATH | libc::O_WRONLY] {
            let decoded = call(libc::SYS_openat, &[CWD, A, flags as u64], STRINGS).unwrap();
            assert!(
                matches!(
                    decoded,
                    None | Some(Call {
                        op: Op::Read { .. },
                        ..
                    })
                ),
                "{decoded:?}"
            );
        }
    }

    #[test]
    fn openat2_has_its_flags_in_memory() {
        let memory = [words(&[libc::O_WRONLY as u64, 0o600, 0]), b"a".into()].concat();
        let open = call(libc::SYS_openat2, &[CWD, PAGE + 24, PAGE, 24], &memory)
            .unwrap()
            .unwrap();
        assert_eq!(
            open.op,
            Op::Open {
                flags: OFlag::O_WRONLY,
                mode: 0o600
            }
        );
    }

    #[test]
    fn a_rename_has_two_names_and_follows_neither() {
        let rename = decoded(
            libc::SYS_renameat2,
            &[3, A, 4, B, libc::RENAME_NOREPLACE.into()],
        );
        assert_eq!(
            rename.target,
            CallerPath {
                from: 3,
                path: Some(b"a".into()),
                follow: false,
                limits: 0
            }
        );
        assert_eq!(
            rename.destination,
            Some(CallerPath {
                from: 4,
                path: Some(b"b".into()),
                follow: false,
                limits: 0
            })
        );
        assert_eq!(
            rename.op,
            Op::Rename {
                flags: RenameFlags::RENAME_NOREPLACE
            }
        );
    }

    #[test]
    fn flags_choose_the_operation_and_its_file() {
        assert_eq!(decoded(libc::SYS_unlinkat, &[CWD, A, 0]).op, Op::Unlink);
        assert_eq!(
            decoded(libc::SYS_unlinkat, &[CWD, A, libc::AT_REMOVEDIR as u64]).op,
            Op::Rmdir
        );
        assert!(
            decoded(
                libc::SYS_linkat,
                &[CWD, A, CWD, B, libc::AT_SYMLINK_FOLLOW as u64]
            )
            .target
            .follow
        );
        let descriptor = CallerPath {
            from: 5,
            path: None,
            follow: true,
            limits: 0,
        };
        assert_eq!(
            decoded(
                libc::SYS_fchownat,
                &[5, EMPTY, 0, 0, libc::AT_EMPTY_PATH as u64]
            )
            .target,
            descriptor
        );
        let futimens = decoded(libc::SYS_utimensat, &[5]);
        assert_eq!(
            (futimens.target, futimens.op),
            (descriptor, Op::Meta(Meta::TOUCH))
        );
    }

    #[test]
    fn a_mistake_gets_the_kernels_own_error() {
        for (number, args, errno) in [
            (libc::SYS_mkdirat, &[CWD, 0][..], Errno::EFAULT),
            (libc::SYS_mkdirat, &[CWD, EMPTY], Errno::ENOENT),
            (libc::SYS_unlinkat, &[CWD, A, 1], Errno::EINVAL),
            (libc::SYS_truncate, &[A, u64::MAX], Errno::EINVAL),
            (libc::SYS_openat2, &[CWD, A, A, 8], Errno::EINVAL),
            (libc::SYS_fchmod, &[CWD], Errno::EBADF),
            (
                libc::SYS_setxattr,
                &[A, B, A, XATTR_SIZE_MAX + 1],
                Errno::E2BIG,
            ),
        ] {
            assert_eq!(
                call(number, args, STRINGS).unwrap_err(),
                errno,
                "call {number} with {args:?}"
            );
        }
    }

    #[test]
    fn a_path_may_end_with_the_last_mapped_byte() {
        let mut page = vec![b'x'; PAGE as usize];
        assert_eq!(
            call(libc::SYS_mkdirat, &[CWD, PAGE], &page).unwrap_err(),
            Errno::ENAMETOOLONG
        );
        assert_eq!(
            call(libc::SYS_mkdirat, &[CWD, 2 * PAGE - 3], &page).unwrap_err(),
            Errno::EFAULT
        );
        page[PAGE as usize - 1] = 0;
        let mkdir = call(libc::SYS_mkdirat, &[CWD, 2 * PAGE - 3], &page)
            .unwrap()
            .unwrap();
        assert_eq!(mkdir.target.path.unwrap(), b"xx");
    }

    #[test]
    fn only_a_socket_with_a_path_is_a_file() {
        let bind = |family: i32, path: &[u8]| {
            let address = [&(family as u16).to_ne_bytes(), path].concat();
            call(libc::SYS_bind, &[3, PAGE, address.len() as u64], &address)
                .unwrap()
                .and_then(|bind| bind.target.path)
        };
        assert_eq!(bind(libc::AF_UNIX, b"socket\0rest"), Some(b"socket".into()));
        assert_eq!(bind(libc::AF_UNIX, b"\0abstract"), None);
        assert_eq!(bind(libc::AF_INET, b"socket"), None);
    }

    #[test]
    fn extreme_arguments_cause_no_panic() {
        for (number, ..) in trapped() {
            for value in [0, PAGE, i64::MAX as u64, u64::MAX] {
                let _ = call(number, &[value; 6], &[0xff; 64]);
            }
        }
    }
}
