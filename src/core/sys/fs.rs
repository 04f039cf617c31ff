//! File calls: descriptors by number, metadata on a pinned file, and a file's identity.

use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use nix::NixPath;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

/// libc lacks these calls. Each has the same number on every architecture.
pub const SYS_SETXATTRAT: i64 = 463;
pub const SYS_REMOVEXATTRAT: i64 = 466;
pub const SYS_FILE_SETATTR: i64 = 469;

/// The open flags of descriptor `fd`, with `O_CLOEXEC` if it is set.
pub fn descriptor_flags(fd: RawFd) -> Result<OFlag, Errno> {
    // SAFETY: the command only reads the descriptor table, and fails on a number that is not open.
    let of_file = Errno::result(unsafe { libc::fcntl(fd, libc::F_GETFL) })?;
    // SAFETY: this command only reads the table too.
    let of_descriptor = Errno::result(unsafe { libc::fcntl(fd, libc::F_GETFD) })?;

    let mut flags = OFlag::from_bits_retain(of_file);
    flags.set(OFlag::O_CLOEXEC, of_descriptor & libc::FD_CLOEXEC != 0);
    Ok(flags)
}

pub fn close_on_exec(fd: RawFd) {
    // SAFETY: this sets a flag and closes nothing, so no owner of the descriptor is affected.
    unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
}

/// A private copy of an inherited descriptor.
pub fn duplicate(fd: RawFd) -> Result<OwnedFd, Errno> {
    // SAFETY: the arguments are numbers, and the call fails on one that is not open.
    let copy = Errno::result(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the descriptor is new, and nothing owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Points the inherited descriptor `fd` at `to`, letting go of what it held.
pub fn redirect(fd: RawFd, to: BorrowedFd<'_>) {
    // SAFETY: the number stays open throughout, so no handle to it can dangle.
    unsafe { libc::dup2(to.as_raw_fd(), fd) };
}

/// Reaches the very file that `fd` pins, for the calls that take no `O_PATH` descriptor.
pub fn proc_path(fd: BorrowedFd<'_>) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

fn c_proc_path(fd: BorrowedFd<'_>) -> CString {
    // The path has no NUL in it. An empty one would fail with ENOENT.
    CString::new(proc_path(fd)).unwrap_or_default()
}

/// The result of a call that returns a negative number when it fails.
fn done(result: impl Into<i64>) -> Result<(), Errno> {
    if result.into() < 0 {
        Err(Errno::last())
    } else {
        Ok(())
    }
}

pub fn chmod(fd: BorrowedFd<'_>, mode: u32) -> Result<(), Errno> {
    // SAFETY: the path is a valid C string, and the other arguments are numbers.
    let direct = unsafe {
        libc::syscall(
            libc::SYS_fchmodat2,
            fd.as_raw_fd(),
            c"".as_ptr(),
            mode,
            libc::AT_EMPTY_PATH,
        )
    };
    let result = done(direct);

    // fchmodat2 came with Linux 6.6, and older container profiles answer EPERM to calls that they
    // do not know.
    if !matches!(result, Err(Errno::ENOSYS | Errno::EPERM)) {
        return result;
    }
    // SAFETY: the path is a valid C string.
    done(unsafe { libc::chmod(c_proc_path(fd).as_ptr(), mode) })
}

pub fn chown(fd: BorrowedFd<'_>, user: u32, group: u32) -> Result<(), Errno> {
    // SAFETY: the path is a valid C string, and the other arguments are numbers.
    done(unsafe {
        libc::fchownat(
            fd.as_raw_fd(),
            c"".as_ptr(),
            user,
            group,
            libc::AT_EMPTY_PATH,
        )
    })
}

/// Sets the access and modification times, each as seconds and nanoseconds.
pub fn set_times(fd: BorrowedFd<'_>, times: [(i64, i64); 2]) -> Result<(), Errno> {
    let times = times.map(|(tv_sec, tv_nsec)| libc::timespec { tv_sec, tv_nsec });
    // SAFETY: the path is a valid C string, and `times` holds the two values that the call reads.
    done(unsafe {
        libc::utimensat(
            fd.as_raw_fd(),
            c"".as_ptr(),
            times.as_ptr(),
            libc::AT_EMPTY_PATH,
        )
    })
}

pub fn set_xattr(fd: BorrowedFd<'_>, name: &CStr, value: &[u8], flags: i32) -> Result<(), Errno> {
    // SAFETY: both strings are valid, and the length is that of `value`.
    done(unsafe {
        libc::setxattr(
            c_proc_path(fd).as_ptr(),
            name.as_ptr(),
            value.as_ptr().cast(),
            value.len(),
            flags,
        )
    })
}

pub fn remove_xattr(fd: BorrowedFd<'_>, name: &CStr) -> Result<(), Errno> {
    // SAFETY: both strings are valid.
    done(unsafe { libc::removexattr(c_proc_path(fd).as_ptr(), name.as_ptr()) })
}

/// Gives `to` the extended attributes of `from`, as far as it can.
pub fn copy_xattrs(from: BorrowedFd<'_>, to: BorrowedFd<'_>) {
    const MAX_SIZE: usize = 64 << 10;
    let mut names = vec![0_u8; MAX_SIZE];
    // SAFETY: the length is that of `names`.
    let length =
        unsafe { libc::flistxattr(from.as_raw_fd(), names.as_mut_ptr().cast(), names.len()) };
    // The length is negative on a file system that has no attributes.
    names.truncate(length.try_into().unwrap_or(0));

    let mut value = vec![0_u8; MAX_SIZE];
    for name in names
        .split_inclusive(|&byte| byte == 0)
        .flat_map(CStr::from_bytes_with_nul)
    {
        // SAFETY: the name is a valid C string, and the length is that of `value`.
        let length = unsafe {
            libc::fgetxattr(
                from.as_raw_fd(),
                name.as_ptr(),
                value.as_mut_ptr().cast(),
                value.len(),
            )
        };
        if let Some(value) = usize::try_from(length)
            .ok()
            .and_then(|length| value.get(..length))
        {
            // One that only a privileged process may set is left out, as `cp -a` leaves it out.
            let _ = set_xattr(to, name, value, 0);
        }
    }
}

/// Whether new files in `dir` take their permissions from its default ACL. A file system without
/// ACLs has none.
pub fn has_default_acl(dir: BorrowedFd<'_>) -> bool {
    let name = c"system.posix_acl_default";
    // SAFETY: both strings are valid. With a size of zero, the kernel only measures the value.
    let size = unsafe {
        libc::getxattr(
            c_proc_path(dir).as_ptr(),
            name.as_ptr(),
            std::ptr::null_mut(),
            0,
        )
    };
    size > 0
}

/// Makes `to` share the content of `from`, on a file system that can.
pub fn reflink(from: BorrowedFd<'_>, to: BorrowedFd<'_>) -> Result<(), Errno> {
    // SAFETY: this request takes a descriptor by value, and touches no memory.
    done(unsafe { libc::ioctl(to.as_raw_fd(), libc::FICLONE, from.as_raw_fd()) })
}

/// How many bytes of `file` share their place on the disk with no other file.
pub fn unshared_size(file: BorrowedFd<'_>) -> Result<u64, Errno> {
    const FS_IOC_FIEMAP: u32 = 0xc020_660b;
    const EXTENT_SHARED: u32 = 0x2000;
    const AT_ONCE: usize = 32;

    #[derive(Default)]
    #[repr(C)]
    struct Extent {
        start: u64,
        place: u64,
        length: u64,
        reserved: [u64; 2],
        flags: [u32; 4],
    }
    #[derive(Default)]
    #[repr(C)]
    struct ExtentMap {
        start: u64,
        length: u64,
        flags: u32,
        found: u32,
        room: u32,
        reserved: u32,
        extents: [Extent; AT_ONCE],
    }

    let (mut start, mut size) = (0, 0);
    loop {
        let mut map = ExtentMap {
            start,
            length: u64::MAX - start,
            room: AT_ONCE as u32,
            ..ExtentMap::default()
        };
        // SAFETY: `map` has the layout of `struct fiemap`, and the kernel writes no more extents
        // than it has room for.
        done(unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, &raw mut map) })?;
        if map.found == 0 {
            return Ok(size);
        }
        for extent in map.extents.iter().take(map.found as usize) {
            if extent.flags[0] & EXTENT_SHARED == 0 {
                size += extent.length;
            }
            start = extent.start + extent.length;
        }
    }
}

/// Runs `action` while the start of `file` is mapped, with the mapping's address.
pub fn while_mapped<T>(file: BorrowedFd<'_>, action: impl FnOnce(usize) -> T) -> Result<T, Errno> {
    // SAFETY: the kernel chooses a free address, and with PROT_NONE nothing can be read or written
    // through it.
    let address = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            1,
            libc::PROT_NONE,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        )
    };
    if address == libc::MAP_FAILED {
        return Err(Errno::last());
    }

    let result = action(address as usize);
    // SAFETY: this is the mapping from above, to which there is no reference.
    unsafe { libc::munmap(address, 1) };
    Ok(result)
}

pub fn set_file_attr(fd: BorrowedFd<'_>, attr: &[u8]) -> Result<(), Errno> {
    let path = c_proc_path(fd);
    // SAFETY: the path is a valid C string, and the length is that of `attr`.
    done(unsafe {
        libc::syscall(
            SYS_FILE_SETATTR,
            libc::AT_FDCWD,
            path.as_ptr(),
            attr.as_ptr(),
            attr.len(),
            0,
        )
    })
}

/// The ioctls that change a file's attributes through a descriptor that is open only for reading.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AttrIoctl {
    Flags = 0x4008_6602,
    Version = 0x4008_7602,
    Fsxattr = 0x401c_5820,
}

impl AttrIoctl {
    pub const ALL: [Self; 3] = [Self::Flags, Self::Version, Self::Fsxattr];
    pub const MAX_SIZE: usize = 28;

    /// How many bytes the kernel reads from the argument.
    pub fn size(self) -> usize {
        if self == Self::Fsxattr {
            Self::MAX_SIZE
        } else {
            4
        }
    }

    pub fn call(self, fd: BorrowedFd<'_>, argument: &[u8; Self::MAX_SIZE]) -> Result<(), Errno> {
        // SAFETY: each of these requests only reads its argument, and none reads more than
        // `MAX_SIZE` bytes.
        done(unsafe { libc::ioctl(fd.as_raw_fd(), self as libc::Ioctl, argument.as_ptr()) })
    }
}

/// Tells one file from a later one of the same name. Inode numbers alone are reused at once.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct FileId {
    pub inode: u64,
    /// Nanoseconds since the epoch; `None` on a file system that keeps no birth time.
    pub born: Option<i64>,
}

impl FileId {
    /// The identity of `name` in `dir`, or of `dir` itself when the name is empty. Links are not
    /// followed.
    pub fn at(dir: impl AsFd, name: &Path) -> Result<Self, Errno> {
        // SAFETY: all zeroes is a valid statx.
        let mut found: libc::statx = unsafe { std::mem::zeroed() };
        let flags = libc::AT_SYMLINK_NOFOLLOW | libc::AT_EMPTY_PATH;
        let wanted = libc::STATX_INO | libc::STATX_BTIME;
        let dir = dir.as_fd().as_raw_fd();

        // glibc's wrapper is not used: std refers to it weakly, so a static build with LTO leaves
        // it null.
        let result = name.with_nix_path(|name| {
            // SAFETY: the name is a valid C string, and the kernel writes one statx to `found`.
            unsafe {
                libc::syscall(
                    libc::SYS_statx,
                    dir,
                    name.as_ptr(),
                    flags,
                    wanted,
                    &raw mut found,
                )
            }
        })?;
        done(result)?;

        let time = found.stx_btime;
        let born = time
            .tv_sec
            .wrapping_mul(1_000_000_000)
            .wrapping_add(time.tv_nsec.into());
        Ok(Self {
            inode: found.stx_ino,
            born: (found.stx_mask & libc::STATX_BTIME != 0).then_some(born),
        })
    }

    pub fn of(path: &Path) -> Result<Self, Errno> {
        Self::at(nix::fcntl::AT_FDCWD, path)
    }
}
