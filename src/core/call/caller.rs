//! The thread that made a call, as seen through `/proc` and its memory.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, FcntlArg, OFlag, fcntl, open, openat, readlinkat};
use nix::sys::stat::{Mode, SFlag, fstat, fstatat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;

use super::decode::Memory;
use super::target::{PIN, Target};
use crate::core::base::Ignore;
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_at_most;
use crate::core::base::text::{for_terminal, from_bytes, show};
use crate::core::call::Program;
use crate::core::sys::fs::proc_path;
use crate::core::sys::process::ProcessHandle;
use crate::report::Process;

/// Directories of `/proc` that every call needs, kept open to shorten the lookups.
pub struct Proc {
    root: OwnedFd,
    own_descriptors: OwnedFd,
}

impl Proc {
    pub fn open() -> Result<Self, Errno> {
        let root = open("/proc", PIN, Mode::empty())?;
        Ok(Self {
            own_descriptors: openat(&root, "self/fd", PIN, Mode::empty())?,
            root,
        })
    }

    /// The kernel's name for one of the broker's descriptors.
    pub(super) fn name_of(&self, fd: BorrowedFd<'_>) -> Result<PathBuf, Errno> {
        readlinkat(&self.own_descriptors, fd.as_raw_fd().to_string().as_str()).map(PathBuf::from)
    }
}

pub struct Caller<'a> {
    pub(super) proc: &'a Proc,
    pub thread: Pid,
    program: OnceCell<Program>,
}

impl<'a> Caller<'a> {
    pub fn new(proc: &'a Proc, thread: Pid) -> Self {
        Self {
            proc,
            thread,
            program: OnceCell::new(),
        }
    }

    pub fn program(&self) -> &Program {
        self.program.get_or_init(|| {
            Program::from_command_line(&self.start_of("cmdline", 8 << 10).unwrap_or_default())
        })
    }

    /// Its whole command line, word by word.
    pub fn arguments(&self) -> Vec<String> {
        let line = self.start_of("cmdline", 64 << 10).unwrap_or_default();
        line.strip_suffix(b"\0")
            .unwrap_or(&line)
            .split(|&byte| byte == 0)
            .map(from_bytes)
            .collect()
    }

    /// A variable that it was started with.
    pub fn variable(&self, name: &str) -> Option<Vec<u8>> {
        const MAX_SIZE: u64 = 8 << 20;
        let environment = read_at_most(File::from(self.file("environ").ok()?), MAX_SIZE)
            .ignore("reading a caller's variables")?;
        let value = |variable: &[u8]| {
            Some(
                variable
                    .strip_prefix(name.as_bytes())?
                    .strip_prefix(b"=")?
                    .to_vec(),
            )
        };
        environment.split(|&byte| byte == 0).find_map(value)
    }

    pub fn directory(&self) -> Option<PathBuf> {
        self.name_of(libc::AT_FDCWD).ok()
    }

    /// Its open descriptors, each with the kernel's name for it, such as `socket:[123]`.
    pub fn descriptors(&self) -> io::Result<Vec<(i32, PathBuf)>> {
        let named = |entry: std::fs::DirEntry| {
            Some((
                entry.file_name().to_str()?.parse().ok()?,
                entry.path().read_link().ok()?,
            ))
        };
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.thread))?
            .flatten()
            .filter_map(named)
            .collect())
    }

    /// Writes a line on its stderr, if that can be had.
    pub fn tell(&self, line: &str) {
        // Where a container denies borrowing it, it is opened again. A file is not: it may be open only for reading.
        let reopen = || {
            let pin = self.pin(libc::STDERR_FILENO)?;
            let is_stream = matches!(fstat(&pin)?.st_mode & libc::S_IFMT, libc::S_IFIFO)
                && self.is_open_for_writing(libc::STDERR_FILENO);
            let flags = OFlag::O_WRONLY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
            if is_stream {
                open(proc_path(pin.as_fd()).as_str(), flags, Mode::empty())
            } else {
                Err(Errno::EBADF)
            }
        };
        if let Some(stderr) = self
            .borrow(libc::STDERR_FILENO)
            .or_else(|_| reopen())
            .ignore("finding a stderr")
        {
            File::from(stderr)
                .write_all(format!("wtjail: {}\n", for_terminal(line)).as_bytes())
                .ignore("telling a caller");
        }
    }

    /// A copy of its descriptor `fd`, with no lookup in `/proc`. One thread tends to make many calls in a row.
    fn borrow(&self, fd: i32) -> Result<OwnedFd, Errno> {
        thread_local!(static LAST: RefCell<Option<(Pid, Result<ProcessHandle, Errno>)>> = const { RefCell::new(None) });
        LAST.with_borrow_mut(|last| {
            let known = last.take().filter(|(thread, _)| *thread == self.thread);
            let (_, handle) = last
                .insert(known.unwrap_or_else(|| (self.thread, ProcessHandle::open(self.thread))));
            handle.as_ref().map_err(|errno| *errno)?.borrow(fd)
        })
    }

    /// The regular file that it has open for writing as `fd`. `None` also where that cannot be learnt cheaply.
    pub fn file_being_written(&self, fd: i32) -> Option<Target> {
        let file = self.borrow(fd).ok()?;
        let mode = fcntl(&file, FcntlArg::F_GETFL).ok()? & libc::O_ACCMODE;
        Some(Target::pinned(file, PathBuf::new()))
            .filter(|file| matches!(mode, libc::O_WRONLY | libc::O_RDWR) && file.is(SFlag::S_IFREG))
    }

    fn is_open_for_writing(&self, fd: i32) -> bool {
        // The link's own mode says how the descriptor was opened.
        self.at_link(fd, |dir, name| {
            fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW)
        })
        .is_ok_and(|link| link.st_mode & libc::S_IWUSR != 0)
    }

    /// Another process, seen in the same way.
    pub fn other(&self, process: Pid) -> Self {
        Self::new(self.proc, process)
    }

    /// The process that the thread belongs to.
    pub fn process(&self) -> Process {
        Process {
            pid: self.process_id(),
            program: self.name(),
        }
    }

    pub fn process_id(&self) -> u32 {
        let pid = self
            .start_of("status", 512)
            .ok()
            .and_then(|status| status_field(&status, "Tgid:\t", 10));
        pid.unwrap_or(self.thread.as_raw().unsigned_abs())
    }

    /// The file that it runs.
    pub fn executable(&self) -> Option<PathBuf> {
        let path = readlinkat(&self.proc.root, format!("{}/exe", self.thread).as_str()).ok()?;
        // An upgrade replaces the file of a program that is running.
        Some(
            as_path(
                path.as_bytes()
                    .strip_suffix(b" (deleted)")
                    .unwrap_or(path.as_bytes()),
            )
            .to_owned(),
        )
    }

    /// The name of its executable. The name that it gives itself counts only if that is a link to the same file.
    pub fn name(&self) -> String {
        let (own, Some(file)) = (&self.program().name, self.executable()) else {
            return self.program().name.clone();
        };
        let dirs = file.parent().map(Path::to_owned).into_iter().chain(
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .collect::<Vec<_>>(),
        );
        let is_same = |dir: PathBuf| {
            dir.join(own)
                .canonicalize()
                .is_ok_and(|linked| linked == file)
        };
        let name = file.file_name().map(show).unwrap_or_default();
        let is_version = name.starts_with(|first: char| first.is_ascii_digit());
        if is_version || { dirs }.any(is_same) {
            own.clone()
        } else {
            name.strip_suffix(".exe").unwrap_or(&name).to_owned()
        }
    }

    /// When its thread started, in clock ticks since boot, and its parent.
    pub fn origin(&self) -> Option<(u64, Self)> {
        let stat = self.start_of("stat", 1024).ok()?;
        let mut fields = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?)
            .ok()?
            .split_whitespace();
        let parent = Pid::from_raw(fields.nth(1)?.parse().ok()?);
        Some((fields.nth(17)?.parse().ok()?, Self::new(self.proc, parent)))
    }

    /// Whether it is one of these programs.
    pub fn is_one_of(&self, names: &[String]) -> bool {
        self.executable()
            .is_some_and(|file| names.iter().any(|name| self.program().is(name, &file)))
    }

    /// Whether it named `target` by a descriptor that is open for writing.
    pub fn is_writing_to(&self, target: &Target) -> bool {
        target
            .descriptor
            .is_some_and(|fd| fd >= 0 && self.is_open_for_writing(fd))
    }

    pub(super) fn write(&self, address: u64, content: &[u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec {
            base: address as usize,
            len: content.len(),
        };
        process_vm_writev(self.thread, &[IoSlice::new(content)], &[remote])
            .map(drop)
            .or_else(|_| {
                let name = format!("{}/mem", self.thread);
                let memory = openat(
                    &self.proc.root,
                    name.as_str(),
                    OFlag::O_WRONLY | OFlag::O_CLOEXEC,
                    Mode::empty(),
                )?;
                File::from(memory)
                    .write_all_at(content, address)
                    .map_err(|_| Errno::EFAULT)
            })
    }

    /// Whether the broker is denied a look at it, as it is once a process has made itself non-dumpable.
    pub fn is_hidden(&self) -> bool {
        self.name_of(libc::AT_FDCWD) == Err(Errno::EACCES)
    }

    pub(super) fn umask(&self) -> Result<Mode, Errno> {
        status_field(&self.start_of("status", 256)?, "Umask:\t", 8)
            .map(Mode::from_bits_truncate)
            .ok_or(Errno::ESRCH)
    }

    /// Whether `target` is the memory or the name of the caller's own process, or of one that it is tracing.
    /// It can change those without a file, but debuggers and `pthread_setname_np` go through `/proc`.
    pub fn controls(&self, target: &Target) -> bool {
        let (dir, name) = target.at();
        let is_its_own = || {
            let theirs = start_of(
                openat(dir, "status", OFlag::O_CLOEXEC, Mode::empty()).ok()?,
                512,
            )
            .ok()?;
            let process = status_field(&self.start_of("status", 512).ok()?, "Tgid:\t", 10)?;
            Some(
                status_field(&theirs, "Tgid:\t", 10)? == process
                    || status_field(&theirs, "TracerPid:\t", 10)? == self.thread.as_raw() as u32,
            )
        };
        (name == "mem" || name == "comm")
            && fstatfs(dir).is_ok_and(|found| found.filesystem_type() == PROC_SUPER_MAGIC)
            && is_its_own() == Some(true)
    }

    /// What the kernel calls the caller's descriptor `fd`, or its current directory.
    pub(super) fn name_of(&self, fd: i32) -> Result<PathBuf, Errno> {
        self.at_link(fd, |dir, name| readlinkat(dir, name))
            .map(PathBuf::from)
    }

    pub(super) fn pin(&self, fd: i32) -> Result<OwnedFd, Errno> {
        self.at_link(fd, |dir, name| openat(dir, name, PIN, Mode::empty()))
            .map_err(|errno| {
                if errno == Errno::ENOENT {
                    Errno::EBADF
                } else {
                    errno
                }
            })
    }

    /// Looks up the caller's link for `fd`. One thread tends to make many calls in a row, so its directory is kept.
    /// That is tied to the thread and not to its number: once the thread is gone, every lookup in it fails.
    fn at_link<T>(
        &self,
        fd: i32,
        look: impl Fn(&OwnedFd, &str) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        thread_local!(static LAST: RefCell<Option<(Pid, OwnedFd)>> = const { RefCell::new(None) });
        if fd == libc::AT_FDCWD {
            return look(&self.proc.root, &format!("{}/cwd", self.thread));
        }
        let name = fd.to_string();
        LAST.with_borrow_mut(|last| {
            let known = last
                .as_ref()
                .filter(|(thread, _)| *thread == self.thread)
                .and_then(|(_, dir)| look(dir, &name).ok());
            known.map_or_else(
                || {
                    let dir = openat(
                        &self.proc.root,
                        format!("{}/fd", self.thread).as_str(),
                        PIN,
                        Mode::empty(),
                    )?;
                    look(&last.insert((self.thread, dir)).1, &name)
                },
                Ok,
            )
        })
    }

    fn file(&self, name: &str) -> Result<OwnedFd, Errno> {
        openat(
            &self.proc.root,
            format!("{}/{name}", self.thread).as_str(),
            OFlag::O_CLOEXEC,
            Mode::empty(),
        )
    }

    fn start_of(&self, name: &str, limit: usize) -> Result<Vec<u8>, Errno> {
        start_of(self.file(name)?, limit)
    }
}

fn start_of(file: OwnedFd, limit: usize) -> Result<Vec<u8>, Errno> {
    let mut content = vec![0; limit];
    let length = nix::unistd::read(file, &mut content)?;
    content.truncate(length);
    Ok(content)
}

fn status_field(status: &[u8], label: &str, radix: u32) -> Option<u32> {
    let digits = status
        .split(|&byte| byte == b'\n')
        .find_map(|line| line.strip_prefix(label.as_bytes()))?;
    u32::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok()
}

impl Memory for Caller<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let remote = RemoteIoVec {
            base: address as usize,
            len: buffer.len(),
        };
        match process_vm_readv(self.thread, &mut [IoSliceMut::new(buffer)], &[remote]) {
            Ok(length) if length == remote.len => Ok(()),
            Ok(_) | Err(Errno::EFAULT) => Err(Errno::EFAULT),
            // Docker 20.10 denies the call, and leaves the file.
            Err(_) => File::from(self.file("mem")?)
                .read_exact_at(buffer, address)
                .map_err(|_| Errno::EFAULT),
        }
    }
}
